"""Waiting until CRDs really work: Established, and every served version in discovery."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import anyio

from devenv.concurrency import background
from devenv.environment.ready.crd_obstacles import (
    TERMINATING,
    UNDISCOVERED,
    UNREAD,
    Obstacle,
    obstacle,
)
from devenv.errors import Failure
from devenv.kube.client import Client
from devenv.kube.crds import custom_resources
from devenv.kube.discovery import served_versions
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, Ref, dig, name_of
from devenv.kube.resources import CRDS
from devenv.kube.watch import Mirror

Brought = Callable[[Obj], bool]
DISCOVERY_PAUSE_SECONDS = 0.03
BLOCKERS_SECONDS = 2


class CrdWait:
    """One component's view of the cluster's CRDs. No CRD is waited for twice."""

    def __init__(
        self, client: Client, is_strict: bool, seconds: float, working: Callable[[str], None]
    ) -> None:
        self.before: dict[str, Obj] | None = None
        self.latest: dict[str, Obj] = {}
        self.is_outdated = True  # until `latest` is read, and again when an installer writes a CRD
        self.charged: set[str] = set()  # all that the component has waited for
        self.unverified: dict[str, str] = {}  # and why
        self.trouble = ""  # why the cluster could not be read, under best-effort
        self._client = client
        self._is_strict = is_strict
        self._seconds = seconds
        self._working = working
        self._pending: dict[str, Obstacle] = {}

    async def take_snapshot(self) -> None:
        """Before the install."""
        with self._reading():
            self.before = {name_of(crd): crd for crd in await self._client.items(CRDS)}
            self.latest, self.is_outdated = self.before, False

    async def wait(self, names: Iterable[str], brought: Brought | None = None) -> None:
        """For the named CRDs, and those that `brought` recognises. Raises under `strict`."""
        self._pending = {}
        self._charge(names)
        if not (self._pending or brought):
            return
        with self._reading():
            await self._follow(brought)
        hopeless = {name: found for name, found in self._pending.items() if found.is_final}
        # A strict wait ends at the first hopeless CRD, before the others have had their time.
        for name, found in (hopeless if self._is_strict and hopeless else self._pending).items():
            self.unverified[name] = await self._explain(name, found)
        if self._is_strict and self.unverified:
            raise Failure("\n".join(f"CRD {name} {why}" for name, why in self.unverified.items()))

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
            self.trouble = f"the CRDs could not be read: {error}"

    def _charge(self, names: Iterable[str]) -> None:
        self._pending |= dict.fromkeys(sorted(set(names) - self.charged), UNREAD)
        self.charged.update(self._pending)

    async def _follow(self, brought: Brought | None) -> None:
        """The watch and discovery run side by side, so a hung read delays no rejection."""
        discovered: set[tuple[str, str]] = set()
        settled = anyio.Event()

        def reconsider() -> None:
            self._charge(name for name, crd in self.latest.items() if brought and brought(crd))
            judged = {name: obstacle(name, self.latest, discovered) for name in self._pending}
            self._pending = {name: found for name, found in judged.items() if found}
            finality = [found.is_final for found in self._pending.values()]
            if all(finality) or (self._is_strict and any(finality)):
                settled.set()

        async def watch() -> None:
            async with Mirror(self._client, CRDS) as mirror:
                async for _ in mirror:
                    self.latest = {name: crd for (_, name), crd in mirror.objects.items()}
                    self.is_outdated = False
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

        if not self.is_outdated:
            reconsider()
        # Listing large CRDs again would be most of the time that an unchanged component takes.
        lacks_only_discovery = not self.is_outdated and {*self._pending.values()} <= {UNDISCOVERED}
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
            if self.trouble:
                return f"{found.why} ({self.trouble})"
            return f"{found.why} after {self._seconds:g} s"
        if found == TERMINATING:
            with anyio.move_on_after(BLOCKERS_SECONDS), suppress(ApiError, Unreachable):
                blockers = "; ".join(
                    f"{Ref.of(obj)} ({', '.join(dig(obj, 'metadata', 'finalizers', default=[]))})"
                    for obj in (await custom_resources(self._client, self.latest[name]))[:10]
                )
                return f"{found.why}, and waits for the finalizers of: {blockers or 'itself'}"
        return found.why
