"""Which edits of the scenario's custom resources to try, and how. All is pure."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from devenv.kube import values
from devenv.kube.difference import field_path
from devenv.kube.fields import ABSENT, IDENTITY, schema_of
from devenv.kube.objects import Obj, Ref, dig, name_of, namespace_of, without
from devenv.search import patterns
from devenv.search.explore.facts import HIDDEN, is_custom, shown
from devenv.search.explore.history import History, owners
from devenv.search.explore.trials import Checkpoint, Course, Reference, Steps, Trial, slug

DEEPEST_NEW = 4  # levels of fields that the resource lacks
MOST_ENTRIES = 2  # of a map
MOST_COPIES = 20
COUNTS = re.compile(r"(?i)replica|count|size|shard|worker|instance|member|node|parallel|cop(y|ies)")
# Another address would send the operator to somebody else's host.
ADDRESS = re.compile(r"://|^\[?[\d.:a-f]+[.:][\d.:a-f]*[.:]\d+|^[\w.-]+:\d{2,5}$")
ADDRESS_FIELD = re.compile(r"(?i)(url|uri|host|hostname|endpoint|address|addr|server)(e?s)?$")
STRUCTURAL = ("CustomResourceDefinition", "Namespace")


class Way(NamedTuple):
    """How an edit is told: as it is done, undone, and left to the making of the resource."""

    done: str
    undone: str
    made: str


CHANGE = Way("Changing {field} of {what} to {new}", "and back", "with {field} {new}")
SET = Way("Setting {field} of {what} to {new}", "and clearing it again", "with {field} {new}")
CLEAR = Way("Clearing {field} of {what}", "and setting it again", "without {field}")
ADD = Way("Adding {new} to {field} of {what}", "and removing it again", "with {new} in {field}")
REMOVE = Way("Removing {new} from {field} of {what}", "and adding it again", "with less in {field}")
FOLLOW = Way("Changing {what} as action {new} does", "and back", "as action {new} leaves it")


class Edit(NamedTuple):
    way: Way
    field: str
    new: Any  # what is set, added or removed
    value: Any  # all of what the field is in
    rank: int

    def told(self, words: str, what: str = "") -> str:
        return words.format(field=self.field, what=what, new=shown(self.new, 40))


class Subject(NamedTuple):
    """A custom resource, at the last phase before the scenario itself changes it."""

    ref: Ref
    made: int  # indexes of phases
    base: int
    stored: Obj
    is_used: bool = False  # by an object that came later, and that the operator has acted on

    @property
    def body(self) -> Obj:
        return body_of(self.stored)


def body_of(obj: Obj) -> Obj:
    return without(obj, *IDENTITY, "status")


def subjects(course: Course) -> Iterator[Subject]:
    histories = [phase.history for phase in course.phases]
    for ref in histories[-1].resources if histories else ():
        bodies = [body_of(h.alive[ref].latest) if ref in h.alive else None for h in histories]
        made = next((n for n, h in enumerate(histories) if ref in h.resources), 0)
        same = [*itertools.takewhile(lambda n: bodies[n] == bodies[made], range(made, len(bodies)))]  # noqa: B023
        if bodies[made] is None:
            continue
        active = [n for n in same if n == made or not course.phases[n].is_idle]
        unused = [made, *itertools.takewhile(lambda n: not _brings_work(histories[n]), active[1:])]
        for base in dict.fromkeys((unused[-1], active[-1])):
            yield Subject(ref, made, base, histories[base].alive[ref].latest, base != unused[-1])


def _brings_work(history: History) -> bool:
    """Such as a job for a queue. What was done with it under one spec stays done under the next."""
    since = len(history.earlier.applied) if history.earlier else 0
    refs = {Ref.of(each.sent) for each in history.applied[since:]} & history.last.keys()
    uids = {dig(history.last[ref].latest, "metadata", "uid") for ref in refs}
    return any(ref in refs or owners(history.last[ref].latest) & uids for ref in history.written)


def candidates(course: Course, subject: Subject, schema: Obj) -> list[Edit]:
    """The likeliest first. The server has yet to be asked about each."""
    root = schema | {"properties": body_of(schema.get("properties", {}))}
    edits = list(_edits(subject.body, root, "", 0))
    for number, phase in enumerate(course.phases[subject.base + 1 :], subject.base + 2):
        if later := phase.history.alive.get(subject.ref):
            edits.append(Edit(FOLLOW, "spec", number, body_of(later.latest), 0))
    told = [e for e in edits if HIDDEN not in json.dumps(merge_patch(e.value, subject.body))]
    return sorted(told, key=lambda edit: edit.rank)


def merge_patch(old: Any, new: Any) -> Any:
    """RFC 7386: what turns one into the other."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {key: merge_patch(old.get(key), new[key]) for key in new if old.get(key) != new[key]}
    return changed | {key: None for key in old if key not in new}


