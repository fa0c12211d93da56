"""What differs between two objects, field by field."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# The keys by which Kubernetes' own lists tell their items apart.
ITEM_KEYS = ("name", "type", "nodeName")


class FieldChange(NamedTuple):
    """None stands for an absent field."""

    path: str
    before: Any
    after: Any

    def __str__(self) -> str:
        if self.before is None:
            return f"+ {self.path}: {brief(self.after)}"
        if self.after is None:
            return f"- {self.path}: {brief(self.before)}"
        return f"~ {self.path}: {brief(self.before)} -> {brief(self.after)}"


def brief(value: Any, width: int = 160) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= width else text[: width - 1] + "…"


def field_changes(before: Any, after: Any, path: str = "") -> Iterator[FieldChange]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from field_changes(before.get(key), after.get(key), field_path(path, key))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_changes(before, after, path)
    else:
        yield FieldChange(path, before, after)


def field_path(parent: str, key: str) -> str:
    if not re.fullmatch(r"[\w$-]+", key):
        return f"{parent}[{json.dumps(key, ensure_ascii=False)}]"
    return f"{parent}.{key}" if parent else key


def _list_changes(before: list[Any], after: list[Any], path: str) -> Iterator[FieldChange]:
    for key in ITEM_KEYS:
        old, new = _keyed(before, key), _keyed(after, key)
        if old is not None and new is not None and old != new:
            for item in old | new:
                yield from field_changes(old.get(item), new.get(item), f"{path}[{key}={item}]")
            return
    old, new = ({json.dumps(item, sort_keys=True): item for item in v} for v in (before, after))
    changes = [FieldChange(f"{path}[]", old[item], None) for item in old if item not in new]
    changes += [FieldChange(f"{path}[]", None, new[item]) for item in new if item not in old]
    yield from changes or [FieldChange(path, before, after)]  # only order or repeats differ


def _keyed(items: list[Any], key: str) -> dict[str, Any] | None:
    """The items by `key`, if it tells them all apart."""
    keyed = {str(item[key]): item for item in items if isinstance(item, dict) and key in item}
    return keyed if len(keyed) == len(items) else None
