"""A search from start to finish: clean runs, trials, and the check of each alarm."""

import itertools
import os
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import anyio

from devenv.concurrency import each, task_group
from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Emit, Event, Notice, Working
from devenv.kube.objects import Obj
from devenv.providers.registry import capabilities_of
from devenv.scenario import runner
from devenv.scenario.results import Result
from devenv.search import writing
from devenv.search.explore import findings, learning, symptoms, trials
from devenv.search.explore.bench import Bench, Ending
from devenv.search.explore.facts import spelt
from devenv.search.explore.findings import Alarm
from devenv.search.explore.report import Entry, Finding, Report
from devenv.search.explore.symptoms import PATIENCE
from devenv.search.explore.trials import Trial
from devenv.spec import documents
from devenv.spec import scenario as spec
from devenv.spec.problems import suggestion
from devenv.spec.scenario import Disturbance, Scenario

SUBJECT = "explore"
KINDS: tuple[str, ...] = get_args(Disturbance)
MOST_SYMPTOMS_TRIED = 2  # of one alarm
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
                if trial.kind == "stale" and trial.place in self._never_stale:
                    self._report.entries.remove(entry)
                    self._report.skipped["stale views of what is only ever read afresh"] += 1
                    continue
                tally = f"{self._report.tried + 1}/{len(self._report.entries)}"
                self._emit(Working(SUBJECT, f"{tally} {entry.title}", is_fleeting=True))
                await self._try(trial, entry)
                self._emit(Tried(SUBJECT, entry))

    def conclude(self) -> None:
        unused = {e.reason for e in self._bench.scenario.header.accept} - {*self._report.accepted}
        is_whole = self._settings.kinds == KINDS and self._settings.shard == (1, 1)
        if is_whole and not self._report.having("untried"):
            self._report.notes += [
                f"No trial needed `accept`: {reason}" for reason in sorted(unused)
            ]

    async def _try(self, trial: Trial, entry: Entry) -> None:
        doubt = max(self._bench.doubt, self._doubts.get(trial.kind, 0))
        ending = await self._bench.attempt(trial, doubt)
        entry.seconds = ending.seconds
        self._note_obstacle(ending)
        for alarm in ending.alarms:
            entry.detail = f"an alarm was yet to be checked: {alarm.summary}"
            if await self._is_real(alarm, entry, doubt):
                return None
        if ending.alarms and entry.detail == SLOW and doubt < PATIENCE:
            self._doubts[trial.kind] = min(PATIENCE, 2.5 * doubt)
            return await self._try(trial, entry)  # for the rest of its steps
        reasons = [*dict.fromkeys(each.reason for each in ending.accepted)]
        self._report.accepted.update(reasons)
        if ending.alarms:
            entry.outcome, entry.detail = (
                "dismissed",
                f"{ending.alarms[-1].summary}: {entry.detail}",
            )
        elif ending.obstacle:
            entry.outcome, entry.detail = "blocked", ending.obstacle
        elif not ending.has_fired:
            entry.outcome, entry.detail = "unfired", ""
            self._never_stale.add(trial.place)
        else:
            entry.outcome, entry.detail = "accepted" if reasons else "sound", "; ".join(reasons)
        return None

    def _note_obstacle(self, ending: Ending) -> None:
        self._obstacles = self._obstacles + 1 if ending.obstacle and not ending.has_begun else 0
        if self._obstacles >= MOST_OBSTACLES:
            raise Breakage(f"the environment no longer comes up: {ending.obstacle}")

    async def _is_real(self, alarm: Alarm, entry: Entry, doubt: float) -> bool:
        """If it is, the entry tells so. If not, its detail says why."""
        if self._is_known(alarm, entry):
            return True
        async with self._checking:
            for _ in range(MOST_SYMPTOMS_TRIED):
                if self._is_known(alarm, entry):
                    return True
                self._emit(Working(SUBJECT, f"checking: {alarm.summary}", is_fleeting=True))
                file, document = self._draft(alarm, doubt)
                result, still = await self._check(alarm, file, document)
                if result.verdict == "reproduced" and alarm.symptoms[0].effect in still:
                    self._keep(alarm, entry, result, document, file)
                    return True
                entry.detail = _why_not(result, alarm.symptoms[0].effect in still)
                others = [each for each in alarm.symptoms[1:] if each.effect in still]
                if not others or entry.detail == SLOW:
                    break
                alarm = replace(alarm, symptoms=others)
        return False

    def _is_known(self, alarm: Alarm, entry: Entry) -> bool:
        for finding in self._report.findings:
            if alarm.has_cause_of(finding.alarms[0]):
                finding.alarms.append(alarm)
                entry.outcome, entry.detail = "duplicate", finding.summary
                finding.also.append(entry)
                return True
        return False

    async def _check(self, alarm: Alarm, file: Path, document: Obj) -> tuple[Result, set[str]]:
        """The run of its file, and the symptoms that a more patient clean run has left standing."""
        bench, checkpoint = self._bench, alarm.checkpoint
        still = {symptom.effect for symptom in alarm.symptoms}

        async def control() -> None:
            before = symptoms.at(checkpoint, alarm.history, bench.noise)
            try:
                await bench.prove(checkpoint.reference)
            except DevenvError:
                still.clear()
            after = symptoms.at(checkpoint, alarm.history, bench.noise)
            still.difference_update({s.effect for s in before} - {s.effect for s in after})

        file.parent.mkdir(parents=True, exist_ok=True)  # its commands run there
        written = documents.parse_own(writing.text(document).encode(), str(file)).value
        overrides = replace(bench.scenario.overrides, variables=self._variables(hidden=True))
        [scenario] = spec.parse(written, file, overrides)
        async with task_group() as tasks:
            if checkpoint.role in ("fault", "edit", "undo") and checkpoint.reference.samples:
                tasks.start_soon(control)
            result = await bench.play(scenario)
        return result, still

    def _draft(self, alarm: Alarm, doubt: float) -> tuple[Path, Obj]:
        """Its file replaces none, and is not written twice."""
        scenario, out = self._bench.scenario, self._settings.out.resolve()
        kept = ("apiVersion", "kind", "name", "environment", "workingDir", "requires")
        document = {
            key: scenario.document.value[key] for key in kept if key in scenario.document.value
        }
        document["description"] = alarm.summary
        if not scenario.has_own_environment and scenario.environment_file:
            document["environment"] = os.path.relpath(
                scenario.environment_file, scenario.file.parent
            )
        if (
            variables := scenario.header.vars
            | scenario.variant.vars
            | self._variables(hidden=False)
        ):
            document["vars"] = variables
        if profiles := [*scenario.variant.profiles, *scenario.overrides.profiles]:
            document["variants"] = {"found": {"profiles": profiles}}
        document |= findings.script(alarm, self._bench.course.lull * 2, doubt)
        document = writing.rebased(document, scenario.file.parent, out)
        for number in itertools.count(1):
            document["name"] = name = alarm.trial.stem + f"-{number}" * (number > 1)
            file = out / f"{name}.yaml"
            if not os.path.lexists(file) or _holds(file, document):
                return file, document
        raise AssertionError

    def _variables(self, *, hidden: bool) -> Obj:
        """Of --set: those that hold a Secret's value, or the others."""
        given, redact = self._bench.scenario.overrides.variables, self._bench.redactor.value
        return {name: value for name, value in given.items() if (redact(value) != value) == hidden}

    def _keep(self, alarm: Alarm, entry: Entry, result: Result, document: Obj, file: Path) -> None:
        overrides = self._bench.scenario.overrides
        options = [f"--set {name}=…" for name in self._variables(hidden=True)]
        for name in ("provider", "kubernetes_version", "helm_version"):
            if value := getattr(overrides, name):
                options.append(f"--{name.replace('_', '-')} {value}")
        if not os.path.lexists(file):
            comment = " ".join(["Run it with: devenv run", file.name, *options])
            writing.Output(file).save(document, comment)
        seconds = time.monotonic() - self._began
        finding = Finding(entry.kind, alarm.summary, file, entry, [alarm], result, seconds)
        entry.outcome, entry.detail = "finding", alarm.summary
        self._report.findings.append(finding)
        self._emit(Found(SUBJECT, finding))


SLOW = "all came right in time"


@dataclass(frozen=True)
class Tried(Event):
    entry: Entry


def _why_not(result: Result, is_standing: bool) -> str:
    if not is_standing:
        return "a patient clean run shows the same"
    return SLOW if result.verdict == "fixed" else f"its file gave {result.verdict}: {result.reason}"


def _holds(file: Path, document: Obj) -> bool:
    return file.is_file() and file.read_bytes().endswith(writing.text(document).encode())