def trial(course: Course, subject: Subject, edit: Edit) -> Trial:
    """There and back again. Its `first` makes the resource as edited from the start."""
    what, lull = f"{subject.ref.kind} {subject.ref.name}", course.lull
    cause = edit.told(edit.way.done, what)
    stem = slug("edit", subject.ref.kind, edit.field.removeprefix("spec."))
    creation, is_secret = _creation(course, subject, edit.value)
    direct = Reference(_direct(course, subject, creation))
    making = f"Creating {what} {edit.told(edit.way.made)}"
    steps = [*direct.steps, Checkpoint("sample", direct, making, lull=lull)]
    steps += _deleting(course, subject.base, f"Deleting {what} {edit.told(edit.way.made)}")
    first = Trial(
        "edit", making, steps, edit.rank, f"{stem}-new", edit=edit.field, is_secret=is_secret
    )

    def patching(name: str, old: Obj, new: Obj) -> Obj:
        return {"name": name, "patch": patterns.reference(subject.stored) | merge_patch(old, new)}

    home = course.phases[subject.base].reference
    steps = [
        *course.until(subject.base + 1),
        # To refuse the edit is one way to fix what it leads to. A refused undo blocks the trial.
        patching(f"Edit {edit.field}", subject.body, edit.value) | {"mayFail": "is invalid"},
        Checkpoint("edit", direct, cause, lull=lull),
        patching("Undo that", edit.value, subject.body),
        Checkpoint("undo", home, f"{cause} {edit.way.undone}"),
    ]
    there = Trial("edit", cause, steps, edit.rank, stem, f"{what} {edit.field}", edit.field, first)
    if subject.is_used:  # with no sample of the direct path, only the way back is compared
        return replace(there, title=f"{cause} (in use)", rank=edit.rank + 1, first=None)
    return there


def deletions(course: Course) -> Iterator[Trial]:
    """Of the resources as they are at their end, and as they were made."""
    histories = [phase.history for phase in course.phases]
    ends = {subject.base for subject in subjects(course)}
    for ref in histories[-1].resources if histories else ():
        alive = (n for n, h in enumerate(histories) if ref in h.alive)
        ends.add(max((n for n in alive if not course.phases[n].is_idle), default=-1))
    for index in sorted(ends - {-1}):
        refs = [ref for ref in histories[index].resources if ref in histories[index].alive]
        cause = f"Deleting {refs[0].kind} {refs[0].name}" + " and the others" * bool(refs[1:])
        steps = [*course.until(index + 1), *_deleting(course, index, cause)]
        title = f"{cause} (after action {index + 1})"
        yield Trial("edit", title, steps, 0, slug("delete", refs[0].kind))


def _creation(course: Course, subject: Subject, body: Obj) -> tuple[Obj, bool]:
    """The step that makes the resource, with another body, and whether it then holds a Secret."""
    phase = course.phases[subject.made]
    since = len(phase.history.earlier.applied) if phase.history.earlier else 0
    applied = {Ref.of(each.sent): each for each in phase.history.applied[since:]}
    sent, is_secret = applied[subject.ref].sent, applied[subject.ref].is_secret
    edited = {key: sent[key] for key in IDENTITY} | _unhidden(body, sent)
    written = phase.action["apply"]
    sources = written if isinstance(written, list) else [written]
    if places := [n for n, s in enumerate(sources) if _is_written_as(s, subject.ref)]:
        sources = [*sources[: places[0]], edited, *sources[places[0] + 1 :]]
    else:  # a file cannot be changed, so all of its objects are written out
        sources = [edited if ref == subject.ref else each.sent for ref, each in applied.items()]
        is_secret = any(each.is_secret for each in applied.values())
    return phase.action | {"apply": sources if sources[1:] else sources[0]}, is_secret


def _is_written_as(source: Any, ref: Ref) -> bool:
    if not isinstance(source, dict) or (source.get("kind"), name_of(source)) != (
        ref.kind,
        ref.name,
    ):
        return False
    return namespace_of(source) in (ref.namespace, "" if ref.namespace == "default" else None)


def _unhidden(value: Any, sent: Any) -> Any:
    """A field may repeat a Secret's value."""
    if isinstance(value, dict):
        return {key: _unhidden(item, dig(sent, key)) for key, item in value.items()}
    return sent if HIDDEN in json.dumps(value) else value


def _direct(course: Course, subject: Subject, creation: Obj) -> Steps:
    """The scenario's checks are left out from there on, since they speak of another spec."""
    steps = [*course.until(subject.made), creation]
    for earlier, phase in itertools.pairwise(course.phases[subject.made : subject.base + 1]):
        steps += [check for check in earlier.checks if "capture" in check]
        steps += [] if phase.is_idle else [course.settle(), phase.action]
    return steps


