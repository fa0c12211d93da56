"""Running drafts, as often as it takes to tell whether they still show the same bug."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio

from devenv.errors import BadInput, Breakage
from devenv.scenario.judging import patience_after
from devenv.scenario.results import Result
from devenv.scenario.runner import Player
from devenv.scenario.session import Session
from devenv.search import writing
from devenv.search.shrink import choosing, reasons
from devenv.search.shrink.draft import Draft
from devenv.search.shrink.reasons import BUGS, Outcome, Reason
from devenv.spec import documents
from devenv.spec import scenario as spec
from devenv.spec.blueprint import Overrides
from devenv.spec.documents import Location
from devenv.spec.scenario import Scenario

Removed = frozenset[Location]
Inspect = Callable[[Session], Awaitable[None]]
WHOLE: Removed = frozenset()
HUNG_FACTOR = 5  # times the original's run, for the waits that no patience cuts short


class Run(NamedTuple):
    result: Result
    outcome: Outcome
    reason: Reason


@dataclass
class Goal:
    """What one variant of the original gives, and each smaller scenario has to."""

    variant: str | None
    latest: Run
    outcome: Outcome
    reason: Reason
    hits: int = 1
    misses: list[Outcome] = field(default_factory=list)  # what the original gave instead

    @property
    def is_bug(self) -> bool:
        return self.outcome.verdict in BUGS

    @property
    def runs(self) -> int:
        return self.hits + len(self.misses)

    def is_met(self, run: Run) -> bool:
        return run.outcome == self.outcome and reasons.agree(self.reason.facts, run.reason.facts)

    def learn(self, run: Run) -> None:
        """From one more run of the original."""
        if run.outcome == self.outcome:
            self.hits += 1
            self.reason.facts = reasons.shared(self.reason.facts, run.reason.facts)
        else:
            self.misses.append(run.outcome)


class Trials:
    def __init__(self, player: Player, draft: Draft, overrides: Overrides) -> None:
        self.goals: list[Goal] = []  # the bugs first, since most trials fail there
        self.runs = 0
        self.care = 1  # the runs in a row that a draft has to pass, and a factor of the patience
        self._player, self._draft, self._overrides = player, draft, overrides
        self._rejected: dict[str, Outcome] = {}
        self._longest = 0.0  # of the original's runs
        self._least_patience = 0.0

    @property
    def patience(self) -> float:
        usual = patience_after(goal.latest.result for goal in self.goals)
        return max(self.care * usual, self._least_patience)

    async def repeat(self, goal: Goal, also: Inspect | None = None) -> None:
        """Learn from the original once more. What haste alone hides is still part of the reason."""
        run = await self.play(WHOLE, goal.variant, is_hurried=True, also=also)
        if run.outcome == goal.outcome and not goal.is_met(run):
            goal.learn(await self.play(WHOLE, goal.variant, is_hurried=False))
            while run.outcome == goal.outcome and not goal.is_met(run):
                if self.patience > self._longest:
                    break
                self._least_patience = 3 * self.patience
                run = await self.play(WHOLE, goal.variant, is_hurried=True)
        goal.learn(run)

    def variants(self, removed: Removed) -> dict[str | None, Scenario]:
        """As `devenv run` would read them from the file. Raises BadInput."""
        file, text = self._draft.file, writing.text(self._draft.without(removed))
        value = documents.parse_own(text.encode(), documents.shown(file)).value
        return {each.variant_name: each for each in spec.parse(value, file, self._overrides)}

    async def play(
        self, removed: Removed, variant: str | None, is_hurried: bool, also: Inspect | None = None
    ) -> Run:
        scenario, kept_steps = self.variants(removed)[variant], self._draft.kept_steps(removed)
        found: list[Reason] = []

        async def inspect(session: Session, result: Result) -> None:
            if result.verdict in BUGS:
                found.append(await reasons.find(session, result, kept_steps))
            if also:
                await also(session)

        patience = self.patience
        limit = HUNG_FACTOR * (self._longest + patience) if removed and is_hurried else None
        result, began = Result(scenario, reason="it did not end"), time.monotonic()
        with anyio.move_on_after(limit):
            for _ in range(2):  # a cluster that broke says nothing of the scenario
                self.runs += 1
                result = await self._player.play(
                    scenario, inspect, patience=patience if is_hurried else None
                )
                if result.error_code != Breakage.exit_code:
                    break
        if not removed:
            self._longest = max(self._longest, time.monotonic() - began)
        return Run(result, Outcome.of(result, kept_steps), found[-1] if found else Reason())

    async def objection(self, removed: Removed) -> Outcome | None:
        """What some variant gives in place of its goal. None if all keep theirs."""
        text = writing.text(self._draft.without(removed))
        if text not in self._rejected:
            if not (objection := await self._objection(removed, self.care, is_hurried=True)):
                return None
            self._rejected[text] = objection
        return self._rejected[text]

    async def confirms(self, removed: Removed, repeats: int) -> bool:
        """The bugs some more times, and then every variant with the patience of `devenv run`."""
        bugs = [goal for goal in self.goals if goal.is_bug]
        for goal in bugs * repeats:
            if not goal.is_met(await self._seek(goal, removed, is_hurried=True, effort=2)):
                return False
        return not await self._objection(removed, 1, is_hurried=False, effort=2)

    def forget(self) -> None:
        self._rejected.clear()

    async def _objection(
        self, removed: Removed, repeats: int, is_hurried: bool, effort: int = 1
    ) -> Outcome | None:
        try:
            self.variants(removed)
        except BadInput:
            return Outcome("error")
        runs = []
        for goal in self.goals * repeats:
            if not goal.is_met(run := await self._seek(goal, removed, is_hurried, effort)):
                return run.outcome
            runs.append(run)
        for goal, run in zip(self.goals, runs, strict=False):
            goal.latest = run
        return None

    async def _seek(self, goal: Goal, removed: Removed, is_hurried: bool, effort: int) -> Run:
        """The first run that meets the goal, or that misses it as the original never did."""
        tries = choosing.tries(goal.hits, goal.runs)
        for _ in range(tries * effort if goal.misses else 1):
            run = await self.play(removed, goal.variant, is_hurried)
            if goal.is_met(run) or run.outcome not in goal.misses:
                break
        return run
