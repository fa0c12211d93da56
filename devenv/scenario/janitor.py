"""Seeing to it that a scenario's cluster dies with its runner, even one killed by SIGKILL."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from devenv.concurrency import each
from devenv.environment import down
from devenv.environment.state import State
from devenv.errors import DevenvError
from devenv.events import Emit, Notice, ignore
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


async def sweep(emit: Emit) -> None:
    """Remove every temporary environment whose runner no longer holds its lock."""

    async def remove_if_abandoned(workspace: Workspace) -> None:
        try:
            if not locks.is_held(workspace.folder) and State.load(workspace).is_temporary:
                await down.down(workspace, emit)
        except DevenvError as error:  # an earlier run's trouble must not stop this one
            emit(Notice(workspace.name, f"it was left behind, and is still there: {error.message}"))

    await each(remove_if_abandoned, Workspace.all())


if __name__ == "__main__":
    anyio.run(sweep, ignore)
