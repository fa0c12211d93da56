"""What is wrong with a run, in words and as a pair of checks. All is pure."""

import itertools
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Any, get_args

from devenv.errors import Failure, Timeout
from devenv.kube.fields import Path, spelt
from devenv.kube.matching import matches
from devenv.kube.objects import Obj, Ref, dig, without
from devenv.kube.proxy.faults import LASTING
from devenv.scenario.expecting import Unmet
from devenv.search import patterns
from devenv.search.explore.facts import EACH, EXISTS, TERMINATING, Fact, pattern_of, shown
from devenv.search.explore.history import RATE_SECONDS, History, Target
from devenv.search.explore.states import Difference, Noise, Subject
from devenv.search.explore.trials import Checkpoint, duration
from devenv.spec.scenario import Trouble
from devenv.spec.symptoms import API_VERSION

PANIC = r"^panic: |^fatal error: |Observed a panic|' panicked at "
PANIC_WORDS = re.compile(r'^(?:panic|fatal error): (.+)|panic"?[:=] ?"((?:[^"\\]|\\.)+)')
PATIENCE = 16  # seconds. Operators sleep, or requeue, for up to 15.
LEAST_RATE = 1.5  # writes a second, to one object, that are too many
# A sound operator may well count its own troubles.
TALLY = re.compile(r"(?i)attempt|retr(y|ies)|reconcil|restart|fail|error|sync|conflict")
COMPLAINT = re.compile(
    r"(?i)invalid|error|fail|degraded|unsupported|unknown|not ?found|reject|denied|missing|cannot"
)
RECORDS = (("status",), ("metadata", "annotations"))  # where operators keep their books


@dataclass(frozen=True)
class Symptom:
    trouble: Trouble
    effect: str  # as in "leaves ConfigMap db missing"
    seen: Obj  # a check that holds with the bug
    sound: Obj  # and one that holds without it
    name: str
    kind: str = ""
    field: str = ""
    captures: tuple[tuple[int, Obj], ...] = ()  # for the checks, each after the step of that index
    is_of_step: bool = False  # it shows as a step that fails, and not in the state

    @property
    def weight(self) -> tuple[int, bool, bool]:
        """The lowest tells most."""
        is_detail = not re.match(r"status\.(phase|state|conditions.*\.status)$", self.field)
        return get_args(Trouble).index(self.trouble), self.field.startswith("status"), is_detail


def at(checkpoint: Checkpoint, seen: History, noise: Noise) -> list[Symptom]:
    """The most telling first."""
    found = [*deaths(seen, noise), *_endless_writes(seen, noise)]
    samples = checkpoint.reference.samples
    if checkpoint.role in ("gone", "ended"):
        found += _leftovers(seen, noise, must_be_gone=checkpoint.role == "ended")
    elif checkpoint.role in ("edit", "undo") and samples and seen.earlier:
        if checkpoint.role == "undo" or not _is_turned_down(samples[0], seen.earlier):
            differences = noise.differences(seen, samples)
            found += _of_differences((d for d in differences if _is_kept(d, seen)), seen)
    elif checkpoint.role == "fault":
        differences = noise.differences(seen, samples)
        found += _of_differences(itertools.filterfalse(_is_tally, differences), seen)
        found += [*_remade(seen, samples, noise), *_regenerated(seen, samples, noise)]
    return sorted(found, key=lambda symptom: symptom.weight)


def deaths(seen: History, noise: Noise) -> Iterator[Symptom]:
    """One for each component. A file has to look for the exit if there is one, to excuse it."""
    for name in dict.fromkeys(death["component"] for death in seen.deaths):
        first = {each["kind"]: each for each in reversed(seen.deaths) if each["component"] == name}
        if "Log" in first and not noise.has_panics:
            said = PANIC_WORDS.search(first["Log"]["line"])
            words = f" with “{shorten(said[1] or said[2], 80)}”" if said else ""
            effect = f"makes {name} panic{words}"
        elif "Exit" in first:
            effect = f"makes {name} exit with code {first['Exit']['code']}"
        else:
            continue
        sign = {"kind": "Exit"} if "Exit" in first else {"kind": "Log", "line": {"$regex": PANIC}}
        yield _counted("exit", effect, _observed(**sign, component=name), 1, name)


