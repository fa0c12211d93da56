"""A work queue that owns the retries."""

import asyncio
import logging
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable

from devenv.kube.errors import ApiError, Unreachable
from node_readiness.runtime.cache import Outdated

FIRST_RETRY_SECONDS = 0.005
LAST_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class WorkQueue:
    """Names to reconcile. A name waits once however often it is added, and has one worker."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._urgent: OrderedDict[str, None] = OrderedDict()
        self._backlog: OrderedDict[str, None] = OrderedDict()
        self._waiting = asyncio.Semaphore(0)  # counts both
        self._worked_off = asyncio.Event()
        self._busy: set[str] = set()
        self._added_while_busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: Counter[str] = Counter()

    def add(self, name: str, *, urgent: bool = True) -> None:
        """What is not urgent waits for all that is."""
        if name in self._busy:
            self._added_while_busy.add(name)
        elif name not in self._urgent:
            if name not in self._backlog:
                self._waiting.release()
            if urgent:
                self._backlog.pop(name, None)
            (self._urgent if urgent else self._backlog)[name] = None

    def add_after(self, name: str, seconds: float) -> None:
        """Further calls in the meantime join this one."""
        if name not in self._timers:
            self._timers[name] = asyncio.get_running_loop().call_later(seconds, self.add, name)

    async def wait_for_backlog(self) -> None:
        while self._backlog:
            self._worked_off.clear()
            await self._worked_off.wait()

    async def serve(self, reconcile: Callable[[str], Awaitable[None]], workers: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(workers):
                tasks.create_task(self._work(reconcile))

    async def _work(self, reconcile: Callable[[str], Awaitable[None]]) -> None:
        while True:
            await self._waiting.acquire()
            name, _ = (self._urgent or self._backlog).popitem(last=False)
            if not self._backlog:
                self._worked_off.set()
            if timer := self._timers.pop(name, None):
                timer.cancel()
            self._busy.add(name)
            try:
                await reconcile(name)
            except Exception as error:
                self._retry(name, error)
            else:
                del self._failures[name]
            self._busy.remove(name)
            if name in self._added_while_busy:
                self._added_while_busy.remove(name)
                self.add(name)
            await asyncio.sleep(0)  # a long run of idle passes must not starve the watches

    def _retry(self, name: str, error: Exception) -> None:
        if isinstance(error, ApiError | Unreachable):
            log.warning("%s %s: %s", self._kind, name, error)
        elif not isinstance(error, Outdated):
            log.error("%s %s", self._kind, name, exc_info=error)
        seconds = FIRST_RETRY_SECONDS * 2 ** min(self._failures[name], 20)
        self._failures[name] += 1
        self.add_after(name, min(seconds, LAST_RETRY_SECONDS))
