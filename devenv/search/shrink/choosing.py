"""What to remove next, and how often to try it. Pure.

This is probabilistic delta debugging (Wang et al., ESEC/FSE 2021): each part has a chance of being
needed, a trial removes the group that promises the most, and a failure raises that group's chances.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from devenv.spec.documents import Location

DOUBTFUL = 0.5
RISK = 0.03  # of keeping a part only because the bug did not show
MOST_TRIES = 30


class Level(IntEnum):
    """Large things go first."""

    STEP, COMPONENT, NODE, OBJECT, FIELD = range(5)


@dataclass(frozen=True, eq=False)
class Part:
    """Something that a scenario may be able to do without."""

    level: Level
    places: tuple[Location, ...]  # several, for a field that steps repeat
    chance: float  # that it is needed
    takes: frozenset[Location] = frozenset()  # what cannot stay without it
    serves: frozenset[Location] = frozenset()  # it stays for as long as any of these does
    names: frozenset[str] = frozenset()  # of the objects that it is about
    mentions: frozenset[str] = frozenset()  # words that may name other objects


def is_within(place: Location, places: Collection[Location]) -> bool:
    return any(place[:length] in places for length in range(1, len(place) + 1))


class Search:
    """It ends when each part is removed, or has been found needed by itself."""

    def __init__(self, parts: Iterable[Part], removed: frozenset[Location] = frozenset()) -> None:
        self.removed = removed
        self._chances = {part: part.chance for part in parts}
        self._needed_by: dict[Part, Location] = {}  # the step that broke without it
        self._forget_removed()

    def next_group(self) -> list[Part]:
        """Empty at the end."""
        undecided = self._undecided()
        level = min((part.level for part in undecided), default=None)
        places = {place for part in undecided for place in part.places}
        outermost = [
            part
            for part in undecided
            if part.level == level and not is_within(part.places[0][:-1], places)
        ]
        group: list[Part] = []
        for part in sorted(outermost, key=self._chances.__getitem__):
            if (len(group) + 1) * (1 - self._chances[part]) <= len(group):
                break  # it would lower the number of parts that the trial can expect to remove
            group.append(part)
        return group

    def without(self, group: Iterable[Part]) -> frozenset[Location]:
        return self.removed.union(*({*part.places, *part.takes} for part in group))

    def undecided_at(self, place: Location | None) -> Part | None:
        return next((part for part in self._undecided() if place in part.places), None)

    def could_go(self, group: Sequence[Part]) -> None:
        self.removed = self.without(group)
        self._forget_removed()
        freed = frozenset[str]().union(*(part.mentions for part in group))
        for part, chance in self._chances.items():
            if chance == 1 and (part.names & freed or self._needed_by.get(part) in self.removed):
                self._chances[part] = DOUBTFUL
                self._needed_by.pop(part, None)

    def could_not_go(self, group: Sequence[Part], broken: Location | None = None) -> None:
        if len(group) == 1:
            self.keep(group)
            if broken:
                self._needed_by[group[0]] = broken
            return
        some_is_needed = 1 - math.prod(1 - self._chances[part] for part in group)
        for part in group:
            self._chances[part] = min(self._chances[part] / some_is_needed, 0.99)

    def keep(self, parts: Iterable[Part]) -> None:
        self._chances |= {part: 1 for part in parts if part in self._chances}

    def _undecided(self) -> list[Part]:
        return [p for p, chance in self._chances.items() if chance < 1 and p.serves <= self.removed]

    def _forget_removed(self) -> None:
        self._chances = {
            part: chance
            for part, chance in self._chances.items()
            if not all(is_within(place, self.removed) for place in part.places)
        }


def tries(hits: int, runs: int) -> int:
    """How many runs without the bug show that it is gone, if it showed in `hits` of `runs`."""
    if hits == runs:
        return 1
    rate = hits / (runs + 1)  # on the low side, since the sample is small
    return min(MOST_TRIES, math.ceil(math.log(RISK) / math.log(1 - rate)))
