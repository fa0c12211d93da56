"""An object as a set of facts, each of which a pattern can ask about. All is pure.

Order means nothing here: a list's items are told apart by a key, or else are facts as they stand.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from devenv.kube import built_in
from devenv.kube.difference import ITEM_KEYS
from devenv.kube.fields import Item, Path
from devenv.kube.objects import Obj, without
from devenv.search.patterns import TIME, UID, VOLATILE_KEYS

EACH = Item(())  # of a list whose items have no key
ANY = "*"  # a value that is there, but is another in each run
HIDDEN = "(hidden"
KEPT_METADATA = ("labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp")
# What Kubernetes hands out, and what tells how a condition came about rather than what it is.
DRAWN_KEYS = VOLATILE_KEYS - {"observedGeneration", "ownerReferences"} | {
    *("clusterIP", "clusterIPs", "healthCheckNodePort", "timeAdded", "volumeName"),
    *("controller-uid", "batch.kubernetes.io/controller-uid", "volume.kubernetes.io/selected-node"),
}
CONDITION_WORDS = ("message", "reason")
DRAWN_TEXT = re.compile(f"{TIME.pattern}|{UID.pattern}")
WORD = re.compile(r"(?!true$|false$)[A-Za-z][\w./-]*")


class Fact(NamedTuple):
    path: Path
    value: str  # as JSON, or ANY

    @property
    def is_told(self) -> bool:
        """Whether its value may be written down."""
        return self.value != ANY and HIDDEN not in self.value


EXISTS = Fact((), ANY)
TERMINATING = Fact(("metadata", "deletionTimestamp"), ANY)


def is_custom(obj: Obj) -> bool:
    return not built_in.is_built_in(obj["apiVersion"])


def facts_of(obj: Obj | None) -> frozenset[Fact]:
    if obj is None:
        return frozenset()
    metadata = {key: obj["metadata"].get(key) for key in KEPT_METADATA}
    body = without(obj, "apiVersion", "kind") | {"metadata": metadata}
    return frozenset([EXISTS, *_within(_undrawn(body), ())])


def pattern_of(fact: Fact, value: Any = None) -> Obj:
    """What an object with that fact matches. `value` stands in for one that is not told."""
    pattern = json.loads(fact.value) if fact.is_told else value or {"$not": None}
    for step in reversed(fact.path):
        if isinstance(step, Item):
            pattern = [dict(step.keys) | pattern if step.keys else pattern]
        else:
            pattern = {step: pattern}
    return pattern if fact.path else {}


def shown(value: Any, width: int) -> str:
    """For a sentence, so with no quotes that it can do without."""
    text = json.dumps(value, ensure_ascii=False)
    text = re.sub(r'"((?:[^"\\]|\\.)*)"', lambda m: m[1] if WORD.fullmatch(m[1]) else m[0], text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-width // 2 :]}"


def _undrawn(value: Any) -> Any:
    if isinstance(value, dict):
        words = CONDITION_WORDS if {"type", "status"} <= value.keys() else ()
        return {
            key: _undrawn(item)
            for key, item in without(value, *words).items()
            if key not in DRAWN_KEYS and _can_be_matched(key)
        }
    return [*map(_undrawn, value)] if isinstance(value, list) else value


def _can_be_matched(key: str) -> bool:
    is_operator = key.startswith("$") and not key.startswith("${")
    return not (is_operator or HIDDEN in key or DRAWN_TEXT.search(key))


def _within(value: Any, path: Path) -> Iterator[Fact]:
    """An empty value is as good as none."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _within(inner, (*path, key))
    elif isinstance(value, list):
        key = next((key for key in ITEM_KEYS if _tells_apart(key, value)), None)
        for item in value:
            if key:
                yield from _within(item, (*path, Item(((key, item[key]),))))
            else:
                yield _fact((*path, EACH), item)
    elif value not in (None, ""):
        yield _fact(path, value)


def _fact(path: Path, value: Any) -> Fact:
    text = json.dumps(value, sort_keys=True, ensure_ascii=False)
    return Fact(path, ANY if DRAWN_TEXT.search(text) else text)


def _tells_apart(key: str, items: list[Any]) -> bool:
    names = [item.get(key) if isinstance(item, dict) else None for item in items]
    is_plain = all(isinstance(name, str) and name and _can_be_matched(name) for name in names)
    return is_plain and len(set(names)) == len(items)
