"""What may be removed from a scenario, and how likely each part is to be needed. Pure.

The guesses only order the trials. What is held back from them is decided in `relevance`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from devenv.kube.objects import Obj, dig
from devenv.kube.resources import CRDS
from devenv.search.shrink.choosing import Level, Part, is_within
from devenv.search.shrink.draft import entries
from devenv.search.shrink.relevance import Relevance, Touch, leaves, words
from devenv.spec.documents import Location
from devenv.spec.steps import shell_name

UNLIKELY, POSSIBLE, PLAUSIBLE, LIKELY = 0.01, 0.12, 0.4, 0.6
IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
DECORATION = ("labels", "annotations")
COMPONENTS, NODES = ("environment", "components"), ("environment", "cluster", "nodes")


def parts_of(
    scenario: Obj, relevance: Relevance, held: Collection[str] = (), simulates: bool = False
) -> list[Part]:
    """Of a `Draft`'s value. The components that are `held` are no parts."""
    found = [
        *_steps(scenario, relevance),
        *_environment(scenario, held),
        *_objects(relevance),
        *_fields(relevance),
    ]
    if "workingDir" in scenario:
        found.append(Part(Level.FIELD, (("workingDir",),), POSSIBLE))
    followers = _followers(scenario)
    for place, earlier in relevance.rests_on.items():
        followers[place] |= earlier
    serves: dict[Location, frozenset[Location]] = defaultdict(frozenset)
    # A check waits for one step: the latest that is about its kind, or else the latest.
    waits = sorted(relevance.waits(simulates), key=lambda wait: wait.check.kind == wait.cause.kind)
    for check, cause, before in {wait.check: wait for wait in waits}.values():
        followers[cause.at[:2]].add(check.at[:2])
        serves[check.at[:2]] = frozenset(touch.at[:2] for touch in before)
    around_kept = {place[:n] for place in relevance.kept for n in range(1, len(place) + 1)}
    around_kept |= {("reproduced",), ("fixed",)}
    whole = [
        replace(part, takes=_reach(part.places, followers), serves=serves[part.places[0]])
        for part in found
    ]
    return [part for part in whole if around_kept.isdisjoint([*part.places, *part.takes])]


def _steps(scenario: Obj, relevance: Relevance) -> Iterator[Part]:
    touches = defaultdict(list)
    for touch in relevance.touches:
        touches[touch.at[:2]].append(touch)
    for index in range(len(scenario["steps"])):
        own = touches[at := ("steps", index)]
        chance = max((_chance(touch, relevance) for touch in own), default=POSSIBLE)
        yield _about(Level.STEP, at, chance, own)


def _chance(touch: Touch, relevance: Relevance) -> float:
    is_related = touch in relevance.related
    if touch.at[0] == "steps" and int(touch.at[1]) >= relevance.steps_played:
        return UNLIKELY
    if touch.action == "expect" or relevance.only_decorates(touch):
        return POSSIBLE / 2 if is_related else UNLIKELY
    if is_related or touch.action == "fault":
        return LIKELY
    if touch.action in ("run", "stop", "start", "restart"):
        return POSSIBLE / 2
    if not touch.kind or touch.kind == CRDS.kind:
        return PLAUSIBLE
    return POSSIBLE if touch.is_custom else UNLIKELY


def _about(level: Level, at: Location, chance: float, touches: list[Touch]) -> Part:
    names = frozenset(touch.name for touch in touches if touch.action in ("apply", "manifests"))
    mentions = frozenset(word for t in touches for word in t.words if word != t.name)
    return Part(level, (at,), chance, names=names, mentions=mentions)


def _environment(scenario: Obj, held: Collection[str]) -> Iterator[Part]:
    for index, component in entries(dig(scenario, *COMPONENTS)):
        if component["name"] not in held:
            yield Part(Level.COMPONENT, ((*COMPONENTS, index),), PLAUSIBLE)
    for index, group in entries(dig(scenario, *NODES)):
        at = (*NODES, index)
        yield Part(Level.NODE, (at,), PLAUSIBLE)
        if isinstance(nodes := dig(group, "count"), list):
            for number in range(1, len(nodes)):
                yield Part(Level.NODE, ((*at, "count", number),), 1 / (4 * len(nodes)))
        for key in ("labels", "taints"):
            if dig(group, key):
                yield Part(Level.FIELD, ((*at, key),), POSSIBLE)
                yield from (
                    Part(Level.FIELD, (p,), POSSIBLE) for p, _ in _below(group[key], (*at, key))
                )


