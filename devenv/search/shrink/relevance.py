"""What in a scenario bears on its verdict, as far as reading can tell. Pure.

Many bugs are that something does not happen. Take away what should have made it happen, and the
checks still hold, of a sound operator too. A variant without the bug shows that by losing its
verdict. Where there is none, no trial can, so what may be such a cause is held back from them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple

from devenv.kube.built_in import is_built_in
from devenv.kube.objects import Obj, dig
from devenv.search.shrink.draft import entries, pruned
from devenv.search.shrink.reasons import Reason
from devenv.spec.documents import Location
from devenv.spec.scenario import LISTS
from devenv.spec.steps import STEPS

Leaf = tuple[str, str]  # a scalar, with its key
SAYS_NOTHING = ("apiVersion", "kind", "namespace")
WORKLOADS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job")


@dataclass(frozen=True, eq=False)
class Touch:
    """What a step or a component does with one object, or else its command or its target."""

    at: Location
    action: str
    body: Any

    @cached_property
    def kind(self) -> str:
        return str(dig(self.body, "kind", default=""))

    @cached_property
    def name(self) -> str:
        if self.action in ("stop", "start", "restart", "heal"):
            return str(self.body).removeprefix("node/")
        name = dig(self.body, "metadata", "name") or dig(self.body, "component")
        return name if isinstance(name, str) else ""

    @cached_property
    def words(self) -> set[str]:
        return words(self.body)

    @cached_property
    def leaves(self) -> set[Leaf]:
        if not self.kind:
            return set()
        return set(leaves(pruned(self.body, {("metadata", "name")})))

    @property
    def is_custom(self) -> bool:
        return not is_built_in(str(dig(self.body, "apiVersion", default="v1")))


class Wait(NamedTuple):
    check: Touch
    cause: Touch  # of what it waits for
    before: list[Touch]  # the steps that it holds back


class Relevance:
    def __init__(self, scenario: Obj, reasons: Collection[Reason], is_witnessed: bool) -> None:
        """Of a `Draft`'s value. `is_witnessed` says that a variant runs without the bug."""
        everything = list(_touches(scenario))
        unmet = {place for reason in reasons for place in reason.unmet}
        failing = {place for place in unmet if place[0] == "steps"}
        checks = [t for t in everything if t.at[0] in LISTS[1:] or t.at[:2] in failing]
        self.touches = [touch for touch in everything if touch not in checks]
        ends_early = failing and len(failing) == len(unmet)
        self.steps_played = max(int(at[1]) for at in failing) if ends_early else len(everything)
        self.related = _related(self.touches, checks, {n for r in reasons for n in r.names})
        self.kept: set[Location] = set(failing)
        self.unproved: set[Location] = set()  # the steps that are kept on suspicion
        self.rests_on: dict[Location, set[Location]] = {}  # what has to go if that does
        self._asked = {leaf for check in checks for leaf in check.leaves}
        self._keys = Counter(key for touch in everything for key in {k for k, _ in touch.leaves})
        self._echoes = Counter(leaf for touch in everything for leaf in touch.leaves)
        self._wanted: set[str] = set()
        self._late: set[Touch] = set()
        self.is_provable = is_witnessed or all(reason.is_symptom for reason in reasons)
        if not self.is_provable:
            broken = [check for check in checks if check.at[:2] in unmet]
            self._hold_back(broken, min(reason.first_late_step for reason in reasons))

    def only_decorates(self, touch: Touch) -> bool:
        """Whether it is a patch of labels or annotations that nothing else speaks of."""
        is_metadata = touch.action == "patch" and len(touch.body) == len(SAYS_NOTHING)
        return is_metadata and all(self._keys[key] == 1 for key, _ in touch.leaves)

    def waits(self, simulates: bool) -> Iterator[Wait]:
        """The checks without which a step would race, although a trial may well win that race.

        One step may undo another before the operator has seen it. And where the provider
        `simulates` pods they start at once, but real ones do not.
        """
        story = [t for t in self.touches if t in self.related and t.at[0] == "steps"]
        story = [touch for touch in story if not self.only_decorates(touch)]
        for number, cause in enumerate(story):
            if cause.action not in ("apply", "patch"):
                continue
            rest = story[number + 1 :]
            if undoing := next((touch for touch in rest if _undoes(touch, cause)), None):
                checks = [t for t in rest[: rest.index(undoing)] if t.action == "expect"]
                checks = [check for check in checks if check.kind == cause.kind] or checks
                yield from (Wait(check, cause, [undoing]) for check in checks[:1])
            if simulates and cause.kind in WORKLOADS:
                rest = [*takewhile(partial(_leaves_alone, cause), rest)]
                writes = [touch for touch in story[:number] if not _leaves_alone(cause, touch)]
                if check := next((t for t in rest if _awaits_pods(t, [*writes, cause])), None):
                    after = story[story.index(check) :]
                    yield Wait(check, cause, [touch for touch in after if touch.action != "expect"])

    def is_echoed(self, found: Iterable[Leaf], own: int) -> bool:
        """Whether more than these `own` steps say the same."""
        return any(self._echoes[leaf] > own for leaf in found)

    def may_lose(self, touch: Touch, path: Location, value: Any) -> bool:
        """What the checks ask for stays without a trial."""
        found = set(leaves(value, str(path[-1])))
        if found & self._asked or any(text in self._wanted for _, text in found):
            return False
        is_decoration = touch.action == "apply" and path[0] == "metadata"
        return touch not in self._late or (is_decoration and touch.at not in self.rests_on)

    def _hold_back(self, broken: list[Touch], first_late_step: int) -> None:
        """What came too late to make a difference, or gives what a broken check waits for."""
        wanted = {leaf for check in broken for leaf in check.leaves}
        self._wanted = {text for _, text in wanted}
        actions = [
            touch
            for touch in self.touches
            if touch.at[0] == "steps"
            and touch.action != "expect"
            and int(touch.at[1]) < self.steps_played
        ]
        self._late = {touch for touch in actions if int(touch.at[1]) >= first_late_step}
        causes = self._late | {t for t in actions if self._wanted & {text for _, text in t.leaves}}
        kept = [touch for touch in causes if touch in self.related]
        if not first_late_step:  # nothing at all has happened, so no trial can fail
            kept = kept or [touch for touch in actions if touch.is_custom] or actions
        self.kept |= {touch.at for touch in kept}
        self.unproved = {touch.at[:2] for touch in kept}
        # Any other may be a cause if its object matters, so it goes only with that object.
        alone = Counter(touch.at[:2] for touch in actions)
        earlier: dict[tuple[str, str], set[Location]] = defaultdict(set)
        for touch in actions:
            named = [key for key in earlier if key[1] in touch.words] * (touch.action == "run")
            keys = [(touch.kind, touch.name)] if touch.name or touch.kind else named
            if touch in causes and (
                before := set[Location]().union(*map(earlier.__getitem__, keys))
            ):
                self.rests_on[touch.at] = before
                self.rests_on[touch.at[:2]] = before | self.rests_on.get(touch.at[:2], set())
            for key in keys:
                earlier[key].add(touch.at[:2] if alone[touch.at[:2]] == 1 else touch.at)


