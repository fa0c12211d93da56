"""Why a run came to its verdict, in terms that outlast the removal of whatever does not matter."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from devenv.environment import activity
from devenv.errors import DevenvError
from devenv.kube.objects import Obj, dig, name_of
from devenv.scenario.matching import Matcher
from devenv.scenario.recording import Moment
from devenv.scenario.results import Result, StepResult
from devenv.scenario.session import Session
from devenv.spec import steps
from devenv.spec.documents import Location
from devenv.spec.patterns import fields_of
from devenv.spec.scenario import Verdict

BUGS = ("reproduced", "failed")
# Times, UIDs, addresses, generated suffixes and places in lists.
VOLATILE = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|0x[0-9a-f]+|(-[b-df-hj-np-tv-z2-9]{5,10})+\b"
    r"|\[\d+\]|[\d.]+ ?m?s\b|\d[\d.:]+"
)
PANIC = re.compile(r"(panic|fatal error): ")
# Each fact is a set, of which another run has to share something.
Facts = dict[tuple[Location, str], frozenset[str]]


class Outcome(NamedTuple):
    verdict: Verdict
    step: int | None = None  # that failed, counted in the original
    lists: str = ""  # why they gave no verdict

    @classmethod
    def of(cls, result: Result, kept_steps: list[int]) -> "Outcome":
        if result.verdict != "failed":
            return cls(result.verdict)
        last = result.steps[-1]
        if last.section == "steps":
            return cls("failed", kept_steps[len(result.steps) - 1])
        return cls("failed", lists=result.reason.partition(":")[0])


@dataclass
class Reason:
    facts: Facts = field(default_factory=dict)
    unmet: list[Location] = field(default_factory=list)  # the checks that the bug breaks
    names: set[str] = field(default_factory=set)  # of the objects that showed it, and their owners
    first_late_step: int = 0  # from this one on, no step made a difference to those checks
    is_symptom: bool = False  # a log line, an exit or a request showed it, which nothing undoes
    callers: set[str] = field(default_factory=set)  # the processes that used the API


def agree(known: Facts, seen: Facts) -> bool:
    return all(values & seen.get(topic, frozenset()) for topic, values in known.items())


def shared(known: Facts, seen: Facts) -> Facts:
    """Of two runs of one scenario: what differs between them is no part of the reason."""
    return {t: values | seen[t] for t, values in known.items() if values & seen.get(t, frozenset())}


async def find(session: Session, result: Result, kept_steps: list[int]) -> Reason:
    """While the environment is still up."""
    reason, cluster = Reason(), session.environment.workspace.name
    changed, flipped = [0.0], []

    def note(at: Location, topic: str, *values: str) -> None:
        if values:
            reason.facts[at, topic] = frozenset(v.replace(cluster, "${cluster}") for v in values)

    for section, index, played in _deciding(result):
        at = (section, kept_steps[index] if section == "steps" else index)
        step = result.scenario.step(section, index, session.environment.plan.variables)
        is_unmet = played.outcome == "failed"
        note(at, "outcome", played.outcome)
        moments = [m for m in session.recorder.moments if _is_about(step, m)]
        changed += [moment.seconds for moment in moments]
        if is_unmet:
            reason.unmet.append(at)
            note(at, "complaint", complaint(played.detail.replace(cluster, "${cluster}")))
        if not isinstance(step, steps.Expect):
            continue
        look = session.expectation(step.but(hold=None))
        with suppress(DevenvError):
            await look.wait(0)
        if step.is_symptom:
            reason.is_symptom |= bool(look.objects) and look.is_absence == is_unmet
            note(at, "seen", *(_told(each, session) for each in look.objects[:100]))
            continue
        matcher = Matcher(step.pattern)
        flips = [m for m in moments if len({*map(matcher.matches, m.change)}) == 2]
        flipped += [moment.seconds for moment in flips[-1:] if is_unmet]
        note(at, "seen", *(identity(obj, step.pattern, cluster) for obj in look.objects))
        if not look.objects:  # what has gone is not what has never been
            note(at, "gone", *(identity(m.change.latest, {}, cluster) for m in flips))
        for obj in [*look.objects, *(moment.change.latest for moment in flips)]:
            owners = dig(obj, "metadata", "ownerReferences", default=[])
            names = [name_of(obj), *(owner["name"] for owner in owners)]
            reason.names |= {name.replace(cluster, "${cluster}") for name in names}
    since = max(flipped or changed)
    reason.first_late_step = sum(s.section == "steps" and s.began < since for s in result.steps)
    requests = activity.reader(session.environment.workspace, from_start=True).read()
    reason.callers = {request["component"] for request in requests}
    return reason


def complaint(detail: str) -> str:
    """A failed step's message, less what depends on time and on bystanders."""
    first, *rest = detail.splitlines() or [""]
    if not (first.startswith("wanted ") and " matching " in first):
        return VOLATILE.sub("#", "\n".join([first, *rest[-1:]]))
    said = []
    for line in rest:
        if found := re.fullmatch(r"  (\S+): wanted .*, found (.*)", line):
            path, value = found.groups()
            if value[0] in "[{":  # it lists bystanders too
                value = " ".join(re.findall(r'"reason": "(\w+)"', value))
            said.append(f"{path} {value}")
    is_stranger = any(re.match(r"metadata\.(name|labels)|line |verb |resource ", s) for s in said)
    return "" if is_stranger and not _is_namesake(first, rest) else "\n".join(said)


