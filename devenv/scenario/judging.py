"""From a scenario's steps to its verdict."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

import anyio

from devenv.concurrency import background, task_group
from devenv.errors import BadInput, DevenvError, Failure
from devenv.kube.matching import matches
from devenv.kube.resources import CRDS
from devenv.scenario import story
from devenv.scenario.expecting import Expectation
from devenv.scenario.results import Result, StepResult
from devenv.scenario.selecting import Selection
from devenv.scenario.session import GLANCE_SECONDS, WITHIN_SECONDS, Outcome, Session
from devenv.scenario.shell import COMMAND_SECONDS
from devenv.spec import steps
from devenv.spec.scenario import Verdict
from devenv.spec.steps import Step

Side = Literal["reproduced", "fixed"]
SIDES: tuple[Side, Side] = ("reproduced", "fixed")
LAST_GLANCE_SECONDS = 5  # for which an absence that ends a scenario has to last
COMMAND_PAUSE_SECONDS = 1
LEAST_PATIENCE_SECONDS = 1
PATIENCE_FACTOR = 3


def patience_after(results: Iterable[Result]) -> float:
    """Ample for a scenario like these: a search cannot afford a time-out in each trial."""
    longest = 0.0
    for result in results:
        script, ended = result.scenario.preview_script, 0.0
        # A list's command is asked again and again, so time counts from the check before it.
        for section in ("steps", *(side for side in SIDES if side == result.verdict)):
            played = (step for step in result.steps if step.section == section)
            for step, written in zip(played, getattr(script, section), strict=False):
                since = step.began if section == "steps" else ended
                ended = step.began + step.seconds
                if step.outcome != "failed":
                    longest = max(longest, ended - since - (getattr(written, "hold", None) or 0))
    return LEAST_PATIENCE_SECONDS + PATIENCE_FACTOR * longest


@dataclass
class _Look:
    """One pass through a list, up to the first check that does not hold."""

    played: list[StepResult] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def holds(self) -> bool:
        return all(each.outcome != "failed" for each in self.played)


class Judge:
    def __init__(self, session: Session, result: Result, on_step: Callable[[str], None]) -> None:
        self._session = session
        self._recorder = session.recorder
        self._result = result
        self._on_step = on_step
        self._script = result.scenario.script(session.environment.plan.variables)
        self._lists = {"reproduced": self._script.reproduced, "fixed": self._script.fixed}
        self._patience = result.patience or math.inf
        self._told = (0, 0)
        self._closing: list[Expectation] = []  # of the steps since the last one that acted

    async def verdict(self) -> Verdict:
        """Raises if the environment breaks, or if a step cannot be judged."""
        session = self._session
        for step in self._script.all:
            session.foresee(step)
        try:
            async with background(session.health.fail_on_trouble):
                verdict = await self._play()
                await session.faults.settled()
            await session.health.check(is_final=True)
        except DevenvError:
            self._result.epilogue += self._news()
            raise
        unfired = await session.faults.unfired()
        if unfired and not any(
            s.outcome == "failed" for s in self._result.steps if s.section == "steps"
        ):
            raise DevenvError("\n".join(unfired), "If it need not fire, give it `optional: true`.")
        self._result.notes += unfired
        return verdict

    async def _play(self) -> Verdict:
        written, acted = self._script.steps, anyio.current_time()
        ending = len(written)  # where the absences that end the scenario begin
        while ending and not self._script.fixed and self._is_absence(written[ending - 1]):
            ending -= 1
        for index, step in enumerate(written):
            self._on_step(step.title)
            left = max(0, acted + min(LAST_GLANCE_SECONDS, self._patience) - anyio.current_time())
            grace = left if index >= ending else GLANCE_SECONDS
            played, outcome = await self._attempt("steps", index, grace=grace)
            self._closing += filter(None, [outcome.expectation])
            if not isinstance(step, steps.Expect):
                acted, self._closing = anyio.current_time(), []
            # So that what it did is told with it.
            await self._recorder.catch_up(has_only_looked=isinstance(step, steps.Expect))
            played.story = self._news()
            self._result.steps.append(played)
            if played.outcome == "failed":
                self._result.reason = f"step {index + 1} failed: {played.title}"
                return "failed"
            self._session.health.check_daemons()
        if not self._script.fixed:
            return "passed"
        self._on_step("seeking the verdict")
        self._session.is_concluding = True
        looks = await self._weigh()
        await self._recorder.catch_up(has_only_looked=True)
        self._result.steps += [played for side in SIDES for played in looks[side].played]
        self._result.epilogue = self._news()
        for side in SIDES:
            await self._check_unreached(self._lists[side], len(looks[side].played))
        if len(holding := [side for side in SIDES if looks[side].holds]) == 1:
            if holding == ["fixed"] and (dead := self._dead_of_the_bug()):
                self._result.reason = f"`fixed` holds only of a process that is down: {dead}"
                return "failed"
            return holding[0]
        self._result.reason = "both lists hold" if holding else "neither list holds"
        return "failed"

    def _dead_of_the_bug(self) -> str:
        """The report of a process that is down, by an exit that only `reproduced` looks for."""
        workspace, symptoms = self._session.environment.workspace, self._session.symptoms
        meant = [getattr(step, "pattern", {}) for step in self._script.steps + self._script.fixed]
        meant = [pattern for pattern in meant if pattern.get("kind") == "Exit"]
        symptoms.poll()
        for seen, report in symptoms.deaths:
            is_down = "pod" not in seen and not workspace.process(seen["component"]).is_running()
            if is_down and not any(matches(pattern, seen) for pattern in meant):
                return report
        return ""

    async def _weigh(self) -> dict[Side, _Look]:
        """Both lists are awaited at once. One that has proof ends the other's wait."""
        looks: dict[Side, _Look] = {}
        order: list[Side] = []  # in which they came to hold
        unproved: dict[Side, float] = {}  # and since when
        deadline = anyio.current_time() + min(WITHIN_SECONDS, self._patience)
        judged = {side: anyio.Event() for side in SIDES}

        async def race(side: Side) -> None:
            looks[side] = await self._look(side)
            if looks[side].holds and await self._has_proof(side, looks[side]):
                order.append(side)
                tasks.cancel_scope.cancel()
                return
            judged[side].set()
            # A command cannot wait for what it looks for, so it is asked again.
            while self._stops_at_command(side, looks[side]) and anyio.current_time() < deadline:
                await judged[_other(side)].wait()
                if not looks[_other(side)].holds:
                    break
                await anyio.sleep(COMMAND_PAUSE_SECONDS)
                looks[side] = await self._look(side, within=0)
            if looks[side].holds:
                order.append(side)
                unproved[side] = anyio.current_time()
                self._on_step(f"it looks {side}; giving `{_other(side)}` its time to show")

        async with task_group() as tasks:
            for side in SIDES:
                tasks.start_soon(race, side)
        for side, since in unproved.items():
            if (waited := anyio.current_time() - since) > LAST_GLANCE_SECONDS * 2:
                self._result.notes.append(
                    f"`{side}` held with nothing seen to happen, so `{_other(side)}` was given"
                    f" {waited:.0f} s. A `for` on one of its checks says how long is enough."
                )
        for side in SIDES:
            if side not in looks or (order and self._stops_at_command(side, looks[side])):
                looks[side] = await self._look(side, within=0)
                order += [side] * looks[side].holds
        # The first to hold may have described only a state that has passed since.
        if len(order) == 2:
            looks[order[0]] = await self._look(order[0], within=0)
        elif order:
            await self._look_again(order[0], looks[order[0]])
            if not looks[order[0]].holds:
                looks[_other(order[0])] = await self._look(_other(order[0]), within=0)
        return looks

    async def _look(self, side: Side, within: float = WITHIN_SECONDS) -> _Look:
        look = _Look()
        for index in range(len(self._lists[side])):
            played, outcome = await self._attempt(side, index, within=within, grace=0)
            look.played.append(played)
            look.outcomes.append(outcome)
            if not look.holds:
                break
        return look

    async def _look_again(self, side: Side, look: _Look) -> None:
        """At what has merely stayed as it was, unless a later check tells how its kind went on."""
        kinds = [getattr(step, "pattern", {}).get("kind") for step in self._lists[side]]
        for index, outcome in enumerate(look.outcomes):
            seen = outcome.expectation
            if seen and kinds[index] not in kinds[index + 1 :] and not await seen.saw_reaction():
                try:
                    await self._session.expectation(seen.step.but(hold=None)).wait(0)
                except Failure as failure:
                    look.played[index].outcome, look.played[index].detail = "failed", str(failure)
                    del look.played[index + 1 :]
                    return

    async def _has_proof(self, side: Side, look: _Look) -> bool:
        """Whether the list rests on more than that nothing has happened yet."""
        has_operator, proofs = self._session.has_operator, []
        for seen in (outcome.expectation for outcome in look.outcomes):
            if seen and seen.step.hold:
                return True
            is_settled = not has_operator and not (seen and seen.is_absence)
            proofs.append(is_settled or bool(seen and await seen.saw_reaction()))
        if side == "fixed":
            return all(proofs)
        for seen in self._closing:
            proofs.append(seen.step.observed or await seen.saw_reaction())
        return any(proofs)

    def _stops_at_command(self, side: Side, look: _Look) -> bool:
        return not look.holds and isinstance(self._lists[side][len(look.played) - 1], steps.Run)

    def _is_absence(self, step: Step) -> bool:
        return isinstance(step, steps.Expect) and self._session.expectation(step).is_absence

    async def _check_unreached(self, checks: list[Step], reached: int) -> None:
        """A list is left at its first unmet check, so a slip in a later one would never show."""
        for index, step in enumerate(checks[reached:], reached):
            written = getattr(step, step.subject_field())
            if not (isinstance(written, dict) and "kind" in written):
                continue
            try:
                if isinstance(step, steps.Expect):
                    await self._session.expectation(step).check_spelling()
                else:
                    await Selection.of(self._session.environment.client, written)
            except BadInput as error:
                is_to_come = "no matches" in error.message and not error.cure
                if not (is_to_come and any(map(_may_bring_kind, checks[:index]))):
                    raise BadInput(f"{step.title}: {error.message}", error.cure) from None

    async def _attempt(
        self,
        section: Literal["steps"] | Side,
        index: int,
        grace: float,
        within: float = WITHIN_SECONDS,
    ) -> tuple[StepResult, Outcome]:
        step = self._result.scenario.step(section, index, self._session.environment.plan.variables)
        played = StepResult(step.title, section, "ok", self._recorder.seconds, 0)
        outcome, within = Outcome(), min(within, self._patience)
        try:
            await self._session.perform(self._hurried(step), outcome, within=within, grace=grace)
        except Failure as failure:
            played.outcome, played.detail = "failed", str(failure)
        else:
            played.outcome = "refused" if outcome.refusal else "ok"
            played.detail = await self._detail(outcome)
        played.seconds, played.outputs = self._recorder.seconds - played.began, outcome.outputs
        return played, outcome

    def _hurried(self, step: Step) -> Step:
        """An `expect` with no time of its own is given one by whoever looks at it."""
        usual = COMMAND_SECONDS if isinstance(step, steps.Run) else WITHIN_SECONDS
        given = getattr(step, "within", 0) or (0 if isinstance(step, steps.Expect) else usual)
        is_cut = hasattr(step, "within") and given > self._patience
        return step.but(within=self._patience) if is_cut else step

    async def _detail(self, outcome: Outcome) -> str:
        if outcome.installed:
            return "\n".join([outcome.installed.state, *outcome.installed.notes])
        if outcome.refusal or not outcome.outputs:
            return outcome.refusal
        await self._recorder.catch_up()  # with the Secrets that the command has made
        return outcome.outputs[0].excerpt(self._recorder.redactor).strip()

    def _news(self) -> list[str]:
        self._session.symptoms.poll()
        moments, sightings = self._recorder.moments, self._recorder.sightings
        told, self._told = self._told, (len(moments), len(sightings))
        return story.tell(moments[told[0] :]) + story.tell_symptoms(sightings[told[1] :])


def _other(side: Side) -> Side:
    return "fixed" if side == "reproduced" else "reproduced"


def _may_bring_kind(step: Step) -> bool:
    """Whether a later check may well use a kind that is not served unless this one holds."""
    return bool(step.install or step.apply) or getattr(step, "pattern", {}).get("kind") == CRDS.kind
