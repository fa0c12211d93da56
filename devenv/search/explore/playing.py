"""Performing a trial's steps, and keeping the history of the run."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from devenv.concurrency import background
from devenv.environment import activity
from devenv.errors import Failure, Timeout
from devenv.kube import snapshot
from devenv.kube.matching import matches
from devenv.kube.objects import Obj, Ref
from devenv.scenario.recording import Moment
from devenv.scenario.session import WITHIN_SECONDS, Session
from devenv.search import writing
from devenv.search.explore.facts import is_custom
from devenv.search.explore.faults import Watch
from devenv.search.explore.history import Applied, Change, History
from devenv.search.explore.symptoms import PANIC
from devenv.search.explore.trials import Checkpoint, slug
from devenv.spec import steps
from devenv.spec.problems import Problems
from devenv.spec.scenario import Scenario

LOOK_SECONDS = 0.05  # between two comparisons
LONGEST_REST = 30  # beyond the quiet that is asked for: some clusters never come to rest


class Died(Failure):
    """A component has ended, and the scenario does not expect that."""


class Run:
    def __init__(self, session: Session, scenario: Scenario, key: bytes, began: float) -> None:
        """Secret values are marked with `key`, so that runs can be compared."""
        self.session, self.began = session, began
        self.index = 0  # of the step that it is at
        self.title = ""  # of that step
        self._scenario, self._key = scenario, key
        self._variables = variables = session.environment.plan.variables
        for step in scenario.script(variables).all:
            session.foresee(step)
        self._expected_exits = list(session.health.allowed_exits)
        session.health.allowed_exits.append({"kind": "Exit"})  # they are symptoms here
        self._names = {rf"\b{session.environment.workspace.name}\b": "cluster"}
        ports = {name: n for name, n in variables.values.items() if name.startswith("port.")}
        self._names |= {rf"(?<=:){number}\b": name for name, number in ports.items()}
        self._journal = activity.reader(session.environment.workspace, from_start=True)
        self._watches: set[Watch] = set()
        self._deaths: dict[tuple[str, str], Obj] = {}
        self._has_written = False
        self._history = History(is_observed=bool(session.scope.processes))
        self._moments = self._place = 0

    @property
    def watches(self) -> set[Watch]:
        """All that the processes have listed or watched since they were started."""
        requests = self._journal.read()
        self._has_written |= bool(History(requests=requests).writes)
        self._watches |= {
            Watch(each["component"], each["group"], each["resource"], each["verb"])
            for each in requests
            if each["verb"] in ("list", "watch") and each["code"] < 300
        }
        return self._watches

    async def open(self, watches: set[Watch], lull: float, within: float) -> bool:
        """What the processes do as they start is no part of the history. True if they wrote."""
        for name in set(self.session.scope.processes) - {each.component for each in self.watches}:
            self.session.pace.note_start(name)
        await self.session.settle(lambda quiet: quiet >= lull and watches <= self.watches, within)
        self._moments, self._place = len(self.session.recorder.moments), self.session.symptoms.now()
        return self._has_written

    async def perform(self, written: Obj, doubt: float) -> None:
        """Raises Failure, also once a step has waited through `doubt` seconds without news."""
        problems = Problems(self._scenario.document, self._scenario.file.parent)
        step = steps.parse_step(written, self._variables, problems)
        self.title = self.session.recorder.redactor.text(step.title)

        async def give_up() -> None:
            began, limit = time.monotonic(), doubt + (getattr(step, "hold", None) or 0)
            await self.session.settle(lambda q: min(q, time.monotonic() - began) > limit, 3600)
            raise Timeout(f"it still waits after {limit:.0f} s in which nothing has happened")

        jobs = [self._guard]
        if isinstance(step, steps.Expect | steps.Delete):
            step = step.but(within=max(step.within or 0, WITHIN_SECONDS))
        if isinstance(step, steps.Expect | steps.Delete | steps.Run):
            jobs.append(give_up)
        async with background(*jobs):
            outcome = await self.session.perform(step, grace=0)
        redact = self.session.recorder.redactor.value
        applied = [
            Applied(self.index, self._plain(sent), sent["kind"] == "Secret" or redact(sent) != sent)
            for sent in outcome.applied
        ]
        self._history = replace(self._history, applied=self._history.applied + applied)

    async def rest(
        self,
        checkpoint: Checkpoint,
        is_right: Callable[[History, float], bool],
        least: float,
        most: float,
    ) -> History:
        """Until all is right after the least quiet, or else until the most."""
        due = 0.0

        def is_enough(quiet: float) -> bool:
            nonlocal due
            if quiet < least or quiet >= most or time.monotonic() < due:
                return quiet >= most
            is_over = is_right(self.history(), quiet)
            due = 0 if is_over else time.monotonic() + LOOK_SECONDS
            return is_over

        async with background(self._guard):
            await self.session.settle(is_enough, most + LONGEST_REST)
        if checkpoint.name:
            await self.perform({"name": checkpoint.name, "settle": "1ms"}, most)
        history = self.history()
        self._history = replace(history, earlier=history)
        return history

    def history(self) -> History:
        session, known = self.session, self._history
        moments = [m for m in session.recorder.moments[self._moments :] if m.ref.kind != "Event"]
        self._moments = len(session.recorder.moments)
        uids = self._with_uids(moments)
        requests = []
        for self._place, seen in session.symptoms.after(self._place):  # noqa: B020
            if seen["kind"] == "Request":
                requests.append(
                    seen | {key: self._plain(seen[key]) for key in ("name", "namespace")}
                )
            elif self._is_death(seen):
                self._deaths.setdefault((seen["component"], seen["kind"]), seen)
        self._history = replace(
            known,
            changes=[*known.changes, *map(self._change, moments)],
            requests=known.requests + requests,
            deaths=[*map(self._death, self._deaths.values())],
            uids=uids,
            step=self.index,
            time=time.time(),
            longest_lull=session.pace.longest_lull,
        )
        return self._history

    def told(self, obj: Obj) -> Obj:
        """A live object, as the history has it."""
        redactor, mark = self.session.recorder.redactor, partial(snapshot.mark, key=self._key)
        told: Obj = self._plain(snapshot.redacted(snapshot.quiet(obj, self._key), redactor, mark))
        return told

    def filled(self, told: Obj) -> Obj:
        """The way back, but for what is hidden."""
        filled: Obj = self._variables.fill(told, (), lambda at, problem: None)
        return filled

    async def _guard(self) -> None:
        health, symptoms = self.session.health, self.session.symptoms
        async with background(health.fail_on_trouble):
            while not (deaths := [each for each in symptoms.deaths if self._is_death(each.exit)]):
                await anyio.sleep(LOOK_SECONDS)
        raise Died(deaths[0].report)

    def _is_death(self, seen: Obj) -> bool:
        if seen["kind"] == "Log":
            return bool(re.search(PANIC, seen["line"]))
        is_own = seen["component"] in self.session.scope.processes or any(
            each.name == seen["component"] for each in self.session.environment.plan.components
        )
        return is_own and not any(matches(each, seen) for each in self._expected_exits)

    def _with_uids(self, moments: list[Moment]) -> dict[str, Applied]:
        """A variable for the UID of each custom resource that a step has made."""
        uids = dict(self._history.uids)
        made = {Ref.of(each.sent): each for each in self._history.applied if is_custom(each.sent)}
        for moment in moments:
            ref, uid = self._plain_ref(moment.ref), moment.change.latest["metadata"].get("uid")
            if ref in made and uid and uid not in self._names:
                stem = slug(ref.kind, ref.name, "uid")
                taken = sum(name.startswith(stem) for name in uids)
                self._names[uid] = name = f"{stem}-{taken + 1}" if taken else stem
                self._variables.values[name], uids[name] = uid, made[ref]
        return uids

    def _change(self, moment: Moment) -> Change:
        before, after = (obj and self.told(obj) for obj in moment.change)
        ref = self._plain_ref(moment.ref)
        return Change(ref, before, after, moment.resource.plural, moment.revision)

    def _death(self, seen: Obj) -> Obj:
        """Anew each time, since a panic may quote a Secret before the recorder has seen it."""
        redact = self.session.recorder.redactor.text
        return seen | {"line": self._plain(redact(seen["line"]))} if "line" in seen else seen

    def _plain_ref(self, ref: Ref) -> Ref:
        return Ref(*map(self._plain, ref))

    def _plain(self, value: Any) -> Any:
        """As a scenario would say it: with variables for what is this run's own."""
        text = json.dumps(writing.escaped(value))
        for pattern, name in self._names.items():
            text = re.sub(pattern, f"${{{name}}}", text)
        return json.loads(text)
