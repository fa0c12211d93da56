"""Finding what a pattern can never match: a field that its kind lacks, or an impossible value.

With `count: 0`, null or `$not`, either would make a check that cannot fail.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from devenv.errors import BadInput
from devenv.kube.objects import Obj, dig, without
from devenv.kube.schemas import METADATA, TEXT, Schema
from devenv.spec.patterns import ADVICE, ITEM, TYPES, Field, fields_of, is_to_be_captured
from devenv.spec.problems import suggestion

# Their values are words of an API, which few schemas list.
WORDS = ("type", "status", "reason", "phase", "kind")
IMPLICIT: dict[str, Obj] = {"apiVersion": TEXT, "kind": TEXT, "metadata": METADATA}  # in a CRD
BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
SUBDOMAIN = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
# Their objects, and events, may have any name that fits in a path.
FREELY_NAMED = {
    *("apiregistration.k8s.io", "certificates.k8s.io", "networking.k8s.io", "policy"),
    "rbac.authorization.k8s.io",
}
CONDITION_STATUSES = ("True", "False", "Unknown")


def check_metadata(pattern: Obj) -> None:
    """Raises BadInput. It is the same for every kind, so it needs no schema."""
    for field in fields_of(pattern.get("metadata"), ("metadata",)):
        _check(field, Schema({}, {}), pattern["kind"])


def check(pattern: Obj, schema: Schema, seen: Collection[Obj]) -> None:
    """Raises BadInput. What an object bears out is right, whatever the schema says."""
    check_metadata(pattern)
    data = dig(pattern, "data") if pattern["kind"] == "Secret" else None
    for key, value in data.items() if isinstance(data, dict) else ():
        if (
            isinstance(value, str)
            and key[:1] != "$"
            and not (BASE64.fullmatch(value) or is_to_be_captured(value))
        ):
            raise BadInput(f"data.{key} of a Secret is base64; match its text under stringData")
    for field in fields_of(without(pattern, "apiVersion", "kind", "metadata")):
        found = [value for obj in seen for value in _values_at(obj, field.path)]
        if not field.path or is_to_be_captured(field.value):
            continue
        if not isinstance(field.value, str):
            if not any(field.type in ("", TYPES.get(type(value))) for value in found):
                _check(field, schema, pattern["kind"])
        elif field.value not in found:
            _check(field, schema, pattern["kind"])
            if field.path[-1] in WORDS and field.path[0] in ("status", *WORDS):
                _check_case(field, found, pattern["kind"])


def check_request(pattern: Obj, targets: list[Obj]) -> None:
    """Raises BadInput, unless the server has something that such a request could be for."""
    among = "the server has"
    for key in ("resource", "group", "version", "subresource"):
        if isinstance(wanted := pattern.get(key), str) and (wanted or key != "resource"):
            known = sorted({each[key] for each in targets})
            if wanted not in known:
                named = [*filter(None, known)] or ["none"]
                raise BadInput(f"{among} no {key} {wanted!r}; {suggestion(wanted, named)}")
            targets = [each for each in targets if each[key] == wanted]
            among = f"for {pattern['resource']} there is" if "resource" in pattern else among
    namespace = pattern.get("namespace")
    if namespace and isinstance(namespace, str) and not any(t["namespaced"] for t in targets):
        raise BadInput("that resource is in no namespace; leave that key out")
    check_name(pattern.get("name"), [(each["group"], each["resource"]) for each in targets])


def check_name(name: object, resources: list[tuple[str, str]]) -> None:
    """Raises BadInput, unless an object of one of these groups and plurals can have that name."""
    if not (name and isinstance(name, str)) or "${" in name:
        return
    if "/" in name:
        raise BadInput(f"no name has a slash, as {name!r} does; give the namespace on its own")
    is_free = any(group in FREELY_NAMED or plural == "events" for group, plural in resources)
    if not (is_free or SUBDOMAIN.fullmatch(name)):
        raise BadInput(
            f"no such object can be called {name!r}; use lower-case letters, digits, `-` and `.`",
            "If the name is meant, match it with $regex.",
        )


def locate(path: tuple[str, ...], schema: Schema, kind: str) -> tuple[Obj, bool]:
    """The schema of a field, and whether it is an entry of a map. Empty if nothing is known."""
    inner, is_entry = schema.root, False
    for depth, key in enumerate(path):
        fields = inner.get("properties")
        is_entry = False
        if key in IMPLICIT and (depth == 0 or inner.get("x-kubernetes-embedded-resource")):
            inner = IMPLICIT[key]
        elif key == ITEM:
            inner = dig(inner, "items", default={})
        elif fields and key in fields:
            inner = fields[key]
        elif fields and not inner.get("x-kubernetes-preserve-unknown-fields"):
            dotted = _dotted(path[: depth + 1])
            raise BadInput(f"{kind} has no field {dotted}; {suggestion(key, fields)}")
        else:
            is_entry = "additionalProperties" in inner
            inner = dig(inner, "additionalProperties", default={})
        inner = schema.resolved(inner)
    return inner, is_entry


def _check(field: Field, schema: Schema, kind: str) -> None:
    inner, _ = locate(field.path, schema, kind)
    actual = inner.get("type", "").replace("integer", "number")
    if field.type and actual and field.type != actual and not is_to_be_captured(field.value):
        raise BadInput(f"{_dotted(field.path)} of a {kind} {ADVICE[actual]}")
    is_condition = schema.is_built_in and field.path[-3:] == ("conditions", ITEM, "status")
    allowed = inner.get("enum") or (CONDITION_STATUSES if is_condition else ())
    if allowed and field.value not in (None, "", *allowed):
        raise _never(field, kind, suggestion(str(field.value), map(str, allowed)))


def _check_case(field: Field, found: list[Any], kind: str) -> None:
    for value in found:
        if str(value).lower() == field.value.lower():
            raise _never(field, kind, f"did you mean {value!r}?")


def _never(field: Field, kind: str, advice: str) -> BadInput:
    return BadInput(f"{_dotted(field.path)} of a {kind} is never {field.value!r}; {advice}")


def _dotted(path: tuple[str, ...]) -> str:
    return ".".join(key for key in path if key != ITEM)


def _values_at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    if not path:
        yield value
    elif path[0] == ITEM and isinstance(value, list):
        for item in value:
            yield from _values_at(item, path[1:])
    elif isinstance(value, dict) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])
