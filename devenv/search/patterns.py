"""From what was seen in one run to a short pattern that holds in the next. All is pure."""

import re
from typing import Any

from devenv.kube.matching import is_operation, matches
from devenv.kube.objects import Obj, dig, labels_of, name_of, namespace_of, without
from devenv.kube.snapshot import HEARTBEATS, NOISY_ANNOTATIONS, NOISY_METADATA

TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?")
UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Kubernetes draws the ends of generated names, and spells its hashes, from these.
RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
VOLATILE_TEXT = re.compile(
    rf"{TIME.pattern}|{UID.pattern}|\b[0-9a-f]{{16,}}\b|-{RANDOM}{{8,10}}\b|\((?:hidden|unknown\))"
    r"|\b\d{1,3}(?:\.\d{1,3}){3}\b|^\d{10,}$"
)
VOLATILE_KEYS = {
    *(*HEARTBEATS, *NOISY_ANNOTATIONS, *NOISY_METADATA),
    *("caBundle", "generateName", "nodePort", "observedGeneration", "ownerReferences", "uid"),
    *("controller-revision-hash", "pod-template-generation", "pod-template-hash"),
    "deployment.kubernetes.io/revision",
}
# A Job of a CronJob is named after its minute, and a ReplicaSet after its template's hash.
GENERATED_NAME = re.compile(rf"{UID.pattern}|-(?:\d{{8,}}|{RANDOM}{{8,10}}|[0-9a-f]{{8,}})\b")
# Labels that tell no objects apart, or that the next release changes.
IDLE_LABELS = (
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/version",
    "batch.kubernetes.io/job-name",
    "helm.sh/chart",
)
CONDITION_KEYS = ("type", "status", "reason")
LONGEST_TEXT = 80
UNKNOWN = "(unknown)"  # in place of a value of which no pattern is to speak


def has_generated_name(obj: Obj) -> bool:
    name, prefix = name_of(obj), dig(obj, "metadata", "generateName")
    # A StatefulSet's pods have a generateName too, but end in their ordinal.
    is_drawn = prefix and re.fullmatch(rf"{re.escape(prefix[:58])}.*{RANDOM}{{5}}", name)
    has_hash = dig(obj, "metadata", "ownerReferences") and re.search(r"-[0-9a-f]{5,}$", name)
    return bool(is_drawn if prefix else has_hash or GENERATED_NAME.search(name))


def reference(obj: Obj) -> Obj:
    """The object by its name, as a step selects it."""
    metadata = {"name": name_of(obj)} | _placed(obj)
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}


def identity(obj: Obj) -> Obj:
    return likeness(obj) if has_generated_name(obj) else reference(obj)


def likeness(obj: Obj) -> Obj:
    """It and its like, without its name: by labels, or else by owner."""
    labels = {k: v for k, v in (stable(labels_of(obj)) or {}).items() if not _is_drawn(v, obj)}
    labels = without(labels, *IDLE_LABELS) or labels
    owners = dig(obj, "metadata", "ownerReferences", default=[])[:1]
    owners = [stable({key: each.get(key) for key in ("kind", "name")}) for each in owners]
    which = {"labels": labels} if labels else {"ownerReferences": owners} if owners else {}
    if not which and (prefix := stable(dig(obj, "metadata", "generateName"))):
        which = {"generateName": prefix}
    return reference(obj) | {"metadata": _placed(obj) | which}


def stable(value: Any) -> Any:
    """Without what would differ in another run, or is too long to read. None if nothing is left."""
    if isinstance(value, dict):
        keys = CONDITION_KEYS if {"type", "status"} <= value.keys() else value
        inner = {key: stable(value.get(key)) for key in keys if _is_stable_key(key)}
        return {key: item for key, item in inner.items() if item is not None} or None
    if isinstance(value, list):
        return [item for item in map(stable, value) if item is not None] or None
    if isinstance(value, str) and (len(value) > LONGEST_TEXT or VOLATILE_TEXT.search(value)):
        return None
    return value


def changed(before: Any, after: Any) -> Any:
    """A pattern of the stable difference, which `after` matches. Empty if there is none."""
    if isinstance(before, dict | None) and isinstance(after, dict | None):
        before, after = before or {}, after or {}
        pattern: Obj = {}
        for key in filter(_is_stable_key, before | after):
            old, new = before.get(key), after.get(key)
            if new is None and not isinstance(old, dict | list):
                pattern |= {key: None} if stable(old) is not None else {}
            elif old != new and (inner := changed(old, new)) != {}:
                pattern[key] = inner
        return pattern
    if isinstance(before, list | None) and isinstance(after, list | None):
        old, new = stable(before) or [], stable(after) or []
        if added := [item for item in new if item not in old]:
            return added
        gone = [item for item in old if not matches([item], after)]
        return {"$not": gone[:1]} if gone else {}
    return {} if before == after or (kept := stable(after)) is None else kept


def shortened(pattern: Any, most: int) -> Any:
    """With no more than about this many values: the first ones, and each list's item whole."""
    if isinstance(pattern, list):
        return pattern[:1] + [p for n, p in enumerate(pattern[1:], 2) if size(pattern[:n]) <= most]
    if not isinstance(pattern, dict) or is_operation(pattern):
        return pattern
    kept: Obj = {}
    for key in sorted(pattern, key=lambda key: size(pattern[key]) > most):
        inner = shortened(pattern[key], left := most - size(kept))
        if left > 0 and size(inner) <= max(left, len(CONDITION_KEYS)):
            kept[key] = inner
    return {key: kept[key] for key in pattern if kept.get(key, {}) != {}}


def borne_out(pattern: Any, value: Any) -> Any:
    """The part of a pattern that a value matches. Empty if there is none."""
    if matches(pattern, value):
        return pattern
    if isinstance(pattern, dict) and not is_operation(pattern):
        parts = {key: borne_out(inner, dig(value, key)) for key, inner in pattern.items()}
        return {key: part for key, part in parts.items() if part != {}}
    if isinstance(pattern, list):
        kept: list[Any] = []
        for item in pattern:
            kept += [item] * matches([*kept, item], value)
        return kept or {}
    return {}


def size(value: Any) -> int:
    """The number of scalars in it."""
    if isinstance(value, dict | list):
        return sum(map(size, value.values() if isinstance(value, dict) else value))
    return 1


def joined(which: Obj, body: Obj) -> Obj:
    """An identity, and what is said of it."""
    metadata = which["metadata"] | body.get("metadata", {})
    if "labels" in which["metadata"]:
        metadata["labels"] = which["metadata"]["labels"] | metadata["labels"]
    whole = which | {"metadata": metadata} | without(body, "apiVersion", "kind", "metadata")
    return whole if metadata else without(whole, "metadata")


def _placed(obj: Obj) -> Obj:
    """A name without a namespace means the one in default."""
    return {"namespace": namespace_of(obj)} if namespace_of(obj) not in ("", "default") else {}


def _is_stable_key(key: str) -> bool:
    return not (key in VOLATILE_KEYS or key.startswith("$") or VOLATILE_TEXT.search(key))


def _is_drawn(label: str, obj: Obj) -> bool:
    return label == name_of(obj) or bool(GENERATED_NAME.search(label))
