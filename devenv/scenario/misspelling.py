"""Finding fields in a pattern that its kind does not have.

With `count: 0`, null or `$not`, a misspelt field would make a check that cannot fail.
"""

from collections.abc import Iterable, Iterator
from typing import Any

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


async def check(client: Client, resource: Resource, pattern: Obj, seen: Iterable[Obj]) -> None:
    """Raises BadInput. The schema is large, so it is read only for fields that no object shows."""
    doubtful = set(_paths(pattern)) - {("apiVersion",), ("kind",), ("metadata",)}
    for obj in seen:
        doubtful = {path for path in doubtful if not _has(obj, path)}
    doubtful = {p for p in doubtful if not (p[0] == "metadata" and p[1] in METADATA_FIELDS)}
    if not doubtful:
        return
    schema, definitions = await _schema(client, resource)
    metadata: Obj = {"properties": {name: {} for name in METADATA_FIELDS}}
    if "properties" in schema:
        schema = schema | {"properties": schema["properties"] | {"metadata": metadata}}
    for path in sorted(doubtful):
        inner = schema
        for depth, key in enumerate(path):
            inner = _resolved(inner, definitions)
            fields = inner.get("properties")
            if fields and key in fields:
                inner = fields[key]
            elif fields and not inner.get("x-kubernetes-preserve-unknown-fields"):
                dotted = ".".join(path[: depth + 1])
                raise BadInput(f"{resource.kind} has no field {dotted}; {suggestion(key, fields)}")
            else:
                inner = dig(inner, "additionalProperties", default={})


def _paths(pattern: Any, path: Path = ()) -> Iterator[Path]:
    if is_operation(pattern):
        yield from _paths(pattern.get("$not"), path)
    elif isinstance(pattern, list):
        for item in pattern:
            yield from _paths(item, path)
    elif isinstance(pattern, dict):
        for key, inner in pattern.items():
            yield (*path, key)
            yield from _paths(inner, (*path, key))


def _has(value: Any, path: Path) -> bool:
    if isinstance(value, list) and path:
        return any(_has(item, path) for item in value)
    return not path or (
        isinstance(value, dict) and path[0] in value and _has(value[path[0]], path[1:])
    )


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
