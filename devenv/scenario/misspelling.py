"""Finding what a pattern can never match: a field that its kind lacks, or a value of another type.

With `count: 0`, null or `$not`, either would make a check that cannot fail.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from devenv.errors import BadInput
from devenv.kube.client import Client
from devenv.kube.matching import is_operation
from devenv.kube.objects import Obj, dig, without
from devenv.kube.resources import SECRETS, Resource
from devenv.kube.schemas import METADATA, Schema, schema_of
from devenv.spec.problems import suggestion

ITEM = "[]"  # in a path
TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
}
OPERAND_TYPES = {"$regex": "string", "$gte": "number", "$lte": "number"}
ADVICE = {
    "object": "is a map; give keys and values",
    "array": "is a list; put its items in [ ]",
    "string": "is text; quote its value, or use $regex",
    "boolean": "is true or false, without quotes",
    "number": "is a number, without quotes",
}


class Field(NamedTuple):
    path: tuple[str, ...]
    type: str  # what the pattern takes it for; empty if anything


async def check(client: Client, resource: Resource, pattern: Obj, seen: Iterable[Obj]) -> None:
    """Raises BadInput. The schema is large, so it is read only for what no object bears out."""
    if resource == SECRETS and "stringData" in pattern:
        raise BadInput("the server never returns a Secret's stringData; expect `data`, in base64")
    body = without(pattern, "apiVersion", "kind")
    for field in _fields(body.pop("metadata", None), ("metadata",)):
        _check(field, Schema({"properties": {"metadata": METADATA}}, {}), resource.kind)
    doubtful = {field for field in _fields(body) if field.path}
    for obj in seen:
        doubtful = {field for field in doubtful if not _bears_out(obj, *field)}
    if doubtful:
        schema = await schema_of(client, resource)
        for field in sorted(doubtful):
            _check(field, schema, resource.kind)


def _check(field: Field, schema: Schema, kind: str) -> None:
    inner = schema.root
    for depth, key in enumerate(field.path):
        fields = inner.get("properties")
        if key == ITEM:
            inner = dig(inner, "items", default={})
        elif fields and key in fields:
            inner = fields[key]
        elif fields and not inner.get("x-kubernetes-preserve-unknown-fields"):
            dotted = _dotted(field.path[: depth + 1])
            raise BadInput(f"{kind} has no field {dotted}; {suggestion(key, fields)}")
        else:
            inner = dig(inner, "additionalProperties", default={})
        inner = schema.resolved(inner)
    actual = inner.get("type", "").replace("integer", "number")
    if field.type and actual and field.type != actual:
        raise BadInput(f"{_dotted(field.path)} of a {kind} {ADVICE[actual]}")


def _dotted(path: tuple[str, ...]) -> str:
    return ".".join(key for key in path if key != ITEM)


def _fields(pattern: Any, path: tuple[str, ...] = ()) -> Iterator[Field]:
    if is_operation(pattern):
        for operator, operand in pattern.items():
            if operator in OPERAND_TYPES:
                yield Field(path, OPERAND_TYPES[operator])
            else:
                yield from _fields(operand, path)
        return
    yield Field(path, "" if pattern in (None, []) else TYPES.get(type(pattern), ""))
    if isinstance(pattern, list):
        for item in pattern:
            yield from _fields(item, (*path, ITEM))
    elif isinstance(pattern, dict):
        for key, inner in pattern.items():
            yield from _fields(inner, (*path, key))


def _bears_out(value: Any, path: tuple[str, ...], wanted: str) -> bool:
    if not path:
        return wanted in ("", TYPES.get(type(value)))
    key, rest = path[0], path[1:]
    if key == ITEM:
        return isinstance(value, list) and any(_bears_out(item, rest, wanted) for item in value)
    return isinstance(value, dict) and key in value and _bears_out(value[key], rest, wanted)
