"""A process's sources, and its `build`."""

import os
from collections.abc import Callable
from pathlib import Path

import anyio

from devenv.errors import Breakage, Failure
from devenv.host import commands, locks
from devenv.host.daemons import Daemon
from devenv.host.digests import digest, digest_files
from devenv.host.source_files import Sources
from devenv.host.workspace import Workspace
from devenv.spec.environment import Process

BUILD_SECONDS = 3600
SHOWN_LINES = 30


def program_of(process: Process) -> Path | None:
    """The file that it runs, unless that is found on PATH."""
    word = process.command[0]
    return Path(os.path.normpath(process.working_dir / word)) if os.sep in word else None


def sources_of(process: Process) -> Sources:
    built = program_of(process) if process.build else None
    return Sources(process.watch, process.ignore, process.working_dir, built)


async def build(
    workspace: Workspace,
    daemon: Daemon,
    process: Process,
    working: Callable[[str], None],
    *,
    is_new_up: bool,
) -> str:
    """If that is due. Returns a digest that changes when the process has to be restarted."""
    inputs = digest(sources_of(process).digest(), process.build)
    if not process.build:
        return inputs
    program, receipt = program_of(process), daemon.folder / "built"
    wanted = digest(inputs, process.env, process.working_dir)
    is_built = receipt.exists() and receipt.read_text() == wanted
    if not is_built or (program and not program.exists()) or (is_new_up and not process.watch):
        working("building")
        receipt.unlink(missing_ok=True)
        async with locks.hold(process.working_dir):  # other environments build to the same file
            await _run(workspace, daemon, process, process.build)
        receipt.write_text(wanted)
    if process.watch:
        return inputs
    # With no sources to go by, only the result can tell. It may be any file that the command names.
    named = (process.working_dir / word for word in process.command)
    return digest(inputs, digest_files(file for file in named if os.path.isfile(file)))  # noqa: PTH113


async def _run(workspace: Workspace, daemon: Daemon, process: Process, command: list[str]) -> None:
    environ = workspace.task_environ() | process.env
    ending, lines = f"did not end in {BUILD_SECONDS} s", []
    with anyio.move_on_after(BUILD_SECONDS):
        try:
            code, *output = await commands.run(command, environ=environ, cwd=process.working_dir)
        except Breakage as error:
            code, output = 127, [error.message]
        if not code:
            return
        ending, lines = f"exited with code {code}", "\n".join(output).strip().splitlines()
    state = "The process that was running still runs, with the old code. " * daemon.is_running()
    raise Failure(
        "\n".join([f"its build {ending}:", *lines[-SHOWN_LINES:]]),
        f"{state}The build ran in {process.working_dir}.",
    )
