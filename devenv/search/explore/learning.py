"""Clean runs: that the scenario passes, what the operator does, and which trials there are."""

import itertools
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from devenv.concurrency import each
from devenv.errors import BadInput, Breakage, DevenvError
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, namespace_of
from devenv.kube.schemas import Schemas
from devenv.scenario import judging
from devenv.scenario.reports import text
from devenv.search.explore import edits, faults
from devenv.search.explore.bench import Bench, Undisturbed
from devenv.search.explore.findings import accepting
from devenv.search.explore.history import RATE_SECONDS
from devenv.search.explore.playing import Run
from devenv.search.explore.symptoms import Symptom
from devenv.search.explore.trials import SAMPLES, Trial

LULL, PATIENT_LULL = 2, 6  # seconds of quiet after each action of the first run
HOT_RATE = 15  # changes a second: no heartbeat is that quick
MOST_EDITS = 300  # of one resource, that the server is asked about
CURE = "explore compares each trial with clean runs, so those must pass and end alike."


class Refused(BadInput):
    """The scenario will not do for a search."""

    def __init__(self, message: str, *, is_certain: bool = False) -> None:
        super().__init__(message, CURE)
        self.is_certain = is_certain  # that no other run beside it was to blame


async def learn(bench: Bench) -> None:
    """Raises Refused."""
    steps = bench.course.until(len(bench.course.phases))

    async def walk(lull: float) -> None:
        async with bench.run() as run:
            await bench.walk(run, steps, lull, last=RATE_SECONDS * bool(lull))

    for lull in (LULL, PATIENT_LULL):
        for phase in bench.course.phases:
            phase.reference.samples.clear()
        await _all([partial(_pass, bench), partial(walk, lull)])
        await _all([partial(walk, lull * (lull > LULL))] * (SAMPLES - 1))
        if not (trouble := _unsteadiness(bench)):
            return
    raise Refused(f"the scenario is unstable without faults: {trouble}.")


async def plan(bench: Bench, kinds: set[str], skipped: Counter[str]) -> list[Trial]:
    """`skipped` counts what is not worth a trial, by reason."""
    course, trials = bench.course, []
    if kinds - {"edit"}:
        trials += faults.trials(course, bench.noise, bench.watches, skipped)
    if "edit" in kinds:
        trials += edits.deletions(course)
        subjects, known = list(edits.subjects(course)), set[str]()
        for base, alike in itertools.groupby(sorted(subjects, key=_base), key=_base):
            async with bench.run() as run:
                await bench.walk(run, course.until(base + 1))
                for subject in alike:
                    allowed = await _allowed(bench, run, subject, known, skipped)
                    trials += [edits.trial(course, subject, edit) for edit in allowed]
    return [*{trial.title: trial for trial in trials if trial.kind in kinds}.values()]


def _base(subject: edits.Subject) -> int:
    return subject.base


async def _allowed(
    bench: Bench,
    run: Run,
    subject: edits.Subject,
    known: set[str],
    skipped: Counter[str],
) -> list[edits.Edit]:
    """The edits that the server accepts in a dry run, as it would store them."""
    client, live = run.session.environment.client, run.filled(subject.stored)
    resource = await client.resource_of(live)
    schema = (await Schemas(client).of(resource)).root
    candidates = edits.candidates(bench.course, subject, schema)
    sort = f"{subject.ref.kind} {subject.is_used}"
    fresh = [edit for edit in candidates if edit.told(edit.way.done, sort) not in known]
    known |= {edit.told(edit.way.done, sort) for edit in fresh}
    skipped["edits that are tried on another resource of the kind"] += len(candidates) - len(fresh)
    skipped[f"edits past the {MOST_EDITS} likeliest of a resource"] += len(fresh[MOST_EDITS:])

    async def stored(edit: edits.Edit) -> Obj | None:
        patch = run.filled(edits.merge_patch(subject.body, edit.value))
        name, namespace = live["metadata"]["name"], namespace_of(live)
        try:
            obj = await client.patch(resource, name, patch, namespace, dry_run=True)
        except ApiError as error:
            return edit.value if "does not support dry run" in error.message else None
        return edits.body_of(run.told(obj))

    allowed, bodies = [], {json.dumps(subject.body, sort_keys=True)}
    for edit, body in zip(fresh, await each(stored, fresh[:MOST_EDITS], 4), strict=False):
        if body is None:
            skipped["edits that the server refuses"] += 1
        elif (key := json.dumps(body, sort_keys=True)) in bodies:
            skipped["edits that come to nothing new"] += 1
        else:
            bodies.add(key)
            allowed.append(edit._replace(value=body))
    return allowed


async def _pass(bench: Bench) -> None:
    result = await bench.play(bench.scenario)
    if result.verdict == "error" and result.error_code == Breakage.exit_code:
        raise Breakage(result.reason)
    if result.verdict not in ("passed", "fixed"):
        raise Undisturbed(f"\n{text.plain(result)}")
    bench.check_seconds = judging.patience_after([result])


async def _all(runs: list[Callable[[], Awaitable[None]]]) -> None:
    """Each is run to its end, to tell a scenario that fails from one that is unstable."""

    async def trouble_of(run: Callable[[], Awaitable[None]]) -> DevenvError | None:
        try:
            await run()
        except Breakage:
            raise
        except DevenvError as error:
            return error
        return None

    if troubles := [*filter(None, await each(trouble_of, runs))]:
        is_certain = len(troubles) == len(runs) and runs[0] is not runs[-1]
        how = "does not pass" if is_certain else "is unstable: it passes, and also fails,"
        message = f"the scenario {how} without faults: {troubles[0]}"
        raise Refused(message.replace(": \n", ":\n"), is_certain=is_certain)


def _unsteadiness(bench: Bench) -> str:
    def is_accepted(symptom: Symptom) -> bool:
        entries = [entry.but(after=[], edit=None) for entry in bench.scenario.header.accept]
        return bool(accepting(entries, Trial("edit", "", [], 0, ""), symptom))

    for number, phase in enumerate(bench.course.phases, 1):
        for subject, counts in bench.noise.unsteady(phase.reference.samples):
            if not is_accepted(Symptom("extra", "", {}, {}, subject.glob, subject.kind)):
                numbers = ", ".join(map(str, counts))
                return f"after action {number}, the clean runs have {numbers} of {subject}"
        history = phase.history
        revisions = {str(change.revision): change for change in history.changes}
        for target, rate in history.rates.items():
            last = next(w for w in reversed(history.writes) if history.topic(w) == target)
            change = revisions.get(last.get("resourceVersion", ""))
            busy = change and Symptom("busy", "", {}, {}, change.ref.name, change.ref.kind)
            if rate > HOT_RATE and busy and not is_accepted(busy):
                return f"{target.component} never stops changing {busy.kind} {busy.name}"
    return ""
