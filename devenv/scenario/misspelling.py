"""Finding what a pattern can never match: a field that its kind lacks, or a number for a text.

With `count: 0`, null or `$not`, either would make a check that cannot fail.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from devenv.errors import BadInput
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, dig
from devenv.kube.resources import CRDS, Resource, api_path
from devenv.spec.patterns import is_operation
from devenv.spec.problems import suggestion

Path = tuple[str, ...]  # lists add nothing to it
METADATA_FIELDS = (
    *("annotations", "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp"),
    *("finalizers", "generateName", "generation", "labels", "managedFields", "name", "namespace"),
    *("ownerReferences", "resourceVersion", "uid"),
)
TEXT = {"type": "string"}
METADATA = {
    "properties": {name: Obj() for name in METADATA_FIELDS}
    | dict.fromkeys(("name", "namespace"), TEXT)
    | {name: {"additionalProperties": TEXT} for name in ("labels", "annotations")}
}


class Field(NamedTuple):
    path: Path
    is_unquoted: bool  # whether the pattern wants a number or a boolean there


async def check(client: Client, resource: Resource, pattern: Obj, seen: Iterable[Obj]) -> None:
    """Raises BadInput. The schema is large, so it is read only for what no object bears out."""
    doubtful = {
        field
        for field in _fields(pattern)
        if field.is_unquoted or not (field.path[0] == "metadata" and _is_metadata(field.path))
    } - {Field(("apiVersion",), False), Field(("kind",), False)}
    for obj in seen:
        doubtful = {field for field in doubtful if not _bears_out(obj, *field)}
    if not doubtful:
        return
    schema, definitions = await _schema(client, resource)
    if "properties" in schema:
        schema = schema | {"properties": schema["properties"] | {"metadata": METADATA}}
    for path, is_unquoted in sorted(doubtful):
        inner = _resolved(schema, definitions)
        for depth, key in enumerate(path):
            fields = inner.get("properties")
            if fields and key in fields:
                inner = fields[key]
            elif fields and not inner.get("x-kubernetes-preserve-unknown-fields"):
                dotted = ".".join(path[: depth + 1])
                raise BadInput(f"{resource.kind} has no field {dotted}; {suggestion(key, fields)}")
            else:
                inner = dig(inner, "additionalProperties", default={})
            inner = _resolved(inner, definitions)
        if is_unquoted and inner.get("type") == "string":
            raise BadInput(f"{'.'.join(path)} of a {resource.kind} is text; quote its value")


def _is_metadata(path: Path) -> bool:
    return len(path) == 1 or path[1] in METADATA_FIELDS


def _fields(pattern: Any, path: Path = ()) -> Iterator[Field]:
    if is_operation(pattern):
        for operator in ("$not", "$exactly"):
            yield from _fields(pattern.get(operator), path)
    elif isinstance(pattern, list):
        for item in pattern:
            yield from _fields(item, path)
    elif isinstance(pattern, dict):
        for key, inner in pattern.items():
            yield Field((*path, key), False)
            yield from _fields(inner, (*path, key))
    elif isinstance(pattern, int | float):
        yield Field(path, True)


def _bears_out(value: Any, path: Path, is_unquoted: bool) -> bool:
    if isinstance(value, list) and (path or is_unquoted):
        return any(_bears_out(item, path, is_unquoted) for item in value)
    if not path:
        return not (is_unquoted and isinstance(value, str))
    key, rest = path[0], path[1:]
    return isinstance(value, dict) and key in value and _bears_out(value[key], rest, is_unquoted)


def _resolved(schema: Any, definitions: Obj) -> Obj:
    """Past references and lists."""
    while isinstance(schema, dict):
        if reference := schema.get("$ref"):
            schema = definitions[reference.rpartition("/")[2]]
        elif "properties" not in schema and (inner := schema.get("items") or schema.get("allOf")):
            schema = inner[0] if isinstance(inner, list) else inner
        else:
            return schema
    return {}


async def _schema(client: Client, resource: Resource) -> tuple[Obj, Obj]:
    """The kind's schema, and those that it refers to. Empty where the server publishes none."""
    version = resource.api_version.rpartition("/")[2]
    try:
        # The OpenAPI document lags behind a CRD.
        if crd := await client.get(CRDS, f"{resource.plural}.{resource.group}"):
            served = next(each for each in crd["spec"]["versions"] if each["name"] == version)
            return served["schema"]["openAPIV3Schema"], {}
        document = await client.request("GET", f"/openapi/v3{api_path(resource.api_version)}")
    except ApiError:
        return {}, {}
    definitions = dig(document, "components", "schemas", default={})
    identity = {"group": resource.group, "version": version, "kind": resource.kind}
    named = (
        s for s in definitions.values() if identity in s.get("x-kubernetes-group-version-kind", [])
    )
    return next(named, {}), definitions