def _deleting(course: Course, index: int, cause: str) -> Steps:
    """A resource may be held for as long as something uses it, so the rest goes next."""
    history = course.phases[index].history
    made = {Ref.of(each.sent): each.sent for each in history.applied}
    objects = [
        patterns.reference(sent)
        for ref, sent in reversed(made.items())
        if ref in history.alive and not history.first[ref].before and ref.kind not in STRUCTURAL
    ]
    steps: Steps = [{"delete": each, "wait": False} for each in objects if is_custom(each)]
    if others := [{"delete": each, "wait": False} for each in objects if not is_custom(each)]:
        steps += [Checkpoint("gone", cause=cause), *others]
    return [*steps, Checkpoint("ended", cause=cause)]


def _edits(value: Any, schema: Obj, field: str, depth: int) -> Iterator[Edit]:
    """Each has another value in place of this one. `depth` counts the levels that are new."""
    if isinstance(value, dict):
        yield from _of_fields(value, schema, field, depth)
    elif isinstance(value, list):
        items = schema.get("items", {})
        for other in _others(value[-1], items, field)[:1] if value else _new(items, field, depth):
            yield Edit(ADD, field, other, [*value, other], depth + 1)
        if value:
            yield Edit(REMOVE, field, value[-1], value[:-1], depth + 1)
            for edit in _edits(value[0], items, f"{field}[0]", depth):
                yield edit._replace(value=[edit.value, *value[1:]], rank=max(edit.rank, 1))
    else:
        for place, other in enumerate(_others(value, schema, field)):
            # One made-up text is as good as another.
            if not depth or "enum" in schema or not isinstance(value, str):
                yield Edit(
                    SET if depth else CHANGE, field, other, other, depth + _rank(schema, place)
                )


def _rank(schema: Obj, place: int) -> int:
    """Of the values of a field. Each choice has code of its own."""
    is_choice = "enum" in schema or schema.get("type") == "boolean"
    return min(place // 2, 2) if is_choice else 1 + min(place, 1)


def _of_fields(entries: Obj, schema: Obj, field: str, depth: int) -> Iterator[Edit]:
    properties = schema.get("properties")
    keys = [*(properties or [*entries][:MOST_ENTRIES])]
    if not properties and field:
        keys.append(next(key for key in ("extra", "more", "other") if key not in entries))
    for key in keys:
        inner, path = schema_of(key, schema), field_path(field, key)
        if not inner and not properties:
            inner = {"type": "string"}
        old = entries.get(key, ABSENT)
        if old is ABSENT or old is None:
            if depth < DEEPEST_NEW:
                for edit in _settings(inner, path, depth + bool(properties)):
                    yield edit._replace(value=entries | {key: edit.value})
            continue
        if field and not depth and key not in schema.get("required", ()):
            yield Edit(CLEAR, path, None, without(entries, key), 1)
        for edit in _edits(old, inner, path, depth):
            yield edit._replace(value=entries | {key: edit.value})


def _settings(schema: Obj, field: str, depth: int) -> Iterator[Edit]:
    """Of a field that is not set."""
    for place, value in enumerate(_new(schema, field, depth)):
        if value != {} or "properties" in schema:
            yield Edit(SET, field, value, value, depth + _rank(schema, place))
        if isinstance(value, dict):
            yield from _of_fields(value, schema, field, depth)


def _new(schema: Obj, field: str, depth: int) -> list[Any]:
    if schema.get("type") == "array":
        items = schema.get("items", {})
        first = _new(items, field, depth)
        if first == [{}]:  # an item of which nothing is required
            first = [edit.value for edit in itertools.islice(_edits({}, items, field, depth), 1)]
        return [[item] for item in first[:1]]
    if "[KMGTPE]i" in schema.get("pattern", ""):
        return ["1Gi"]
    if schema.get("x-kubernetes-int-or-string"):
        return [1]
    value = values.example(schema)
    if isinstance(value, str) and "enum" not in schema:
        return [] if ADDRESS_FIELD.search(field) else [value]
    return [value] if isinstance(value, dict) else [value, *_others(value, schema, field)]


def _others(value: Any, schema: Obj, field: str) -> list[Any]:
    """Every value of an enum. Otherwise one that is near, and the bounds."""
    if "enum" in schema:
        return [other for other in schema["enum"] if other != value]
    if ADDRESS_FIELD.search(field) or ADDRESS.search(value if isinstance(value, str) else ""):
        return []
    if isinstance(value, str) and ("${" in value or HIDDEN in value):
        return [f"{value}a"] * (HIDDEN not in value)
    near = list(itertools.islice(values.others(value, without(schema, "default")), 1))
    if type(value) in (int, float):
        low, high = schema.get("minimum", 0), schema.get("maximum", value)
        is_vast = COUNTS.search(field.rpartition(".")[2]) and high > MOST_COPIES
        near += [type(value)(bound) for bound in (value - 1, low, high)[: 2 if is_vast else 3]]
        near = [other for other in dict.fromkeys(near) if other != value and other >= low]
    elif isinstance(value, str) and value and not schema.keys() & {"minLength", "pattern"}:
        near.append("")
    return near
