"""Who has set which fields of an object, as the server records it. All is pure.

The server takes a field from its manager when anyone else changes or removes it, so an object's
metadata alone shows whether it is as its manager left it.
"""

import json
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from devenv.kube.objects import Obj, dig, without

# The managers of people's tools and scripts. Any other is taken for a controller.
PEOPLE = re.compile(
    r"kubectl|helm$|oc$|k9s|devenv/|curl|Python|python-|OpenAPI-Generator|node-fetch|Mozilla"
)


def entries_of(obj: Obj) -> list[Obj]:
    entries: list[Obj] = dig(obj, "metadata", "managedFields", default=[])
    return entries


def managers_of(obj: Obj) -> set[str]:
    return {entry.get("manager", "") for entry in entries_of(obj)}


def fields_of(obj: Obj, is_meant: Callable[[str], object]) -> Obj:
    """The fields of some managers, as one FieldsV1 tree."""
    return _united(
        entry.get("fieldsV1", {}) for entry in entries_of(obj) if is_meant(entry.get("manager", ""))
    )


def _united(trees: Iterable[Obj]) -> Obj:
    union: Obj = {}
    for tree in trees:
        for key, branch in tree.items():
            known = union.setdefault(key, branch)
            if known is not branch and (known or branch):  # `.` is a field that has fields too
                union[key] = _united([known or {".": {}}, branch or {".": {}}])
    return union


def fingerprint(obj: Obj, manager: str) -> str:
    """Of the fields that this manager has set."""
    return " ".join(sorted(map(_mark, _leaves(fields_of(obj, manager.__eq__)))))


def is_edited(obj: Obj, manager: str, earlier: str | None, excused: Collection[str] = ()) -> bool:
    """Whether a field of the `earlier` fingerprint was removed, or changed by a person.

    What a controller changes, such as a CA bundle or a number of replicas, is that controller's.
    So it is with the `excused` managers.
    """
    people = fields_of(obj, lambda other: other not in (manager, *excused) and PEOPLE.match(other))
    taken = set(map(_mark, {*_leaves(people)} - {*_leaves(fields_of(obj, manager.__eq__))}))
    if earlier is None:
        return bool(taken)
    marks, present = set(earlier.split()), map(_mark, _leaves(fields_of(obj, lambda anyone: True)))
    return bool(marks & taken or marks - set(present))


def united(obj: Obj, manager: str, managers: Collection[str], earlier: str = "") -> list[Obj]:
    """Its entries, as though `manager` had applied all that `managers` have written.

    So too the fields of the `earlier` fingerprint that people have since set by hand.
    """
    marks, own, entries = set(earlier.split()), [], []
    for entry in entries_of(obj):
        name, fields = entry.get("manager", ""), entry.get("fieldsV1", {})
        if name in managers:
            own.append((entry, fields))
            continue
        if is_by_hand(name) and (taken := _where(fields, lambda path: _mark(path) in marks)):
            own.append((entry, taken))
            entry = entry | {"fieldsV1": _where(fields, lambda path: _mark(path) not in marks)}
        entries += [entry] if entry.get("fieldsV1") else []
    if not own or [(e.get("manager"), e["operation"]) for e, _ in own] == [(manager, "Apply")]:
        return entries_of(obj)
    first = next((entry for entry, _ in own if entry.get("manager") == manager), own[0][0])
    one = without(first, "subresource") | {"manager": manager, "operation": "Apply"}
    entries.append(one | {"fieldsV1": _united(fields for _, fields in own)})
    return entries