def of_check(step: Obj, title: str, failure: Failure) -> Symptom | None:
    """None if the step is no check, or if no check can tell that it fails."""
    effect, step = f"breaks the check “{title}”", without(step, "name")
    has_succeeded = failure.message.startswith("it succeeded")
    if "delete" in step and (isinstance(failure, Timeout) or "still there" in failure.message):
        what = f"{step['delete']['kind']} {dig(step['delete'], 'metadata', 'name', default='*')}"
        there = {"expect": step["delete"]}
        kind, name = what.split(" ", 1)
        return Symptom("stuck", _stuck(what), there, there | {"count": 0}, name, kind)
    if "expect" in step:
        count = step.get("count")
        opposite = {"count": 0 if count is None else {"$not": count}}
        broken = without(step, "for", "within", "observed", "capture") | opposite
    elif isinstance(failure, Timeout):
        return None  # to show that a command hangs, a file would have to hang
    elif "run" in step and "fails" not in step and "mayFail" not in step:
        command = f"sh -ec {shlex.quote(step['run'])}"
        if "stdout" in step and isinstance(failure, Unmet):
            broken = {"run": step["run"], "stdout": rf"\A(?![\s\S]*(?:{step['stdout']}))"}
        else:
            broken = {"run": f"if {command}; then exit 1; fi"}
    elif "run" in step and "fails" in step and has_succeeded:
        broken = {"run": step["run"]}
    elif "fails" in step and has_succeeded and (written := _written(step)):
        broken = {"expect": written}
        return Symptom("check", effect, broken, broken | {"count": 0}, title)
    else:
        return None
    return Symptom("check", effect, broken, step, title)


def is_restless(seen: History, samples: Sequence[History], noise: Noise) -> bool:
    """Whether some write is being repeated, so that it remains to be seen if that ends."""
    usual = [Counter(map(each.topic, each.recent_writes())) for each in samples]
    writes = seen.recent_writes()
    counts = Counter(map(seen.topic, writes))
    latest = Counter(seen.topic(w) for w in writes if w["time"] > seen.time - 1.5)
    return any(
        counts[target] > max([1, *(each[target] for each in usual)])
        and latest[target] / 1.5 > 3 * noise.rate
        for target in {seen.topic(w) for w in writes if w["time"] > seen.time - 1 / LEAST_RATE}
    )


def _endless_writes(seen: History, noise: Noise) -> Iterator[Symptom]:
    for target, rate in seen.rates.items():
        if rate >= max(LEAST_RATE, 3 * noise.rate):
            write = next(w for w in reversed(seen.writes) if seen.topic(w) == target)
            change = seen.change_of(write)
            subject = noise.subject_of(change) if change else None
            what = "the status of " * (target.subresource == "status")
            what += str(subject or f"{target.resource} {target.name}")
            pattern = _request(target._replace(name=""), subject.names if subject else target.name)
            so_far = sum(matches(pattern, each) for each in seen.requests)
            # So many that it has to go on for a third of that time, at the least.
            many = so_far + int(rate * (PATIENCE - RATE_SECONDS) / 3)
            effect = f"makes {target.component} {target.verb} {what} without end"
            name, kind = (subject.glob, subject.kind) if subject else (target.name, "")
            symptom = _counted("busy", effect, pattern, many, name, kind)
            yield replace(symptom, sound=symptom.sound | {"for": duration(PATIENCE)})


def _of_differences(differences: Iterable[Difference], seen: History) -> Iterator[Symptom]:
    for subject, group in itertools.groupby(differences, key=lambda each: each.subject):
        by_path: dict[Path, list[Difference]] = {}
        for difference in group:
            by_path.setdefault(difference.fact.path, []).append(difference)
        [dying] = by_path.get(TERMINATING.path, [None])
        if dying and dying.found > dying.wanted:
            yield _of_fact("stuck", _stuck(str(subject)), dying)
        elif EXISTS.path in by_path:
            yield _of_count(by_path[EXISTS.path][0])
        else:
            yield from filter(None, (_of_field(each, seen) for each in by_path.values()))