def _objects(relevance: Relevance) -> Iterator[Part]:
    """Each source of a list that has several, whether it is an object, a file or a folder."""
    inside: dict[Location, list[Touch]] = defaultdict(list)
    for touch in relevance.touches:
        if touch.action in ("apply", "manifests"):
            for length in range(touch.at.index(touch.action) + 1, len(touch.at) + 1):
                inside[touch.at[:length]].append(touch)
    for at, touches in inside.items():
        if len(inside.get(at[:-1], ())) > len(touches):
            yield _about(Level.OBJECT, at, max(_chance(t, relevance) for t in touches), touches)


def _fields(relevance: Relevance) -> Iterator[Part]:
    """A field that an object has in several `apply` steps goes from all of them at once."""
    alike: dict[object, list[tuple[Location, Any]]] = defaultdict(list)
    beside_crd = {t.at[:-1] for t in relevance.touches if t.kind == CRDS.kind and len(t.at) > 4}
    for touch in relevance.touches:
        is_data = touch.action in ("apply", "patch") and touch.kind not in ("", CRDS.kind)
        if not is_data or touch.at[:-1] in beside_crd:  # its file would be written out in place
            continue
        selecting = IDENTITY if touch.name else IDENTITY | {("metadata", "labels")}
        for path, value in _below(touch.body, ()):
            selects = path == ("metadata",) or is_within(path, selecting)
            if not selects and relevance.may_lose(touch, path, value):
                which = (touch.kind, touch.name) if touch.action == "apply" else touch.at
                alike[which, path, json.dumps(value)].append(((*touch.at, *path), value))
    for found in alike.values():
        places, value = tuple(place for place, _ in found), found[0][1]
        is_decoration = any(key in DECORATION for key in places[0])
        chance = UNLIKELY if is_decoration else POSSIBLE
        if relevance.is_echoed(leaves(value, str(places[0][-1])), len(places)):
            chance = PLAUSIBLE
        yield Part(Level.FIELD, places, chance, mentions=frozenset(words(value)))


def _below(value: Any, at: Location) -> Iterator[tuple[Location, Any]]:
    """All within it. An only child goes with its parent, or not at all."""
    for key, item in entries(value):
        if len(value) > 1:
            yield (*at, key), item
        yield from _below(item, (*at, key))


def _followers(scenario: Obj) -> dict[Location, set[Location]]:
    """For each step, those that use its name, what it captures or what it installs."""
    followers: dict[Location, set[Location]] = defaultdict(set)
    givers: dict[tuple[str, str], Location] = {
        ("component", each["name"]): COMPONENTS for _, each in entries(dig(scenario, *COMPONENTS))
    }
    sections = [(("steps", index), step) for index, step in enumerate(scenario["steps"])]
    checks = [((key,), step) for key in ("reproduced", "fixed") for step in scenario.get(key) or []]
    for at, step in [*sections, *checks]:
        used = [("step", step.get("since")), ("step", dig(step, "fault", "asOf"))]
        used += [("component", dig(step, key, "component")) for key in ("expect", "fault")]
        used += [("component", step.get(key)) for key in ("stop", "start", "restart", "heal")]
        text = json.dumps(step)
        names = re.findall(r"\$\{([^{}]*)\}", text) + re.findall(r"\$\{?(\w+)", text)
        used += [("variable", shell_name(name)) for name in names]
        for sort, name in used:
            if isinstance(name, str) and (sort, name) in givers:
                followers[givers[sort, name]].add(at)
        if at[0] == "steps":
            givers["step", step.get("name")] = at
            givers |= {("variable", shell_name(name)): at for name in step.get("capture") or {}}
            givers.setdefault(("component", dig(step, "install", "name")), at)
    return followers


def _reach(
    places: Collection[Location], followers: dict[Location, set[Location]]
) -> frozenset[Location]:
    found: set[Location] = set()
    unvisited = list(places)
    while unvisited:
        new = followers.get(unvisited.pop(), set()) - found
        found |= new
        unvisited += new
    return frozenset(found)
