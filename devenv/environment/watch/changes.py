"""Hearing of changed files."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import watchfiles
from anyio.abc import TaskGroup, TaskStatus

from devenv.concurrency import background
from devenv.errors import Breakage
from devenv.host import folders

QUIET_MILLISECONDS = 30  # an editor's save is several writes
LONGEST_BURST_MILLISECONDS = 1000


class Changes:
    """Collects changes from the moment of `follow`, also while nobody asks for them."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._folders: dict[Path, bool] = {}  # whether each is watched with all below it
        self._watchers: list[anyio.CancelScope] = []
        self._changed: set[Path] = set()
        self._arrival = anyio.Event()

    async def follow(self, paths: Collection[Path]) -> None:
        """These files and folders, and no others. Call it again when one may have been replaced."""
        trees = {path for path in paths if path.is_dir()}
        # Editors replace files and git replaces folders, which only the folder around them sees.
        around = {next(filter(Path.is_dir, path.parents), path) for path in paths}
        wanted = {each: each in trees for each in trees | around if not trees & {*each.parents}}
        if wanted != self._folders:
            outdated, self._watchers, self._folders = self._watchers, [], wanted
            for recursive in set(wanted.values()):
                chosen = [each for each in wanted if wanted[each] == recursive]
                self._watchers.append(await self._tasks.start(self._watch, chosen, recursive))
            for watcher in outdated:
                watcher.cancel()

    async def next(self) -> set[Path]:
        await self._arrival.wait()
        changed, self._changed, self._arrival = self._changed, set(), anyio.Event()
        if changed & self._folders.keys():
            self._folders = {}  # a watch dies with its folder
        return changed

    async def _watch(
        self, chosen: list[Path], recursive: bool, *, task_status: TaskStatus[anyio.CancelScope]
    ) -> None:
        own = folders.home()
        with anyio.CancelScope() as scope:
            task_status.started(scope)  # nothing else runs until the watch below is in place
            try:
                async for batch in watchfiles.awatch(
                    *chosen,
                    recursive=recursive,
                    watch_filter=lambda change, path: not Path(path).is_relative_to(own),
                    step=QUIET_MILLISECONDS,
                    debounce=LONGEST_BURST_MILLISECONDS,
                    ignore_permission_denied=True,
                ):
                    self._changed.update(Path(path) for _, path in batch)
                    self._arrival.set()
            except (OSError, RuntimeError) as error:
                cure = "`devenv doctor` checks the limits on watched files."
                raise Breakage(f"cannot watch files: {error}", cure) from error


@asynccontextmanager
async def changes() -> AsyncIterator[Changes]:
    async with background() as tasks:
        yield Changes(tasks)
