"""The commands that act on one process of a running environment."""

import re
import shlex
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio

from devenv.concurrency import background, each
from devenv.environment.processes import building
from devenv.environment.processes.recipe import Recipe
from devenv.environment.processes.runner import Runner, stop_process
from devenv.environment.state import State, locked
from devenv.errors import BadInput, DevenvError
from devenv.events import Emit, Notice
from devenv.host import locks
from devenv.host.daemons import MARK, Daemon
from devenv.host.digests import digest
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.kube.client import connect

# As debuggers are told where to wait: --listen=127.0.0.1:2345, -l :2345, --listen 5678
LISTENING = re.compile(r"(?:^| )(?:--listen|-l|--inspect(?:-brk)?)[= ](?:[\w.]*:)?(\d+)(?= |$)")


async def stop(workspace: Workspace, name: str, emit: Emit) -> None:
    async with _runner(workspace, name, emit) as runner, locked(workspace, emit):
        await runner.make_room()


async def start(workspace: Workspace, name: str, emit: Emit, *, anew: bool = False) -> bool:
    """`anew` restarts one that runs. Returns whether it was started."""
    async with _runner(workspace, name, emit) as runner, locked(workspace, emit):
        check_vacant(runner.daemon)
        if runner.daemon.is_running() and not anew:
            return False
        await _start(runner)
        return True


def names(state: State) -> list[str]:
    return [name for name, record in state.components.items() if record.kind == "process"]


async def start_as_built(
    workspace: Workspace, waits: Mapping[str, Sequence[str]], inputs: Mapping[str, str], emit: Emit
) -> None:
    """The stopped processes of a locked workspace, each after those that it waits for."""
    ready = {name: anyio.Event() for name in waits}

    async def start_in_turn(name: str) -> None:
        for earlier in waits[name]:
            await ready[earlier].wait()
        async with _runner(workspace, name, emit) as runner:
            await runner.prepare()
            await runner.start(inputs[name])
        ready[name].set()

    await each(start_in_turn, waits, limit=len(waits))


async def dotenv(workspace: Workspace, name: str, emit: Emit) -> Path:
    """A file of the variables with which something else can run the process, on the host."""
    async with _runner(workspace, name, emit) as runner, locked(workspace, emit):
        await runner.prepare()
        launch = await runner.launcher.launch_elsewhere()
    inherited = {key: launch.environ[key] for key in ("NO_PROXY", "no_proxy")}
    arguments = {"DEVENV_POD_ARGS": shlex.join(launch.words)} if runner.stand_in else {}
    variables = inherited | arguments | launch.variables
    lines = (f"{key}={_quoted(value)}\n" for key, value in variables.items())
    return write_private(runner.daemon.dotenv, "".join(lines))


async def run_instead(workspace: Workspace, name: str, command: Sequence[str], emit: Emit) -> int:
    """A command on this terminal, in the process's place. Then the process is as it was."""
    async with _runner(workspace, name, emit) as runner, AsyncExitStack() as place:
        daemon = runner.daemon
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with locked(workspace, emit):
                check_vacant(daemon)
                was_running = daemon.is_running()
                await place.enter_async_context(locks.hold(daemon.substitute))
                await runner.prepare()
                await runner.make_room()
            try:
                code = await _run_in_foreground(runner, command, signals)
            except DevenvError as error:
                emit(Notice(name, str(error)))
                code = 127
        if workspace.kubeconfig.exists() and daemon.folder.exists():  # else it has been removed
            async with locked(workspace, emit):
                await place.aclose()
                await (_start(runner) if was_running else runner.make_room())
        return code


async def _run_in_foreground(
    runner: Runner, command: Sequence[str], signals: AsyncIterator[signal.Signals]
) -> int:
    published = [*map(int, LISTENING.findall(" ".join(command)))]
    launch = await runner.launcher.launch(command, published)

    async def end_on_request() -> None:
        async for number in signals:
            if number != signal.SIGINT:  # the terminal has given that to the command too
                await stop_process(runner.workspace, runner.recipe.name)

    process = await anyio.open_process(
        launch.command,
        cwd=runner.recipe.process.working_dir,
        env=launch.environ | {MARK: str(runner.daemon.folder)},
        stdin=None,
        stdout=None,
        stderr=None,
    )
    async with process, background(end_on_request):
        code = await process.wait()
    return code if code >= 0 else 128 - code


async def _start(runner: Runner) -> None:
    workspace, recipe, outcome = runner.workspace, runner.recipe, "failed"
    try:
        built = await building.build(
            workspace, runner.daemon, recipe.process, runner.working, is_new_up=False
        )
        await runner.start(digest(built, await runner.prepare()))
        outcome = "ready"
    finally:
        state = State.load(workspace)
        with suppress(KeyError):
            state.components[recipe.name].state = outcome
            state.save(workspace)


@asynccontextmanager
async def _runner(workspace: Workspace, name: str, emit: Emit) -> AsyncIterator[Runner]:
    recipe = Recipe.load(workspace, name)
    async with connect(workspace.kubeconfig) as client:
        yield Runner(workspace, client, recipe, emit, lambda text: emit(Notice(name, text)))


def check_vacant(daemon: Daemon) -> None:
    if daemon.is_substituted():
        raise BadInput(
            f"`devenv exec --as {daemon.name}` is running a command in its place.",
            f"End that command, or run `devenv stop {daemon.name}`.",
        )


def _quoted(value: str) -> str:
    """In the way that shells and the most readers of dotenv files agree on."""
    if "'" not in value:
        return shlex.quote(value) if value else ""
    return '"' + re.sub(r'([\\"$`])', r"\\\1", value) + '"'
