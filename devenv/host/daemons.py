"""Processes that keep running after devenv returns.

No process id is ever recorded, so none can come to mean another program. A daemon is running
while its keeper holds a lock, and its processes are those that carry its mark in their environment.
"""

import fcntl
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NoReturn

from devenv.host import locks
from devenv.text import shortened

MARK = "DEVENV_PROCESS"
LONGEST_LINE = 2**20
KEEPER = Path(__file__).with_name("keeper.py")


@dataclass(frozen=True)
class Daemon:
    folder: Path
    STOP_SECONDS: ClassVar[float] = 2  # between SIGTERM and SIGKILL; someone is waiting

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def log(self) -> Path:
        return self.folder / "log"

    @property
    def dotenv(self) -> Path:
        """Its variables, once someone has asked for them to run it elsewhere."""
        return self.folder / "env"

    @property
    def substitute(self) -> Path:
        """The lock of a command that runs in its place."""
        return self.folder / "substitute"

    @property
    def inputs(self) -> str:
        """What `remember` was told since it was last started."""
        file = self.folder / "inputs"
        return file.read_text() if file.exists() else ""

    def remember(self, inputs: str) -> None:
        (self.folder / "inputs").write_text(inputs)

    def is_running(self) -> bool:
        return locks.is_held(self.folder)

    def is_substituted(self) -> bool:
        return locks.is_held(self.substitute)

    def was_stopped(self) -> bool:
        """On purpose."""
        return (self.folder / "stopped").exists()

    def mark_stopped(self) -> None:
        (self.folder / "exit").unlink(missing_ok=True)
        (self.folder / "stopped").touch()

    def start(self, command: Sequence[object], cwd: Path, environ: Mapping[str, str]) -> None:
        """Start it, having stopped it first."""
        import subprocess

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for outdated in ("exit", "stopped", "inputs"):
            (self.folder / outdated).unlink(missing_ok=True)
        self.log.touch()
        log = self.log.stat()
        (self.folder / "began").write_text(f"{log.st_ino} {log.st_size}")
        keeper = [sys.executable, "-I", "-S", KEEPER, self.log, self.folder / "exit"]
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # The shell returns at once, so the keeper is nobody's child to reap.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *map(str, [*keeper, *command])],
                cwd=cwd,
                env={**environ, MARK: str(self.folder), "DEVENV_KEEPER_LOCK": str(lock)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
                start_new_session=True,
                check=True,
            )
        finally:
            os.close(lock)

    async def fail_on_exit(self, error: type[Exception]) -> NoReturn:
        """Wait for it to end, and then raise `error` with its last lines."""
        import anyio

        while self.is_running():
            await anyio.sleep(0.05)  # a lock's release is nothing that an event loop can await
        raise error(self.exit_report())

    def exit_code(self) -> int | None:
        """Negative for a signal. None while it runs, or if its keeper was killed too."""
        try:
            return int((self.folder / "exit").read_text())
        except (FileNotFoundError, ValueError):
            return None

    def ending(self) -> str:
        """How a daemon that is not running came to its end."""
        code = self.exit_code()
        if code is None:
            return "stopped"
        if code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with code {code}"

    def output(self, offset: int = 0) -> str:
        """The log from an offset on, or all of it if it has been rotated since."""
        log = self.log.read_bytes() if self.log.exists() else b""
        return log[offset if offset <= len(log) else 0 :].decode(errors="replace")

    def latest_output(self) -> str:
        try:
            file, offset = map(int, (self.folder / "began").read_text().split())
            return self.output(offset if file == self.log.stat().st_ino else 0)
        except (FileNotFoundError, ValueError):
            return self.output()

    def tail(self, lines: int = 10) -> str:
        """Of its latest run alone."""
        latest = self.latest_output().splitlines()[-lines:]
        return "\n".join(map(shortened, latest))

    def exit_report(self) -> str:
        return f"{self.name} {self.ending()}. Its last lines:\n{self.tail() or '(none)'}"


class LogReader:
    """A place in a daemon's log, which it keeps across a rotation."""

    def __init__(self, daemon: Daemon, *, from_start: bool = False) -> None:
        self._files = (daemon.log.with_name(f"{daemon.log.name}.old"), daemon.log)
        self._inode, self._offset, self._rest = 0, 0, b""
        with suppress(FileNotFoundError):
            status = daemon.log.stat()
            self._inode, self._offset = status.st_ino, 0 if from_start else status.st_size

    def new_lines(self, is_ended: bool) -> list[str]:
        *lines, self._rest = (self._rest + self._read()).split(b"\n")
        if self._rest and (is_ended or len(self._rest) > LONGEST_LINE):
            lines, self._rest = [*lines, self._rest], b""
        return [line.decode(errors="replace").removesuffix("\r") for line in lines]

    def _read(self) -> bytes:
        old, current = self._files
        read = b""
        with suppress(FileNotFoundError), current.open("rb") as file:
            if (inode := os.fstat(file.fileno()).st_ino) != self._inode:
                with suppress(FileNotFoundError), old.open("rb") as rotated:
                    is_ours = os.fstat(rotated.fileno()).st_ino == self._inode
                    rotated.seek(self._offset if is_ours else 0)
                    read = rotated.read()
                self._inode, self._offset = inode, 0
            file.seek(self._offset)
            read += file.read()
            self._offset = file.tell()
        return read
