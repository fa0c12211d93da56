"""What the components do, as objects: each `Log` line, `Exit` and `Request`, in order."""

import json
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import IO, NamedTuple, NoReturn

import anyio

from devenv.environment import activity
from devenv.host.daemons import LogReader
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj
from devenv.kube.proxy import requests
from devenv.spec.symptoms import API_VERSION
from devenv.text import shortened

PAUSE_SECONDS = 0.05


class Death(NamedTuple):
    exit: Obj
    report: str


class Symptoms:
    """They are kept in a file, since an operator may print without end. A place is an offset."""

    def __init__(self, workspace: Workspace, spool: IO[bytes], tell: Callable[[Obj], None]) -> None:
        """`tell` hears of those that belong in the story."""
        self.deaths: list[Death] = []
        self.last_action = 0  # where the last step that acted began
        self.refreshers: list[Callable[[], Awaitable[None]]] = []  # of sources that may lag
        self._workspace, self._spool, self._tell = workspace, spool, tell
        self._requests = activity.reader(workspace)
        self._logs: dict[str, LogReader] = {}
        self._running: set[str] = set()

    def follow(self, process: str) -> None:
        """Its lines, from now on."""
        self._logs.setdefault(process, LogReader(self._workspace.process(process)))

    def set_running(self, process: str, is_running: bool) -> None:
        """Only the end of a process that ought to be running is an Exit."""
        if is_running:
            self._running.add(process)
        else:
            self.poll()
            self._running.discard(process)

    def add(self, kind: str, component: str, **fields: object) -> Obj:
        identity = {"apiVersion": API_VERSION, "kind": kind, "component": component}
        self._append(seen := identity | {"time": time.time(), **fields})
        return seen

    def add_death(self, component: str, report: str, **fields: object) -> None:
        self.deaths.append(Death(seen := self.add("Exit", component, **fields), report))
        self._tell(seen)

    def now(self) -> int:
        self.poll()
        return self._spool.seek(0, os.SEEK_END)

    def after(self, place: int) -> Iterator[tuple[int, Obj]]:
        """Each symptom, with the place where it ends."""
        self.poll()
        self._spool.seek(place)
        for line in self._spool:
            yield (place := place + len(line)), json.loads(line)

    def poll(self) -> None:
        ended = [name for name in self._running if not self._workspace.process(name).is_running()]
        for request in self._requests.read():
            self._append(request)
            if requests.is_notable(request):
                self._tell(request)
        for name, log in self._logs.items():
            for line in log.new_lines(is_ended=name in ended):
                self.add("Log", name, line=line)
        for name in ended:
            self._running.remove(name)
            daemon = self._workspace.process(name)
            self.add_death(name, daemon.exit_report(), **_ending(daemon.exit_code()))

    async def refresh(self) -> None:
        for refresh in self.refreshers:
            await refresh()
        self.poll()

    async def keep_up(self) -> NoReturn:
        """Logs and the journal of requests are rotated, so they are read as they grow."""
        while True:
            self.poll()
            await anyio.sleep(PAUSE_SECONDS)

    def _append(self, seen: Obj) -> None:
        self._spool.write(json.dumps(seen).encode() + b"\n")


def describe(seen: Obj) -> str:
    who = seen["component"] + (f" (pod {seen['pod']})" if "pod" in seen else "")
    if seen["kind"] == "Request":
        return f"{who}: {requests.describe(seen)}"
    if seen["kind"] == "Log":
        return f"{who}: {shortened(seen['line'])}"
    if "signal" in seen:
        return f"{who} was killed by signal {seen['signal']}"
    return f"{who} exited with code {seen['code']}"


def _ending(code: int | None) -> dict[str, int]:
    """As a container's is told. With no code, its keeper was killed too."""
    code = -9 if code is None else code
    return {"code": code} if code >= 0 else {"code": 128 - code, "signal": -code}
