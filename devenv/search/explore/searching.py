"""A search from start to finish: clean runs, trials, and the check of each alarm."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import anyio

from devenv.concurrency import each
from devenv.errors import BadInput, Breakage
from devenv.events import Emit, Event, Notice, Working
from devenv.kube.fields import spelt
from devenv.providers.registry import capabilities_of
from devenv.scenario import runner
from devenv.search.explore import findings, learning, trials
from devenv.search.explore.bench import Bench
from devenv.search.explore.confirming import Dismissed, confirm
from devenv.search.explore.findings import Alarm
from devenv.search.explore.report import Entry, Finding, Report
from devenv.search.explore.symptoms import PATIENCE
from devenv.search.explore.trials import Trial
from devenv.spec.problems import suggestion
from devenv.spec.scenario import Disturbance, Scenario

SUBJECT = "explore"
KINDS: tuple[str, ...] = get_args(Disturbance)
MOST_OBSTACLES = 8  # in a row, before a trial's first step


@dataclass(frozen=True)
class Settings:
    out: Path
    kinds: tuple[str, ...] = KINDS
    budget: float = 600
    jobs: int | None = None
    shard: tuple[int, int] = (1, 1)


@dataclass(frozen=True)
class Found(Event):
    finding: Finding


@dataclass(frozen=True)
class Tried(Event):
    entry: Entry


def kinds(named: Iterable[str]) -> tuple[str, ...]:
    """Of `--only`."""
    words = [word.strip() for each in named for word in each.split(",")]
    for word in words:
        if word not in KINDS:
            raise BadInput(f"--only {word}: no such kind of trial; {suggestion(word, KINDS)}")
    return tuple(kind for kind in KINDS if kind in words or not words)


async def explore(scenario: Scenario, settings: Settings, report: Report, emit: Emit) -> None:
    """The report and the files are kept up to date, since it may be cancelled at any time."""
    provider = capabilities_of(scenario.preview.cluster.provider)
    if provider.shared:
        raise BadInput(
            "explore needs a pristine cluster for each trial, so an existing one will not do.",
            "Pass --provider embedded or --provider kind.",
        )
    if obstacle := scenario.obstacle(provider):
        raise BadInput(f"the scenario would be skipped: {obstacle}")
    # Runs mostly wait, so two fit even on one core.
    usual = max(runner.Settings().jobs_on([provider]), 2 * provider.starts_fast)
    jobs, began = settings.jobs or usual, time.monotonic()

    noted: set[str] = set()

    def quietly(event: Event) -> None:
        """The runs have no rows of their own, and each would repeat the notes of the first."""
        if isinstance(event, Notice):
            if event.message not in noted:
                noted.add(event.message)
                emit(event)
        elif not isinstance(event, Working):
            emit(event)

    try:
        async with runner.opened(runner.Settings(jobs, evidence=False), quietly) as player:
            emit(Working(SUBJECT, "learning from clean runs"))
            bench, jobs = await _learnt(player, scenario, jobs, report, may_slow=not settings.jobs)
            search = _Search(bench, settings, report, emit, began)
            await search.plan()
            with anyio.move_on_after(began + settings.budget - time.monotonic()):
                await each(lambda _: search.work(), range(jobs), jobs)
            search.conclude()
    finally:
        report.seconds = time.monotonic() - began


async def _learnt(
    player: runner.Player, scenario: Scenario, jobs: int, report: Report, *, may_slow: bool
) -> tuple[Bench, int]:
    """Runs that share a fixed port or a file pass alone, and keep failing side by side."""

    async def learnt(jobs: int) -> Bench:
        await learning.learn(bench := Bench(player, scenario, jobs))
        return bench

    try:
        return await learnt(jobs), jobs
    except learning.Refused as refusal:
        if refusal.is_certain or jobs == 1 or not may_slow:
            raise
        alone = await learnt(1)
        try:
            await learnt(jobs)
        except learning.Refused:
            report.notes.append(
                "Runs fail side by side, so they take turns. --jobs 1 says so at once."
            )
            return alone, 1
        raise


class _Search:
    def __init__(
        self, bench: Bench, settings: Settings, report: Report, emit: Emit, began: float
    ) -> None:
        self._bench, self._settings, self._report, self._emit = bench, settings, report, emit
        self._began = began
        self._queue: deque[Trial] = deque()
        self._entries: dict[int, Entry] = {}
        self._doubts: dict[str, float] = {}  # by kind, where the operator has needed longer
        self._never_stale: set[str] = set()
        self._checking = anyio.Lock()
        self._obstacles = 0

    async def plan(self) -> None:
        bench, report = self._bench, self._report
        planned = await learning.plan(bench, set(self._settings.kinds), report.skipped)
        self._queue += trials.ordered(trials.share(planned, *self._settings.shard), report.seed)
        for trial in (run for planned in self._queue for run in planned.runs):
            self._entries[id(trial)] = Entry(trial.kind, findings.readable(trial.title))
        report.entries, report.is_planned = [*self._entries.values()], True
        varies = {f"{spelt(path)} of {subject}" for subject, path in bench.noise.values}
        report.varies = sorted(map(findings.readable, varies))
        if set(self._settings.kinds) - {"edit"} and not bench.watches:
            report.notes.append(
                "No process watches the cluster, so no fault can be tried. See standsInFor."
            )
        if "edit" in self._settings.kinds and not any(each.kind == "edit" for each in planned):
            report.notes.append("No `apply` step makes a custom resource, so no edit can be tried.")
        self._emit(Working(SUBJECT, f"{len(report.entries)} trials to try"))

    async def work(self) -> None:
        while self._queue:
            for trial in self._queue.popleft().runs:
                entry = self._entries[id(trial)]
                if trial.view in self._never_stale:
                    self._report.entries.remove(entry)
                    self._report.skipped["stale views of what is only ever read afresh"] += 1
                    continue
                tally = f"{self._report.tried + 1}/{len(self._report.entries)}"
                self._emit(Working(SUBJECT, f"{tally} {entry.title}", is_fleeting=True))
                await self._try(trial, entry)
                self._emit(Tried(SUBJECT, entry))

    def conclude(self) -> None:
        report, accepted = self._report, self._bench.scenario.header.accept
        for title in sorted(self._bench.unsteady):
            report.notes.append(f"“{title}” has also failed with no fault, so it was not judged.")
        if report.entries and not report.tried:
            report.notes.append("The clean runs took all of the budget, so nothing was tried.")
        is_whole = self._settings.kinds == KINDS and self._settings.shard == (1, 1)
        if is_whole and not report.having("untried"):
            for reason in sorted({entry.reason for entry in accepted} - {*report.accepted}):
                report.notes.append(f"No trial needed this to be accepted: {reason}")

    async def _try(self, trial: Trial, entry: Entry) -> None:
        doubt = max(self._bench.doubt, self._doubts.get(trial.kind, 0))
        ending = await self._bench.attempt(trial, doubt)
        entry.seconds = ending.seconds
        self._obstacles = 0 if ending.has_begun else self._obstacles + 1
        if self._obstacles >= MOST_OBSTACLES:
            raise Breakage(f"the environment no longer comes up: {ending.obstacle}")
        for alarm in ending.alarms:
            entry.detail = f"an alarm was yet to be checked: {alarm.summary}"
            if not (dismissed := await self._take_up(alarm, entry, doubt)):
                return
            entry.detail = f"{alarm.summary}: {dismissed.reason}"
            if dismissed.was_slow and doubt < PATIENCE:
                self._doubts[trial.kind] = min(PATIENCE, 2.5 * doubt)
                await self._try(trial, entry)  # for the rest of its steps
                return
        reasons = [*dict.fromkeys(each.reason for each in ending.accepted)]
        self._report.accepted.update(reasons)
        if ending.alarms:
            entry.outcome = "dismissed"
        elif ending.obstacle:
            entry.outcome, entry.detail = "blocked", ending.obstacle
        elif not ending.has_fired:
            entry.outcome, entry.detail = "unfired", ""
            self._never_stale |= {trial.view} - {""}
        else:
            entry.outcome, entry.detail = "accepted" if reasons else "sound", "; ".join(reasons)

    async def _take_up(self, alarm: Alarm, entry: Entry, doubt: float) -> Dismissed | None:
        """One at a time, since the next may well have the same cause."""
        if self._is_known(alarm, entry):
            return None
        async with self._checking:
            if self._is_known(alarm, entry):
                return None
            self._emit(Working(SUBJECT, f"checking: {alarm.summary}", is_fleeting=True))
            checked = await confirm(self._bench, alarm, self._settings.out, doubt)
            if isinstance(checked, Dismissed):
                return checked
            alarm, seconds = checked.alarm, time.monotonic() - self._began
            finding = Finding(checked.file, entry, [alarm], checked.result, seconds)
            entry.outcome, entry.detail = "finding", finding.summary
            self._report.findings.append(finding)
            self._emit(Found(SUBJECT, finding))
        return None

    def _is_known(self, alarm: Alarm, entry: Entry) -> bool:
        for finding in self._report.findings:
            if alarm.has_cause_of(finding.alarms[0]):
                entry.outcome, entry.detail = "duplicate", finding.summary
                finding.alarms.append(alarm)
                finding.also.append(entry)
                return True
        return False
