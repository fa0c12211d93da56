"""Images on their way from Docker to the nodes."""

from collections.abc import Collection
from pathlib import Path

from devenv.concurrency import each
from devenv.errors import Breakage
from devenv.host import commands, docker
from devenv.host.workspace import Workspace

LIST_IMAGES = ["ctr", "--namespace=k8s.io", "images", "list", "--quiet"]


async def lacking(reference: str, nodes: Collection[str]) -> list[str]:
    """The nodes without it. Its tag is made from its id, so the name is proof enough."""
    spellings = {reference, f"docker.io/{reference}", f"docker.io/library/{reference}"}

    async def has_it(node: str) -> bool:
        listed = await docker.call(lambda client: client.container.execute(node, LIST_IMAGES))
        return not spellings.isdisjoint(str(listed).split())

    return [node for node, has in zip(nodes, await each(has_it, nodes), strict=True) if not has]


async def save(reference: str, folder: Path, workspace: Workspace) -> Path:
    archive = folder / "image.tar"
    command = ["docker", "save", f"--output={archive}", reference]
    await commands.output(command, environ=workspace.task_environ(), error=Breakage)
    return archive