def renamed(wanted: Any, live: Any, by_hand: Obj, earlier: set[str], path: str = "") -> set[str]:
    """The marks of list items that were `earlier` ours, and to which someone gave another key.

    The server takes such an item for a new one, so restoring ours would leave both.
    """
    marks: set[str] = set()
    for step, branch in by_hand.items():
        if isinstance(wanted, dict) and isinstance(live, dict):
            inner = wanted.get(step[2:]), live.get(step[2:])
            marks |= renamed(*inner, branch, earlier, f"{path}/{step}")
        elif isinstance(wanted, list) and isinstance(live, list) and step.startswith("k:"):
            key = json.loads(step[2:])
            theirs = _item(live, key) or {}
            if namesake := _item(wanted, key):
                marks |= renamed(namesake, theirs, branch, earlier, f"{path}/{step}")
                continue
            for ours in wanted:
                own_key = {name: ours.get(name, value) for name, value in key.items()}
                was_at = f"{path}/k:{json.dumps(own_key, separators=(',', ':'))}"
                is_alike = all(
                    (name in theirs or not value)
                    if isinstance(value, dict | list)
                    else theirs.get(name) == value
                    for name, value in without(ours, *key).items()
                )
                if is_alike and _mark(was_at) in earlier and not _item(live, own_key):
                    marks.update(map(_mark, _leaves({step: branch}, path)))
    return marks


def is_by_hand(manager: str) -> bool:
    return bool(PEOPLE.match(manager)) and not manager.startswith(("devenv/", "helm"))


def without_conceded(wanted: Obj, live: Obj, earlier: str) -> Obj:
    """Less the fields of the `earlier` fingerprint that controllers have since taken over."""
    marks = set(earlier.split()) - set(map(_mark, _leaves(fields_of(live, PEOPLE.match))))
    controlled = fields_of(live, lambda manager: not PEOPLE.match(manager))
    left: Obj = _without(wanted, _where(controlled, lambda path: _mark(path) in marks))
    return left


def merge_patch(wanted: Obj, live: Obj, own: Obj, others: Obj, *, is_top: bool = True) -> Obj:
    """What `kubectl apply` would send, with our `own` fields in place of its annotation."""
    # Defaults belong to nobody, and those of a union's former `type` do not suit its new one.
    is_retyped = not is_top and wanted.get("type", live.get("type")) != live.get("type")
    patch = dict(wanted)
    for key, value in live.items():
        field = f"f:{key}"
        mine, theirs = own.get(field), others.get(field)
        inside = wanted.get(key, {} if mine and theirs else None)
        if isinstance(value, dict) and isinstance(inside, dict):
            # A map that is owned whole lists no key.
            mine = {f"f:{inner}": {} for inner in value} if mine == {} else mine or {}
            patch[key] = merge_patch(inside, value, mine, theirs or {}, is_top=False)
        if key not in patch and theirs is None and (mine is not None or is_retyped):
            patch[key] = None
    return patch


def without_shared_lists(patch: Obj, others: Obj) -> Obj:
    """A merge patch replaces a list whole, and with it the items that others have added."""
    return {
        key: without_shared_lists(value, theirs) if isinstance(value, dict) else value
        for key, value in patch.items()
        for theirs in [others.get(f"f:{key}", {})]
        if not (isinstance(value, list) and value and theirs)
    }


def _without(value: Any, tree: Obj) -> Any:
    if isinstance(value, dict):
        branches = {key: tree.get(f"f:{key}") for key in value}
        return {
            key: _without(value[key], branch) if branch else value[key]
            for key, branch in branches.items()
            if branch != {}
        }
    for selector, branch in tree.items() if isinstance(value, list) else ():
        if selector.startswith("k:") and branch:
            meant = _item(value, json.loads(selector[2:]))
            value = [_without(item, branch) if item is meant else item for item in value]
    return value


def _item(items: list[Obj], key: Obj) -> Obj | None:
    """A part of the key that an item leaves out has its default."""
    return next((each for each in items if all(each.get(k, v) == v for k, v in key.items())), None)


def _mark(path: str) -> str:
    # A Secret's stringData is stored, and edited, as its data.
    return f"{zlib.crc32(path.replace('/f:stringData/', '/f:data/', 1).encode()):x}"


def _leaves(tree: Obj, parent: str = "") -> Iterator[str]:
    for key, branch in tree.items():
        path = parent if key == "." else f"{parent}/{key}"
        yield from _leaves(branch, path) if branch else [path]


def _where(tree: Obj, is_meant: Callable[[str], bool], parent: str = "") -> Obj:
    found = {}
    for key, branch in tree.items():
        path = parent if key == "." else f"{parent}/{key}"
        if (inside := _where(branch, is_meant, path)) or (not branch and is_meant(path)):
            found[key] = inside
    return found
