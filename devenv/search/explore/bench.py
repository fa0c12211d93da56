"""Running trials against what clean runs have shown."""

import itertools
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

import anyio

from devenv.errors import DevenvError, Failure
from devenv.kube.objects import Obj, without
from devenv.kube.redaction import Redactor
from devenv.scenario.results import Result
from devenv.scenario.runner import Player
from devenv.search.explore import symptoms
from devenv.search.explore.faults import Watch
from devenv.search.explore.findings import Alarm, accepting
from devenv.search.explore.history import RATE_SECONDS, History
from devenv.search.explore.playing import Died, Run
from devenv.search.explore.states import Noise
from devenv.search.explore.symptoms import PATIENCE, Symptom
from devenv.search.explore.trials import SAMPLES, Checkpoint, Course, Reference, Steps, Trial
from devenv.spec.scenario import Accepted, Scenario

GLANCE = 0.05  # the quiet that is enough once all is as it should be


class Undisturbed(Failure):
    """A step failed, or a component died, with no fault or edit to blame."""


@dataclass
class Ending:
    alarms: list[Alarm] = field(default_factory=list)  # the most telling first
    accepted: list[Accepted] = field(default_factory=list)
    has_begun: bool = False
    has_fired: bool = False
    obstacle: str = ""  # to carrying it through
    seconds: float = 0


