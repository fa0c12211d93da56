"""From the text of a manifest to the objects in it."""

from collections.abc import Callable, Iterator
from typing import Any

from devenv.errors import BadInput
from devenv.host.digests import digest
from devenv.kube.objects import Obj, dig
from devenv.spec import documents

# What `kubectl get -o yaml` adds, and an apply refuses or takes for a precondition.
SERVER_METADATA = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


def objects_in(
    content: bytes, origin: str, warn: Callable[[str], None] = documents.unheard
) -> list[Obj]:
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
    is_list = kind == "List" or (str(kind).endswith("List") and not _name(value))
    if is_list and "items" in value:
        if not isinstance(value["items"] or [], list):
            raise BadInput(f"{place}: items must be a list of objects")
        implied = {"apiVersion": value.get("apiVersion"), "kind": str(kind).removesuffix("List")}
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
    if (value["apiVersion"], kind) == ("v1", "Secret"):
        _check_secret(value, place)
    yield value


def _check_secret(secret: Obj, place: str) -> None:
    """The server's refusal would quote the value."""
    for section in ("data", "stringData"):
        values = dig(secret, section, default={})
        if not isinstance(values, dict):
            raise BadInput(f"{place}: {section} must be keys and values")
        for key, value in values.items():
            if not isinstance(value, str | None):
                raise BadInput(f"{place}: {section}.{key} must be text; put it in quotes")


def _name(obj: Obj) -> Any:
    name = dig(obj, "metadata", "name")
    return dig(obj, "metadata", "generateName") if name in (None, "") else name


def _appliable(obj: Obj) -> Obj:
    metadata = {k: v for k, v in obj["metadata"].items() if k not in SERVER_METADATA}
    if not metadata.get("name"):
        # A name made from the content, so that the same file never adds a second copy.
        metadata["name"] = metadata["generateName"][:55] + digest(obj)[:8]
    return obj | {"metadata": metadata}
