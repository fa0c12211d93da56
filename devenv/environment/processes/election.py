"""A process's leader election, as its requests show it."""

import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import anyio

from devenv.environment import activity
from devenv.errors import Failure
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, annotations_of, dig, name_of
from devenv.kube.resources import CONFIG_MAPS, LEASES, PODS

CONFIG_MAP_LOCK = "control-plane.alpha.kubernetes.io/leader"  # client-go's, before Leases
WRITES = ("create", "update", "patch")
NODE_LEASES = "kube-node-lease"
LONGEST_TERM_SECONDS = 300  # a longer Lease is something other than an election's
# One that takes no next step within these was reading the Lease, and not running for it.
TO_CREATE_SECONDS = 3
TO_RETRY_SECONDS = 30
LATEST_LOCKS = 64
SILENCES = 5  # so many times as long, one that never falls silent is waited for
SILENCE_OF_LEADER_SECONDS = 0.1  # for its first requests, which may be denied
PAUSE_SECONDS = 0.02
LONG_AGO = "2000-01-01T00:00:00.000000Z"


class Election:
    """It sees the requests that come after it is made."""

    def __init__(self, workspace: Workspace, process: str) -> None:
        self._reader, self._process = activity.reader(workspace), process
        self._last_request = 0.0
        self._sought: dict[str, float] = {}  # Leases, and until when
        self._held: set[str] = set()
        self._denials: Counter[str] = Counter()

    def has_called(self) -> bool:
        for request in self._reader.read():
            is_own, now = request["component"] == self._process, time.monotonic()
            self._last_request = now if is_own else self._last_request
            if request["resource"] != LEASES.plural or request["namespace"] == NODE_LEASES:
                continue
            lease = f"{request['namespace']}/{request['name']}"
            if _is_write(request):  # if by a second replica, this one is its standby
                self._held.add(lease)
            elif is_own and request["verb"] in ("get", *WRITES):
                self._denials[request["namespace"]] += request["code"] == 403
                if request["name"]:
                    wait = TO_CREATE_SECONDS if request["code"] == 404 else TO_RETRY_SECONDS
                    self._sought[lease] = now + wait
        return bool(self._last_request)

    async def wait_won(
        self, silence: float, seconds: float, working: Callable[[str], None]
    ) -> None:
        """Nothing shows that a process will not elect, but so long a `silence` without trying."""
        began, pending = time.monotonic(), []
        with anyio.move_on_after(seconds):
            while True:
                self.has_called()
                now = time.monotonic()
                pending = [
                    k for k, end in self._sought.items() if k not in self._held and now < end
                ]
                enough = min(silence, SILENCE_OF_LEADER_SECONDS) if self._held else silence
                is_silent = now - (self._last_request or began) >= enough
                if not pending and (is_silent or now - began > SILENCES * enough):
                    return
                if any(self._denials[lease.partition("/")[0]] > 1 for lease in pending):
                    break
                if pending and now - began > 1:
                    working(f"waiting for it to take the Lease {pending[0]}")
                await anyio.sleep(PAUSE_SECONDS)
        if pending:
            raise Failure(
                f"{self._process} does not get the Lease {pending[0]}, so it does not lead.",
                "Stop whatever else holds it, or grant the rule that is missing.",
            )


async def release_locks(
    workspace: Workspace, client: Client, process: str, *, is_rewound: bool = False
) -> None:
    """Those that a stopped process was the last to write. Its successor would wait them out.

    A rewind has written them since, and has put back a holder that is long gone.
    """
    for resource in (CONFIG_MAPS, LEASES):
        versions: dict[tuple[str, str], str] = {}  # the latest last
        for request in activity.reader(workspace, from_start=True).read(resource.plural.encode()):
            is_own = request["component"] == process and request["resource"] == resource.plural
            if is_own and _is_write(request) and request.get("resourceVersion"):
                versions.pop(key := (request["name"], request["namespace"]), None)
                versions[key] = request["resourceVersion"]
        for (name, namespace), version in [*versions.items()][-LATEST_LOCKS:]:
            with suppress(ApiError):  # a conflict, if it is now another's
                lock = await client.get(resource, name, namespace)
                if lock and (change := _released(lock)):
                    if not is_rewound:
                        change.setdefault("metadata", {})["resourceVersion"] = version
                    await client.patch(resource, name, change, namespace)


async def release_pods_locks(client: Client, target: str) -> None:
    """Those of a Deployment's pods that are gone. A pod's identity begins with its name."""
    namespace, deployment = target.split("/")
    with suppress(ApiError):
        for lease in await client.items(LEASES, namespace):
            pod = dig(lease, "spec", "holderIdentity", default="").partition("_")[0]
            change = _released(lease) if is_pod_of(deployment, pod) else None
            if change and not await client.get(PODS, pod, namespace):
                await client.patch(LEASES, name_of(lease), change, namespace)


def is_pod_of(deployment: str, pod: str) -> bool:
    """By its name, DEPLOYMENT-HASH-RANDOM, in which all before RANDOM is cut to 58 characters."""
    if len(pod) < 63:
        return pod.rsplit("-", 2)[0] == deployment != pod
    return bool(re.fullmatch(re.escape(f"{deployment}-"[:58]) + r"\w+(-\w{5})?", pod))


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
