"""Images on their way from the engine to the nodes.

`kind load` is not used: it refuses a node whose containerd is newer than it knows.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from devenv.concurrency import each
from devenv.errors import Breakage
from devenv.host import commands
from devenv.host.engine import Engine, qualified
from devenv.kube.objects import dig
from devenv.providers.kind.containers import Container

IMAGES = ("ctr", "--namespace=k8s.io", "images")


async def lacking(engine: Engine, reference: str, nodes: Sequence[Container]) -> list[Container]:
    """The nodes without it. Its tag is made from its id, so the name is proof enough."""

    async def has_it(node: Container) -> bool:
        listed = await engine.output("exec", node.id, *IMAGES, "list", "--quiet")
        return qualified(reference) in listed.split()

    return [node for node, has in zip(nodes, await each(has_it, nodes), strict=True) if not has]


async def load(engine: Engine, archive: Path, node: Container) -> None:
    settings = await engine.output("exec", node.id, "containerd", "config", "dump")
    options = ("--all-platforms", "--digests", f"--snapshotter={snapshotter(settings)}")
    command = [engine.program, "exec", "--privileged", "-i", node.id, *IMAGES, "import", *options]
    from_archive = ["/bin/sh", "-c", 'exec "$@" <"$0"', archive]
    done = await commands.run([*from_archive, *command, "-"])
    if done.code:
        raise Breakage(f"cannot load the image into {node.name}: {done.stderr.strip()}")


def snapshotter(settings: str) -> str:
    """The one that runs pods. On ZFS or under a rootless engine it is not `ctr`'s default."""
    plugins = tomllib.loads(settings).get("plugins")
    return str(
        dig(plugins, "io.containerd.cri.v1.images", "snapshotter")  # since containerd 2
        or dig(plugins, "io.containerd.grpc.v1.cri", "containerd", "snapshotter", default="")
    )
