"""Where scenarios are played: temporary clusters, which are rewound between environments."""

import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from devenv.concurrency import each
from devenv.environment import down, up
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import Report
from devenv.environment.state import State
from devenv.errors import DevenvError
from devenv.events import Emit, Notice, Working
from devenv.host import folders, locks
from devenv.host.digests import digest, digest_files
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.redaction import Remembered
from devenv.providers.base import CLUSTER, Checkpoint, Provider
from devenv.providers.registry import capabilities_of, provider_class
from devenv.scenario import janitor
from devenv.spec.blueprint import Blueprint, Plan
from devenv.spec.ordering import foundation

BARE = ""  # the key of the checkpoint that has no component
MOST_CHECKPOINTS = 8


@dataclass
class _Saved:
    """An environment before any of its processes began."""

    cluster: Checkpoint
    state: State
    files: dict[Path, bytes]


class TemporaryCluster:
    def __init__(self, workspace: Workspace, *, is_reused: bool) -> None:
        self.workspace = workspace
        self.state = State(is_temporary=True)
        self.port = partial(up.port_of, self.state)
        self.is_reused = is_reused
        self.has_built = False
        self._shape = ""  # of the cluster that runs
        self._saved: dict[str, _Saved] = {}  # by what is installed, the latest used last

    @asynccontextmanager
    async def running(
        self, blueprint: Blueprint, emit: Emit
    ) -> AsyncIterator[tuple[LiveEnvironment, Report]]:
        """A pristine environment. A component's failure is in the report."""
        plan = blueprint.plan(self.workspace.name, self.port)
        provider = provider_class(plan.cluster.provider)(self.workspace, emit)
        stages = self._stages(plan, provider) if self.is_reused else {}
        if self._shape:
            await self._rewind(plan, provider, [key for key in stages if key in self._saved])
        self._shape, names = shape_of(plan), {component.name for component in plan.components}

        done = set[str]()
        bring_up = partial(up.running, self.workspace, self.state, blueprint, emit)
        for key, components in stages.items():
            if key not in self._saved:
                async with bring_up(part=up.Part(names - components)) as (environment, report):
                    if report.errors:
                        yield environment, report
                        return
                    await self._save(key, environment.provider)
            done = components if key != BARE else done
        async with bring_up(part=up.Part(done, self.has_built)) as (environment, report):
            self.has_built |= not report.errors
            yield environment, report

    async def stop_processes(self) -> None:
        await stop(self.workspace.processes, self.workspace.scratch)

    def keep(self, blueprint: Blueprint) -> None:
        self.state.is_temporary, self.state.file = False, str(blueprint.file)
        self.state.save(self.workspace)
        self.is_reused = False

    def _stages(self, plan: Plan, provider: Provider) -> dict[str, set[str]]:
        """What to install before each checkpoint."""
        # These images add no object, and build while the cluster is created.
        stages = {
            BARE: {c.name for c in plan.components if c.image and not plan.prerequisites[c.name]}
        }
        if provider.capabilities.rewinds_components:
            key, names = foundation_of(plan)
            stages |= {key: names} if names else {}
        return stages

    async def _save(self, key: str, provider: Provider) -> None:
        workspace = self.workspace
        files = [workspace.kubeconfig]
        if key != BARE:
            files += [workspace.folder / Remembered.FILE, *workspace.stand_ins.rglob("*")]
        self._saved[key] = _Saved(
            await provider.checkpoint(at_rest=True),
            State() if key == BARE else deepcopy(self.state),
            {file: file.read_bytes() for file in files if file.is_file()},
        )
        for oldest in [known for known in self._saved if known != BARE][:-MOST_CHECKPOINTS]:
            del self._saved[oldest]

    async def _rewind(self, plan: Plan, provider: Provider, keys: list[str]) -> None:
        """To the last of these checkpoints, or else to no cluster at all."""
        workspace, emit = self.workspace, provider.emit
        self._clear_files()
        if keys and self._shape == shape_of(plan):
            emit(Working(CLUSTER, "rewinding"))
            saved = self._saved[keys[-1]] = self._saved.pop(keys[-1])
            self._shape = "unproved"  # should it be interrupted
            for file, content in saved.files.items():
                write_private(file, content)
            try:
                await provider.rewind(saved.cluster)
            except DevenvError as doubt:
                emit(Notice(CLUSTER, f"the cluster is replaced, since {doubt.message}"))
            else:
                copy = deepcopy(saved.state)
                self.state.components, self.state.ledger = copy.components, copy.ledger
                return
        self._saved.clear()
        await down.dismantle(workspace, self.state, emit)
        self.state.forget_cluster()
        for leftover in (workspace.stand_ins, workspace.certificates):
            shutil.rmtree(leftover, ignore_errors=True)

    def _clear_files(self) -> None:
        """All that the last user may have left, but for builds."""
        workspace = self.workspace
        for folder in workspace.processes.glob("*/"):
            receipt = folder / "built"
            built = receipt.read_bytes() if receipt.exists() else None
            shutil.rmtree(folder, ignore_errors=True)
            if built:
                write_private(receipt, built)
        for folder in (
            workspace.stand_ins,
            workspace.kubectl_cache,
            workspace.folder / "snapshots",
        ):
            shutil.rmtree(folder, ignore_errors=True)
        told = ("servers/*/log*", "proxy/log*", "proxy/requests-*", Remembered.FILE)
        for file in (file for pattern in told for file in workspace.folder.glob(pattern)):
            file.write_bytes(b"")  # their writers append


