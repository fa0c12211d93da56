"""A process's leader election, as its requests show it."""

import time
from collections.abc import Callable
from contextlib import suppress

import anyio

from devenv.environment import activity
from devenv.errors import Failure
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, annotations_of, dig, name_of
from devenv.kube.resources import LEASES, PODS, Resource

CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True)
CONFIG_MAP_LOCK = "control-plane.alpha.kubernetes.io/leader"  # client-go's, before Leases
WRITES = ("create", "update", "patch")
NODE_LEASES = "kube-node-lease"
LONGEST_TERM_SECONDS = 300  # a longer Lease is something other than an election's
LATEST_LOCKS = 64
SETTLING_SECONDS = 5
PAUSE_SECONDS = 0.02
LONG_AGO = "2000-01-01T00:00:00.000000Z"


class Election:
    """It sees the requests that come after it is made."""

    def __init__(self, workspace: Workspace, process: str) -> None:
        self._reader, self._process = activity.reader(workspace), process
        self._last_request = 0.0
        self._sought: dict[str, int] = {}  # Leases, and how often each was denied
        self._held: set[str] = set()

    def has_called(self) -> bool:
        for request in self._reader.read():
            is_own = request["component"] == self._process
            self._last_request = time.monotonic() if is_own else self._last_request
            is_lease = request["resource"] == LEASES.plural and request["namespace"] != NODE_LEASES
            if is_lease and request["name"] and request["verb"] in ("get", *WRITES):
                lease = f"{request['namespace']}/{request['name']}"
                if _is_write(request):  # if by a second replica, this one is its standby
                    self._held.add(lease)
                elif is_own:
                    self._sought[lease] = self._sought.get(lease, 0) + (request["code"] == 403)
            elif is_lease and is_own and request["code"] == 403:
                self._sought = {lease: denials + 1 for lease, denials in self._sought.items()}
        return bool(self._last_request)

    async def wait_won(
        self, patience: float, seconds: float, working: Callable[[str], None]
    ) -> None:
        """Nothing says that a process will not elect, but that it has gone quiet without trying.

        `patience` is how long a silence that takes.
        """
        began, pending = time.monotonic(), []
        with anyio.move_on_after(seconds):
            while True:
                self.has_called()
                now, pending = time.monotonic(), sorted(self._sought.keys() - self._held)
                silence = now - (self._last_request or began)
                enough = min(patience, 0.1) if self._held else patience
                if not pending and (silence >= enough or now - began > SETTLING_SECONDS * enough):
                    return
                if any(self._sought[lease] > 1 for lease in pending):
                    break
                if pending and now - began > 1:
                    working(f"waiting for it to take the Lease {pending[0]}")
                await anyio.sleep(PAUSE_SECONDS)
        if pending:
            raise Failure(
                f"{self._process} does not get the Lease {pending[0]}, so it does not lead.",
                "Stop whatever else holds it, or grant the rule that is missing.",
            )


async def release_locks(workspace: Workspace, client: Client, process: str) -> None:
    """Those that a stopped process was the last to write. Its successor would wait them out."""
    latest: dict[tuple[Resource, str, str], Obj] = {}
    for resource in (CONFIG_MAPS, LEASES):
        requests = activity.reader(workspace, from_start=True).read(resource.plural.encode())
        for request in requests:
            if (request["component"], request["resource"]) == (
                process,
                resource.plural,
            ) and _is_write(request):
                key = resource, request["name"], request["namespace"]
                latest[key] = latest.pop(key, {}) | request
    for (resource, name, namespace), request in [*latest.items()][-LATEST_LOCKS:]:
        with suppress(ApiError):
            lock = await client.get(resource, name, namespace) if name else None
            if lock and (change := _released(lock)):
                change.setdefault("metadata", {})["resourceVersion"] = request.get(
                    "resourceVersion"
                )
                await client.patch(resource, name, change, namespace)


async def release_pods_locks(client: Client, namespace: str, deployment: str) -> None:
    """Those of a Deployment's pods, which are gone. A pod's identity begins with its name."""
    for lease in await client.items(LEASES, namespace, none_if=403):
        pod = dig(lease, "spec", "holderIdentity", default="").partition("_")[0]
        change = _released(lease) if pod.rsplit("-", 2)[0] == deployment != pod else None
        if change and not await client.get(PODS, pod, namespace):
            await client.patch(LEASES, name_of(lease), change, namespace)


def _released(lock: Obj) -> Obj | None:
    """The patch that does what client-go does when it steps down."""
    if CONFIG_MAP_LOCK in annotations_of(lock):
        return {"metadata": {"annotations": {CONFIG_MAP_LOCK: "{}"}}}
    is_held = dig(lock, "spec", "holderIdentity", default="") not in ("", name_of(lock))
    if is_held and dig(lock, "spec", "leaseDurationSeconds", default=0) <= LONGEST_TERM_SECONDS:
        return {"spec": {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": LONG_AGO}}
    return None


def _is_write(request: Obj) -> bool:
    return request["verb"] in WRITES and request["code"] in (200, 201)
