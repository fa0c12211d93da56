"""Keeping every object of one kind in order."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskStatus

from devenv.concurrency import each
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, uid_of
from devenv.kube.resources import Resource
from devenv.kube.watch import Key, Mirror, key_of

WORKERS = 8
RETRY_SECONDS = 1


class Loop:
    """Calls `reconcile` with the latest form of each object that changes, until it succeeds."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        reconcile: Callable[[Obj], Awaitable[None]],
        forget: Callable[[Obj], None] = lambda obj: None,
    ) -> None:
        self._kind = resource.kind
        self._mirror = Mirror(client, resource, on_error=lambda error: logging.warning("%s", error))
        self._reconcile = reconcile
        self._forget = forget
        self._send, self._receive = anyio.create_memory_object_stream[Key](math.inf)
        self._queued: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._locks: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()

    @property
    def objects(self) -> dict[Key, Obj]:
        return self._mirror.objects

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Has started once `objects` is filled."""
        async with self._mirror, anyio.create_task_group() as tasks:
            changes = await anext(self._mirror)
            task_status.started()
            for _ in range(WORKERS):
                tasks.start_soon(self._work)
            while True:
                for before, after in changes:
                    if before and uid_of(before) != uid_of(after):
                        self._forget(before)
                    if after:
                        self.wake(key_of(after))
                changes = await anext(self._mirror)

    def wake(self, key: Key, seconds: float = 0) -> None:
        """Reconcile an object again, after that long at the latest."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds > 0:
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.wake, key)
        elif key not in self._queued:
            self._queued.add(key)
            self._send.send_nowait(key)

    async def reconcile_all(self) -> None:
        await each(self._handle, list(self.objects), WORKERS)

    async def _handle(self, key: Key) -> None:
        async with self._locks.setdefault(key, asyncio.Lock()):
            try:
                if obj := self.objects.get(key):
                    await self._reconcile(obj)
            except (ApiError, Unreachable) as error:
                if getattr(error, "status", 0) not in (404, 409):
                    logging.warning("%s %s: %s", self._kind, "/".join(key), error)
                self.wake(key, RETRY_SECONDS)

    async def _work(self) -> None:
        async for key in self._receive:
            self._queued.remove(key)
            await self._handle(key)
