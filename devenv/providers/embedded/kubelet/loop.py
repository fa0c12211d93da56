"""Keeping every object of one kind in order."""

import logging
import math
from collections.abc import Awaitable, Callable

import anyio

from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj
from devenv.kube.resources import Resource
from devenv.kube.watch import Key, Mirror, key_of

WORKERS = 8
RETRY_SECONDS = 1


async def reconcile_forever(
    client: Client, resource: Resource, reconcile: Callable[[Obj], Awaitable[None]]
) -> None:
    """Call `reconcile` with the latest form of each object that changes, until it succeeds."""
    send, receive = anyio.create_memory_object_stream[Key](math.inf)
    queued: set[Key] = set()

    async def enqueue(key: Key, delay: float = 0) -> None:
        if delay:
            await anyio.sleep(delay)
        if key not in queued:
            queued.add(key)
            send.send_nowait(key)

    async def work() -> None:
        async for key in receive:
            queued.remove(key)
            try:
                if obj := mirror.objects.get(key):
                    await reconcile(obj)
            except (ApiError, Unreachable) as error:
                if getattr(error, "status", 0) not in (404, 409):
                    logging.warning("%s %s: %s", resource.kind, "/".join(key), error)
                tasks.start_soon(enqueue, key, RETRY_SECONDS)

    async with (
        Mirror(client, resource, on_error=lambda error: logging.warning("%s", error)) as mirror,
        anyio.create_task_group() as tasks,
    ):
        for _ in range(WORKERS):
            tasks.start_soon(work)
        async for changes in mirror:
            for change in changes:
                await enqueue(key_of(change.latest))
