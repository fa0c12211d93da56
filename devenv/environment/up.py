"""Creating, resuming or updating an environment."""

import json
import shutil
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from anyio.abc import TaskStatus

from devenv.concurrency import task_group
from devenv.environment import checkpoint, down, locating, secrets, tools
from devenv.environment.live import AT_WORK, LiveEnvironment
from devenv.environment.report import ComponentResult, Report
from devenv.environment.state import State, locked
from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Emit, Finished, Notice
from devenv.host import frozen, limits, ports
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.kube.difference import field_changes
from devenv.providers.base import CLUSTER
from devenv.providers.registry import provider_class, providers_in
from devenv.spec.blueprint import Blueprint, Plan, check_overrides_apply

PORT_ATTEMPTS = 3


@dataclass(frozen=True)
class Permissions:
    """What the user has allowed `up` to destroy."""

    recreate: bool = False
    prune_data: bool = False


@dataclass(frozen=True)
class Part:
    """What of the work can be left undone."""

    skipping: Collection[str] = ()  # the components that are in place, or are to come later
    keeps_builds: bool = False  # even those that have no sources to go by


async def up(
    blueprint: Blueprint, name: str | None, permissions: Permissions, emit: Emit
) -> Report:
    async with (
        claimed(blueprint, name, emit) as (workspace, state),
        running(workspace, state, blueprint, emit, permissions) as (_, report),
    ):
        return report


@asynccontextmanager
async def claimed(
    blueprint: Blueprint, name: str | None, emit: Emit
) -> AsyncIterator[tuple[Workspace, State]]:
    """The file's environment, locked against other commands that change it."""
    check_overrides_apply(blueprint.overrides, [blueprint.preview()])
    file, declared_name = blueprint.file, str(blueprint.body["name"])
    while True:
        workspace = locating.workspace_for(file, declared_name, name)
        async with locked(workspace, emit):
            state = State.load(workspace)
            if not locating.is_open_to(state, file):
                continue  # another checkout took the name while this one waited
            state.file, state.declared_name = str(file), declared_name
            state.is_default = name in (None, declared_name)
            yield workspace, state
            return


@asynccontextmanager
async def running(
    workspace: Workspace,
    state: State,
    blueprint: Blueprint,
    emit: Emit,
    permissions: Permissions = Permissions(),
    part: Part = Part(),
) -> AsyncIterator[tuple[LiveEnvironment, Report]]:
    """Bring up a workspace that the caller has locked, and lend the live environment.

    A component's failure is in the report. A cluster's is raised.
    """
    began = time.monotonic()
    limits.allow_open_files()
    async with AsyncExitStack() as connection:
        try:
            plan = _plan(blueprint, workspace, state)
            provider = provider_class(plan.cluster.provider)(workspace, emit)
            environment = LiveEnvironment(
                workspace, state, plan, provider, emit, permissions.prune_data, part.keeps_builds
            )
            environment.installed |= state.components.keys() & part.skipping
            is_new = await _clear_the_way(environment, permissions)
            if not state.is_temporary:
                checkpoint.note_options(workspace, blueprint.overrides)
            async with task_group() as tasks:
                tasks.start_soon(tools.link, environment)
                tasks.start_soon(_start_cluster, environment, connection)
                results = await _converge(environment, blueprint, part.skipping)
        except BaseException as error:
            if isinstance(error, DevenvError):
                secrets.remembered(workspace).error(error)
            await down.remove_if_hollow(workspace)
            raise
        environment.save()
        for server in workspace.server_daemons():
            if not server.is_running():
                raise Breakage(server.exit_report(), "`devenv up` resumes the cluster.")
        is_whole = is_new and not any(result.error for result in results)
        if is_whole and provider.capabilities.rewinds_components and not state.is_temporary:
            await checkpoint.take(environment)
        await provider.learn_kinds(environment.client, wait=state.is_temporary)
        seconds = time.monotonic() - began
        identity = (workspace.name, provider.name, workspace.kubeconfig)
        yield environment, Report(*identity, state.is_simulated, seconds, state.ports, results)


def port_of(state: State, name: str) -> int:
    """`${port.NAME}`: chosen once, and then kept."""
    while name not in state.ports:
        if (candidate := ports.free_port()) not in state.ports.values():
            state.ports[name] = candidate
    return state.ports[name]


def _plan(blueprint: Blueprint, workspace: Workspace, state: State) -> Plan:
    return blueprint.plan(workspace.name, lambda name: port_of(state, name))


async def _clear_the_way(environment: LiveEnvironment, permissions: Permissions) -> bool:
    """End what an interrupted command left, and deal with a cluster that no longer fits.

    Returns whether the cluster will be a new one.
    """
    workspace, state, provider = environment.workspace, environment.state, environment.provider
    for daemon in frozen.resume(workspace.folder):
        environment.emit(Notice(CLUSTER, f"resumed {daemon.name}, which had been frozen"))
    if workspace.scratch.exists():
        await stop(workspace.scratch)
        shutil.rmtree(workspace.scratch)
    wanted = {"provider": provider.name, **provider.definition(environment.plan.cluster)}
    wanted = json.loads(json.dumps(wanted))  # as the state will hold it
    present = [found.name for found in providers_in(workspace, environment.emit)]
    if present and not permissions.recreate:
        built = state.definition or wanted | {"provider": present[0]}  # all that a lost state tells
        if changes := list(field_changes(built, wanted)):
            raise BadInput(
                "\n".join(["the cluster's definition has changed:", *map(str, changes[:10])]),
                "`devenv up --recreate` replaces the cluster, and all that is in it.",
            )
    else:
        await down.dismantle(workspace, state, environment.emit, prune_data=permissions.prune_data)
        state.forget_cluster()
        if provider.capabilities.shared:
            state.recall(workspace)
    state.provider, state.definition = provider.name, wanted
    state.is_simulated = not provider.capabilities.containers
    environment.save()
    return permissions.recreate or not present


async def _start_cluster(environment: LiveEnvironment, connection: AsyncExitStack) -> None:
    began, emit = time.monotonic(), environment.emit

    async def start(*, task_status: TaskStatus[None]) -> None:
        cluster = environment.plan.cluster
        is_changed = await environment.provider.start(cluster, task_status=task_status)
        environment.cluster_ready.set()
        emit(Finished(CLUSTER, "ready" if is_changed else "unchanged", time.monotonic() - began))

    async with task_group() as tasks:
        await tasks.start(start)
        from devenv.environment.stand_in import takeover  # see `_converge`

        client = connect(
            environment.workspace.kubeconfig, lambda text: emit(Notice(AT_WORK.get(), text))
        )
        environment.client = await connection.enter_async_context(client)
        await environment.tools_found.wait()
        await takeover.prepare(environment)
        environment.api_answers.set()


async def _converge(
    environment: LiveEnvironment, blueprint: Blueprint, skipping: Collection[str]
) -> list[ComponentResult]:
    await environment.provider.wait_launched()
    # Imported while the servers boot, and not before.
    from devenv.environment.install import install_all
    from devenv.environment.processes.launcher import PortTaken

    for _ in range(PORT_ATTEMPTS):
        results = await install_all(environment, skipping)
        taken = {result.error.name for result in results if isinstance(result.error, PortTaken)}
        if not taken:
            break
        for name in taken:
            del environment.state.ports[name]
        environment.plan = _plan(blueprint, environment.workspace, environment.state)
    return results
