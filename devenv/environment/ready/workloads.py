"""Waiting until workloads have rolled out, and Jobs have completed."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import anyio

from devenv.concurrency import background, each
from devenv.environment.ledger import Entry
from devenv.environment.ready import diagnosis, rollout
from devenv.errors import Failure, Timeout
from devenv.kube.client import Client
from devenv.kube.objects import Obj, is_terminating, name_of, uid_of
from devenv.kube.resources import JOBS, PODS
from devenv.kube.watch import Mirror

EXPLAINED = 5
EXPLAINING_SECONDS = 5
# Once one is hopeless, the others have this long to show whether they too are in trouble.
LAST_CHANCE_SECONDS = 2
REPLAY_SECONDS = 5


@dataclass
class Rollouts:
    client: Client
    seconds: float
    working: Callable[[str], None]
    note: Callable[[str], None]
    on_late: Callable[[Obj], Awaitable[None]]  # may help a workload, or raise if nothing can
    since: str = ""  # a resource version from before the Jobs were made
    completed: set[str] = field(default_factory=set)  # Jobs' keys, to which it adds
    _late: dict[str, Obj] = field(default_factory=dict)
    _lateness: anyio.Event = field(default_factory=anyio.Event)
    _hopeless: dict[str, str] = field(default_factory=dict)

    async def wait(self, workloads: Iterable[Entry]) -> None:
        groups = defaultdict[tuple[str, str, str], dict[str, Entry]](dict)
        for entry in workloads:
            groups[entry.api_version, entry.kind, entry.namespace][entry.name] = entry
        namespaces = {namespace for *_, namespace in groups}
        with anyio.move_on_after(self.seconds) as deadline:
            async with background(*(partial(self._watch_pods, n, deadline) for n in namespaces)):
                await each(lambda group: self._follow(*group, groups[group]), groups, len(groups))
            return
        error = Failure if self._hopeless else Timeout
        raise error(await self._explain(), "To go on without it, set `wait: false`.")

    async def _follow(
        self, api_version: str, kind: str, namespace: str, waiting: dict[str, Entry]
    ) -> None:
        resource, unseen = await self.client.resource(api_version, kind), set(waiting)
        async with Mirror(self.client, resource, namespace) as mirror:
            async for changes in mirror:
                for workload in (c.after for c in changes if c.after):
                    if name_of(workload) in waiting and await self._is_ready(workload):
                        del waiting[name_of(workload)]
                doubtful, unseen = unseen | {name_of(c.latest) for c in changes}, set()
                for name in doubtful:
                    if name in waiting and (namespace, name) not in mirror.objects:
                        await self._judge_absent(waiting.pop(name))
                if not waiting:
                    return

    async def _is_ready(self, workload: Obj) -> bool:
        entry = Entry.of(workload)
        if failure := rollout.failure(workload):
            endings = await diagnosis.endings(self.client, workload)
            raise Failure("\n".join([f"{entry} {failure}", *endings]))
        if rollout.shortfall(workload) is None:
            if workload["spec"].get("paused"):
                self.note(f"{entry} is paused, so it is not waited for")
            if entry.kind == JOBS.kind:
                self.completed.add(entry.key)
            self._late.pop(entry.key, None)
            self._hopeless.pop(entry.key, None)
            return True
        await self.on_late(workload)
        is_news = entry.key not in self._late
        self._late[entry.key] = workload
        if is_news:
            self._lateness.set()
            self.working(f"waiting for {Entry.of(next(iter(self._late.values())))}")
        return False

    async def _judge_absent(self, entry: Entry) -> None:
        """A Job may have cleaned up after itself, however it ended."""
        if entry.kind != JOBS.kind:
            raise Failure(f"{entry} was deleted while it started.")
        if entry.key in self.completed:
            return
        last = await self._last_state(entry)
        if not (last and await self._is_ready(last)):
            raise Failure(f"{entry} was deleted before it was seen to complete.")

    async def _last_state(self, job: Entry) -> Obj | None:
        mirror = Mirror(self.client, JOBS, job.namespace, name=job.name, since=self.since)
        with anyio.move_on_after(REPLAY_SECONDS if self.since else 0):
            async with mirror:
                async for changes in mirror:
                    for gone in (change.latest for change in changes if not change.after):
                        if job.uid in ("", uid_of(gone)):
                            return gone
        return None

    async def _watch_pods(self, namespace: str, deadline: anyio.CancelScope) -> None:
        """End the wait early for a pod that cannot pull its image or keeps crashing."""
        earlier_restarts: dict[str, int] = {}
        await self._lateness.wait()
        async with Mirror(self.client, PODS, namespace) as pods:
            async for changes in pods:
                for pod in (c.after for c in changes if c.after and not is_terminating(c.after)):
                    earlier = earlier_restarts.setdefault(name_of(pod), diagnosis.restarts(pod))
                    if not (why := await diagnosis.hopeless(self.client, pod, earlier)):
                        continue
                    for key, workload in self._late.items():
                        if diagnosis.is_current_pod(pod, workload):
                            self._hopeless[key] = why
                            soon = anyio.current_time() + LAST_CHANCE_SECONDS
                            deadline.deadline = min(deadline.deadline, soon)

    async def _explain(self) -> str:
        lines = [f"{Entry.of(self._late[key])}: {why}" for key, why in self._hopeless.items()]
        when = "" if self._hopeless else f" after {self.seconds:g} s"
        late = [workload for key, workload in self._late.items() if key not in self._hopeless]
        for workload in late[:EXPLAINED]:
            lines.append(f"{Entry.of(workload)} {rollout.shortfall(workload)}{when}")
            with anyio.move_on_after(EXPLAINING_SECONDS):
                lines += [f"  {why}" for why in await diagnosis.explain(self.client, workload)]
        if late[EXPLAINED:]:
            lines.append(f"and {len(late) - EXPLAINED} more")
        return "\n".join(lines) or f"the workloads could not be read in {self.seconds:g} s"
