"""Playing a recording before it is handed over, to find the checks that do not hold each time."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from devenv.concurrency import each
from devenv.errors import BadInput, Failure
from devenv.kube.objects import Obj, Ref, dig, name_of
from devenv.scenario.runner import Player
from devenv.scenario.selecting import Selection
from devenv.scenario.session import Session
from devenv.search import patterns, writing
from devenv.search.record import wording
from devenv.search.record.composing import is_check
from devenv.spec.scenario import Scenario
from devenv.spec.steps import Expect, Step
from devenv.spec.symptoms import FIELDS as SYMPTOMS

PATIENCE_SECONDS = 15  # a check that took over `checks.SLOW_SECONDS` has a `within` of its own
LULL_SECONDS = 0.3
LONGEST_SETTLING = 3


class Part(NamedTuple):
    """A write with what it looks up first, and the checks that follow. By their places."""

    actions: list[int]
    checks: list[int]


def parts(steps: Iterable[Obj]) -> list[Part]:
    found = [Part([], [])]
    has_written = False
    for place, step in enumerate(steps):
        if is_check(step) or "settle" in step:
            found[-1].checks.append(place)
            continue
        if found[-1].checks or has_written:
            found.append(Part([], []))
        found[-1].actions.append(place)
        has_written = "capture" not in step
    return found


class Rehearsal:
    """Unlike a run, it goes on after a check that does not hold."""

    def __init__(self, session: Session, scenario: Scenario) -> None:
        self._session, self._scenario = session, scenario
        self._held: dict[int, bool] = {}
        self._glanced = 0  # the moments until then
        for step in scenario.script(session.environment.plan.variables).all:
            session.foresee(step)

    async def act(self, places: Iterable[int]) -> None:
        """Raises Failure, which names the step."""
        for step in map(self._step, places):
            try:
                await self._session.perform(step)
            except (Failure, BadInput) as error:
                said = self._session.recorder.redactor.text(error.message)
                raise Failure(f"the step {step.title!r} does not replay:\n{said}") from None

    async def wait_for(self, places: Iterable[int]) -> None:
        """Until each check has held or had its time, and then the cluster has come to rest."""
        await each(lambda place: self._holds(place, PATIENCE_SECONDS), places)
        await self._session.settle(lambda lull: lull >= LULL_SECONDS, LONGEST_SETTLING)

    async def glance(self, places: Iterable[int]) -> list[bool]:
        """Whether each check holds now. One whose kind has not changed is as it was."""
        moments, asked = self._session.recorder.moments, [*places]
        changed = {moment.ref.kind for moment in moments[self._glanced :]} | {*SYMPTOMS, None}
        self._glanced = len(moments)
        steps = self._scenario.header.steps
        known = {
            p: h for p, h in self._held.items() if dig(steps[p], "expect", "kind") not in changed
        }
        due = [place for place in asked if place not in known]
        self._held = known | dict(zip(due, await each(self._holds, due), strict=True))
        return [self._held[place] for place in asked]

    async def _loosened(self, place: int) -> Obj | None:
        """As much of a check as holds now, unless that would say nothing."""
        written, step = self._scenario.header.steps[place], self._step(place)
        if not isinstance(step, Expect) or step.is_symptom or step.count is not None:
            return None
        environment, found = self._session.environment, []
        with suppress(BadInput, Failure):
            selection = await Selection.of(environment.client, step.pattern)
            found = await environment.client.items(selection.resource, selection.namespace)
        pattern, cluster = written["expect"], environment.workspace.name
        which = {key: pattern[key] for key in ("apiVersion", "kind", "metadata") if key in pattern}
        which = patterns.reference(pattern) if name_of(pattern) else which
        for obj in found:
            seen = writing.with_texts(
                writing.escaped(obj), lambda t: t.replace(cluster, "${cluster}")
            )
            if patterns.borne_out(which, seen) == which and pattern["kind"] != "Event":
                rest = patterns.borne_out(pattern, seen)
                if rest != which or Ref.of(seen) in self.newcomers() or step.observed:
                    return wording.check(written | {"expect": rest})
        return None

    async def revisions(self) -> dict[int, Obj | None]:
        """By its place, what is left of each check that does not hold, or only in passing."""
        revised: dict[int, Obj | None] = {}
        steps = self._scenario.header.steps
        for part in parts(steps):
            await self.act(part.actions)
            if part.checks:
                await self.wait_for(part.checks)
            for place, holds in zip(part.checks, await self.glance(part.checks), strict=True):
                if not holds:
                    looser = await self._loosened(place)
                    revised[place] = looser if looser != steps[place] else None
        return revised

    def newcomers(self) -> set[Ref]:
        """The objects that have appeared, named as a scenario would name them."""
        cluster = self._session.environment.workspace.name
        refs = (moment.ref for moment in self._session.recorder.moments if moment.before is None)
        return {ref._replace(name=ref.name.replace(cluster, "${cluster}")) for ref in refs}

    def _step(self, place: int) -> Step:
        return self._scenario.step("steps", place, self._session.environment.plan.variables)

    async def _holds(self, place: int, patience: float = 0) -> bool:
        step = self._step(place)
        if isinstance(step, Expect) and not patience:
            step = step.but(within=None, hold=None)
        try:
            await self._session.perform(step, within=patience, grace=0)
        except (Failure, BadInput):  # as when its kind is not served here
            return False
        return True


@asynccontextmanager
async def opened(player: Player, scenario: Scenario) -> AsyncIterator[Rehearsal]:
    async with player.session(scenario) as session:
        yield Rehearsal(session, scenario)
