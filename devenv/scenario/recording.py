"""Recording, from watches, every change in the cluster while steps are performed."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from devenv.concurrency import each
from devenv.host import limits
from devenv.kube import crds, snapshot
from devenv.kube.client import Client
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, Ref, without
from devenv.kube.redaction import Redactor
from devenv.kube.resources import CRDS, Resource
from devenv.kube.watch import Change, Mirror

# Kubernetes' own bookkeeping, which tells a reader nothing.
UNTOLD = {
    *("APIService", "CSIDriver", "CSINode", "CSIStorageCapacity", "CertificateSigningRequest"),
    *("ControllerRevision", "EndpointSlice", "Endpoints", "FlowSchema", "IPAddress", "Lease"),
    *("PriorityLevelConfiguration", "ResourceSlice", "ServiceCIDR", "VolumeAttachment"),
}
BEGIN_SECONDS = 30
LULL_SECONDS = 0.02
DELIVERY_SECONDS = 0.004
LONGEST_LULL_WAIT = 0.2
SPARE_FILES = 100  # each watch holds a connection, and a hard limit on open files may be low


class Moment(NamedTuple):
    seconds: float
    ref: Ref
    before: Obj | None  # as it is told: see `snapshot.quiet`
    after: Obj | None
    change: Change  # as it was
    revision: int
    resource: Resource


class Sighting(NamedTuple):
    """A request or an exit that belongs in the story."""

    seconds: float
    symptom: Obj


class Recorder:
    def __init__(self, client: Client, tasks: TaskGroup, redactor: Redactor) -> None:
        self.initial: dict[Ref, Obj] = {}  # what was there before the first moment
        self.moments: list[Moment] = []
        self.sightings: list[Sighting] = []
        self.redactor = redactor
        self._key = secrets.token_bytes()  # see `snapshot.quiet`
        self._client = client
        self._tasks = tasks
        self._followed: set[tuple[str, str]] = set()
        self._unwatched: dict[Resource, Mirror] = {}
        self._first_lists = anyio.Semaphore(SPARE_FILES // 4)
        self._listing = anyio.Lock()
        self._began = time.monotonic()
        self._action: tuple[int, Counter[Ref]] = (0, Counter())

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    async def begin(self) -> None:
        """Returns once the present state of every kind is known, but for those that hang."""
        resources = [r for r in await watchable_resources(self._client) if r.kind not in UNTOLD]
        resources.sort(key=lambda resource: resource != CRDS and "." in resource.group)
        with anyio.move_on_after(BEGIN_SECONDS):
            for listed in [self._start(resource, is_new=False) for resource in resources]:
                await listed.wait()
        self._began = time.monotonic()

    async def catch_up(self, *, has_only_looked: bool = False) -> None:
        """Let the watches deliver what has just been done."""

        async def relist(resource: Resource) -> None:
            with suppress(ApiError, Unreachable):
                self._note(resource, mirror := self._unwatched[resource], await mirror.relist())

        async with self._listing:
            await each(relist, list(self._unwatched))
        until = self.seconds + (DELIVERY_SECONDS if has_only_looked else LULL_SECONDS)
        with anyio.move_on_after(LONGEST_LULL_WAIT):
            while True:
                last = self.moments[-1].seconds if self.moments else -LULL_SECONDS
                if (left := max(until, last + LULL_SECONDS) - self.seconds) <= 0:
                    return
                await anyio.sleep(left)

    def sight(self, symptom: Obj) -> None:
        ago = max(0, time.time() - symptom["time"])
        self.sightings.append(Sighting(max(0, self.seconds - ago), symptom))

    def note_action(self, revision: str, written: Iterable[Ref] = ()) -> None:
        """Changes after this revision are reactions, but for one to each of `written`."""
        self._action = int(revision), Counter(written)

    def reactions(self, resource: Resource, present: list[Obj]) -> Iterator[Change]:
        """Of a kind that is not recorded, all that is known is which of `present` are new."""
        revision, own = self._action[0], self._action[1].copy()
        if (resource.group, resource.kind) not in self._followed:
            newer = [obj for obj in present if _revision(obj) > revision]
            yield from (Change(None, obj) for obj in newer if Ref.of(obj) not in own)
        for moment in self.of(resource):
            if moment.revision > revision:
                own.subtract([moment.ref] * (moment.ref in own))
                if moment.ref not in own or (own[moment.ref] < 0 and moment.after):
                    yield moment.change

    def of(self, resource: Resource) -> Iterator[Moment]:
        return (m for m in self.moments if m.ref[:2] == (resource.group, resource.kind))

    async def has_seen(self, kind: str, name: str) -> bool:
        await self.catch_up()
        return any((moment.ref.kind, moment.ref.name) == (kind, name) for moment in self.moments)

    def _start(self, resource: Resource, is_new: bool) -> anyio.Event:
        self._followed.add((resource.group, resource.kind))
        self._tasks.start_soon(self._follow, resource, is_new, listed := anyio.Event())
        return listed

    async def _follow(self, resource: Resource, is_new: bool, listed: anyio.Event) -> None:
        # A kind may be forbidden, or lose its CRD. A server that dies is for the health check.
        with suppress(ApiError, Unreachable):
            async with Mirror(self._client, resource) as mirror:
                async with self._first_lists:
                    self._note(resource, mirror, await anext(mirror), is_news=is_new)
                listed.set()
                if not limits.can_open(SPARE_FILES) and resource.kind != "Secret":
                    self._unwatched[resource] = mirror  # it is listed at the end of each step
                    return
                async for changes in mirror:
                    self._note(resource, mirror, changes)
        self._followed.discard((resource.group, resource.kind))
        listed.set()

    def _note(
        self, resource: Resource, mirror: Mirror, changes: list[Change], is_news: bool = True
    ) -> None:
        for change in changes:
            self.redactor.learn(change.latest)
            if not is_news:
                self.initial[Ref.of(change.latest)] = change.latest
                continue
            if resource == CRDS and change.after and crds.is_established(change.after):
                for served in crds.served_resources(change.after)[:1]:
                    if (served.group, served.kind) not in self._followed:
                        self._start(served, is_new=True)
            before, after = (obj and snapshot.quiet(obj, self._key) for obj in change)
            if before != after:
                revision = _revision(
                    change.after or {"metadata": {"resourceVersion": mirror.version}}
                )
                lean = Change(*(obj and _lean(obj) for obj in change))
                ref = Ref.of(change.latest)
                moment = Moment(self.seconds, ref, before, after, lean, revision, resource)
                self.moments.append(moment)


def _revision(obj: Obj) -> int:
    version = str(obj["metadata"].get("resourceVersion"))
    return int(version) if version.isdigit() else 0  # an aggregated API has its own


def _lean(obj: Obj) -> Obj:
    return obj | {"metadata": without(obj["metadata"], "managedFields")}
