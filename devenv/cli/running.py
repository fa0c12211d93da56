"""Running the asynchronous core from a command."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import click

from devenv.cli.progress import showing_progress
from devenv.concurrency import background
from devenv.events import Emit

T = TypeVar("T")


def run(work: Callable[[Emit], Awaitable[T]]) -> T:
    """Show its events as they come. A signal cancels it, so that it cleans up before it ends."""

    async def interruptibly(emit: Emit) -> T:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:

            async def interrupt() -> None:
                await anext(signals)
                scope.cancel()

            with anyio.CancelScope() as scope:
                async with background(interrupt):
                    return await work(emit)
        raise click.Abort

    with showing_progress() as emit:
        return anyio.run(interruptibly, emit)