def _of_count(difference: Difference) -> Symptom:
    subject, _, found, wanted = difference
    if found and wanted:
        effect = f"leaves {found} of {subject} instead of {wanted}"
    else:
        effect = f"leaves {subject} {'behind' if found else 'missing'}"
    return _of_fact("extra" if found > wanted else "missing", effect, difference)


def _of_field(differences: list[Difference], seen: History) -> Symptom | None:
    """All are of one field: the value that it should not have, the one that it lacks, or both."""
    wrong = next((each for each in differences if each.found > each.wanted), None)
    right = next((each for each in differences if each.found < each.wanted), None)
    subject, (path, _), *_ = first = wrong or differences[0]
    field = spelt(path)
    if wrong and right and not (wrong.fact.is_told or right.fact.is_told):
        return _of_hidden(wrong, right, seen)
    if path[-1] == EACH and not first.fact.is_told:
        return None
    if wrong and right and wrong.fact.is_told and right.fact.is_told:
        found, wanted = _contrasted(*(json.loads(each.fact.value) for each in (wrong, right)))
        effect = f"leaves {subject} with {field} {found} instead of {wanted}"
    else:
        value = shown(json.loads(first.fact.value), 100) if first.fact.is_told else ""
        what = f"{value} in {field}" if path[-1] == EACH else f"{field}: {value}".removesuffix(": ")
        effect = f"leaves {subject} {'with' if wrong else 'without'} {what}"
    told = [each for each in (wrong, right) if each and each.fact.is_told] or [first]
    symptom = _of_fact("differs", effect, told[0])
    return replace(symptom, sound=_having(told[-1], told[-1].wanted), field=field)


def _of_hidden(wrong: Difference, right: Difference, seen: History) -> Symptom | None:
    """No file may hold either value, but a step can capture one that was there earlier."""
    subject, field = wrong.subject, spelt(wrong.fact.path)
    for earlier, known in itertools.product(seen.lineage(), (wrong, right)):
        change = earlier.alive.get(_ref(subject))
        if change and known.fact in change.facts_after and EACH not in known.fact.path:
            how = "its earlier" if known is wrong else "another"
            symptom = _recalled(subject, known.fact, earlier, is_bug=known is wrong)
            return replace(symptom, effect=f"leaves {subject} with {how} {field}")
    return None


def _recalled(subject: Subject, fact: Fact, earlier: History, *, is_bug: bool) -> Symptom:
    """`is_bug`: whether it is wrong for the field to be as it was then."""
    field = spelt(fact.path)
    capture = {"expect": subject.selection, "capture": {"earlier": field}}
    same = {"expect": patterns.joined(subject.selection, pattern_of(fact, "${earlier}"))}
    checks = (same, same | {"count": 0})[:: 1 if is_bug else -1]
    captures = ((earlier.step, capture),)
    return Symptom("differs", "", checks[0], checks[1], subject.glob, subject.kind, field, captures)


def _regenerated(seen: History, samples: Sequence[History], noise: Noise) -> Iterator[Symptom]:
    """A password is another in each run, but stays what it is through a clean one."""
    for ref, change in seen.alive.items():
        old = seen.earlier and seen.earlier.alive.get(ref)
        if not (seen.earlier and old and ref.kind == "Secret" and not seen.first[ref].before):
            continue
        subject, paths = noise.subject_of(change), {fact.path for fact in change.facts_after}
        for fact in sorted(old.facts_after - change.facts_after, key=str):
            values = [
                {f for c in each.changes if c.ref == ref for f in c.facts_after if f[0] == fact[0]}
                for each in samples
            ]
            is_drawn = (subject, fact.path) in noise.values and fact.path[0] == "data"
            if is_drawn and fact.path in paths and all(len(each) == 1 for each in values):
                effect = f"gives {subject} a new {spelt(fact.path)}"
                yield replace(_recalled(subject, fact, seen.earlier, is_bug=False), effect=effect)


