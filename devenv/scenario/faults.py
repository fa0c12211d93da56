"""Injecting faults into processes' requests, and restarting the processes that they crash."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup, TaskStatus

from devenv.concurrency import background
from devenv.environment import proxying
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj
from devenv.spec.faults import Fault

Act = Callable[[str], Awaitable[object]]  # on a component


@asynccontextmanager
async def injecting(workspace: Workspace, *, kill: Act, start: Act) -> AsyncIterator["Injector"]:
    """Faults last no longer than this block, even if this program is killed within it."""
    async with background() as tasks:
        yield Injector(workspace, kill, start, tasks)


@dataclass
class _Target:
    faults: list[Fault] = field(default_factory=list)
    start: anyio.CancelScope | None = None  # of the latest
    restarts: int = 0  # after crashes, and under way


@dataclass
class Injector:
    _workspace: Workspace
    _kill: Act
    _start: Act
    _tasks: TaskGroup
    _targets: dict[str, _Target] = field(default_factory=lambda: defaultdict(_Target))
    _restarted: float = -math.inf

    async def arm(self, fault: Fault, revision: str = "") -> None:
        """`revision` is what a `stale` fault's `asOf` has come to mean."""
        name = fault.component
        if not self._targets[name].faults:
            await self._tasks.start(self._serve_crashes, name)
        await self.settled()
        if fault.do == "stale":
            await self._kill(name)
        self._targets[name].faults.append(fault)
        keys = {"do", "when", "code", "status", "times", "nth"}
        armed = fault.model_dump(include=keys, exclude_none=True)
        await self._request("POST", name, "faults", armed | {"revision": int(revision or 0)})
        if fault.do == "stale":
            await self.starting(name, self._start)

    async def heal(self, component: str) -> None:
        if self._targets[component].faults:
            await self._request("DELETE", component, "faults")
            await self.settled()

    async def starting(self, component: str, start: Act) -> None:
        """Start a process. If it crashes on its way up, wait for the start that follows."""
        with anyio.CancelScope() as self._targets[component].start:
            await start(component)
        await self.settled()

    async def settled(self) -> None:
        """Until each process that has crashed is up again."""
        for name, target in list(self._targets.items()):
            while target.faults and ((await self._state(name))["crashed"] or target.restarts):
                await anyio.sleep(0.02)

    async def up_since(self) -> float:
        """Once all are up: when the last one came back from a crash, on anyio's clock."""
        await self.settled()
        return self._restarted

    async def unfired(self) -> list[str]:
        """A sentence for each fault that had to fire, and has not."""
        return [
            f"the fault `{fault.summary}` never fired: {_why_not(fault, state)}"
            for name, target in list(self._targets.items())
            if target.faults
            for fault, state in zip(target.faults, (await self._state(name))["faults"], strict=True)
            if not (state["fired"] or fault.optional)
        ]

    async def _state(self, component: str) -> Obj:
        return await self._request("GET", component, "faults")

    async def _request(
        self, method: str, component: str, what: str, body: Obj | None = None
    ) -> Obj:
        return await proxying.request(self._workspace, method, f"{component}/{what}", body)

    async def _serve_crashes(self, name: str, *, task_status: TaskStatus[None]) -> None:
        target = self._targets[name]

        async def start_again(scope: anyio.CancelScope) -> None:
            with scope:
                await self._start(name)
            self._restarted = anyio.current_time()
            target.restarts -= 1

        async with proxying.requesting(self._workspace, "GET", f"{name}/crashes") as crashes:
            task_status.started()
            async for _ in crashes.content:
                target.restarts += 1
                if target.start:
                    target.start.cancel()
                await self._kill(name)
                await self._request("DELETE", name, "crashes")
                target.start = anyio.CancelScope()
                self._tasks.start_soon(start_again, target.start)


def _why_not(fault: Fault, state: Obj) -> str:
    if state["obstacle"]:
        return f"the server would not give the old state: {state['obstacle']}"
    if fault.do == "stale":
        return f"{fault.component} made no such read that allows old data (resourceVersion=0)"
    if fault.is_lasting:
        return f"no watch of {fault.component} that it matches had an event to withhold"
    if state["passed"]:
        return f"only {state['passed']} of {fault.component}'s requests matched it"
    return f"no request of {fault.component} matched it"
