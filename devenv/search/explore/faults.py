"""Which faults to try, from what the operator did in clean runs. All is pure."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from devenv.kube.matching import matches
from devenv.kube.objects import Obj, Ref, dig, is_terminating, without
from devenv.search import patterns
from devenv.search.explore.facts import TERMINATING, is_custom, pattern_of
from devenv.search.explore.history import Change, History, Target
from devenv.search.explore.states import Noise
from devenv.search.explore.trials import START, Checkpoint, Course, Steps, Trial, duration, slug
from devenv.spec.scenario import Disturbance

MOST_ALIKE = 3  # of the writes that differ only in a number, or that repeat
MOST_WRITES = 200
THROUGHOUT = 1000  # times
LEAST_DELAY = 1  # second
VERBS = {"create": "creating", "delete": "deleting", "deletecollection": "deleting"}


class Watch(NamedTuple):
    component: str
    group: str
    resource: str
    verb: str  # a list can be stale, but has no events


class Point(NamedTuple):
    """A write that changed something."""

    component: str
    when: Obj
    nth: int
    doing: str  # as in "creating ConfigMap db"
    stem: str
    is_weighty: bool  # a deletion, or a change of finalizers
    is_last: bool


def trials(course: Course, noise: Noise, watches: set[Watch], skipped: Counter[str]) -> list[Trial]:
    """`skipped` counts, by reason, the writes at which no fault is tried."""
    found: list[Trial] = []
    active = [index for index, phase in enumerate(course.phases) if not phase.is_idle]
    pairs = [pair for pair in itertools.pairwise(active) if _can_be_rushed(course, *pair)]
    known: set[str] = set()
    for index in active:
        points = list(_points(course.phases[index].history, noise, skipped))
        for place, point in enumerate(points):
            # A write that is like an earlier one is probably the same line of code.
            staleness = (point.stem in known) + 2 * (point.doing in known)
            known |= {point.stem, point.doing}
            found += _at_write(course, index, point, staleness)
            if place:  # what came before it is then half of a change
                found += (_outage(course, *pair, point) for pair in pairs if pair[0] == index)
    calm = [index for index in active if course.is_calm(index)]
    for watch in sorted(each for each in watches if each.verb == "watch"):
        for first, last in [*((index, index) for index in calm), *pairs]:
            found += _on_events(course, first, last, watch)
    for watch in sorted({each._replace(verb="list") for each in watches}):
        for index in calm:
            found += _stale(course, index, watch, is_last=index == calm[-1])
    return found


def _points(history: History, noise: Noise, skipped: Counter[str]) -> Iterator[Point]:
    changes = {change.revision: change for change in history.recent_changes()}
    removals = {change.ref: change for change in changes.values() if not change.after}
    alike: Counter[str] = Counter()
    writes = history.recent_writes()
    skipped[f"writes past the first {MOST_WRITES} of an action"] += len(writes[MOST_WRITES:])
    finals = {(w["resource"], w["namespace"], w["name"]): w for w in writes}.values()
    for place, write in enumerate(writes[:MOST_WRITES]):
        target, latest = Target.of(write), history.change_of(write)
        subject = latest and noise.subject_of(latest)
        when = {key: write[key] for key in ("verb", "resource", "subresource")}
        if subject and subject.is_group:
            target = target._replace(name=subject.name)
            # A name that the server draws is not known before its reply.
            unknown = "|^$" if subject.prefix and write["verb"] == "create" else ""
            when["name"] = {"$regex": subject.regex + unknown}
        elif write["name"]:
            when["name"] = write["name"]
        nth = sum(matches(when, each) for each in writes[: place + 1])
        version = write.get("resourceVersion", "")
        change = changes.pop(int(version) if version.isdigit() else -1, None)
        if latest and not change and any(write is final for final in finals):
            change = removals.get(latest.ref)  # its last finalizer has gone
        alike[shape := re.sub(r"\d+", "", str(target))] += bool(change or write["verb"] in VERBS)
        if not change and write["verb"] not in VERBS:
            skipped["writes that change nothing"] += 1
        elif alike[shape] > MOST_ALIKE:
            skipped["writes that are like earlier ones"] += 1
        else:
            what = str(subject or f"{write['resource']} {write['name']}".strip())
            doing, is_weighty = _doing(write, change, what)
            kind = what.partition(" ")[0]
            drawn = "generated" if subject and subject.is_group else ""
            stem = slug(write["verb"], drawn, kind, write["subresource"])
            yield Point(write["component"], when, nth, doing, stem, is_weighty, write is writes[-1])


def _doing(write: Obj, change: Change | None, what: str) -> tuple[str, bool]:
    if write["subresource"]:
        return f"writing the {write['subresource']} of {what}", False
    if write["verb"] in VERBS or not change or not change.before:
        return f"{VERBS.get(write['verb'], 'creating')} {what}", "delete" in write["verb"]
    old, new = (dig(o, "metadata", "finalizers", default=[]) for o in (change.before, change.after))
    if old == new:
        return f"updating {what}", False
    doing = "adding a finalizer to" if len(new) > len(old) else "removing the finalizer of"
    return f"{doing} {what}", True


def _at_write(course: Course, index: int, point: Point, rank: int) -> Iterator[Trial]:
    ways: list[tuple[Disturbance, Obj, str, int]] = [
        # A crash is worst amid a change, and after a deletion.
        ("crash", {}, "A crash just after", rank + point.is_last + (not point.is_weighty)),
        ("refuse", {}, "One server error in", rank),
        # Above all, what has been created can be created twice.
        ("lose-reply", {}, "A lost reply in", rank + 2 * (point.when["verb"] != "create")),
    ]
    if point.when["verb"] == "update":  # a patch meets no conflict unless it asks to
        ways.append(("refuse", {"code": 409}, "One conflict in", rank + 1))
    for do, keys, mishap, likelihood in ways:
        cause = f"{mishap} {point.doing}"
        onward = course.onward(index, cause)
        if do == "crash":  # what it does on its return may be all the harm
            onward = _lingering(onward, course.lull)
        steps = [*course.until(index), _arming(point, do, keys), course.phases[index].action]
        again = f", number {point.nth}" if point.nth > 1 else ""
        title = f"{cause} ({_during(index)}{again})"
        stem = f"{do}-{'after-' * (do == 'crash')}{point.stem}"
        place = f"{index} {point.when} {point.nth}"
        yield Trial(do, title, steps + onward, likelihood, stem, place)


def _outage(course: Course, first: int, last: int, point: Point) -> Trial:
    """The next action overtakes an operator that has got only this far."""
    cause = f"An error in {point.doing} that lasts through the next change"
    arming = _arming(point, "refuse", {"times": THROUGHOUT})
    steps = _window(course, first, last, arming, cause)
    title = f"{cause} ({_during(first, last)}, number {point.nth})"
    rank = 1 if point.is_weighty else 3
    return Trial("refuse", title, steps, rank, f"refuse-every-{point.stem}")


def _arming(point: Point, do: str, keys: Obj) -> Obj:
    nth = {"nth": point.nth} if point.nth > 1 else {}
    return {"fault": {"component": point.component, "when": point.when, "do": do} | keys | nth}


def _lasting(watch: Watch, do: str, **keys: object) -> Obj:
    when = {"resource": watch.resource}
    return {"fault": {"component": watch.component, "when": when, "do": do, **keys}}


def _on_events(course: Course, first: int, last: int, watch: Watch) -> Iterator[Trial]:
    histories = [course.phases[index].history for index in sorted({first, last})]
    events = [_events(history, watch) for history in histories]
    if not events[0]:
        return
    kind, during = events[0][0].ref.kind, _during(first, last)
    is_users = any(change.ref in histories[-1].resources for change in events[0])
    has_removal = any(not change.after for each in events for change in each)
    # To learn late of the one thing that the user did is the same as to have it done later.
    if not (is_users and first == last and len({c.ref for c in events[0]}) == 1):
        cause = f"A delay in the watch of {watch.resource}"
        steps = _window(course, first, last, _lasting(watch, "hold"), cause)
        rank = (first != last) + is_users + 1 - any(not c.before for c in events[0])
        yield Trial("hold", f"{cause} ({during})", steps, rank, slug("hold", kind, "events"))
    if all(events):
        cause = f"A gap in the watch of {watch.resource}"
        steps = _window(course, first, last, _lasting(watch, "skip"), cause)
        rank = (not is_users) + (not has_removal and first == last)
        yield Trial("skip", f"{cause} ({during})", steps, rank, slug("skip", kind, "events"))


def _events(history: History, watch: Watch) -> list[Change]:
    return [c for c in history.recent_changes() if (c.ref.group, c.resource) == watch[1:3]]


def _can_be_rushed(course: Course, first: int, last: int) -> bool:
    """Whether the second action can be done while the operator has not dealt with the first."""
    phases = course.phases[first:last]
    is_held = "delete" in phases[0].action and any(
        change.after and is_terminating(change.after)
        for change in phases[0].history.recent_changes()
        if change.ref in phases[0].history.resources
    )
    captures = any("capture" in step for p in phases for step in (p.action, *p.checks))
    return course.is_calm(first) and course.is_calm(last) and not (is_held or captures)


def _window(course: Course, first: int, last: int, arming: Obj, cause: str) -> Steps:
    """A fault that lasts through two actions, or one. No step waits for the operator meanwhile."""
    steps = [*course.until(first), arming]
    for index in sorted({first, last}):
        action = course.phases[index].action
        steps += [action | {"wait": False} if "delete" in action else action, course.settle()]
    if arming["fault"]["do"] == "hold":
        # Clean runs do not tell how long an operator waits for its cache before it acts without.
        steps[-1] = {"settle": duration(max(course.lull, LEAST_DELAY))}
    process = arming["fault"]["component"]
    # Each error doubles a sound operator's back-off, which soon outlasts any patience.
    endings = ("stop", "heal", "start") if arming["fault"]["do"] == "refuse" else ("heal",)
    steps += [{ending: process} for ending in endings]
    # A check may count from a step that has been left out.
    left_out = {s.get("name") for p in course.phases[first:last] for s in (p.action, *p.checks)}
    left_out -= {None, course.phases[first].action.get("name")}
    onward = _lingering(course.onward(last, cause), course.lull)
    return steps + [
        s for s in onward if isinstance(s, Checkpoint) or s.get("since") not in left_out
    ]


def _stale(course: Course, index: int, watch: Watch, is_last: bool) -> Iterator[Trial]:
    """A restart, once that phase is over, onto each earlier state of a resource."""
    phase = course.phases[index]
    history, steps = phase.history, course.until(index + 1)
    ends = [place for place, step in enumerate(steps) if isinstance(step, Checkpoint)]
    for back, earlier in enumerate(range(index, -1, -1)):
        events = _events(course.phases[earlier].history, watch)
        if not events or (back > 2 and not is_last):
            continue
        kind, named = events[0].ref.kind, list(steps)
        before = steps[ends[earlier]]
        assert isinstance(before, Checkpoint)
        name = f"Before action {earlier + 1}" if earlier else START
        named[ends[earlier]] = replace(before, name=name)
        views: list[tuple[str | Obj, str, Steps]] = [(name, f"before action {earlier + 1}", named)]
        for number, change in enumerate(c for c in events if c.ref in history.resources):
            if (moment := _passing(change, events, history)) and number < MOST_ALIKE * 2:
                views.append((moment, f"amid action {earlier + 1}, state {number + 1}", steps))
        is_users = any(change.ref in history.resources for change in events)
        for as_of, when, way in views:
            cause = f"A restart onto a stale view of {watch.resource}"
            fault: Steps = [_lasting(watch, "stale", asOf=as_of), course.settle()]
            fault += [{"heal": watch.component}]
            fault += [Checkpoint("fault", phase.reference, cause, lull=course.lull)]
            is_dying = isinstance(as_of, dict) and "deletionTimestamp" in as_of["metadata"]
            rank = 0 if is_dying else min(back, 1) + 2 * (not is_users) + isinstance(as_of, dict)
            rank += 3 * (not history.alive)  # there is nothing to harm
            title = f"{cause} (as {when}, after action {index + 1})"
            stem = slug("stale", kind)
            yield Trial("stale", title, way + fault, rank, stem, view=str(watch))


def _passing(change: Change, events: list[Change], history: History) -> Obj | None:
    """A pattern of a state within a phase, which no later state of the object matches."""
    if not change.after or not is_custom(change.after):
        return None
    later = [c for c in history.changes if c.ref == change.ref and c.revision > change.revision]
    if not any(each in events for each in later):
        return None
    if TERMINATING in change.facts_after:
        body = pattern_of(TERMINATING)
    else:
        difference = patterns.changed(later[0].after, change.after)
        body = patterns.shortened(without(difference, "apiVersion", "kind"), 2)
    pattern = patterns.joined(patterns.reference(change.after), body)
    is_passed = not any(c.after and matches(body, c.after) for c in later)
    return pattern if body and is_passed and Ref.of(change.after) in history.resources else None


def _lingering(steps: Steps, lull: float) -> Steps:
    """With that much quiet at the first checkpoint."""
    place, first = next((n, s) for n, s in enumerate(steps) if isinstance(s, Checkpoint))
    return [*steps[:place], replace(first, lull=lull), *steps[place + 1 :]]


def _during(first: int, last: int | None = None) -> str:
    is_one = last in (None, first)
    return f"action {first + 1}" if is_one else f"actions {first + 1} and {(last or 0) + 1}"