def shape_of(plan: Plan) -> str:
    """Equal for the environments that one cluster can serve."""
    cluster = plan.cluster
    config = digest_files(filter(None, [cluster.kind_config]))
    return digest(cluster.model_dump(exclude={"helm_version"}), config)


def foundation_of(plan: Plan) -> tuple[str, set[str]]:
    """The components that precede every process, and a digest of all that they depend on."""
    from devenv.environment.watch.inputs import inputs_of  # slow to import

    processes = {c.name: c.process for c in plan.components if c.process}
    names = foundation(plan.prerequisites, processes)
    chosen = [component for component in plan.components if component.name in names]
    key = digest(
        [(each.model_dump(), [read.stamp() for read in inputs_of(each)]) for each in chosen],
        {name: process.stands_in_for for name, process in processes.items()},
        plan.crd_wait.model_dump(),
        plan.cluster.helm_version,
    )
    return key, names


class Pool:
    """Lends clusters, and keeps those that come back for the next borrower, on any event loop."""

    def __init__(self, *, reuses: bool) -> None:
        self._reuses = reuses
        self._idle: list[TemporaryCluster] = []
        self._locks: dict[TemporaryCluster, ExitStack] = {}

    @asynccontextmanager
    async def lend(self, preview: Plan, emit: Emit) -> AsyncIterator[TemporaryCluster]:
        """No process outlasts the block."""
        home = folders.home()
        is_reused = self._reuses and not capabilities_of(preview.cluster.provider).shared
        idle = [c for c in self._idle if is_reused and c.workspace.folder.is_relative_to(home)]
        if idle:
            self._idle.remove(cluster := idle[-1])
        else:
            cluster = self._new(is_reused)
        try:
            yield cluster
        finally:
            if cluster.is_reused and cluster.workspace.folder.exists():
                await cluster.stop_processes()
                self._idle.append(cluster)
            else:
                await self._remove(emit, cluster)

    def forget_builds(self) -> None:
        for cluster in self._idle:
            cluster.has_built = False

    async def close(self, emit: Emit) -> None:
        with anyio.CancelScope(shield=True):
            await each(partial(self._remove, emit), list(self._locks))

    def _new(self, is_reused: bool) -> TemporaryCluster:
        workspace = Workspace.named(f"run-{secrets.token_hex(4)}")
        cluster = TemporaryCluster(workspace, is_reused=is_reused)
        self._locks[cluster] = ExitStack()
        self._locks[cluster].enter_context(locks.hold_new(workspace.folder))
        cluster.state.save(workspace)
        return cluster

    async def _remove(self, emit: Emit, cluster: TemporaryCluster) -> None:
        with self._locks.pop(cluster):
            if cluster.state.is_temporary:
                await down.remove(cluster.workspace, emit)


@asynccontextmanager
async def pool(emit: Emit, *, reuses: bool = True) -> AsyncIterator[Pool]:
    """Its clusters end with the block, or with this process if that is killed."""
    with janitor.on_duty():
        await janitor.sweep(emit)
        try:
            yield (opened := Pool(reuses=reuses))
        finally:
            await opened.close(emit)
