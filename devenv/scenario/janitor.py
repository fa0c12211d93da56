"""Seeing to it that a scenario's cluster dies with its runner, even one killed by SIGKILL."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from devenv.concurrency import each
from devenv.environment import down
from devenv.environment.state import State
from devenv.events import ignore
from devenv.host import locks
from devenv.host.workspace import Workspace


@contextmanager
def on_duty() -> Iterator[None]:
    """Keep a shell waiting on a pipe. If the pipe closes without a word, the shell sweeps."""
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read _ || exec "$0" -P -m "$1"', sys.executable, __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.communicate(b"\n")


async def sweep() -> None:
    """Remove every temporary environment whose runner no longer holds its lock."""
    unheld = [workspace for workspace in Workspace.all() if not locks.is_held(workspace.folder)]
    abandoned = [workspace for workspace in unheld if State.load(workspace).is_temporary]
    await each(lambda workspace: down.down(workspace, ignore), abandoned)


if __name__ == "__main__":
    anyio.run(sweep)
