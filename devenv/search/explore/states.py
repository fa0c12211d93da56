"""Whether two runs have come to one state, given what varies by itself. All is pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from devenv.kube.fields import Path
from devenv.kube.objects import Obj, Ref, dig
from devenv.search import patterns
from devenv.search.explore.facts import ANY, EACH, EXISTS, TERMINATING, Fact, is_custom
from devenv.search.explore.history import Change, History

Facts = Counter[Fact]  # how many of a subject's objects have each


class Subject(NamedTuple):
    """One object, or all those whose names differ only in what is drawn anew in each run."""

    api_version: str
    kind: str
    namespace: str
    name: str  # with `?` for each letter that is drawn
    prefix: str = ""  # their generateName

    @property
    def is_group(self) -> bool:
        return "?" in self.name

    @property
    def regex(self) -> str:
        return f"^{self.name.replace('?', '.')}$"

    @property
    def names(self) -> str | Obj:
        """As a pattern."""
        return {"$regex": self.regex} if self.is_group else self.name

    @property
    def selection(self) -> Obj:
        which = {"generateName": self.prefix} if self.prefix else {"name": self.names}
        is_usual = self.namespace == "default" and not self.is_group
        place = {"namespace": self.namespace} if self.namespace and not is_usual else {}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": which | place}

    @property
    def glob(self) -> str:
        return re.sub(r"\?+", "*", self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.glob}"


class Difference(NamedTuple):
    subject: Subject
    fact: Fact
    found: int  # the number of objects with that fact
    wanted: int


@dataclass
class Noise:
    """What varies from one clean run to the next."""

    drawn: set[tuple[str, str, int]] = field(default_factory=set)  # kinds, stems and lengths
    steady: set[Ref] = field(default_factory=set)  # whose names only look like those
    values: set[tuple[Subject, Path]] = field(default_factory=set)
    keys: set[tuple[Subject, Path]] = field(default_factory=set)  # maps, and lists with keys
    rate: float = 0  # of the busiest heartbeat, in writes a second
    has_panics: bool = False

    def learn(self, samples: Sequence[History]) -> None:
        """From runs of the same steps."""
        self.rate = max([self.rate, *(rate for each in samples for rate in each.rates.values())])
        self.has_panics |= any(death["kind"] == "Log" for each in samples for death in each.deaths)
        runs = Counter(ref for sample in samples for ref in sample.last)
        self.steady |= {ref for ref, count in runs.items() if count > 1}
        shapes = Counter(
            shape
            for sample in samples
            for shape in {_shape(ref) for ref in sample.last if runs[ref] == 1}
        )
        self.drawn |= {shape for shape, count in shapes.items() if count > 1}
        for subject, states in self._states(samples).items():
            values = [_by_path(facts) for facts in states if facts]
            for path in {path for each in values for path in each}:
                if len({frozenset(each[path]) for each in values if path in each}) > 1:
                    self.values.add((subject, path))
            branches = [{p[:n] for p in each for n in range(1, len(p) + 1)} for each in values]
            counts = Counter(branch for each in branches for branch in each)
            parents = Counter(
                parent for each in branches for parent in {b[:-1] for b in each if counts[b] == 1}
            )
            self.keys |= {(subject, parent) for parent, count in parents.items() if count > 1}

    def subject_of(self, change: Change) -> Subject:
        ref, obj, prefix = change.ref, change.latest, ""
        name = ref.name
        if patterns.has_generated_name(obj):
            prefix = dig(obj, "metadata", "generateName", default="")
            drawn = patterns.GENERATED_NAME.sub(lambda m: re.sub(r"\w", "?", m[0]), name)
            name = name[:-5] + "?????" if prefix else drawn
        # Only clean runs tell whether a short hash is of something that is drawn, such as a UID.
        if name == ref.name and ref not in self.steady and _shape(ref) in self.drawn:
            name = _shape(ref)[1].ljust(len(name), "?")
        return Subject(obj["apiVersion"], ref.kind, ref.namespace, name, prefix)

    def differences(self, seen: History, samples: Sequence[History]) -> Iterator[Difference]:
        """Each fact that the run has more often than any of the samples, or less often."""
        for subject, states in self._states([seen, *samples]).items():
            found, *others = (self._masked(subject, facts) for facts in states)
            for fact in sorted({*found}.union(*others), key=lambda f: (len(f.path), str(f))):
                least, most = (bound(each[fact] for each in others) for bound in (min, max))
                is_loose = any((subject, fact.path[:n]) in self.keys for n in range(len(fact.path)))
                # One more time stamp, such as that of the last error, says nothing by itself.
                is_free = is_loose or (fact.value == ANY and fact not in (EXISTS, TERMINATING))
                if found[fact] < least:
                    yield Difference(subject, fact, found[fact], least)
                elif found[fact] > most and not is_free:
                    yield Difference(subject, fact, found[fact], most)

    def unsteady(self, samples: Sequence[History]) -> Iterator[tuple[Subject, list[int]]]:
        """The subjects of which these runs have different numbers."""
        for subject, states in self._states(samples).items():
            if len({*(counts := [facts[EXISTS] for facts in states])}) > 1:
                yield subject, counts

    def _states(self, runs: Sequence[History]) -> dict[Subject, list[Facts]]:
        """Of each subject that an operator has written in any of the runs, its facts in each."""
        changes = {ref: change for run in runs for ref, change in run.first.items()}
        watched = {ref for run in runs for ref in (*run.written, *run.resources)}
        subjects = {ref: self.subject_of(change) for ref, change in sorted(changes.items())}
        states = {subjects[r]: [Facts() for _ in runs] for r in subjects if r in watched}
        reported = {w["resource"] for r in runs for w in r.writes if w["subresource"] == "status"}
        for ref, subject in subjects.items():
            has_status = is_custom(changes[ref].latest) or changes[ref].resource in reported
            for run, state in zip(runs, states.get(subject, ()), strict=False):
                if ref in run.alive:
                    facts: Iterable[Fact] = run.alive[ref].facts_after
                else:
                    facts = () if ref in run.last else changes[ref].facts_before
                state.update(f for f in facts if has_status or f.path[:1] != ("status",))
        return states

    def _masked(self, subject: Subject, facts: Facts) -> Facts:
        masked = Facts()
        for fact, count in facts.items():
            if (subject, fact.path) not in self.values:
                masked[fact] += count
            elif fact.path[-1] != EACH:
                masked[Fact(fact.path, ANY)] += count
        return masked


def _shape(ref: Ref) -> tuple[str, str, int]:
    return ref.kind, "".join(ref.name.rpartition("-")[:2]), len(ref.name)


def _by_path(facts: Facts) -> dict[Path, set[str]]:
    values = defaultdict(set)
    for fact in facts:
        values[fact.path].add(fact.value)
    return values
