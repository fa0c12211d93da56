"""The kubectl and helm that an environment's commands find first on PATH."""

from devenv.concurrency import each
from devenv.environment.live import LiveEnvironment
from devenv.host import toolchain


async def link(environment: LiveEnvironment) -> None:
    """Runs beside the cluster's start, and sets `tools_found`."""
    cluster, folder = environment.plan.cluster, environment.workspace.bin
    versions = {"kubectl": cluster.kubernetes_version, "helm": cluster.helm_version}
    paths = await each(
        lambda tool: toolchain.find(tool, versions[tool], environment.emit), versions
    )
    folder.mkdir(exist_ok=True)
    for tool, path in zip(versions, paths, strict=True):
        if (link := folder / tool).resolve() != path.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(path)
    environment.tools_found.set()
