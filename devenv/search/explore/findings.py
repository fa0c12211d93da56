"""From a symptom to a finding: its file, its cause, and whether it is accepted. All is pure."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from devenv.kube.objects import Obj, without
from devenv.kube.proxy.faults import LASTING
from devenv.scenario.session import WITHIN_SECONDS
from devenv.search import patterns
from devenv.search.explore.history import History
from devenv.search.explore.symptoms import PATIENCE, Symptom
from devenv.search.explore.trials import Checkpoint, Steps, Trial, duration
from devenv.spec.fields import seconds
from devenv.spec.scenario import Accepted
from devenv.spec.symptoms import API_VERSION

OPENING_SECONDS = 1  # for processes that were called ready at once


class Mark(NamedTuple):
    trouble: str
    kind: str
    name: str
    detail: str  # a field, or the words of a panic

    @property
    def is_status(self) -> bool:
        return self.detail.startswith("status")


@dataclass(frozen=True)
class Alarm:
    """What a trial has shown, before anybody has checked it."""

    trial: Trial
    checkpoint: Checkpoint
    steps: Steps = field(repr=False)  # that led there
    history: History = field(repr=False)
    symptoms: list[Symptom]  # the most telling first

    @property
    def summary(self) -> str:
        return readable(f"{self.checkpoint.cause} {self.symptoms[0].effect}")

    @property
    def marks(self) -> list[Mark]:
        """Its symptoms, without what tells one run, resource or replica from another."""
        names = sorted((re.escape(ref.name) for ref in self.history.resources), key=len)[::-1]
        words = [patterns.UID.pattern, *(rf"\b{name}\b" for name in names), r"0x\w+|\d+"]
        plain = partial(re.compile("|".join(words)).sub, "")
        if self.symptoms[0].trouble == "exit":  # what a dead process leaves undone tells nothing
            panic = next((each["line"] for each in self.history.deaths if "line" in each), "")
            return [Mark("exit", "", self.symptoms[0].name, plain(panic))]
        return [
            Mark(each.trouble, each.kind, plain(each.name), plain(field))
            for each in self.symptoms
            for field in (each.field, _around(each))
        ]

    def has_cause_of(self, other: "Alarm") -> bool:
        mine, its = self.marks, other.marks
        if (mine[0].trouble == "exit") != (its[0].trouble == "exit"):
            return False
        # Any fault may leave a status behind, so that alone joins only those that show no more.
        shows_more = not all(mark.is_status or mark.trouble == "check" for mark in mine + its)
        shared = [mark for mark in {*mine} & {*its} if not (shows_more and mark.is_status)]
        is_at_one_place = bool(self.trial.place) and self.trial.place == other.trial.place
        # An operator that sleeps through a fault leaves something else undone in each action.
        has_slept = self._has_slept and other._has_slept and self.trial.stem == other.trial.stem
        return bool(shared) or is_at_one_place or has_slept

    @property
    def _has_slept(self) -> bool:
        return self.trial.kind in LASTING and not self.history.recent_writes()


def acceptance(alarms: Iterable[Alarm]) -> list[Obj]:
    """What to write under `accept` if they are by design: an entry for each object."""
    entries: dict[tuple[str, str], dict[str, set[str]]] = {}
    for alarm in alarms:
        for symptom in [s for s in alarm.symptoms if s.trouble != "check"] or alarm.symptoms:
            keys = {"after": alarm.trial.kind, "edit": alarm.trial.edit, "symptom": symptom.trouble}
            keys |= {"kind": symptom.kind, "name": symptom.name, "field": symptom.field}
            entry = entries.setdefault((symptom.kind, symptom.name), {key: set() for key in keys})
            for key, value in keys.items():
                entry[key].add(_glob(value))
    return [
        {
            key: min(values) if len(values) == 1 else sorted(values)
            for key, values in entry.items()
            if all(values) and (len(values) == 1 or key in ("after", "symptom"))
        }
        for entry in entries.values()
    ]


def accepting(entries: Iterable[Accepted], trial: Trial, symptom: Symptom) -> Accepted | None:
    for entry in entries:
        if (
            (not entry.after or trial.kind in entry.after)
            and (not entry.symptom or symptom.trouble in entry.symptom)
            and entry.kind in (None, symptom.kind)
            and _is_within(symptom.name, entry.name, "")
            and _is_within(symptom.field, entry.field, ".[")
            and _is_within(trial.edit, entry.edit, ".[")
        ):
            return entry
    return None


def script(alarm: Alarm, lull: float, doubt: float) -> Obj:
    """The three lists of its file. `doubt` is how long the symptom took to show, at the most."""
    symptom = alarm.symptoms[0]
    seen, sound = dict(symptom.seen), dict(symptom.sound)
    steps = list(alarm.steps)
    if symptom.trouble == "check" and "run" in seen:
        steps.append({"settle": duration(PATIENCE)})  # a command cannot wait
    elif "expect" in seen and (seen["expect"]["apiVersion"] != API_VERSION or "count" in seen):
        is_tally = symptom.trouble in ("busy", "remade")
        seen |= {} if is_tally else {"for": duration(PATIENCE), "within": duration(doubt)}
    if symptom.trouble != "check":
        sound = {**sound, "for": sound.get("for", duration(doubt))}
    lists = {
        "reproduced": [{"name": readable(f"It {symptom.effect}")} | seen],
        "fixed": [{"name": "It is as it should be"} | _written(sound, lull, "")],
    }
    if alarm.checkpoint.role == "edit" and symptom.trouble not in ("exit", "busy"):
        edit = next(step for step in reversed(steps) if isinstance(step, dict))
        lists["reproduced"].insert(0, {"name": "The edit is accepted", "expect": edit["patch"]})
    said = json.dumps([lists, [step for step in steps if isinstance(step, dict)]])
    captures = [*symptom.captures]
    for name, (index, sent, _) in alarm.history.uids.items():
        if f"${{{name}}}" in said:
            capture = {"expect": patterns.reference(sent), "capture": {name: "metadata.uid"}}
            captures.append((index, capture))
    written = []
    for index, step in enumerate(steps):
        written.append(_written(step, lull if index else max(lull, OPENING_SECONDS), said))
        written += [capture for place, capture in captures if place == index]
    return {"steps": written} | lists


def _written(step: Obj | Checkpoint, lull: float, said: str) -> Obj:
    if isinstance(step, Checkpoint):
        name = {"name": step.name} if step.name and json.dumps(step.name) in said else {}
        return name | {"settle": duration(max(lull, step.lull))}
    if "fault" in step:  # a fix may well do away with the request
        return step | {"fault": step["fault"] | {"optional": True}}
    is_hasty = "expect" in step and seconds(step.get("within") or WITHIN_SECONDS) < WITHIN_SECONDS
    return without(step, "within") if is_hasty else step


def readable(text: str) -> str:
    """On one line, and with no variable for a file to fill in."""
    return " ".join(re.sub(r"\$+\{([^{}]*)\}", r"<\1>", text).split())


def _around(symptom: Symptom) -> str:
    """One flaw leaves every key of a map behind, and one item of a list has several fields."""
    is_key = "instead of" not in symptom.effect
    parent = re.sub(r'\.[\w-]+$|\["[^"]*"\]$', "", symptom.field)
    is_map = parent.endswith(("data", "labels", "annotations"))
    return re.sub(r"(\[\w+=[^]]*\])\.\w+$", r"\1", parent if is_key and is_map else symptom.field)


def _glob(text: str) -> str:
    return re.sub(r"\$\{[\w.-]+\}", "*", text)


def _is_within(text: str, written: str | None, separators: str) -> bool:
    """Only `*` is special in what the user wrote."""
    if written is None:
        return True
    glob = re.sub(r"[\[?]", r"[\g<0>]", _glob(written))
    return any(fnmatchcase(text, glob + end) for end in ("", *(f"[{s}]*" for s in separators)))
