"""The search as a whole: learn what the scenario shows, remove what can go, and confirm."""

import itertools
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio

from devenv.concurrency import each
from devenv.errors import BadInput, DevenvError, Failure
from devenv.events import Emit, Finished, Notice, Working
from devenv.kube.objects import Obj, name_of
from devenv.providers.registry import capabilities_of
from devenv.scenario.runner import Player
from devenv.scenario.session import Session
from devenv.search.shrink.choosing import Level, Part, Search, is_within
from devenv.search.shrink.draft import Draft, pruned
from devenv.search.shrink.parts import parts_of
from devenv.search.shrink.reasons import BUGS
from devenv.search.shrink.relevance import Relevance, Touch
from devenv.search.shrink.trials import WHOLE, Goal, Removed, Run, Trials
from devenv.spec.documents import Location
from devenv.spec.scalars import typed
from devenv.spec.scenario import Scenario
from devenv.spec.variables import fill_images

SUBJECT = "shrink"
USUAL_TRIES, USUAL_SEEKING_SECONDS = 10, 45  # until a scenario is taken to pass
SAMPLE = 8  # runs that tell how often an unsteady bug shows
REPEATS = 2  # of the result, before the run with full patience
RETREATS = 2
DRY_RUN_SECONDS = 10


@dataclass
class Report:
    """It is kept up to date, so that it can be told after an interruption."""

    steps_before: int = 0
    steps: int = 0
    removed: dict[str, int] = field(default_factory=dict)  # by level
    verdicts: dict[str | None, str] = field(default_factory=dict)  # empty until a file is saved
    runs: int = 0
    is_complete: bool = False  # every part has been tried
    is_confirmed: bool = False  # the file has been run with full patience
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Settings:
    budget: float = 600  # seconds
    variant: str | None = None  # the one that must show a bug; by default, any
    tries: int | None = None  # the runs without a bug after which the scenario is refused


async def shrink(
    player: Player,
    variants: list[Scenario],
    file: Path,
    save: Callable[[Obj], None],
    settings: Settings,
    report: Report,
    emit: Emit,
) -> None:
    """`save` gets each better scenario, with paths that are right for `file`."""
    file.parent.mkdir(parents=True, exist_ok=True)  # the trials' paths lead through it
    began = time.monotonic()
    shrinker = _Shrinker(player, variants, file, save, settings, report, emit)
    try:
        with anyio.move_on_after(settings.budget):
            await shrinker.work()
    finally:
        report.runs = shrinker.trials.runs
    if not report.verdicts:
        raise Failure("the budget ended before the scenario had shown a bug.", "Raise --budget.")
    emit(Finished(SUBJECT, "ok", time.monotonic() - began, f"{report.runs} runs"))


