"""Locks that the kernel releases when their holder dies, however it dies."""

import fcntl
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _take(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


@asynccontextmanager
async def hold(folder: Path, on_wait: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
    """Make a private folder and have it to oneself. The holder may remove or rename it."""
    import anyio  # `is_held` serves commands that have no time to import it

    while True:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            if not _take(descriptor, fcntl.LOCK_EX):
                on_wait()
                while not _take(descriptor, fcntl.LOCK_EX):
                    await anyio.sleep(0.02)
            if folder.exists() and os.path.samestat(folder.stat(), os.fstat(descriptor)):
                yield
                return
        finally:
            os.close(descriptor)


@contextmanager
def hold_new(folder: Path) -> Iterator[None]:
    """As `hold`, of a name that nobody else wants. It is tied to no event loop."""
    folder.mkdir(mode=0o700, parents=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
