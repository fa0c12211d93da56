"""Removing what devenv made."""

import shutil

import anyio

from devenv.environment.state import State
from devenv.events import Emit, Notice, ignore
from devenv.host import locks
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.providers.base import CLUSTER
from devenv.providers.registry import providers_in

# Their cluster is going too, so there is little for processes to put in order.
STOP_SECONDS = 2


async def down(workspace: Workspace, emit: Emit) -> None:
    async with locks.hold(workspace.folder, lambda: emit(waiting_for_lock())):
        await remove(workspace, emit)


async def remove(workspace: Workspace, emit: Emit) -> None:
    """Of a workspace that the caller has locked. It runs to its end even if cancelled."""
    with anyio.CancelScope(shield=True):
        await dismantle(workspace, State.load(workspace), emit)
        shutil.rmtree(workspace.folder, ignore_errors=True)


async def remove_if_hollow(workspace: Workspace) -> None:
    """After a creation that was rolled back. Snapshots of an earlier cluster are worth keeping."""
    if not providers_in(workspace, ignore) and not (workspace.folder / "snapshots").exists():
        await remove(workspace, ignore)


async def dismantle(workspace: Workspace, state: State, emit: Emit) -> None:
    """End the processes and the cluster, or our part of a shared one, and forget the rest."""
    providers = providers_in(workspace, emit)
    try:
        for provider in providers:
            if provider.capabilities.shared and state.components:
                from devenv.environment import uninstalling  # slow to import, and seldom needed

                await stop(workspace.scratch)  # an interrupted install may still be writing
                await uninstalling.uninstall(provider, state)
    finally:
        if workspace.processes.exists() or workspace.scratch.exists():
            await stop(workspace.processes, workspace.scratch, grace_seconds=STOP_SECONDS)
            shutil.rmtree(workspace.processes, ignore_errors=True)
    for provider in providers:
        await provider.destroy()
    shutil.rmtree(workspace.kubectl_cache, ignore_errors=True)
    state.components.clear()
    state.created.clear()


def waiting_for_lock() -> Notice:
    return Notice(CLUSTER, "waiting for another devenv command on this environment")
