"""Running a command to its end."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import anyio

from devenv.errors import Breakage, DevenvError, Failure


class Completed(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        """Why it failed, in its own words."""
        return without_logins((self.stderr.strip() or self.stdout.strip()).removeprefix("Error: "))


async def run(
    command: Sequence[object],
    *,
    environ: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Completed:
    # Files rather than pipes: a child that the command leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        code = await run_into(stdout, stderr, command, environ=environ, cwd=cwd)
        stdout.seek(0)
        stderr.seek(0)
        return Completed(code, *(file.read().decode(errors="replace") for file in (stdout, stderr)))


async def run_into(
    stdout: IO[bytes],
    stderr: IO[bytes],
    command: Sequence[object],
    *,
    environ: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> int:
    """Run with no input. Cancelling ends the command's whole process group."""
    try:
        process = await anyio.open_process(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=environ,
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise Breakage(f"cannot run {command[0]}: {error.strerror}") from error
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await process.aclose()


async def output(
    command: Sequence[object],
    *,
    environ: Mapping[str, str] | None = None,
    error: type[DevenvError] = Failure,
) -> str:
    """What a command prints. If it fails, `error` is raised with its own explanation."""
    done = await run(command, environ=environ)
    if done.code:
        name = " ".join([Path(str(command[0])).name, *map(str, command[1:2])])
        raise error(f"{name} failed: {done.complaint}")
    return done.stdout


def without_logins(text: str) -> str:
    """Programs quote the URLs that they were given, passwords and all."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
