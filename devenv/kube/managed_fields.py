"""Who has set which fields of an object, as the server records it. All is pure.

The server takes a field from its manager when anyone else changes or removes it, so an object's
metadata alone shows whether it is as its manager left it.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator

from devenv.kube.objects import Obj, dig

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
    """Of the fields that this manager alone has set."""
    own, others = fields_of(obj, manager.__eq__), fields_of(obj, manager.__ne__)
    return " ".join(sorted(_marks(own) - _marks(others)))


def is_edited(obj: Obj, manager: str, earlier: str | None) -> bool:
    """Whether a field of the `earlier` fingerprint was removed, or changed by a person.

    What a controller changes, such as a CA bundle or a number of replicas, is that controller's.
    """
    by_people = _marks(fields_of(obj, lambda other: other != manager and PEOPLE.match(other)))
    if earlier is None:
        return bool(by_people)
    marks = set(earlier.split())
    return bool(marks & by_people or marks - _marks(fields_of(obj, lambda anyone: True)))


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


def _marks(tree: Obj) -> set[str]:
    # A Secret's stringData is stored, and edited, as its data.
    paths = (path.replace("/f:stringData/", "/f:data/", 1) for path in _leaves(tree, ""))
    return {f"{zlib.crc32(path.encode()):x}" for path in paths}


def _leaves(tree: Obj, parent: str) -> Iterator[str]:
    for key, branch in tree.items():
        path = parent if key == "." else f"{parent}/{key}"
        yield from _leaves(branch, path) if branch else [path]
