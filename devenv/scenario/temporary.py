"""Where scenarios are played: a temporary environment, pristine for each."""

import secrets
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from devenv.environment import down, up
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import Report
from devenv.environment.state import State
from devenv.errors import DevenvError
from devenv.events import Emit
from devenv.host import locks
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.scenario import reset
from devenv.spec.blueprint import Blueprint, Plan


@dataclass(frozen=True)
class _ClusterAlone(Blueprint):
    """But for the images that need nothing: they add no object, and build while it is created."""

    def plan(self, cluster_name: str, port: Callable[[str], int]) -> Plan:
        plan = super().plan(cluster_name, port)
        images = [c for c in plan.components if c.image and not plan.prerequisites[c.name]]
        return replace(plan, components=images, prerequisites={c.name: [] for c in images})


class TemporaryCluster:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.state = State(is_temporary=True)
        self.port = partial(up.port_of, self.state)
        self._baseline: reset.Baseline | None = None

    def running(
        self, blueprint: Blueprint, emit: Emit
    ) -> AbstractAsyncContextManager[tuple[LiveEnvironment, Report]]:
        return up.running(self.workspace, self.state, blueprint, emit)

    async def prepare(self, blueprint: Blueprint, emit: Emit, *, for_reuse: bool) -> None:
        """Start the cluster with nothing in it, and for reuse note what pristine looks like."""
        if self._baseline is None:
            async with self.running(_ClusterAlone(**vars(blueprint)), emit) as (environment, _):
                if for_reuse:
                    self._baseline = await reset.record(environment.client)

    @property
    def can_restore(self) -> bool:
        return self._baseline is not None

    async def restore(self) -> str | None:
        """Make the cluster pristine again. Says why, if that cannot be proved."""
        assert self._baseline
        await stop(self.workspace.processes, self.workspace.scratch)
        for folder in (self.workspace.processes, self.workspace.kubectl_cache):
            shutil.rmtree(folder, ignore_errors=True)
        self.state.forget_cluster()
        try:
            async with connect(self.workspace.kubeconfig) as client:
                left = await reset.restore(client, self._baseline)
        except DevenvError as error:
            return error.message
        return ", ".join(f"{each.ref} {each.change}" for each in left[:5]) or None

    def keep(self, blueprint: Blueprint) -> None:
        self.state.is_temporary, self.state.file = False, str(blueprint.file)
        self.state.save(self.workspace)


@asynccontextmanager
async def temporary_cluster(emit: Emit) -> AsyncIterator[TemporaryCluster]:
    """Removed at the end of the block, unless it was kept."""
    temporary = TemporaryCluster(Workspace.named(f"run-{secrets.token_hex(3)}"))
    async with locks.hold(temporary.workspace.folder):
        try:
            temporary.state.save(temporary.workspace)
            yield temporary
        finally:
            if temporary.state.is_temporary:
                await down.remove(temporary.workspace, emit)
