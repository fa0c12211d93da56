"""Waiting until CRDs really work: Established, and every served version in discovery."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio

from devenv.concurrency import background
from devenv.errors import Failure
from devenv.kube import crds
from devenv.kube.client import Client
from devenv.kube.discovery import served_versions
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, Ref, dig, is_terminating, name_of
from devenv.kube.resources import CRDS
from devenv.kube.watch import Mirror

UNDISCOVERED = "is Established, but not in discovery"
TERMINATING = "is being deleted"
DISCOVERY_PAUSE_SECONDS = 0.02


class CrdWait:
    """One component's view of the cluster's CRDs. No CRD is waited for twice."""

    def __init__(
        self, client: Client, is_strict: bool, seconds: float, working: Callable[[str], None]
    ) -> None:
        self.before: dict[str, Obj] | None = None
        self.latest: dict[str, Obj] | None = None
        self.is_outdated = False  # whether an installer has written since `latest` was read
        self.judged: set[str] = set()
        self.unverified: dict[str, str] = {}  # and why
        self.trouble = ""  # why the cluster could not be read, under best-effort
        self.seconds = seconds
        self._client = client
        self._is_strict = is_strict
        self._working = working
        self._pending: dict[str, str] = {}
        self._discovered: set[tuple[str, str]] = set()

    async def take_snapshot(self) -> None:
        """Before the install."""
        try:
            with anyio.move_on_after(self.seconds):
                self.before = {name_of(crd): crd for crd in await self._client.items(CRDS)}
                self.latest = dict(self.before)
                return
            raise Unreachable(f"listing CRDs took more than {self.seconds:g} s")
        except (ApiError, Unreachable) as error:
            self._tolerate(error)

    async def wait(
        self, names: Iterable[str], brought: Callable[[Obj], bool] | None = None
    ) -> None:
        """For the named CRDs, and those that `brought` recognises. Raises under `strict`."""
        self._pending = dict.fromkeys(sorted(set(names) - self.judged), "could not be read")
        if not (self._pending or brought):
            return
        self.judged.update(self._pending)
        is_listed = False
        try:
            with anyio.move_on_after(self.seconds):
                is_listed = await self._follow(brought)
        except (ApiError, Unreachable) as error:
            self._tolerate(error)
            self.unverified.update(dict.fromkeys(self._pending, f"could not be checked: {error}"))
        else:
            if not (is_listed or self._pending or self.unverified):
                self._tolerate(Unreachable(f"listing CRDs took more than {self.seconds:g} s"))
            if not (self._is_strict and self.unverified):
                late = {n: f"{why} after {self.seconds:g} s" for n, why in self._pending.items()}
                self.unverified.update(late)
        await self._name_blockers()
        if self._is_strict and self.unverified:
            raise Failure("\n".join(f"CRD {name} {why}" for name, why in self.unverified.items()))

    async def _follow(self, brought: Callable[[Obj], bool] | None) -> bool:
        """The watch and discovery run side by side, so a hung read delays no rejection."""
        done = anyio.Event()
        changed = anyio.Event()

        def reconsider(fresh: Iterable[Obj] = ()) -> None:
            for crd in fresh:
                if brought and name_of(crd) not in self.judged and brought(crd):
                    self.judged.add(name_of(crd))
                    self._pending[name_of(crd)] = ""
            self._judge()
            changed.set()
            if not self._pending or (self._is_strict and self.unverified):
                done.set()

        async def watch() -> None:
            if self.latest is not None and not self.is_outdated:
                reconsider(self.latest.values())
                if set(self._pending.values()) <= {UNDISCOVERED}:
                    await anyio.sleep(0.5)  # most likely one read of discovery settles it
            async with Mirror(self._client, CRDS) as mirror:
                async for changes in mirror:
                    self.latest = {name: crd for (_, name), crd in mirror.objects.items()}
                    self.is_outdated = False
                    reconsider(change.after for change in changes if change.after)

        async def discover() -> None:  # discovery has no watch
            nonlocal changed
            while True:
                await changed.wait()
                changed = anyio.Event()
                if UNDISCOVERED in self._pending.values():
                    self._discovered = await served_versions(self._client)
                    reconsider()
                    await anyio.sleep(DISCOVERY_PAUSE_SECONDS)

        async with background(watch, discover):
            await done.wait()
        return True

    def _judge(self) -> None:
        latest = self.latest or {}
        for name in list(self._pending):
            crd = latest.get(name)
            if crd is None:
                self._pending[name] = "does not exist"
            elif is_terminating(crd):
                self._give_up(name, TERMINATING)
            elif rejection := crds.rejection(crd, latest.values()):
                self._give_up(name, f"has names that the server rejects: {rejection}")
            elif not crds.is_established(crd):
                self._pending[name] = "is not Established"
            elif {(r.api_version, r.plural) for r in crds.served_resources(crd)} - self._discovered:
                self._pending[name] = UNDISCOVERED
            else:
                del self._pending[name]
        if self._pending:
            self._working(f"waiting for CRDs: {', '.join(list(self._pending)[:3])}")

    def _give_up(self, name: str, why: str) -> None:
        del self._pending[name]
        self.unverified[name] = why
        self._working(f"CRD {name} {why}")

    async def _name_blockers(self) -> None:
        for name in [name for name, why in self.unverified.items() if why == TERMINATING]:
            with anyio.move_on_after(2), suppress(ApiError, Unreachable):
                held = await crds.custom_resources(self._client, (self.latest or {})[name])
                blockers = "; ".join(
                    f"{Ref.of(obj)} ({', '.join(dig(obj, 'metadata', 'finalizers', default=[]))})"
                    for obj in held[:10]
                )
                self.unverified[name] += f", and waits for the finalizers of: {blockers}"

    def _tolerate(self, error: ApiError | Unreachable) -> None:
        if self._is_strict:
            raise error
        self.trouble = f"the CRDs could not be read: {error}"