def _remade(seen: History, samples: Sequence[History], noise: Noise) -> Iterator[Symptom]:
    """What a lagging view brings back, or what is made under a new name, may come and go again."""
    is_lagging = any(request.get("fault") in LASTING for request in seen.requests)
    births, losses = (
        [Counter(map(noise.subject_of, getattr(each, what))) for each in (seen, *samples)]
        for what in ("births", "losses")
    )
    for subject in births[0] | losses[0]:
        is_lost = losses[0][subject] > max(each[subject] for each in losses[1:])
        is_doubled = births[0][subject] > max(each[subject] for each in births[1:]) > 0
        is_wanted = _ref(subject) in seen.alive or not (is_lagging or subject.is_group)
        if is_lost or (is_doubled and is_wanted):
            yield from itertools.islice(_surplus(subject, seen, samples, noise), 1)


def _surplus(
    subject: Subject, seen: History, samples: Sequence[History], noise: Noise
) -> Iterator[Symptom]:
    """The deletions, and then the creations, of which the run has more than a clean one."""
    for write in sorted(seen.writes, key=lambda write: write["verb"] != "delete"):
        change, is_deletion = seen.change_of(write), write["verb"] == "delete"
        if (is_deletion or write["code"] == 201) and change and noise.subject_of(change) == subject:
            pattern = _request(Target.of(write), subject.names)
            pattern["code"] = {"$lte": 299} if is_deletion else 201
            count, *usual = (sum(matches(pattern, r) for r in h.requests) for h in (seen, *samples))
            if count > max(usual):
                doing = "delete and remake" if is_deletion else "once more create"
                effect = f"makes {write['component']} {doing} {subject}"
                yield _counted(
                    "remade", effect, pattern, max(usual) + 1, subject.glob, subject.kind
                )


def _leftovers(seen: History, noise: Noise, *, must_be_gone: bool) -> Iterator[Symptom]:
    """Only what speaks of a deleted resource: an operator may keep things for all of them."""
    if held := [seen.alive[ref] for ref in seen.resources if ref in seen.alive]:
        for subject in map(noise.subject_of, held if must_be_gone else ()):
            yield _of_fact("stuck", _stuck(str(subject)), Difference(subject, EXISTS, 1, 0))
        return
    words = {word for ref in seen.resources for word in _words(seen.last[ref].latest)}
    groups, names = ({getattr(ref, key) for ref in seen.resources} for key in ("group", "name"))
    revisions = {write.get("resourceVersion") for write in seen.writes}
    made = min((seen.first[ref].revision for ref in seen.resources), default=0)
    since = [c for c in seen.changes if c.revision > made]  # what came before is not their doing
    own = [c for c in since if str(c.revision) in revisions or not seen.is_observed]
    applied = {Ref.of(each.sent) for each in seen.applied}
    left: Counter[Subject] = Counter()
    for ref in sorted(seen.written & seen.alive.keys()):
        change, first = seen.alive[ref], seen.first[ref]
        subject = noise.subject_of(change)
        if not first.before and first in own and ref not in applied:
            has_owner = dig(change.after, "metadata", "ownerReferences")  # which is alive
            left[subject] += not has_owner and _mentions(json.dumps(change.after), words)
            continue
        if _mentions(json.dumps(first.after), names) and ref in applied:
            continue  # it asked for the resource, and what came of that is its own
        added = {
            f for c in own if c.ref == ref and c.before for f in c.facts_after - c.facts_before
        }
        for fact in sorted(added & change.facts_after - first.facts_before, key=str):
            if fact.path[0] != "status" and _mentions(str(fact), words | groups):
                yield from filter(None, [_of_field([Difference(subject, fact, 1, 0)], seen)])
    yield from (_of_count(Difference(subject, EXISTS, n, 0)) for subject, n in (+left).items())


