"""Recording, from watches, every change in the cluster while a scenario runs."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from devenv.concurrency import background
from devenv.kube import crds, snapshot
from devenv.kube.client import Client
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, Ref
from devenv.kube.redaction import Redactor
from devenv.kube.resources import CRDS, Resource
from devenv.kube.watch import Change, Mirror

# Kubernetes' own bookkeeping, which tells a reader nothing.
UNTOLD = {
    *("APIService", "CSIDriver", "CSINode", "CSIStorageCapacity", "CertificateSigningRequest"),
    *("ControllerRevision", "EndpointSlice", "Endpoints", "FlowSchema", "IPAddress", "Lease"),
    *("PriorityLevelConfiguration", "ResourceSlice", "ServiceCIDR", "VolumeAttachment"),
}
LULL_SECONDS = 0.02
LONGEST_LULL_WAIT = 0.2


class Moment(NamedTuple):
    seconds: float
    ref: Ref
    before: Obj | None
    after: Obj | None


class Recorder:
    def __init__(self, client: Client, tasks: TaskGroup, redactor: Redactor) -> None:
        self.moments: list[Moment] = []
        self._key = secrets.token_bytes()  # see `snapshot.quiet`
        self._client = client
        self._tasks = tasks
        self._redactor = redactor
        self._followed: set[tuple[str, str]] = set()
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    async def begin(self) -> None:
        """Returns once the present state of every kind is known."""
        resources = [r for r in await watchable_resources(self._client) if r.kind not in UNTOLD]
        for listed in [self._start(resource, is_new=False) for resource in resources]:
            await listed.wait()
        self._began = time.monotonic()

    async def catch_up(self) -> None:
        """Let the watches deliver what a step has just done, so that it is told with that step.

        Only the story depends on this. No check does.
        """
        with anyio.move_on_after(LONGEST_LULL_WAIT):
            known = -1
            while known != (known := len(self.moments)):
                await anyio.sleep(LULL_SECONDS)

    def _start(self, resource: Resource, is_new: bool) -> anyio.Event:
        self._followed.add((resource.group, resource.kind))
        self._tasks.start_soon(self._follow, resource, is_new, listed := anyio.Event())
        return listed

    async def _follow(self, resource: Resource, is_new: bool, listed: anyio.Event) -> None:
        # A kind may be forbidden, or lose its CRD. A server that dies is for `Health` to report.
        with suppress(ApiError, Unreachable):
            async with Mirror(self._client, resource) as mirror:
                async for changes in mirror:
                    for change in changes:
                        self._note(resource, change, is_news=is_new or listed.is_set())
                    listed.set()
        self._followed.discard((resource.group, resource.kind))
        listed.set()

    def _note(self, resource: Resource, change: Change, is_news: bool) -> None:
        self._redactor.learn(change.latest)
        if not is_news:
            return
        if resource == CRDS and change.after and crds.is_established(change.after):
            for served in crds.served_resources(change.after)[:1]:
                if (served.group, served.kind) not in self._followed:
                    self._start(served, is_new=True)
        before, after = (obj and snapshot.quiet(obj, self._key) for obj in change)
        if before != after:
            self.moments.append(Moment(self.seconds, Ref.of(change.latest), before, after))


@asynccontextmanager
async def recording(client: Client, redactor: Redactor) -> AsyncIterator[Recorder]:
    async with background() as tasks:
        recorder = Recorder(client, tasks, redactor)
        await recorder.begin()
        yield recorder
