"""Keeping an environment in step with its files."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from devenv.concurrency import background
from devenv.environment import down, up
from devenv.environment.install import install_all
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import ComponentResult, Report
from devenv.environment.state import State, locked
from devenv.environment.watch.changes import Changes, changes
from devenv.environment.watch.inputs import Input, inputs_of
from devenv.errors import Breakage, DevenvError, Failure
from devenv.events import Emit, Notice
from devenv.host import locks
from devenv.host.workspace import Workspace
from devenv.spec.blueprint import Blueprint, Overrides, Plan
from devenv.spec.documents import shown
from devenv.spec.ordering import ancestors, descendants

WATCH = "watch"  # the subject of its events
EXIT_PAUSE_SECONDS = 0.2


class _Removed(Exception):
    """Another command took the environment down."""


@dataclass
class Listener:
    emit: Emit
    on_up: Callable[[Report], None]  # after the whole environment file has been carried out
    on_round: Callable[[Report], None]  # after the components that a change affected
    on_error: Callable[[DevenvError], None]  # of a broken environment file, or a process that died


async def watch(
    file: Path,
    overrides: Overrides,
    name: str | None,
    permissions: up.Permissions,
    listener: Listener,
) -> None:
    """Returns if the environment is removed. Raises only if it cannot be brought up at all."""
    async with changes() as changed:
        session = _Session(file, changed, listener)
        while True:
            try:
                await session.serve(Blueprint.read(file, overrides), name, permissions)
            except _Removed:
                return listener.emit(Notice(WATCH, "the environment has been removed"))
            except (DevenvError, OSError) as error:
                if not session.has_been_up:
                    raise
                listener.on_error(error if isinstance(error, DevenvError) else Breakage(str(error)))
                await session.next_change()
            permissions = replace(permissions, recreate=False)


class _Session:
    def __init__(self, file: Path, changed: Changes, listener: Listener) -> None:
        self.has_been_up = False
        self._file = file
        self._changes = changed
        self._listener = listener
        self._inputs: dict[str, list[Input]] = {}
        self._due: set[str] = set()  # components whose files have changed
        self._is_file_due = False
        self._alive: set[str] = set()  # components whose end would be news

    async def serve(
        self, blueprint: Blueprint, name: str | None, permissions: up.Permissions
    ) -> None:
        """Returns when the environment file changes."""
        self._due, self._is_file_due, emit = set(), False, self._listener.emit
        await self._follow(blueprint.preview())
        async with AsyncExitStack() as stack:
            # The lock is held only while there is work, so that other commands can have it.
            async with up.claimed(blueprint, name, emit) as (workspace, state):
                running = up.running(workspace, state, blueprint, emit, permissions)
                environment, report = await stack.enter_async_context(running)
            self.has_been_up, self._alive = True, _ready(report.components)
            self._listener.on_up(report)
            for component in environment.plan.components:
                if component.process and not component.process.watch:
                    emit(
                        Notice(component.name, "it lists no `watch` paths, so no edit restarts it")
                    )
            while not self._is_file_due:
                if self._due:
                    await self._redo(environment, report)
                else:
                    async with background(lambda: self._monitor(environment)):
                        await self.next_change()

    async def next_change(self) -> set[str]:
        """Wait for one that matters. Returns the components that it touches."""
        while True:
            paths = await self._changes.next()
            covered = {
                name: [path for path in paths if any(each.covers(path) for each in inputs)]
                for name, inputs in {"": [Input(self._file)], **self._inputs}.items()
            }
            if causes := sorted({path for found in covered.values() for path in found}):
                break
        self._is_file_due |= bool(covered.pop(""))
        touched = {name for name, found in covered.items() if found}
        self._due |= touched
        causes = [*filter(Path.exists, causes)] or causes  # rather than an editor's draft
        more = f" and {len(causes) - 1} more" if causes[1:] else ""
        self._listener.emit(Notice(WATCH, f"{shown(causes[0])}{more} changed"))
        return touched

    async def _follow(self, plan: Plan) -> None:
        self._inputs = {component.name: inputs_of(component) for component in plan.components}
        paths = {each.path for inputs in self._inputs.values() for each in inputs}
        await self._changes.follow({self._file, *paths})

    async def _redo(self, environment: LiveEnvironment, first: Report) -> None:
        began, workspace, plan = time.monotonic(), environment.workspace, environment.plan
        await self._follow(plan)
        async with locked(workspace, environment.emit):
            if not workspace.kubeconfig.exists():
                await down.remove_if_hollow(workspace)
                raise _Removed
            environment.state = State.load(workspace)
            unready = {
                name
                for name, record in environment.state.components.items()
                if record.state in ("failed", "blocked", "interrupted")
            }
            due, self._due = self._due, set()
            affected = descendants(plan.prerequisites, due)
            needed = unready & ancestors(plan.prerequisites, affected)
            affected |= descendants(plan.prerequisites, needed)
            for name in sorted(affected):
                daemon = workspace.process(name)
                if daemon.was_stopped() and name not in unready:  # a debugger may be in its place
                    affected.remove(name)
                    environment.emit(Notice(name, "it was stopped, so it is left alone"))

            async def abandon() -> None:
                """A broken edit can hang until its time-out, and its repair should not wait."""
                while not (await self.next_change() & affected or self._is_file_due):
                    pass
                self._due |= affected
                scope.cancel()

            with anyio.CancelScope() as scope:
                async with background(abandon):
                    results = await install_all(environment, plan.prerequisites.keys() - affected)
                    self._alive = self._alive - affected | _ready(results)
                    seconds = time.monotonic() - began
                    self._listener.on_round(replace(first, components=results, seconds=seconds))
            environment.save()

    async def _monitor(self, environment: LiveEnvironment) -> None:
        workspace = environment.workspace
        while workspace.kubeconfig.exists():
            if not locks.is_held(workspace.folder):  # else a command is stopping and starting them
                self._tell_of_deaths(workspace)
            await anyio.sleep(EXIT_PAUSE_SECONDS)  # see `Daemon.fail_on_exit`
        raise _Removed

    def _tell_of_deaths(self, workspace: Workspace) -> None:
        for daemon in map(workspace.process, sorted(self._alive)):
            if daemon.folder.exists() and not (daemon.is_running() or daemon.was_stopped()):
                self._alive.remove(daemon.name)
                self._listener.on_error(Failure(daemon.exit_report()))
        for server in workspace.server_daemons():
            if not (self._is_file_due or server.is_running() or server.is_substituted()):
                self._is_file_due = True  # only a whole `up` resumes the cluster
                cure = "The next change to a file resumes the cluster."
                self._listener.on_error(Breakage(server.exit_report(), cure))


def _ready(results: list[ComponentResult]) -> set[str]:
    return {result.name for result in results if result.lets_dependents_start}