def _words(resource: Obj) -> set[str]:
    """By which it can be known."""
    texts = re.findall(r': "([^"\\]+)"', json.dumps(without(resource, "metadata", "status")))
    telling = {text for text in texts if re.search(r"\w[-./]\w", text)} - {resource["apiVersion"]}
    return {resource["metadata"]["name"], resource["metadata"]["uid"], *telling}


def _mentions(text: str, words: set[str]) -> bool:
    return any(re.search(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", text) for word in words)


def _is_turned_down(direct: History, usual: History) -> bool:
    """An operator that will not act on a spec rightly leaves what the last good one made."""

    def complaints(history: History) -> int:
        statuses = [history.last[ref].latest.get("status") for ref in history.resources]
        refusals = any(request["code"] in (400, 422) for request in history.attempts)
        return len(COMPLAINT.findall(json.dumps(statuses))) + refusals

    has_made = [bool(each.written - set(each.resources)) for each in (direct, usual)]
    return has_made == [False, True] or complaints(direct) > complaints(usual)


def _is_kept(difference: Difference, seen: History) -> bool:
    """An operator's books may tell of the edit. They are wrong if the edit has left them alone."""
    subject, (path, _), *_ = difference
    if "generation" in spelt(path).lower():
        return False
    if not any(path[: len(record)] == record for record in RECORDS):
        return True
    now, then = (h and h.alive.get(_ref(subject)) for h in (seen, seen.earlier))
    values = [{f for f in c.facts_after if f.path == path} for c in (now, then) if c]
    return len(values) == 2 and values[0] == values[1] and not _is_tally(difference)


def _is_tally(difference: Difference) -> bool:
    """Or a condition that has been true for a while, and says that it no longer is."""
    path, value = difference.fact
    if path[:2] == ("status", "conditions") and len(path) == 4:
        is_added = path[3] != "status" or value == '"False"'
        return is_added and difference.found > difference.wanted
    is_record = any(path[: len(record)] == record for record in RECORDS)
    return is_record and value.strip('"').isdigit() and bool(TALLY.search(str(path[-1])))


def _of_fact(trouble: Trouble, effect: str, difference: Difference) -> Symptom:
    subject, _, found, wanted = difference
    checks = _having(difference, found), _having(difference, wanted)
    return Symptom(trouble, effect, *checks, subject.glob, subject.kind)


def _having(difference: Difference, count: int) -> Obj:
    subject = difference.subject
    check = {"expect": patterns.joined(subject.selection, pattern_of(difference.fact))}
    return check if count == 1 and not subject.is_group else check | {"count": count}


def _counted(
    trouble: Trouble, effect: str, pattern: Obj, least: int, name: str, kind: str = ""
) -> Symptom:
    seen = {"expect": pattern} | ({"count": {"$gte": least}} if least > 1 else {})
    sound = {"expect": pattern, "count": {"$lte": least - 1} if least > 1 else 0}
    return Symptom(trouble, effect, seen, sound, name, kind)


def _request(target: Target, names: str | Obj) -> Obj:
    given = {key: getattr(target, key) for key in ("component", "verb", "resource", "subresource")}
    return _observed("Request", **given, name=names)


def _observed(kind: str, **fields: Any) -> Obj:
    return {"apiVersion": API_VERSION, "kind": kind} | {k: v for k, v in fields.items() if v}


def _contrasted(found: Any, wanted: Any) -> tuple[str, str]:
    """Of two long texts, the parts that differ."""
    if isinstance(found, str) and isinstance(wanted, str) and max(len(found), len(wanted)) > 40:
        alike = len([*itertools.takewhile(lambda pair: pair[0] == pair[1], zip(found, wanted))])  # noqa: B905
        cut = max(0, alike - 12)
        found, wanted = ("…" * bool(cut) + text[cut:] for text in (found, wanted))
    return shown(found, 40), shown(wanted, 40)


def _written(step: Obj) -> Obj | None:
    written = step.get("patch") or step.get("apply")
    return written if isinstance(written, dict) else None


def _stuck(what: str) -> str:
    return f"leaves {what} terminating for ever"


def _ref(subject: Subject) -> Ref:
    return Ref(subject.api_version.rpartition("/")[0], *subject[1:4])
