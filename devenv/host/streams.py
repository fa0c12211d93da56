"""Joining two connections."""

import anyio
from anyio.abc import ByteStream

BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


async def splice(one: ByteStream, other: ByteStream) -> None:
    """Pass bytes both ways until both have ended, or one breaks. Closes both."""

    async def copy(source: ByteStream, sink: ByteStream) -> None:
        try:
            async for data in source:
                await sink.send(data)
            await sink.send_eof()
        except BROKEN:
            tasks.cancel_scope.cancel()

    async with one, other, anyio.create_task_group() as tasks:
        tasks.start_soon(copy, one, other)
        tasks.start_soon(copy, other, one)
