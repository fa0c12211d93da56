"""Whether an object is as a pattern says, and where it is not.

Maps match as subsets, and lists as unordered subsets. `[]` and null mean empty or absent.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from devenv.errors import BadInput
from devenv.kube.difference import brief, field_path

SEARCH_SECONDS = 2  # and as much again for each million characters


class Mismatch(NamedTuple):
    path: str
    wanted: Any
    found: Any

    def __str__(self) -> str:
        found = "nothing" if self.found is None else brief(self.found, 300)
        return f"{self.path}: wanted {brief(self.wanted)}, found {found}"


def search(expression: str, text: str, *, by_line: bool = False) -> int | None:
    """Where a user's regular expression is first found. `re` could be stopped by no Ctrl-C."""
    import regex  # few commands need it

    seconds = SEARCH_SECONDS * (1 + len(text) / 1e6)
    try:
        found = regex.search(expression, text, regex.MULTILINE * by_line, timeout=seconds)
    except TimeoutError:
        raise BadInput(
            f"the regular expression {expression!r} took more than {seconds:.0f} s on one text.",
            "Simplify it: a repetition such as (a|aa)+ can take for ever.",
        ) from None
    return found.start() if found else None


def is_operation(pattern: Any) -> bool:
    return isinstance(pattern, dict) and any(key.startswith("$") for key in pattern)


def matches(pattern: Any, value: Any) -> bool:
    return next(mismatches(pattern, value), None) is None


def mismatches(pattern: Any, value: Any, path: str = "") -> Iterator[Mismatch]:
    if is_operation(pattern):
        is_met = all(_operation_holds(name, operand, value) for name, operand in pattern.items())
    elif isinstance(pattern, dict) and pattern and isinstance(value, dict | None):
        for key, inner in pattern.items():
            yield from mismatches(inner, (value or {}).get(key), field_path(path, key))
        return
    elif isinstance(pattern, list) and pattern and isinstance(value, list):
        yield from _list_mismatches(pattern, value, path)
        return
    elif pattern is None or pattern == []:
        is_met = value in (None, [], {}, "")
    else:
        is_met = isinstance(value, dict) if pattern == {} else _equal(pattern, value)
    if not is_met:
        yield Mismatch(path, pattern, value)


def _operation_holds(operator: str, operand: Any, value: Any) -> bool:
    """A field that is not set yet satisfies no comparison, and is no error."""
    match operator:
        case "$not":
            return not matches(operand, value)
        case "$exactly":
            return _equal(operand, value) or (value is None and operand in ([], {}))
        case "$set":  # devenv's own: see `scenario.matching`
            return value is not None
        case "$regex":
            return isinstance(value, str) and search(operand, value) is not None
        case _:
            is_number = {type(value), type(operand)} <= {int, float}
            return is_number and bool(value >= operand if operator == "$gte" else value <= operand)


def _equal(wanted: Any, found: Any) -> bool:
    """As JSON has it, where true is not 1."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return wanted.keys() == found.keys() and all(_equal(wanted[k], found[k]) for k in wanted)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and all(map(_equal, wanted, found))
    return bool(wanted == found) and isinstance(wanted, bool) == isinstance(found, bool)


def _list_mismatches(wanted: list[Any], items: list[Any], path: str) -> Iterator[Mismatch]:
    """Each wanted item needs an item of its own: a bipartite matching, by augmenting paths."""
    fitting = [[i for i, item in enumerate(items) if matches(each, item)] for each in wanted]
    taken_by: dict[int, int] = {}

    def seat(want: int, tried: set[int]) -> bool:
        for index in sorted(fitting[want], key=taken_by.__contains__):
            if index not in tried:
                tried.add(index)
                if index not in taken_by or seat(taken_by[index], tried):
                    taken_by[index] = want
                    return True
        return False

    for want, pattern in enumerate(wanted):
        if not seat(want, set()):
            yield Mismatch(f"{path}[]", pattern, items)
