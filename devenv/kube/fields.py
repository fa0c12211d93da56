"""The fields of an object, and copies of it with one field changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from devenv.kube.difference import field_path
from devenv.kube.objects import Obj

ABSENT: Final = object()  # unlike None, which a nullable field may hold
IDENTITY = ("apiVersion", "kind", "metadata")


@dataclass(frozen=True)
class Item:
    """An item of a list of type `map`, which the server tells from the others by its keys."""

    keys: tuple[tuple[str, Any], ...]

    def matches(self, item: Obj) -> bool:
        return all(item.get(key) == value for key, value in self.keys)


Path = tuple[str | Item, ...]


@dataclass(frozen=True)
class Field:
    path: Path
    schema: Obj
    value: Any
    parent: "Field | None" = None

    def lineage(self) -> Iterator["Field"]:
        """Itself, and then each field around it."""
        field = self
        while field.parent:
            yield field
            field = field.parent

    def __str__(self) -> str:
        return spelt(self.path)


def fields_of(obj: Obj, schema: Obj) -> Iterator[Field]:
    """Those worth a row: `spec`, `status` and list items are no more than their own fields."""
    body = {key: value for key, value in obj.items() if key not in IDENTITY}
    for field in _within(Field((), schema, body)):
        is_section = field.path in (("spec",), ("status",)) and isinstance(field.value, dict)
        if not is_section and not isinstance(field.path[-1], Item):
            yield field


def schema_of(key: str, parent: Obj) -> Obj:
    """Empty where the schema keeps unknown fields."""
    found = parent.get("properties", {}).get(key, parent.get("additionalProperties"))
    return found if isinstance(found, dict) else {}


def spelt(path: Path) -> str:
    """As differences are printed, and as `capture` and `accept` take it."""
    text = ""
    for step in path:
        if isinstance(step, str):
            text = field_path(text, step)
        elif step.keys:
            text += f"[{','.join(f'{key}={value}' for key, value in step.keys)}]"
    return text


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        if isinstance(step, Item):
            value = next(filter(step.matches, value if isinstance(value, list) else []), ABSENT)
        else:
            value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def changed(value: Any, path: Path, new: Any) -> Any:
    """A copy with `new` at a path that exists. ABSENT removes what is there."""
    if not path:
        return new
    step, rest = path[0], path[1:]
    if isinstance(step, Item):
        items = (changed(item, rest, new) if step.matches(item) else item for item in value)
        return [item for item in items if item is not ABSENT]
    entries = value | {step: changed(value[step], rest, new)}
    return {key: entry for key, entry in entries.items() if entry is not ABSENT}


def _within(parent: Field) -> Iterator[Field]:
    for step, schema, value in _children(parent):
        field = Field((*parent.path, step), schema, value, parent)
        yield field
        yield from _within(field)


def _children(field: Field) -> Iterator[tuple[str | Item, Obj, Any]]:
    """Only in a list with keys has an item a past, so any other list is one field."""
    if isinstance(field.value, dict):
        last = field.path[-1] if field.path else None
        keys = dict(last.keys) if isinstance(last, Item) else {}  # other keys, another item
        for key, value in field.value.items():
            if key not in keys:
                yield key, schema_of(key, field.schema), value
    elif names := field.schema.get("x-kubernetes-list-map-keys"):
        for item in field.value or []:
            yield Item(tuple((name, item.get(name)) for name in names)), field.schema["items"], item
