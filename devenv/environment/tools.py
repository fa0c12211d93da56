"""The kubectl and helm that an environment's commands find first on PATH."""

import anyio.to_thread

from devenv.concurrency import each
from devenv.environment.live import LiveEnvironment
from devenv.errors import DevenvError
from devenv.events import Notice
from devenv.host import pins, toolchain
from devenv.host.folders import write_private
from devenv.providers.base import CLUSTER


async def link(environment: LiveEnvironment) -> None:
    """Runs beside the cluster's start, and sets `tools_found`."""
    cluster = environment.plan.cluster
    versions = {"kubectl": cluster.kubernetes_version, "helm": cluster.helm_version}
    await each(lambda tool: _place(environment, tool, versions[tool]), versions)
    environment.tools_found.set()
    if environment.provider.capabilities.containers:
        await _fit_kubectl(environment)


async def _fit_kubectl(environment: LiveEnvironment) -> None:
    """A node image, or somebody's cluster, has its own version, whatever the file says."""
    await environment.api_answers.wait()
    placed = pins.pinned("kubectl", environment.plan.cluster.kubernetes_version)
    try:
        served = await environment.client.version()
        if len(pins.numbers(served)) > 1 and not pins.serves("kubectl", placed, served):
            await _place(environment, "kubectl", served)
    except DevenvError as error:
        warning = f"kubectl {placed} may not suit this cluster: {error.message}"
        environment.emit(Notice(CLUSTER, warning))


async def _place(environment: LiveEnvironment, tool: str, version: str) -> None:
    binary = await toolchain.find(tool, version, environment.emit)
    await anyio.to_thread.run_sync(toolchain.place, binary, environment.workspace.bin)
    write_private(environment.workspace.origin_of(tool), str(binary.resolve()))
