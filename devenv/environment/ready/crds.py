"""Waiting until CRDs really work: Established, and every served version in discovery."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import anyio

from devenv.concurrency import background
from devenv.environment.report import ComponentResult
from devenv.errors import Failure, Timeout
from devenv.kube import crd_changes, crds
from devenv.kube.client import Client
from devenv.kube.discovery import served_versions
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, name_of, uid_of
from devenv.kube.resources import CRDS
from devenv.kube.watch import Mirror

Brought = Callable[[Obj], bool]
DISCOVERY_PAUSE_SECONDS = 0.03
BLOCKERS_SECONDS = 2


class Obstacle(NamedTuple):
    why: str
    is_final: bool = False  # waiting will not remove it


UNREAD = Obstacle("could not be checked")
ABSENT = Obstacle("does not exist")
UNESTABLISHED = Obstacle("is not Established")
UNDISCOVERED = Obstacle("is Established, but not in discovery")
TERMINATING = Obstacle("is being deleted", is_final=True)


def obstacle(
    name: str, all_crds: dict[str, Obj], discovered: set[tuple[str, str]]
) -> Obstacle | None:
    """`discovered` holds the API version and plural of each resource in discovery."""
    if (crd := all_crds.get(name)) is None:
        return ABSENT
    if is_terminating(crd):
        return TERMINATING
    if rejection := crds.rejection(crd, all_crds.values()):
        return Obstacle(f"has names that the server rejects: {rejection}", is_final=True)
    if not crds.is_established(crd):
        return UNESTABLISHED
    served = {(resource.api_version, resource.plural) for resource in crds.served_resources(crd)}
    return None if served <= discovered else UNDISCOVERED


class CrdReadiness:
    """One component's view of the cluster's CRDs. No CRD is waited for twice."""

    def __init__(
        self, client: Client, is_strict: bool, seconds: float, working: Callable[[str], None]
    ) -> None:
        self.before: dict[str, Obj] | None = None
        self._latest: dict[str, Obj] = {}
        self._is_outdated = True
        self._charged: set[str] = set()  # all that the component has waited for
        self._unverified: dict[str, str] = {}  # and why
        self._trouble = ""  # why the cluster could not be read, under best-effort
        self._client = client
        self._is_strict = is_strict
        self._seconds = seconds
        self._working = working
        self._pending: dict[str, Obstacle] = {}

    async def take_snapshot(self) -> None:
        """Before the install."""
        with self._reading():
            self.before = {name_of(crd): crd for crd in await self._client.items(CRDS)}
            self._latest, self._is_outdated = self.before, False

    async def wait(
        self, names: Iterable[str], brought: Brought | None = None, *, is_changed: bool = True
    ) -> None:
        """For the named CRDs, and those that `brought` recognises. Raises under `strict`.

        Unless the cluster `is_changed` since the snapshot, they are not listed again.
        """
        self._is_outdated |= is_changed
        self._pending = {}
        self._charge(names)
        if not (self._pending or brought):
            return
        with self._reading():
            await self._follow(brought)
        hopeless = {name: found for name, found in self._pending.items() if found.is_final}
        # A strict wait ends at the first hopeless CRD, before the others have had their time.
        for name, found in (hopeless if self._is_strict and hopeless else self._pending).items():
            self._unverified[name] = await self._explain(name, found)
        if self._is_strict and self._unverified:
            error = Failure if hopeless else Timeout
            raise error("\n".join(f"CRD {name} {why}" for name, why in self._unverified.items()))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Within the deadline. A cluster that cannot be read is an error only under `strict`."""
        try:
            with anyio.move_on_after(self._seconds) as deadline:
                yield
            if deadline.cancelled_caught and not self._pending:
                raise Unreachable(f"listing CRDs took more than {self._seconds:g} s")
        except (ApiError, Unreachable) as error:
            if self._is_strict:
                raise
            self._trouble = f"the CRDs could not be read: {error}"

    def _charge(self, names: Iterable[str]) -> None:
        self._pending |= dict.fromkeys(sorted(set(names) - self._charged), UNREAD)
        self._charged.update(self._pending)

    async def _follow(self, brought: Brought | None) -> None:
        """The watch and discovery run side by side, so a hung read delays no rejection."""
        discovered: set[tuple[str, str]] = set()
        settled = anyio.Event()

        def reconsider() -> None:
            self._charge(name for name, crd in self._latest.items() if brought and brought(crd))
            judged = {name: obstacle(name, self._latest, discovered) for name in self._pending}
            self._pending = {name: found for name, found in judged.items() if found}
            finality = [found.is_final for found in self._pending.values()]
            if all(finality) or (self._is_strict and any(finality)):
                settled.set()

        async def watch() -> None:
            async with Mirror(self._client, CRDS) as mirror:
                async for _ in mirror:
                    self._latest = {name: crd for (_, name), crd in mirror.objects.items()}
                    self._is_outdated = False
                    reconsider()
                    self._tell_progress()

        async def discover() -> None:  # discovery has no watch
            nonlocal discovered
            for turn in itertools.count():
                # While the server is still busy with other CRDs, asking often only slows it.
                lacks = set(self._pending.values())
                if lacks == {UNDISCOVERED} or (UNDISCOVERED in lacks and turn % 10 == 0):
                    discovered = await served_versions(self._client)
                    reconsider()
                await anyio.sleep(DISCOVERY_PAUSE_SECONDS)

        if not self._is_outdated:
            reconsider()
        # Listing large CRDs again would be most of the time that an unchanged component takes.
        lacks_only_discovery = not self._is_outdated and {*self._pending.values()} <= {UNDISCOVERED}
        async with background(discover, *([] if lacks_only_discovery else [watch])):
            await settled.wait()

    def _tell_progress(self) -> None:
        awaited = [name for name, found in self._pending.items() if not found.is_final]
        if awaited:
            self._working(f"waiting for {'CRDs' if awaited[1:] else f'the CRD {awaited[0]}'}")
        for name, found in self._pending.items():
            if found.is_final and awaited:
                self._working(f"CRD {name} {found.why}")

    async def _explain(self, name: str, found: Obstacle) -> str:
        if not found.is_final:
            if self._trouble:
                return f"{found.why} ({self._trouble})"
            return f"{found.why} after {self._seconds:g} s"
        if found == TERMINATING:
            with anyio.move_on_after(BLOCKERS_SECONDS), suppress(ApiError, Unreachable):
                blockers = "; ".join(
                    f"{Ref.of(obj)} ({', '.join(finalizers_of(obj))})"
                    for obj in (await crds.custom_resources(self._client, self._latest[name]))[:10]
                )
                return f"{found.why}, and waits for the finalizers of: {blockers or 'itself'}"
        return found.why

    def report(self, result: ComponentResult) -> list[str]:
        """Enter the CRDs that were waited for, and no others. Returns why some are unverified."""
        told = result.crds
        for name in sorted(self._charged & self._latest.keys()) if self.before is not None else []:
            before, after = dig(self.before, name), self._latest[name]
            if before is None or uid_of(before) != uid_of(after):
                told.added.append(name)
            elif changes := crd_changes.describe(before, after):
                told.changed.append(name)
                told.details[name] = changes
        unread = dict.fromkeys(self._charged if self._trouble else (), self._trouble)
        told.unverified = sorted(unread | self._unverified)
        for name, why in (unread | self._unverified).items():
            told.details.setdefault(name, []).append(why)
        reasons = [f"CRD {name} {why}" for name, why in self._unverified.items()]
        return reasons or [*filter(None, [self._trouble])]
