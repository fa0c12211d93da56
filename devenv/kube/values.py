"""Trial values that a schema is likely to allow. The server has the last word on each."""

import itertools
import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rstr.xeger import Xeger

from devenv.kube.fields import schema_of
from devenv.kube.objects import Obj

MOST_SCALARS = 20
MOST_ADDITIONS = 20  # of the properties that an object lacks
FORMATS = {
    "bsonobjectid": ["507f1f77bcf86cd799439011"],
    "byte": ["YQ==", "Yg=="],
    "cidr": ["192.0.2.0/24", "198.51.100.0/24"],
    "date": ["2001-02-03", "2101-02-03"],
    "date-time": ["2001-02-03T04:05:06Z", "2101-02-03T04:05:06Z"],
    "duration": ["1s", "1h"],
    "email": ["a@example.com", "b@example.com"],
    "hostname": ["a.example.com", "b.example.com"],
    "ipv4": ["192.0.2.1", "192.0.2.2"],
    "ipv6": ["2001:db8::1", "2001:db8::2"],
    "mac": ["02:00:00:00:00:01", "02:00:00:00:00:02"],
    "uri": ["https://example.com/a", "https://example.com/b"],
    "uuid": ["00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"],
}
NEXT = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
    "bcdefghijklmnopqrstuvwxyzaBCDEFGHIJKLMNOPQRSTUVWXYZA1234567898",
)


def others(value: Any, schema: Obj) -> Iterator[Any]:
    """Values that differ from this one, and as little as they can. None is empty: that clears."""
    seen = {json.dumps(value, sort_keys=True), '""', "[]", "{}", "null"}
    default = [schema["default"]] if "default" in schema else []
    for other in itertools.chain(default, schema.get("enum") or _nearby(value, schema)):
        if (text := json.dumps(other, sort_keys=True)) not in seen:
            seen.add(text)
            yield other


def example(schema: Obj) -> Any:
    """A small value, for a field or an item that the sample lacks."""
    if given := [schema["default"]] if "default" in schema else schema.get("enum"):
        return given[0]
    match schema.get("type"):
        case "object":
            return {key: example(schema_of(key, schema)) for key in schema.get("required", [])}
        case "array":
            return [example(schema.get("items", {}))] * max(1, schema.get("minItems", 1))
        case "boolean":
            return True
        case "integer" | "number":
            return next(_numbers(0, schema), 0)
        case _:
            return next(_texts("a" * max(1, schema.get("minLength", 1)), schema), "a")


def _nearby(value: Any, schema: Obj) -> Iterator[Any]:
    match value:
        case None:
            yield example(schema)
        case bool():
            yield not value
        case int() | float():
            yield from _numbers(value, schema)
        case str():
            yield from itertools.islice(_texts(value, schema), MOST_SCALARS)
        case list():
            yield from _lists(value, schema.get("items", {}))
        case dict():
            yield from _objects(value, schema)


def _numbers(value: float, schema: Obj) -> Iterator[float]:
    step = schema.get("multipleOf", 1)
    low, high = schema.get("minimum", -(2**53)), schema.get("maximum", 2**53)
    limits = [schema[key] for key in ("minimum", "maximum") if key in schema]
    inside = [low + step, high - step, (low + high) / 2] if len(limits) == 2 else []
    literals = map(int, re.findall(r"\b\d{1,15}\b", _rules(schema)))
    for number in (value + step, value - step, value * 2, *limits, *inside, *literals):
        is_excluded = (number == low and schema.get("exclusiveMinimum")) or (
            number == high and schema.get("exclusiveMaximum")
        )
        if low <= number <= high and not is_excluded:
            yield number if schema.get("type") == "number" else int(number)


def _texts(value: str, schema: Obj) -> Iterator[str]:
    places = [found.start() for found in re.finditer(r"[A-Za-z0-9]", value)]
    digits = [place for place in places if value[place].isdigit()]
    candidates = itertools.chain(
        FORMATS.get(schema.get("format", ""), []),
        (
            value[:place] + value[place].translate(NEXT) + value[place + 1 :]
            for place in (*places[-1:], *places[:1], *digits[-1:])
        ),
        (f"{value}a", value[:-1]),
        re.findall(r"""['"]([\w./:-]+)['"]""", _rules(schema)),
        _matches(schema.get("pattern")),
    )
    return (text for text in candidates if _fits(text, schema))


def _matches(pattern: str | None) -> Iterator[str]:
    generator = Xeger(random.Random(0), star_plus_limit=8)  # the same table every time
    with suppress(re.error, KeyError, IndexError):  # Go's patterns are not all Python's
        for _ in range(8 if pattern else 0):
            yield generator.xeger(pattern or "")


def _fits(text: str, schema: Obj) -> bool:
    with suppress(re.error):
        if not re.search(schema.get("pattern", ""), text):
            return False
    return bool(schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", len(text)))


def _rules(schema: Obj) -> str:
    """A rule such as `self in ['a', 'b']` names the values that it allows."""
    return " ".join(each["rule"] for each in schema.get("x-kubernetes-validations", []))


def _lists(items: list[Any], schema: Obj) -> Iterator[list[Any]]:
    if not items:
        yield [example(schema)]
        return
    yield items[:-1]
    yield items[::-1]
    for other in others(items[-1], schema):
        yield [*items, other]
        yield [*items[:-1], other]
    for index, item in enumerate(items[:-1]):
        for other in others(item, schema):
            yield [*items[:index], other, *items[index + 1 :]]


def _objects(entries: Obj, schema: Obj) -> Iterator[Obj]:
    for key, value in entries.items():
        yield from (entries | {key: other} for other in others(value, schema_of(key, schema)))
        yield {name: entry for name, entry in entries.items() if name != key}
    lacking = [key for key in schema.get("properties", {}) if key not in entries]
    for key in lacking[:MOST_ADDITIONS]:
        yield entries | {key: example(schema_of(key, schema))}
    if "properties" not in schema:
        key, value = next(iter(entries.items()), ("", example(schema_of("", schema))))
        yield entries | {f"{key}a": value}
