"""Removing what devenv made."""

import shutil

import anyio

from devenv.environment import built_images
from devenv.environment.state import State, locked
from devenv.errors import Breakage, Timeout
from devenv.events import Emit, Notice, Working, ignore
from devenv.host import frozen
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.providers.base import CLUSTER
from devenv.providers.registry import providers_in

# Their cluster is going too, so there is little for processes to put in order.
STOP_SECONDS = 2


async def down(workspace: Workspace, emit: Emit, *, prune_data: bool = False) -> None:
    async with locked(workspace, emit):
        await remove(workspace, emit, prune_data=prune_data)


async def remove(workspace: Workspace, emit: Emit, *, prune_data: bool = False) -> None:
    """Of a workspace that the caller has locked. It runs to its end even if cancelled."""
    with anyio.CancelScope(shield=True):
        state = State.load(workspace)
        await dismantle(workspace, state, emit, prune_data=prune_data)
        await built_images.prune(workspace, state)
        shutil.rmtree(workspace.folder, ignore_errors=True)


async def remove_if_hollow(workspace: Workspace) -> None:
    """After a creation that was rolled back. Snapshots of an earlier cluster are worth keeping."""
    if not providers_in(workspace, ignore) and not (workspace.folder / "snapshots").exists():
        await remove(workspace, ignore)


async def dismantle(
    workspace: Workspace, state: State, emit: Emit, *, prune_data: bool = False
) -> None:
    """End the processes and the cluster, or our part of a shared one."""
    providers = providers_in(workspace, emit)
    try:
        if any(provider.capabilities.shared for provider in providers) and (
            state.components or state.ledger.entries
        ):
            frozen.resume(workspace.folder)  # controllers have finalizers to honour
            await stop(workspace.scratch)  # an interrupted install may still be writing
            await _leave_shared_cluster(workspace, state, emit, prune_data)
    finally:
        daemons = (workspace.processes, workspace.proxy.folder)
        if any(folder.exists() for folder in (*daemons, workspace.scratch)):
            await stop(*daemons, workspace.scratch, grace_seconds=STOP_SECONDS)
            for folder in daemons:
                shutil.rmtree(folder, ignore_errors=True)
    for provider in providers:
        await provider.destroy()
    shutil.rmtree(workspace.kubectl_cache, ignore_errors=True)


async def _leave_shared_cluster(
    workspace: Workspace, state: State, emit: Emit, prune_data: bool
) -> None:
    """The state is not saved, so after a failure the next attempt starts from the same ledger."""
    # Slow to import, and seldom needed.
    from devenv.environment.prune import Wanted, prune
    from devenv.environment.stand_in.takeover import hand_back_all
    from devenv.kube.client import connect
    from devenv.kube.errors import ApiError

    def give_up(held: str) -> None:
        raise Timeout(
            held, "Start its controller, or remove the finalizer, and run `devenv down` again."
        )

    wanted = Wanted(data=not prune_data, volumes=not state.is_temporary)
    emit(Working(CLUSTER, "removing what this environment created"))
    try:
        async with connect(workspace.kubeconfig) as client:
            try:
                outcomes = await prune(client, workspace, state.ledger, wanted, give_up)
            finally:  # the stand-ins are about to stop either way
                await hand_back_all(workspace, client)
    except (Breakage, ApiError) as error:
        raise Breakage(
            f"cannot remove what {workspace.name} created: {error.message}",
            f"Try again when you can use the cluster. If it is gone, delete {workspace.folder}",
        ) from error
    state.leave_behind(workspace)
    for why_kept in filter(None, (outcome.why_kept for outcome in outcomes)):
        emit(Notice(CLUSTER, why_kept))
