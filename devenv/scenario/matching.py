"""Matching an object by what it means, where the server stores it otherwise.

Zeros are left out, quantities are respelt, and a Secret's text is in base64.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from devenv.kube.matching import Mismatch, is_operation, mismatches
from devenv.kube.objects import Obj, quantity, without
from devenv.kube.pods import data_of
from devenv.kube.schemas import Schema
from devenv.scenario.misspelling import locate
from devenv.spec.patterns import ITEM, fields_of

ZEROS = {"number": 0, "boolean": False, "string": ""}
# Where Kubernetes stores a zero, and takes an absent field for something else.
UNSET_IS_NOT_ZERO = {
    *("activeDeadlineSeconds", "allowPrivilegeEscalation", "automountServiceAccountToken"),
    *("backoffLimitPerIndex", "completions", "deletionGracePeriodSeconds", "enableServiceLinks"),
    *("fsGroup", "hostUsers", "maxFailedIndexes", "maxUnavailable", "minAvailable", "mode"),
    *("runAsGroup", "runAsUser", "startingDeadlineSeconds", "storageClassName"),
    *("terminationGracePeriodSeconds", "tolerationSeconds", "ttlSecondsAfterFinished"),
}
Path = tuple[str, ...]


class Matcher:
    def __init__(self, pattern: Obj, schema: Schema | None = None) -> None:
        """With no schema, it knows of no zero and no quantity."""
        self._pattern = without(pattern, "apiVersion")
        self._edits: list[tuple[Path, Callable[[Any], Any]]] = []
        for field in fields_of(pattern) if schema else ():
            if not (schema and field.path and field.path[-1] != ITEM and field.type in ZEROS):
                continue
            found, is_entry = locate(field.path, schema, pattern["kind"])
            if _is_quantity(found):
                self._edits.append((field.path, partial(_respelt, field.value)))
            elif is_entry:
                continue  # a label that is absent is not an empty one
            # A custom resource's spec holds what was sent. A controller in Go writes its status.
            elif (
                field.path[-1] not in UNSET_IS_NOT_ZERO
                and (schema.is_built_in or field.path[0] == "status")
                and (field.type != "string" or (field.value == "" and found))
            ):
                self._edits.append((field.path, partial(_or_else, ZEROS[field.type])))
                self._pattern = _edited(self._pattern, field.path, _only_if_set)
            elif field.value not in (0, ""):
                self._pattern = _edited(self._pattern, field.path, _only_if_set)

    def matches(self, obj: Obj | None) -> bool:
        return obj is not None and not any(self.differences(obj))

    def differences(self, obj: Obj) -> Iterator[Mismatch]:
        for each in mismatches(self._pattern, self.view(obj)):
            is_guarded = is_operation(each.wanted)
            yield each._replace(wanted=without(each.wanted, "$set")) if is_guarded else each

    def view(self, obj: Obj) -> Obj:
        obj = decoded(obj)
        for path, edit in self._edits:
            obj = _edited(obj, path, edit)
        return obj


def decoded(obj: Obj) -> Obj:
    """A Secret with its `stringData`."""
    if (obj.get("apiVersion"), obj.get("kind")) != ("v1", "Secret"):
        return obj
    texts = {key: value.decode(errors="replace") for key, value in data_of(obj).items()}
    return obj | {"stringData": texts}


def _is_quantity(schema: Obj) -> bool:
    """In a CRD, it is known by the pattern that controller-gen gives it."""
    return schema.get("format") == "quantity" or "[KMGTPE]i" in schema.get("pattern", "")


def _respelt(wanted: Any, found: Any) -> Any:
    is_equal = quantity(found) is not None and quantity(found) == quantity(wanted)
    return wanted if is_equal else found


def _or_else(zero: Any, found: Any) -> Any:
    return zero if found is None else found


def _only_if_set(pattern: Any) -> Any:
    """A field that is not set yet is not thereby something else."""
    is_exception = is_operation(pattern) and pattern.get("$not") not in (None, [])
    return pattern | {"$set": True} if is_exception else pattern


def _edited(value: Any, path: Path, edit: Callable[[Any], Any]) -> Any:
    """A copy with an edit at each place on the path whose parent is there."""
    if not path:
        return edit(value)
    if path[0] == ITEM and isinstance(value, list):
        return [_edited(item, path[1:], edit) for item in value]
    if not isinstance(value, dict):
        return value
    inner = _edited(value.get(path[0]), path[1:], edit)
    return value if inner is None else value | {path[0]: inner}
