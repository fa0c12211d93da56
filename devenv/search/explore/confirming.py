"""An alarm becomes a finding only if its own file reproduces it."""

import itertools
import os
from dataclasses import dataclass, replace
from pathlib import Path

from devenv.concurrency import task_group
from devenv.errors import DevenvError
from devenv.kube.objects import Obj
from devenv.scenario.results import Result
from devenv.search import writing
from devenv.search.explore import findings, symptoms
from devenv.search.explore.bench import Bench
from devenv.search.explore.findings import Alarm
from devenv.spec import documents
from devenv.spec import scenario as spec

MOST_SYMPTOMS_TRIED = 2  # of one alarm
INHERITED = ("apiVersion", "kind", "name", "description", "environment", "workingDir", "requires")


@dataclass(frozen=True)
class Confirmed:
    alarm: Alarm  # with the symptom first that its file looks for
    file: Path
    result: Result


@dataclass(frozen=True)
class Dismissed:
    reason: str
    was_slow: bool = False  # the operator only needed more time


async def confirm(bench: Bench, alarm: Alarm, out: Path, doubt: float) -> Confirmed | Dismissed:
    """The file of one that is confirmed has been saved in `out`."""
    for _ in range(MOST_SYMPTOMS_TRIED):
        file, document = _draft(bench, alarm, out.resolve(), doubt)
        result, standing = await _check(bench, alarm, file, document)
        if alarm.symptoms[0].effect not in standing:
            dismissed = Dismissed("a patient clean run shows the same")
        elif result.verdict == "reproduced":
            _save(bench, file, document)
            return Confirmed(alarm, file, result)
        elif result.verdict == "fixed":
            return Dismissed("all came right in time", was_slow=True)
        else:
            dismissed = Dismissed(f"its file gave {result.verdict}: {result.reason}")
        others = [each for each in alarm.symptoms[1:] if each.effect in standing]
        if not others:
            break
        alarm = replace(alarm, symptoms=others)
    return dismissed


async def _check(bench: Bench, alarm: Alarm, file: Path, document: Obj) -> tuple[Result, set[str]]:
    """The run of its file, and the symptoms that a more patient clean run has left standing."""
    checkpoint, standing = alarm.checkpoint, {symptom.effect for symptom in alarm.symptoms}

    def compared() -> set[str]:
        return {each.effect for each in symptoms.at(checkpoint, alarm.history, bench.noise)}

    async def control() -> None:
        try:
            await bench.prove(checkpoint.reference)
        except DevenvError:
            standing.clear()
        by_state = {each.effect for each in alarm.symptoms if not each.is_of_step}
        standing.difference_update(by_state - compared())

    file.parent.mkdir(parents=True, exist_ok=True)  # its commands run there
    written = documents.parse_own(writing.text(document).encode(), str(file)).value
    overrides = replace(bench.scenario.overrides, variables=_variables(bench, hidden=True))
    [scenario] = spec.parse(written, file, overrides)
    async with task_group() as tasks:
        if checkpoint.role in ("fault", "edit", "undo") and checkpoint.reference.samples:
            tasks.start_soon(control)
        result = await bench.play(scenario)
    return result, standing


def _draft(bench: Bench, alarm: Alarm, out: Path, doubt: float) -> tuple[Path, Obj]:
    """With the options of the search written in. Its file replaces none, nor is it there twice."""
    scenario, folder = bench.scenario, bench.scenario.file.parent
    given = scenario.document.value | {"description": alarm.summary}
    document = {key: given[key] for key in INHERITED if key in given}
    if scenario.environment_file and not scenario.has_own_environment:
        document["environment"] = os.path.relpath(scenario.environment_file, folder)
    if variables := scenario.header.vars | scenario.variant.vars | _variables(bench, hidden=False):
        document["vars"] = variables
    if profiles := [*scenario.variant.profiles, *scenario.overrides.profiles]:
        document["variants"] = {"found": {"profiles": profiles}}
    document |= findings.script(alarm, bench.course.lull * 2, doubt)
    document = writing.rebased(document, folder, out)
    for number in itertools.count(1):
        document["name"] = name = alarm.trial.stem + f"-{number}" * (number > 1)
        if not os.path.lexists(file := out / f"{name}.yaml") or _holds(file, document):
            break
    return file, document


def _save(bench: Bench, file: Path, document: Obj) -> None:
    options = [f"--set {name}=…" for name in _variables(bench, hidden=True)]
    for name in ("provider", "kubernetes_version", "helm_version"):
        if value := getattr(bench.scenario.overrides, name):
            options.append(f"--{name.replace('_', '-')} {value}")
    if not _holds(file, document):
        writing.Output(file).save(document, " ".join(["devenv run", file.name, *options]))


def _holds(file: Path, document: Obj) -> bool:
    return file.is_file() and file.read_bytes().endswith(writing.text(document).encode())


def _variables(bench: Bench, *, hidden: bool) -> Obj:
    """Of --set: those that hold a Secret's value, or the others."""
    given, redact = bench.scenario.overrides.variables, bench.redactor.value
    return {name: value for name, value in given.items() if (redact(value) != value) == hidden}
