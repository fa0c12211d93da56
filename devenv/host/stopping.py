"""Ending the processes that carry a mark."""

import os
import signal
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from devenv.host.daemons import MARK


async def stop(*folders: Path, grace_seconds: float = 0) -> None:
    """End every process marked with one of these folders or one inside, and its descendants.

    With a grace period they get SIGTERM first. Returns when all are gone, even if cancelled.
    """
    with anyio.CancelScope(shield=True):
        found = marked(folders)
        if grace_seconds:
            with anyio.move_on_after(grace_seconds):
                await _end(found, signal.SIGTERM)
        # Children first, so that their keepers reap them: a container's first process may never.
        await _end(_children_among(found), signal.SIGKILL)
        while found:  # one may have forked in the meantime
            await _end(found, signal.SIGKILL)
            found = marked(folders)


async def _end(processes: Collection[psutil.Process], how: signal.Signals) -> None:
    signalled = []
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(how)  # psutil first checks that the id has not been reused
            signalled.append(process)
    while any(map(_is_alive, signalled)):
        await anyio.sleep(0.005)  # only its parent could wait for it


def marked(folders: Collection[Path]) -> list[psutil.Process]:
    found = []
    unmarked_children = defaultdict(list)  # they cleared their environment, or it is hidden
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if not (mark := _mark_of(process)):
                unmarked_children[process.ppid()].append(process)
            elif any(map(Path(mark).is_relative_to, folders)):
                found.append(process)
    for process in found:
        found += unmarked_children.pop(process.pid, [])
    return [process for process in found if _is_alive(process)]


def _mark_of(process: psutil.Process) -> str:
    """macOS shows none of its own programs' variables, and psutil may fail on those of others."""
    try:
        return process.environ().get(MARK, "")
    except (psutil.AccessDenied, OSError, SystemError):
        return ""


def _children_among(processes: Collection[psutil.Process]) -> list[psutil.Process]:
    ids, children = {process.pid for process in processes}, []
    for process in processes:
        with suppress(psutil.Error):
            if process.ppid() in ids:
                children.append(process)
    return children


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads may still hold its files and ports.
        is_dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not is_dead
    except psutil.Error:
        return False