def identity(obj: Obj, pattern: Obj, cluster: str) -> str:
    """Which object it is, and the reasons that it gives for what the pattern asks of it."""
    if obj["kind"] == "Event":
        return f"{obj.get('reason')} {dig(obj, 'involvedObject', 'kind')}"
    name = name_of(obj).replace(cluster, "${cluster}")
    said = [VOLATILE.sub("", name) if dig(obj, "metadata", "generateName") else name]
    if "status" in pattern:
        asked = {f.value for f in fields_of(pattern["status"]) if f.path[-1:] == ("type",)}
        conditions = dig(obj, "status", "conditions", default=[])
        said += sorted(
            str(each.get("reason"))
            for each in conditions
            if isinstance(each, dict)
            and (each.get("type") in asked if asked else each.get("status") == "False")
        )
        texts = (dig(obj, "status", key, default="") for key in ("reason", "message", "error"))
        said += [VOLATILE.sub("#", str(text).replace(cluster, "")) for text in texts]
    return " ".join(said).strip()


def _is_namesake(first: str, rest: list[str]) -> bool:
    """Whether the nearest object is the one that the check names."""
    named = re.search(r" matching \w+ ([^ ,]+)", first)
    nearest = re.fullmatch(r"nearest is \w+ (?:\S+/)?(\S+):", rest[0])
    return bool(named and nearest and named[1] == nearest[1])


def _deciding(result: Result) -> Iterator[tuple[str, int, StepResult]]:
    """The step that failed, or else the checks of both lists as far as they were looked at."""
    if result.steps[-1].section == "steps":
        yield "steps", len(result.steps) - 1, result.steps[-1]
    for section in ("reproduced", "fixed"):
        played = (step for step in result.steps if step.section == section)
        yield from ((section, index, step) for index, step in enumerate(played))


def _is_about(step: steps.Step, moment: Moment) -> bool:
    subject = getattr(step, step.subject_field())
    if isinstance(step, steps.Run):
        return moment.ref.name in re.findall(r"[\w.-]+", subject)
    return any(
        dig(obj, "kind") == moment.ref.kind
        and (not isinstance(name := dig(obj, "metadata", "name"), str) or name == moment.ref.name)
        for obj in (subject if isinstance(subject, list) else [subject])
    )


def _told(symptom: Obj, session: Session) -> str:
    """An exit is known by the last words before it, since one code may stand for any bug."""
    said = [str(symptom.get(key, "")) for key in ("component", "verb", "resource", "code")]
    line = symptom.get("line", "")
    for _, seen in session.symptoms.after(0) if symptom["kind"] == "Exit" else ():
        if seen == symptom:
            break
        is_own = seen["component"] == symptom["component"] and seen.get("line", "").strip()
        if is_own and not PANIC.match(line):
            line = seen["line"]
    cluster = session.environment.workspace.name
    return " ".join([*said, VOLATILE.sub("#", line.replace(cluster, ""))])