def leaves(value: Any, key: str = "") -> Iterator[Leaf]:
    if not isinstance(value, dict | list) and key not in SAYS_NOTHING:
        yield key, str(value)
    for inner, item in entries(value):
        yield from leaves(item, inner if isinstance(inner, str) and inner[:1] != "$" else key)


def words(value: Any) -> set[str]:
    """All that may be an object's name."""
    texts = [text for _, text in leaves(value)] + [str(dig(value, "metadata", "namespace") or "")]
    found = {word for text in texts for word in re.findall(r"(?:\$\{\w+\}|[\w.-])+", text)}
    return {word.replace("$cluster", "${cluster}") for word in found} - {"default"}


def _leaves_alone(earlier: Touch, later: Touch) -> bool:
    return later.action == "expect" or (later.kind, later.name) != (earlier.kind, earlier.name)


def _undoes(later: Touch, earlier: Touch) -> bool:
    if _leaves_alone(earlier, later):
        return False
    replaced = {key for key, _ in earlier.leaves - later.leaves} & {key for key, _ in later.leaves}
    return later.action == "delete" or (earlier.action == "patch" and bool(replaced))


def _awaits_pods(check: Touch, writes: list[Touch]) -> bool:
    """Of one workload. The write that scales it does not repeat its pods' labels."""
    is_its_own = any(check.name == each.name or check.leaves & each.leaves for each in writes)
    is_status = check.action == "expect" and check.kind in WORKLOADS and "status" in check.body
    return is_status and is_its_own


def _touches(scenario: Obj) -> Iterator[Touch]:
    def sources(value: Any, at: Location, action: str) -> Iterator[Touch]:
        if not isinstance(value, list):
            yield Touch(at, action, value)
        for index, item in enumerate(value if isinstance(value, list) else []):
            yield from sources(item, (*at, index), action)

    for index, component in entries(dig(scenario, "environment", "components")):
        if isinstance(manifests := component.get("manifests"), list):
            at = ("environment", "components", index, "manifests")
            yield from sources(manifests, at, "manifests")
    for section in LISTS:
        for index, step in entries(scenario.get(section)):
            action = next(key for key in STEPS if step.get(key) is not None)
            yield from sources(step[action], (section, index, action), action)


def _related(touches: list[Touch], checks: list[Touch], shown: set[str]) -> set[Touch]:
    """Those that the checks speak of, and those that name or are named by these, and so on."""
    asked = {leaf for check in checks for leaf in check.leaves}
    kinds = {c.kind for c in checks if c.kind and not dig(c.body, "metadata")}
    named = shown.union(*(check.words for check in checks))
    # An operator names what it makes after what it was given: web, web-config.
    stems = {
        "-".join(n.split("-")[:length]) for n in named for length in range(1, n.count("-") + 1)
    }
    related = {t for t in touches if t.leaves & asked or t.kind in kinds or t.name in stems}
    names = shown | {check.name for check in checks}
    while True:
        named.update(*(t.words for t in related if t.action not in ("expect", "run")))
        names |= {touch.name for touch in related if touch.kind != "Namespace"}
        kinds = {touch.kind for touch in related} - {""}
        nameless = {t for t in touches if t.kind in kinds and not dig(t.body, "metadata")}
        more = {t for t in touches if t.name in named or t.words & names or t in nameless} - related
        if not more:
            return related
        related |= more