class Bench:
    def __init__(self, player: Player, scenario: Scenario, jobs: int) -> None:
        checks = scenario.header.fixed or []
        self.scenario, self.course = scenario, Course([*scenario.header.steps, *checks])
        self.noise, self.redactor = Noise(), Redactor()
        self.turns = anyio.Semaphore(jobs)
        self.watches: set[Watch] = set()  # of a whole clean run
        self.unsteady: set[str] = set()  # the steps that have failed in a trial before its fault
        self.check_seconds = 0.0  # ample for any of the scenario's checks
        self._player, self._key = player, secrets.token_bytes()
        self._first_watches: set[Watch] | None = None  # those that are opened unprompted
        self._is_eager = False  # whether a process writes as it starts

    @property
    def doubt(self) -> float:
        """The quiet after which a difference raises an alarm."""
        return min(PATIENCE, RATE_SECONDS + 1.5 * self.course.longest_lull)

    async def play(self, scenario: Scenario) -> Result:
        async with self.turns:
            return await self._player.play(scenario)

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Run]:
        async with self.turns, AsyncExitStack() as stack:
            began = time.monotonic()
            session = await stack.enter_async_context(self._player.session(self.scenario))
            self.redactor = redactor = session.recorder.redactor
            try:
                yield Run(session, self.scenario, self._key, began)
            except DevenvError as error:
                await session.recorder.catch_up()  # with the Secrets that it may quote
                raise redactor.error(error) from None

    async def walk(self, run: Run, steps: Steps, lull: float = 0, last: float = 0) -> None:
        """Steps that nothing disturbs. `lull` is the least quiet at each checkpoint."""
        for run.index, step in enumerate(steps):
            if not isinstance(step, Checkpoint):
                try:
                    await run.perform(step, doubt=3600)
                except Failure as failure:
                    raise Undisturbed(f"{run.title}: {failure}") from None
            else:
                quiet = max(lull, last * (run.index == len(steps) - 1))
                await self._sample(run, step, quiet, self.doubt)
        self.watches |= run.watches

    async def prove(self, reference: Reference) -> None:
        """Add a sample that is given all the time. Raises Undisturbed."""
        if not reference.is_proved:
            async with self.run() as run:
                await self.walk(
                    run, [*reference.steps, Checkpoint("sample", reference)], 0, PATIENCE
                )
            reference.is_proved = True

    async def attempt(self, trial: Trial, doubt: float) -> Ending:
        ending = Ending(has_fired=trial.kind == "edit")
        began = time.monotonic()
        try:
            async with self.run() as run:
                began, ending.has_begun = run.began, True
                await self._attempt(run, trial, doubt, ending)
                requests = run.history().requests
                ending.has_fired |= any(_has_met(each, trial.kind) for each in requests)
        except DevenvError as error:
            ending.obstacle = error.message
        if ending.alarms and trial.is_secret:
            ending.obstacle = f"no file can show this without a Secret: {ending.alarms[0].summary}"
            ending.alarms.clear()
        ending.seconds = time.monotonic() - began
        return ending

    def sift(
        self, trial: Trial, found: list[Symptom], ending: Ending | None = None
    ) -> list[Symptom]:
        """Those that are not accepted."""
        entries = [accepting(self.scenario.header.accept, trial, each) for each in found]
        if ending:
            ending.accepted += filter(None, entries)
        return [symptom for symptom, entry in zip(found, entries, strict=True) if not entry]

    async def _attempt(self, run: Run, trial: Trial, doubt: float, ending: Ending) -> None:
        for run.index, step in enumerate(trial.steps):
            ahead = trial.steps[run.index :]
            checkpoint = next(each for each in ahead if isinstance(each, Checkpoint))
            try:
                if not isinstance(step, Checkpoint):
                    await run.perform(step, max(doubt, self.check_seconds))
                    continue
                if not step.cause:
                    await self._sample(run, step, 0, doubt)
                    continue
                history = await self._rest(run, trial, step, doubt)
            except Failure as failure:
                if not checkpoint.cause:
                    self.unsteady.add(run.title)
                    raise Undisturbed(f"with no fault yet, {run.title}: {failure}") from None
                await run.session.recorder.catch_up()  # with the Secrets that a panic may quote
                return self._note_failure(run, trial, checkpoint, failure, ending)
            if found := self.sift(trial, symptoms.at(step, history, self.noise), ending):
                steps = trial.steps[: run.index + 1]
                ending.alarms.insert(0, Alarm(trial, step, steps, history, found))
                # An undo that fails says more: its file also tells that the edit has been refused.
                if step.role != "edit" or found[0].trouble in ("exit", "busy"):
                    return None
            elif step.role == "sample":
                self._add(step.reference, history)
            elif step.role == "fault" and not any("fault" in each for each in history.requests):
                return None  # the rest would be one more clean run
        return None

    def _note_failure(
        self, run: Run, trial: Trial, checkpoint: Checkpoint, failure: Failure, ending: Ending
    ) -> None:
        history, step, steps = run.history(), trial.steps[run.index], trial.steps[: run.index]
        title = run.title
        if isinstance(failure, Died) or isinstance(step, Checkpoint):
            found = [*symptoms.deaths(history, self.noise)]
        else:
            rest = [*itertools.takewhile(lambda s: s is not checkpoint, trial.steps[run.index :])]
            # A step that waits for the operator waits in vain for as long as a fault lasts.
            is_fair = not any(isinstance(each, dict) and "heal" in each for each in rest)
            is_fair &= title not in self.unsteady
            broken = symptoms.of_check(step, title, failure) if is_fair else None
            found = [replace(broken, is_of_step=True)] if broken else []
            # What differs says more than which check it breaks, once no action is yet to come.
            is_due = all(isinstance(each, dict) and "expect" in each for each in rest[1:])
            if found and checkpoint.role == "fault" and is_due and "fails" not in step:
                found[:0] = symptoms.at(checkpoint, history, self.noise)
        if isinstance(step, dict) and "expect" not in step:
            steps += _as_far_as_it_went(step, has_died=isinstance(failure, Died))
        if not found:
            raise Failure(f"{title}: {failure}")
        left = self.sift(trial, found, ending)
        # A check that fails beside nothing but accepted differences fails by them.
        if left and not (left[0].is_of_step and found[1:]):
            ending.alarms.insert(0, Alarm(trial, checkpoint, steps, history, left))

    async def _rest(self, run: Run, trial: Trial, checkpoint: Checkpoint, doubt: float) -> History:
        def is_right(history: History, quiet: float) -> bool:
            if checkpoint.role == "gone" and history.alive.keys() & history.resources:
                return quiet > 2 * self.course.lull  # they may be held by what is deleted next
            samples = checkpoint.reference.samples
            # No more quiet is needed once an edit has been seen to lead where it should.
            has_arrived = checkpoint.role == "edit" and samples and history.recent_writes()
            if quiet < checkpoint.lull and not has_arrived:
                return False
            found = self.sift(trial, symptoms.at(checkpoint, history, self.noise))
            return not (found or symptoms.is_restless(history, samples, self.noise))

        return await run.rest(checkpoint, is_right, GLANCE, max(doubt, checkpoint.lull))

    async def _sample(self, run: Run, checkpoint: Checkpoint, lull: float, doubt: float) -> None:
        """A trial's sample is kept only if it has something new to tell."""
        reference = checkpoint.reference
        if not run.index:
            return await self._open(run, checkpoint, lull)

        def is_right(history: History, quiet: float = 0) -> bool:
            samples = reference.samples
            return not (samples and any(self.noise.differences(history, samples)))

        # Until it is known what varies, no run can be expected to equal another.
        is_learning = len(reference.samples) < SAMPLES
        most = min(doubt, 1 + self.course.lull) if is_learning else doubt
        history = await run.rest(checkpoint, is_right, max(GLANCE, lull), max(lull, most))
        if lull or is_learning or not is_right(history):
            self._add(reference, history)
        return None

    async def _open(self, run: Run, checkpoint: Checkpoint, lull: float) -> None:
        least = max(lull, self.course.lull * self._is_eager)
        self._is_eager |= await run.open(self._first_watches or set(), least, least + self.doubt)
        if lull:
            known = run.watches if self._first_watches is None else self._first_watches
            self._first_watches = known & run.watches
        await run.rest(checkpoint, lambda history, quiet: True, 0, 0)

    def _add(self, reference: Reference, history: History) -> None:
        reference.samples.append(history)
        self.noise.learn(reference.samples)


def _has_met(request: Obj, fault: str) -> bool:
    """To refuse a streamed list is only the prelude to a stale view."""
    return request.get("fault") == fault and (fault, request["verb"]) != ("stale", "watch")


def _as_far_as_it_went(step: Obj, *, has_died: bool) -> Steps:
    """An action that failed, as a file can have it whether or not the bug is there."""
    if "delete" in step and "fails" not in step:
        return [step | {"wait": False}]
    if "run" in step and not has_died:
        return []  # it is the check
    return [without(step, "fails") | ({"mayFail": step["fails"]} if "fails" in step else {})]
