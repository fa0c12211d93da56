"""Running the asynchronous core from a command."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio
import click

from devenv.cli import output
from devenv.cli.progress import PlainLines
from devenv.events import Emit

T = TypeVar("T")
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
BUSY_SECONDS = 1


def run(work: Callable[[Emit], Awaitable[T]]) -> T:
    """Show its events as they come. A signal cancels it, so that it cleans up before it ends."""

    async def interruptibly(emit: Emit) -> T:
        with anyio.CancelScope() as scope, _cancelled_by_signals(scope):
            return await work(emit)
        raise click.Abort

    with _showing_progress() as emit:
        return anyio.run(interruptibly, emit)


def run_until_interrupted(work: Callable[[Emit], Awaitable[object]]) -> bool:
    """For work whose results so far are worth telling. True if a signal ended it."""
    try:
        run(work)
    except click.Abort:
        output.progress("Interrupted.")
        return True
    return False


@contextmanager
def _cancelled_by_signals(scope: anyio.CancelScope) -> Iterator[None]:
    """Code that keeps the loop from getting to it, such as a long computation, is broken off."""
    loop = asyncio.get_running_loop()

    def cancel() -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        scope.cancel()

    def on_signal(*_: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, BUSY_SECONDS, BUSY_SECONDS)

    def break_off(*_: object) -> None:
        if asyncio.current_task(loop):  # and not the loop's own code
            raise click.Abort

    earlier: dict[signal.Signals, Any] = {signal.SIGALRM: signal.signal(signal.SIGALRM, break_off)}
    for each in ENDINGS:
        earlier[each] = signal.getsignal(each)
        loop.add_signal_handler(each, cancel)  # it hears through a descriptor, whatever the handler
        signal.signal(each, on_signal)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for each, handler in earlier.items():
            loop.remove_signal_handler(each)
            signal.signal(each, handler)


@contextmanager
def _showing_progress() -> Iterator[Emit]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from devenv.cli.live import LiveRows

        with LiveRows() as rows:
            yield rows.show
    else:
        yield PlainLines().show
