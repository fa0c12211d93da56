"""The current objects of one cluster-scoped kind, and conditional writes to them."""

import asyncio
import logging
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, name_of
from devenv.kube.resources import Resource
from devenv.kube.watch import Mirror
from node_readiness.runtime.client import drop_ballast

log = logging.getLogger(__name__)


class Versioned(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...


T = TypeVar("T", bound=Versioned)


class Outdated(Exception):
    """A write rested on an object that has since changed or gone. The watch will bring the news."""


class Cache(Generic[T]):
    """Shows its own writes at once, so nothing is decided on a state that they have replaced."""

    def __init__(self, client: Client, resource: Resource, parse: Callable[[Obj], T]) -> None:
        self.items: dict[str, T] = {}
        self.filled = asyncio.Event()
        self.on_change: Callable[[str, T | None, T | None], None] = lambda *change: None
        self._client = client
        self._resource = resource
        self._parse = parse
        # Versions that our writes have replaced, and that a lagging watch may yet deliver.
        self._replaced: dict[str, set[str]] = {}

    async def follow(self) -> None:
        def complain(error: Exception) -> None:
            log.warning("cannot watch %s: %s", self._resource.plural, error)

        async with Mirror(self._client, self._resource, on_error=complain) as mirror:
            async for changes in mirror:
                for change in changes:
                    self.observe(name_of(change.latest), change.after)
                self.filled.set()

    async def patch(self, item: T, patch: Obj, subresource: str = "", *, locked: bool = True) -> T:
        """Merge-patch the object: if `locked`, provided that it is still as `item` shows it."""
        metadata = patch.get("metadata", {}) | ({"resourceVersion": item.version} if locked else {})
        try:
            answer = await self._client.patch(
                self._resource, item.name, patch | {"metadata": metadata}, subresource=subresource
            )
        except ApiError as error:
            if error.status in (404, 409):
                raise Outdated from error
            raise
        written = self._parse(answer)
        if self._version_of(item.name) == item.version:  # else the watch was quicker
            self._replaced.setdefault(item.name, set()).add(item.version)
            self._store(item.name, written)
        return written

    def observe(self, name: str, obj: Obj | None) -> None:
        """Take in what the watch shows of an object. None is its deletion."""
        if obj:
            drop_ballast(obj)  # the mirror keeps it
        version = obj["metadata"]["resourceVersion"] if obj else None
        if version not in self._replaced.get(name, ()):
            self._replaced.pop(name, None)
            if version != self._version_of(name):
                self._store(name, self._parse(obj) if obj else None)

    def _version_of(self, name: str) -> str | None:
        return self.items[name].version if name in self.items else None

    def _store(self, name: str, item: T | None) -> None:
        before = self.items.pop(name, None)
        if item is not None:
            self.items[name] = item
        self.on_change(name, before, item)
