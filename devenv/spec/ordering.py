"""Which components wait for which."""

import graphlib
from collections.abc import Collection, Iterable, Mapping, Sequence

Needs = Mapping[str, Sequence[str] | None]  # in the file's order; None where `needs` is left out


def prerequisites(needs: Needs) -> dict[str, list[str]]:
    """Without `needs`, a component waits for all that stand above it."""
    waits: dict[str, list[str]] = {}
    above: list[str] = []  # those that the last such component does not already wait for
    for name, named in needs.items():
        waits[name] = list(above if named is None else named)
        above = [name] if named is None else [*above, name]
    return waits


def cycle(needs: Needs) -> list[str]:
    """Components of which each waits for the next, the last being the first; or nothing."""
    try:
        graphlib.TopologicalSorter(prerequisites(needs)).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def among(needs: Needs, enabled: Sequence[str]) -> dict[str, list[str]]:
    """The prerequisites of the enabled components. One that is switched off counts as met."""
    return prerequisites(
        {
            name: None if named is None else [other for other in named if other in enabled]
            for name, named in needs.items()
            if name in enabled
        }
    )


def in_turn(waits: Mapping[str, Sequence[str]]) -> list[str]:
    """As in the file, but that each comes after those that it waits for."""
    placed: dict[str, None] = {}
    unplaced = [*reversed([*waits])]
    while unplaced:
        if needed := [name for name in waits[unplaced[-1]] if name not in placed]:
            unplaced += reversed(needed)
        else:
            placed[unplaced.pop()] = None
    return [*placed]


def ancestors(waits: Mapping[str, Sequence[str]], names: Iterable[str]) -> set[str]:
    """These components, and all that they wait for, however indirectly."""
    found: set[str] = set()
    unvisited = list(names)
    while unvisited:
        if (name := unvisited.pop()) not in found:
            found.add(name)
            unvisited += waits.get(name, [])
    return found


def foundation(waits: Mapping[str, Sequence[str]], barred: Collection[str]) -> set[str]:
    """The most components, with none of the barred, that all the others wait for.

    So the install can pause after them, and nothing starts later than it could have.
    """
    found = set(waits) - set(barred)
    while True:
        awaited = [ancestors(waits, waits[name]) for name in waits if name not in found]
        if found == (found := found.intersection(*awaited)):
            return found


def descendants(waits: Mapping[str, Sequence[str]], names: Iterable[str]) -> set[str]:
    """These components, and all that wait for them, however indirectly."""
    awaited_by: dict[str, list[str]] = {}
    for name, needs in waits.items():
        for needed in needs:
            awaited_by.setdefault(needed, []).append(name)
    return ancestors(awaited_by, names)
