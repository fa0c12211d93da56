"""What a step may write to select and to match objects. Each check raises ValueError."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, WithJsonSchema

from devenv.kube.matching import is_operation, matches
from devenv.kube.objects import Obj
from devenv.spec.problems import suggestion
from devenv.spec.scalars import resolve, typed

OPERATORS = ("$exactly", "$not", "$regex", "$gte", "$lte")
ITEM = "[]"  # in a path
TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
}
OPERAND_TYPES = {"$regex": "string", "$gte": "number", "$lte": "number"}
ADVICE = {
    "object": "is a map; give keys and values",
    "array": "is a list; put its items in [ ]",
    "string": "is text; quote its value, or use $regex",
    "boolean": "is true or false, without quotes",
    "number": "is a number, without quotes",
}
# A key, `["a key"]`, `[0]` or `[key=value]`, as differences are printed.
PATH_PART = re.compile(r"""\.?([\w$-]+)|\["([^"]*)"\]|\[(\d+)\]|\[(\w+)=([^\]]*)\]""")
MANY = 10**9


class Field(NamedTuple):
    """A place that a pattern speaks of."""

    path: tuple[str, ...]
    type: str  # what the pattern takes it for; empty if anything
    value: Any = None  # the scalar that it is compared with
    is_negated: bool = False


def fields_of(pattern: Any, path: tuple[str, ...] = (), negated: bool = False) -> Iterator[Field]:
    if is_operation(pattern):
        for operator, operand in pattern.items():
            if operator in OPERAND_TYPES:
                yield Field(path, OPERAND_TYPES[operator], None, negated)
            else:
                yield from fields_of(operand, path, negated != (operator == "$not"))
        return
    scalar = None if isinstance(pattern, dict | list) else pattern
    yield Field(
        path, "" if pattern in (None, []) else TYPES.get(type(pattern), ""), scalar, negated
    )
    if isinstance(pattern, list):
        for item in pattern:
            yield from fields_of(item, (*path, ITEM), negated)
    elif isinstance(pattern, dict):
        for key, inner in pattern.items():
            yield from fields_of(inner, (*path, key), negated)


def is_positive(pattern: Any) -> bool:
    """Whether it asks only for what is there: for no absence, no zero and no exception."""
    return all(
        field.is_negated if not field.type else not field.is_negated and field.value not in (0, "")
        for field in fields_of(pattern)
    )


def is_to_be_captured(value: Any) -> bool:
    """A file is checked with each captured variable standing for itself."""
    return isinstance(value, str) and bool(re.fullmatch(r"\$\{[\w-]+\}", value))


def allows_none(count: Any) -> bool:
    return matches(count, 0)


def has_limit(count: Any) -> bool:
    return not matches(count, MANY)


def count_text(count: Any) -> str:
    if not isinstance(count, dict):
        return f"exactly {count}"
    words = {"$gte": "at least", "$lte": "at most", "$not": "not", "$exactly": "exactly"}
    return " and ".join(f"{words[operator]} {json.dumps(n)}" for operator, n in count.items())


def _count(written: Any) -> Any:
    if (count := _number(typed(written))) is None or is_to_be_captured(count):
        return count
    fields = list(fields_of(check_operators(count)))
    if any(f.type != "number" and not is_to_be_captured(f.value) for f in fields):
        raise ValueError("give a whole number, or operators such as {$gte: 2}")
    bounds = [int(n) for n in re.findall(r"\d+", str(count))]
    outcomes = {matches(count, max(0, n + step)) for n in (0, *bounds) for step in (-1, 0, 1)}
    if len(outcomes) == 1 and "${" not in str(count):
        raise ValueError(f"{'every' if True in outcomes else 'no'} number of objects is that many")
    return count


def _number(value: Any) -> Any:
    """What a command printed is text."""
    is_digits = isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value)
    return resolve(value) if is_digits else value


Count = Annotated[Any, BeforeValidator(_count), WithJsonSchema({"type": ["integer", "object"]})]


def check_path(path: str) -> str:
    if not path or PATH_PART.sub("", path):
        raise ValueError('write a path such as status.conditions[type=Ready].reason or data["a.b"]')
    return path


def value_at(value: Any, path: str) -> Any:
    for part in PATH_PART.finditer(path):
        plain, quoted, index, key, wanted = part.groups()
        items = value if isinstance(value, list) else []
        if index:
            value = items[int(index)] if int(index) < len(items) else None
        elif key:
            named = (item for item in items if isinstance(item, dict))
            value = next((item for item in named if str(item.get(key)) == wanted), None)
        else:
            value = value.get(plain or quoted) if isinstance(value, dict) else None
    return value


def pattern_of(path: str) -> Any:
    """A pattern that speaks of the same field."""
    pattern: Any = None
    for part in reversed([*PATH_PART.finditer(path)]):
        pattern = {part[1] or part[2]: pattern} if part[1] or part[2] else [pattern]
    return pattern


def check_stored(selection: Obj) -> Obj:
    if selection["apiVersion"] == "devenv/v1":
        raise ValueError(f"a {selection['kind']} can only be expected")
    return selection


def check_selection(selection: Obj) -> Obj:
    for key in ("apiVersion", "kind"):
        if not (isinstance(selection.get(key), str) and selection[key]):
            raise ValueError(f"give {key}, as in {{apiVersion: v1, kind: Pod}}")
    if not isinstance(selection.get("metadata", {}), dict):
        raise ValueError("metadata must be keys and values")
    for key in ("name", "namespace"):  # as from an empty variable; it would select everything
        if selection.get("metadata", {}).get(key, "given") in ("", None):
            raise ValueError(f"metadata.{key} is empty; give one, or leave the key out")
    return selection


def check_only_selects(selection: Obj) -> Obj:
    """Ignoring another field would delete more than was meant."""
    extra = selection.keys() - {"apiVersion", "kind", "metadata"}
    extra |= selection.get("metadata", {}).keys() - {"name", "namespace", "labels"}
    if extra:
        raise ValueError(f"delete selects by name, namespace and labels, not by {min(extra)}")
    if not selection.get("metadata", {}).get("labels", "given"):
        raise ValueError("metadata.labels is empty; give some, or leave the key out")
    return selection


def check_operators(pattern: Any) -> Any:
    if is_operation(pattern):
        for operator in pattern:
            if operator in ("$gte", "$lte"):
                pattern[operator] = _number(pattern[operator])
            _check_operator(operator, pattern[operator])
        least, most = pattern.get("$gte"), pattern.get("$lte")
        if {type(least), type(most)} <= {int, float} and least > most:
            raise ValueError(f"no number is at least {least} and at most {most}")
    elif isinstance(pattern, dict | list):
        for inner in pattern.values() if isinstance(pattern, dict) else pattern:
            check_operators(inner)
    return pattern


def _check_operator(operator: str, operand: Any) -> None:
    if not operator.startswith("$"):
        raise ValueError(f"the field {operator!r} cannot stand beside an operator")
    if operator not in OPERATORS:
        raise ValueError(f"unknown operator {operator}; {suggestion(operator, OPERATORS)}")
    if operator == "$not":
        check_operators(operand)
    elif operator in ("$gte", "$lte"):
        if type(operand) not in (int, float) and not is_to_be_captured(operand):
            raise ValueError(f"{operator} takes a number")
    elif operator == "$regex":
        try:
            re.compile(operand)
        except (re.error, TypeError) as error:
            raise ValueError(f"$regex takes a regular expression: {error}") from None
