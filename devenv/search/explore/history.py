"""What a run has shown up to some moment, in terms that are the same in every run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from devenv.kube.objects import Obj, Ref, dig
from devenv.kube.proxy.requests import ROUTINE_GROUPS, WRITES
from devenv.search.explore.facts import Fact, facts_of, is_custom

# What Kubernetes makes for these follows from them, and keeps a past of its own.
WORKLOADS = ("CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet")
RATE_SECONDS = 3


class Target(NamedTuple):
    """What a write is aimed at."""

    component: str
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str

    @classmethod
    def of(cls, request: Obj) -> "Target":
        return cls(*(request[key] for key in cls._fields))


@dataclass(frozen=True)
class Change:
    ref: Ref
    before: Obj | None
    after: Obj | None
    resource: str = ""
    revision: int = 0

    @property
    def latest(self) -> Obj:
        return self.after or self.before or {}

    @cached_property
    def facts_before(self) -> frozenset[Fact]:
        return facts_of(self.before)

    @cached_property
    def facts_after(self) -> frozenset[Fact]:
        return facts_of(self.after)


class Applied(NamedTuple):
    step: int
    sent: Obj
    is_secret: bool = False  # it holds what no file may


@dataclass(frozen=True)
class History:
    changes: list[Change] = field(default_factory=list)
    requests: list[Obj] = field(default_factory=list)
    deaths: list[Obj] = field(default_factory=list)  # of each component: its first Exit and panic
    applied: list[Applied] = field(default_factory=list)
    uids: dict[str, Applied] = field(default_factory=dict)  # by the variable that stands for each
    step: int = 0  # the place in the run's steps that it has reached
    time: float = 0
    longest_lull: float = 0  # since the last action
    earlier: "History | None" = None  # at the checkpoint before
    is_observed: bool = True  # whether a process's requests tell what the operator writes

    @cached_property
    def first(self) -> dict[Ref, Change]:
        return {change.ref: change for change in reversed(self.changes)}

    @cached_property
    def last(self) -> dict[Ref, Change]:
        return {change.ref: change for change in self.changes}

    @cached_property
    def alive(self) -> dict[Ref, Change]:
        """What has lost all its owners is left out: the garbage collector is on its way."""
        alive = {ref: change for ref, change in self.last.items() if change.after}
        gone = {_uid(change.latest) for change in self.changes}
        gone -= {_uid(change.latest) for change in alive.values()}
        while doomed := [c for c in alive.values() if (o := owners(c.latest)) and o <= gone]:
            gone |= {_uid(alive.pop(change.ref).latest) for change in doomed}
        return alive

    @cached_property
    def births(self) -> list[Change]:
        """But for those of objects whose owners were gone already."""
        born, gone = [], set[str]()
        for change in self.changes:
            if not change.after:
                gone.add(_uid(change.latest))
            elif not change.before and not ((uids := owners(change.after)) and uids <= gone):
                born.append(change)
        return born

    @cached_property
    def losses(self) -> list[Change]:
        """The objects that had come to stay, since a checkpoint saw them, and are gone."""
        stayed = {_uid(c.latest): c for each in self.lineage() for c in each.alive.values()}
        stayed |= {_uid(c.before): c for c in self.first.values() if c.before}
        present = {_uid(change.after) for change in self.last.values() if change.after}
        return [change for uid, change in stayed.items() if uid not in present]

    @cached_property
    def writes(self) -> list[Obj]:
        """Those that the server carried out."""
        return [each for each in self.attempts if each["code"] < 300 or each["code"] == 504]

    @cached_property
    def attempts(self) -> list[Obj]:
        """Events are sent on a best effort, and Leases for as long as a process runs."""
        return [
            each
            for each in self.requests
            if each["verb"] in WRITES
            and each["code"]
            and each["group"] not in ROUTINE_GROUPS
            and each["resource"] not in ("events", "")
            and not each.get("dryRun")
        ]

    @cached_property
    def written(self) -> set[Ref]:
        """By the operator, as far as one can tell."""
        if not self.is_observed:
            return {ref for ref, change in self.last.items() if not _is_derived(change.latest)}
        names = {(w["group"], w["resource"], w["namespace"], w["name"]) for w in self.writes}
        return {
            ref
            for ref, change in self.last.items()
            if (ref.group, change.resource, ref.namespace, ref.name) in names
            or ((ref.group, change.resource, ref.namespace, "") in names and not change.after)
        }

    @cached_property
    def resources(self) -> list[Ref]:
        """The custom resources that the steps have applied, in order."""
        custom = (Ref.of(each.sent) for each in self.applied if is_custom(each.sent))
        return [ref for ref in dict.fromkeys(custom) if ref in self.last]

    @cached_property
    def rates(self) -> dict[Target, float]:
        """Writes a second, of those that have gone on through each of the last seconds."""
        recent = [w for w in self.writes if w["time"] > self.time - RATE_SECONDS]
        slots = {(self.topic(w), int(self.time - w["time"])) for w in recent}
        return {
            target: count / RATE_SECONDS
            for target, count in Counter(map(self.topic, recent)).items()
            if all((target, second) in slots for second in range(RATE_SECONDS))
        }

    def topic(self, request: Obj) -> Target:
        """Its target, with no name where the name is generated."""
        change = self.change_of(request)
        is_generated = change and dig(change.latest, "metadata", "generateName")
        return Target.of(request | {"name": ""} if is_generated else request)

    def change_of(self, request: Obj) -> Change | None:
        """The latest of the object that a request is about."""
        return self._by_name.get(tuple(request[k] for k in ("resource", "namespace", "name")))

    def recent_changes(self) -> list[Change]:
        return self.changes[len(self.earlier.changes) if self.earlier else 0 :]

    def recent_writes(self) -> list[Obj]:
        return self.writes[len(self.earlier.writes) if self.earlier else 0 :]

    def lineage(self) -> Iterator["History"]:
        """At each checkpoint before this one, the latest first."""
        history = self
        while history.earlier:
            yield (history := history.earlier)

    @cached_property
    def _by_name(self) -> dict[tuple[str, ...], Change]:
        return {(c.resource, ref.namespace, ref.name): c for ref, c in self.last.items()}


def _uid(obj: Obj) -> str:
    return str(dig(obj, "metadata", "uid"))


def owners(obj: Obj) -> set[str]:
    return {each["uid"] for each in dig(obj, "metadata", "ownerReferences", default=[])}


def _is_derived(obj: Obj) -> bool:
    kinds = {each["kind"] for each in dig(obj, "metadata", "ownerReferences", default=[])}
    return obj["kind"] == "PersistentVolume" or not kinds.isdisjoint(WORKLOADS)
