"""From the text of a manifest to the objects in it."""

from collections.abc import Callable, Iterator
from typing import Any

from devenv.errors import BadInput
from devenv.host.digests import digest
from devenv.kube.objects import Obj, dig
from devenv.spec import documents

# What `kubectl get -o yaml` adds, and an apply refuses or takes for a precondition.
SERVER_METADATA = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


def objects_in(content: bytes, origin: str, warn: Callable[[str], None]) -> list[Obj]:
    return [
        _appliable(obj)
        for document in documents.parse(content, origin, warn)
        for obj in _flattened(document.value, document.place())
    ]


def _flattened(value: Any, place: str) -> Iterator[Obj]:
    if not isinstance(value, dict):
        raise BadInput(f"{place}: expected a Kubernetes object, with apiVersion and kind")
    kind = value.get("kind")
    # A custom kind may end in "List" and even have items, but it also has a name.
    if isinstance(kind, str) and kind.endswith("List") and "items" in value and not _name(value):
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        for item in value["items"] or []:
            yield from _flattened(implied | item if isinstance(item, dict) else item, place)
        return
    for key, found in (
        ("apiVersion", value.get("apiVersion")),
        ("kind", kind),
        ("metadata.name", _name(value)),
    ):
        if found is None or found == "":
            raise BadInput(f"{place}: this object has no {key}; add it, or exclude the file")
        if not isinstance(found, str):
            raise BadInput(f"{place}: {key} must be text; put it in quotes")
    for key in ("labels", "annotations"):
        if not isinstance(dig(value, "metadata", key, default={}), dict):
            raise BadInput(f"{place}: metadata.{key} must be keys and values")
    yield value


def _name(obj: Obj) -> Any:
    return dig(obj, "metadata", "name", default=dig(obj, "metadata", "generateName"))


def _appliable(obj: Obj) -> Obj:
    metadata = {k: v for k, v in obj["metadata"].items() if k not in SERVER_METADATA}
    if not metadata.get("name"):
        # A name made from the content, so that the same file never adds a second copy.
        metadata["name"] = metadata["generateName"][:55] + digest(obj)[:8]
    return obj | {"metadata": metadata}
