"""Daemons that are alive but suspended, as by SIGSTOP. A debugger's breakpoint is not that."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from devenv.host.daemons import MARK, Daemon


def daemons_in(folder: Path) -> set[Daemon]:
    return {daemon for daemon, _ in _suspended(folder)}


def resume(folder: Path) -> set[Daemon]:
    """Let the frozen daemons in a folder, or the folder's own, go on. Returns them."""
    resumed = set()
    for daemon, process in _suspended(folder):
        with suppress(psutil.Error):
            process.resume()
            resumed.add(daemon)
    return resumed


def _suspended(folder: Path) -> Iterator[tuple[Daemon, psutil.Process]]:
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError, SystemError):  # macOS raises all three
            if (process := psutil.Process(pid)).status() == psutil.STATUS_STOPPED:
                mark = Path(process.environ().get(MARK, ""))
                if mark.is_relative_to(folder) and not Daemon(mark).is_substituted():
                    yield Daemon(mark), process