class _Shrinker:
    def __init__(
        self,
        player: Player,
        variants: list[Scenario],
        file: Path,
        save: Callable[[Obj], None],
        settings: Settings,
        report: Report,
        emit: Emit,
    ) -> None:
        self._variants, self._save, self._settings = variants, save, settings
        self._report, self._emit = report, emit
        self._draft = Draft(variants[0], file)
        self.trials = Trials(player, self._draft, variants[0].overrides)
        self._deadline = time.monotonic() + settings.budget
        self._parts: list[Part] = []
        self._required: set[Location] = set()
        self._accepted = [WHOLE]  # each smaller than the one before

    async def work(self) -> None:
        await self._find_goals()
        self._keep(WHOLE)
        await self._study()
        retreats = 0
        while True:
            if retreats < RETREATS:
                await self._descend()
            self._say("confirming the result")
            if await self._is_confirmed():
                self._report.is_confirmed = True
                return
            self._report.is_complete = False
            if not await self._was_misjudged():
                await self._retreat()
                retreats += 1
            self.trials.forget()

    async def _find_goals(self) -> None:
        """Each variant's verdict. Those that may hide a bug are run until they show it."""
        trials, wanted = self.trials, self._settings.variant
        variants = sorted(self._runnable(), key=lambda v: v.variant.verdict not in BUGS)
        suspects = [
            each.variant_name
            for each in variants
            if (each.variant_name == wanted if wanted else each.variant.verdict in BUGS)
        ]
        pending = suspects or [each.variant_name for each in variants]
        history: dict[str | None, list[Run]] = {each.variant_name: [] for each in variants}
        is_brief = not (self._settings.tries or any(v.variant.verdict in BUGS for v in variants))
        began = time.monotonic()
        for attempt in range(self._settings.tries or USUAL_TRIES):
            if is_brief and attempt > 1 and time.monotonic() - began > USUAL_SEEKING_SECONDS:
                break
            for name in list(pending):
                if suspects or not trials.goals:
                    history[name].append(run := await self._play_whole(name, attempt))
                    if run.outcome.verdict in BUGS:
                        pending.remove(name)
                        self._add_goal(name, history.pop(name))
        if not trials.goals:
            told = [f"{n or 'it'} gave `{history[n][-1].outcome.verdict}`" for n in pending]
            raise BadInput(
                f"there is no bug to keep: {', '.join(told)} in each of"
                f" {len(history[pending[0]])} runs.",
                "shrink takes a scenario that gives `reproduced` or `failed`."
                " If its bug is rarer than that, raise --tries.",
            )
        for name, runs in history.items():
            if not runs:
                self._say(f"running {name} as it is")
                runs = [await trials.play(WHOLE, name, is_hurried=True)]
                if runs[0].outcome.verdict not in ("fixed", "passed"):
                    runs = [await self._play_whole(name, 0)]
            self._add_goal(name, runs)
        trials.goals.sort(key=lambda goal: not goal.is_bug)

    def _runnable(self) -> list[Scenario]:
        obstacles = [
            v.obstacle(capabilities_of(v.preview.cluster.provider)) for v in self._variants
        ]
        for variant, obstacle in zip(self._variants, obstacles, strict=True):
            if obstacle and (all(obstacles) or variant.variant_name == self._settings.variant):
                raise BadInput(f"the scenario is skipped here: {obstacle}.")
            if obstacle:
                self._note(f"{variant.variant_name} is not checked: {obstacle}")
        return [v for v, obstacle in zip(self._variants, obstacles, strict=True) if not obstacle]

    async def _play_whole(self, variant: str | None, attempt: int) -> Run:
        again = f" (run {attempt + 1}, in case its bug shows only sometimes)" * bool(attempt)
        self._say(f"running {variant or 'the scenario'} as it is{again}")
        run = await self.trials.play(WHOLE, variant, is_hurried=False)
        if run.outcome.verdict == "error" and run.result.expected != "error":
            error = DevenvError(
                f"{variant or 'the scenario'} ends in an error, and so has no verdict to keep:\n"
                + run.result.reason,
                "If the bug is that a process dies, `expect` its Exit under `reproduced`.",
            )
            error.exit_code = run.result.error_code
            raise error
        return run

    def _add_goal(self, variant: str | None, runs: list[Run]) -> None:
        *earlier, last = runs
        self.trials.goals.append(goal := Goal(variant, last, last.outcome, last.reason))
        for run in earlier:
            goal.learn(run)

    async def _study(self) -> None:
        """Find the parts, and run each bug again to see what varies by itself."""
        goals, plan = self.trials.goals, self._variants[0].preview
        found = [goal.reason for goal in goals if goal.is_bug]
        is_witnessed = any(goal.outcome.verdict in ("fixed", "passed") for goal in goals)
        relevance = Relevance(self._draft.value, found, is_witnessed)
        provider, capabilities = plan.cluster.provider, capabilities_of(plan.cluster.provider)
        # No trial here can miss a component that is for another provider.
        held = {c.name for c in plan.declared if provider not in (c.providers or [provider])}
        held |= {c.name for c in plan.declared if c.image and capabilities.simulates}
        if not relevance.is_provable:  # nor the operator, where its bug is that it does nothing
            held.update(*(reason.callers for reason in found))
            held |= {c.name for c in plan.declared if capabilities.containers}
        if relevance.unproved:
            numbers = sorted(int(at[1]) + 1 for at in relevance.unproved)
            self._note(
                f"kept without a trial: step{'s' * (len(numbers) > 1)} {str(numbers)[1:-1]}. The"
                " checks might hold for a mere lack of a cause, and only a variant without the bug"
                " could tell."
            )
        self._parts = parts_of(self._draft.value, relevance, held, capabilities.simulates)
        ask = partial(self._ask_server, relevance.touches)
        for goal in filter(lambda goal: goal.is_bug, goals):
            self._say(f"running {goal.variant or 'the scenario'} again")
            await self.trials.repeat(goal, ask if goal is goals[0] else None)
            if goal.misses:
                await self._sample(goal, SAMPLE)

    async def _ask_server(self, touches: list[Touch], session: Session) -> None:
        """Which fields it requires. A dry run costs a thousandth of a trial."""
        environment = session.environment
        fields = {place for p in self._parts if p.level == Level.FIELD for place in p.places}

        async def is_taken(written: Obj) -> bool:
            filled = environment.plan.variables.fill(written, (), lambda at, problem: None)
            obj = fill_images(typed(filled), environment.images)
            obj["metadata"]["name"] = f"{name_of(obj)[:40]}-trial"  # or it would only be merged
            with suppress(DevenvError):
                await environment.client.apply(obj, SUBJECT, dry_run=True)
                return True
            return False

        async def ask(touch: Touch) -> None:
            own = [place for place in fields if place[: len(touch.at)] == touch.at]
            if own and await is_taken(touch.body):
                for place in own:
                    if not await is_taken(pruned(touch.body, {place}, touch.at)):
                        self._required.add(place)

        with anyio.move_on_after(DRY_RUN_SECONDS):
            await each(ask, [touch for touch in touches if touch.action == "apply" and touch.name])

    async def _sample(self, goal: Goal, runs: int) -> None:
        while goal.runs < runs:
            self._say(f"seeing how often the bug shows ({goal.hits} of {goal.runs})")
            await self.trials.repeat(goal)
        if goal.misses:
            self._note(
                f"{goal.variant or 'the original'} gave `{goal.outcome.verdict}` in {goal.hits} of"
                f" {goal.runs} runs, so each trial is repeated; run the result with --repeat"
            )

    async def _descend(self) -> None:
        parts = [part for part in self._parts if self._required.isdisjoint(part.places)]
        search, began = Search(parts, self._accepted[-1]), time.monotonic()
        runs_before = self.trials.runs
        for number in itertools.count(1):
            if not (group := search.next_group()):
                break
            a_run = (time.monotonic() - began) / max(1, self.trials.runs - runs_before)
            if self._deadline - time.monotonic() < a_run * (REPEATS + 2 * len(self.trials.goals)):
                return  # what is left of the budget goes to confirming
            told = counted(Counter(part.level.name.lower() for part in group))
            self._emit(Working(SUBJECT, f"trial {number}: without {told}"))
            objection = await self.trials.objection(search.without(group))
            broken = ("steps", objection.step) if objection and objection.step is not None else None
            # That may only be a step that needs one of the group, such as the check of it.
            if len(group) > 1 and (follower := search.undecided_at(broken)):
                objection = await self.trials.objection(search.without([*group, follower]))
                group += [follower] * (not objection)
            if objection:
                search.could_not_go(group, broken)
            else:
                search.could_go(group)
                self._accepted.append(search.removed)
                self._keep(search.removed)
                self._say(
                    f"{self._report.steps} steps left; removed {counted(self._report.removed)}"
                )
        self._report.is_complete = True

    async def _is_confirmed(self) -> bool:
        best = self._accepted[-1]
        is_steady = not any(goal.misses for goal in self.trials.goals)
        repeats = REPEATS * self.trials.care
        # That nothing could go may be bad luck with a bug that only seemed steady.
        return (not best and not is_steady) or await self.trials.confirms(best, repeats)

    async def _was_misjudged(self) -> bool:
        """Whether the original turns out to vary more than was known."""
        for goal in self.trials.goals:
            if goal.is_bug and goal.runs < SAMPLE:
                facts = set(goal.reason.facts)
                await self._sample(goal, SAMPLE)
                if goal.misses or facts != set(goal.reason.facts):
                    return True
        return False

    async def _retreat(self) -> None:
        """To the last scenario that is sound. A later one lost a wait, or was given too little."""
        self._say("the result does not hold every time; going back")
        self.trials.care += 2
        while self._accepted[1:]:
            self._accepted.pop()
            self._keep(self._accepted[-1])
            if not self._accepted[1:] or await self._is_confirmed():
                return
        raise Failure("the scenario does not give its verdicts reliably enough to be shrunk.")

    def _keep(self, removed: Removed) -> None:
        self._save(self._draft.without(removed))
        report = self._report
        report.verdicts = {goal.variant: goal.outcome.verdict for goal in self.trials.goals}
        report.steps_before = len(self._draft.value["steps"])
        report.steps = len(self._draft.kept_steps(removed))
        levels = {place: part.level for part in self._parts for place in part.places}
        gone = [levels[p] for p in removed if p in levels and not is_within(p[:-1], removed)]
        report.removed = dict(Counter(level.name.lower() for level in sorted(gone)))

    def _say(self, activity: str) -> None:
        self._emit(Working(SUBJECT, activity))

    def _note(self, message: str) -> None:
        self._report.notes.append(message)
        self._emit(Notice(SUBJECT, message))


def counted(numbers: dict[str, int]) -> str:
    return ", ".join(f"{n} {word}{'s' * (n != 1)}" for word, n in numbers.items()) or "nothing"
