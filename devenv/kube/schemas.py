"""The OpenAPI schema of a kind, as its objects come back from the server."""

from contextlib import suppress
from typing import Any, NamedTuple

from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, dig
from devenv.kube.resources import CRDS, Resource, api_path

TEXT = {"type": "string"}
QUANTITY = TEXT | {"format": "quantity"}
OWNER = {
    "type": "object",
    "properties": dict.fromkeys(("apiVersion", "kind", "name", "uid"), TEXT)
    | {name: {"type": "boolean"} for name in ("blockOwnerDeletion", "controller")},
}
# The same for every kind, and absent from a CRD's schema.
METADATA = {
    "type": "object",
    "properties": {
        **dict.fromkeys(("name", "namespace", "generateName", "uid", "resourceVersion"), TEXT),
        **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), TEXT),
        **{name: {"type": "integer"} for name in ("generation", "deletionGracePeriodSeconds")},
        **{n: {"type": "object", "additionalProperties": TEXT} for n in ("labels", "annotations")},
        "finalizers": {"type": "array", "items": TEXT},
        "ownerReferences": {"type": "array", "items": OWNER},
        "managedFields": {"type": "array"},
    },
}
# Their schemas do not say what is stored.
STORED_AS: dict[str, Obj] = {"Quantity": QUANTITY, "RawExtension": {}}


class Schema(NamedTuple):
    root: Obj
    definitions: Obj

    @property
    def is_built_in(self) -> bool:
        """A CRD's schema refers to nothing."""
        return bool(self.definitions)

    def resolved(self, schema: Any) -> Obj:
        """Past references."""
        while isinstance(schema, dict):
            if reference := schema.get("$ref"):
                named = self.definitions[reference.rpartition("/")[2]]
                schema = STORED_AS.get(reference.rpartition(".")[2], named)
            elif "type" not in schema and schema.get("allOf"):
                schema = schema["allOf"][0]
            else:
                return schema
        return {}


class Schemas:
    """An OpenAPI document is large, so each is read once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._definitions: dict[str, Obj] = {}

    async def of(self, resource: Resource) -> Schema:
        """Empty where the server publishes none."""
        client, api_version = self._client, resource.api_version
        version = api_version.rpartition("/")[2]
        with suppress(ApiError):
            # The OpenAPI document lags behind a CRD.
            if crd := await client.get(CRDS, f"{resource.plural}.{resource.group}"):
                served = next(each for each in crd["spec"]["versions"] if each["name"] == version)
                return Schema(served["schema"]["openAPIV3Schema"], {})
        if api_version not in self._definitions:
            try:
                document = await client.request("GET", f"/openapi/v3{api_path(api_version)}")
            except ApiError:
                return Schema({}, {})
            self._definitions[api_version] = dig(document, "components", "schemas", default={})
        definitions = self._definitions[api_version]
        identity = {"group": resource.group, "version": version, "kind": resource.kind}
        kinds = "x-kubernetes-group-version-kind"
        named = (each for each in definitions.values() if identity in each.get(kinds, []))
        return Schema(next(named, {}), definitions)
