"""Structured concurrency that raises plain errors instead of exception groups."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
R = TypeVar("R")


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that raises its first error: later ones are that error's consequences."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except BaseExceptionGroup as group:
        first: BaseException = group
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from first.__cause__


@asynccontextmanager
async def background(*jobs: Callable[[], Coroutine[Any, Any, Any]]) -> AsyncIterator[TaskGroup]:
    """Run jobs for as long as the block lasts. One that fails interrupts the block."""
    async with task_group() as tasks:
        for job in jobs:
            tasks.start_soon(job)
        yield tasks
        tasks.cancel_scope.cancel()


async def each(work: Callable[[T], Awaitable[R]], items: Iterable[T], limit: int = 8) -> list[R]:
    """Await `work` for every item, `limit` at a time, and return the results in order."""
    queue = list(enumerate(items))[::-1]
    results: dict[int, R] = {}

    async def drain() -> None:
        while queue:
            index, item = queue.pop()
            results[index] = await work(item)

    async with task_group() as tasks:
        for _ in range(min(limit, len(queue))):
            tasks.start_soon(drain)
    return [results[index] for index in range(len(results))]
