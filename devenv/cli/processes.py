"""`stop`, `start`, `restart`, `env` and `exec --as`."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from devenv.cli import options, output
from devenv.errors import DevenvError

if TYPE_CHECKING:
    from devenv.events import Emit
    from devenv.host.workspace import Workspace

T = TypeVar("T")
one_process = options.together(click.argument("component"), options.selection, options.output)


@click.command()
@one_process
def stop(component: str, file: Path | None, name: str | None, as_json: bool) -> None:
    """Stop a process, until `start` or the next `up`.

    \b
    devenv stop operator
    """
    from devenv.environment.processes import control

    _act(file, name, lambda workspace, emit: control.stop(workspace, component, emit))
    _show(component, "stopped", as_json)


@click.command()
@one_process
def start(component: str, file: Path | None, name: str | None, as_json: bool) -> None:
    """Start a process that is not running, and wait until it is ready.

    \b
    devenv start operator
    """
    from devenv.environment.processes import control

    is_new = _act(file, name, lambda workspace, emit: control.start(workspace, component, emit))
    _show(component, "ready" if is_new else "unchanged", as_json)


@click.command()
@one_process
def restart(component: str, file: Path | None, name: str | None, as_json: bool) -> None:
    """Restart a process, and wait until it is ready.

    It is built first if its sources have changed.

    \b
    devenv restart operator
    """
    from devenv.environment.processes import control

    _act(file, name, lambda workspace, emit: control.start(workspace, component, emit, anew=True))
    _show(component, "ready", as_json)


@click.command()
@one_process
def env(component: str, file: Path | None, name: str | None, as_json: bool) -> None:
    """Print the path of a dotenv file of a process's variables.

    With it, an IDE can run the program while the process is stopped.

    \b
    devenv stop operator && devenv env operator
    """
    from devenv.environment.processes import control

    path = _act(file, name, lambda workspace, emit: control.dotenv(workspace, component, emit))
    if as_json:
        output.as_json({"component": component, "file": str(path)})
    else:
        output.result(path)


def run_instead(workspace: "Workspace", component: str, command: Sequence[str]) -> int:
    """The command has the terminal and its signals, so there are no live rows."""
    import anyio

    from devenv.cli.progress import PlainLines
    from devenv.environment.processes import control

    with _hiding_secrets(workspace):
        return anyio.run(control.run_instead, workspace, component, command, PlainLines().show)


def _act(
    file: Path | None, name: str | None, work: Callable[["Workspace", "Emit"], Awaitable[T]]
) -> T:
    from devenv.cli.running import run
    from devenv.environment import locating

    workspace = locating.require(file, name)
    with _hiding_secrets(workspace):
        return run(lambda emit: work(workspace, emit))


@contextmanager
def _hiding_secrets(workspace: "Workspace") -> Iterator[None]:
    """An error may quote the process's last lines."""
    from devenv.environment import secrets

    try:
        yield
    except DevenvError as error:
        raise secrets.current(workspace).error(error) from None


def _show(component: str, state: str, as_json: bool) -> None:
    if as_json:
        output.as_json({"component": component, "state": state})
    else:
        output.result(f"{component} ", output.state(state))
