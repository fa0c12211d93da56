"""Starting the controllers of a running cluster again, so that they forget, or learn."""

import operator
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import anyio

from devenv.host import locks
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.objects import name_of
from devenv.kube.watch import Mirror, wait_until
from devenv.providers.embedded.servers import MANAGER, START_SECONDS, relaunch
from devenv.providers.readiness import wait_answers

KINDS_FILE = "kinds"  # the CRDs that there were when the controller manager was last launched
COLLECTOR_SECONDS = 5  # it may be waiting for a conversion webhook whose process is yet to start
# Garbage, of a kind that no webhook is asked about.
CANARY = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": {
        "name": "devenv-canary",
        "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "-", "uid": "gone"}],
    },
}


async def start(
    workspace: Workspace, folder: Path, client: Client, names: Collection[str], *, wait: bool = True
) -> None:
    """Those that have been stopped. The garbage collector is the last of all to begin its work."""
    for name in names:
        relaunch(workspace, folder, name)
    write_private(folder / KINDS_FILE, "\n".join(await _kinds(folder)))
    if wait:
        resource = await client.resource_of(CANARY)
        await client.apply(CANARY, "devenv")
        with anyio.move_on_after(COLLECTOR_SECONDS):
            await wait_until(Mirror(client, resource, name=name_of(CANARY)), operator.not_)
            return
        await client.delete(resource, name_of(CANARY))


async def learn_kinds(workspace: Workspace, folder: Path, client: Client, *, wait: bool) -> None:
    """The garbage collector looks for new kinds every 30 s, and until then leaves what they own."""
    known = set[str]()
    with suppress(FileNotFoundError):
        known = {*(folder / KINDS_FILE).read_text().split()}
    if await _kinds(folder) - known:
        if wait:  # the manager asks only once a second, and a new server is not yet healthy
            with anyio.move_on_after(COLLECTOR_SECONDS):
                await wait_answers(client, "/healthz", START_SECONDS)
        manager = workspace.server(MANAGER)
        async with locks.hold(manager.substitute):  # so that its end is not taken for a death
            await stop(manager.folder)
            await start(workspace, folder, client, [MANAGER], wait=wait)


async def _kinds(folder: Path) -> set[str]:
    """From the store, since the API server would decode every schema for their names.

    One that is made again is new: the collector's watch of the first has failed, and backs off.
    """
    from devenv.providers.embedded import store  # slow to import

    async with store.opened(folder) as opened:
        found = await opened.versions(f"{store.ROOT}apiextensions.k8s.io/")
    return {f"{key}@{version.created}" for key, version in found.items()}
