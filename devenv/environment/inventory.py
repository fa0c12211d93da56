"""Finding objects in the cluster. It only reads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import anyio

from devenv.concurrency import each
from devenv.environment.ledger import Entry, key_of
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.objects import Obj, namespace_of, without
from devenv.kube.resources import CRDS, Resource

DISCOVERY_TRIES = 20


async def placed(client: Client, obj: Obj, default_namespace: str) -> Obj:
    """The object with the namespace that it will have: none, if its kind is cluster-wide."""
    is_namespaced = (await client.resource_of(obj)).namespaced
    namespace = (namespace_of(obj) or default_namespace) if is_namespaced else ""
    if namespace == namespace_of(obj):
        return obj
    metadata = without(obj["metadata"], "namespace")
    return obj | {"metadata": metadata | ({"namespace": namespace} if namespace else {})}


async def find(client: Client, entry: Entry) -> Obj | None:
    return (await look_up(client, [entry])).get(entry.key)


async def look_up(
    client: Client, entries: Iterable[Entry], crds: Mapping[str, Obj] | None = None
) -> dict[str, Obj]:
    """At least the metadata of those that exist, by key. `crds` are all, if just listed."""
    groups = defaultdict(set)
    for entry in entries:
        groups[entry.api_version, entry.kind, entry.namespace].add(entry.name)

    async def read(group: tuple[str, str, str]) -> Iterable[Obj]:
        api_version, kind, namespace = group
        names = groups[group]
        if kind == CRDS.kind and crds is not None:
            return crds.values()
        # Discovery lags behind a CRD that has lost a version, and its objects are still there.
        with suppress(UnknownKind):
            for _ in range(DISCOVERY_TRIES):
                resource = await client.served_as(api_version, kind)
                try:
                    return await _read(client, resource, namespace, names)
                except ApiError as error:
                    if error.status != 404:
                        raise
                await anyio.sleep(0.05)
                await client.served(resource.api_version)
        return []

    return {key_of(obj): obj for found in await each(read, groups) for obj in found}


async def _read(client: Client, resource: Resource, namespace: str, names: set[str]) -> list[Obj]:
    """Raises 404 if the resource is not served, and not for an object that is absent."""

    async def get(name: str) -> list[Obj]:
        try:
            return [await client.request("GET", resource.path(name, namespace))]
        except ApiError as error:
            if error.status != 404 or '"' not in error.message:
                raise
            return []

    if len(names) > 1 and resource != CRDS:  # the cluster's other CRDs can be huge
        return await client.items(resource, namespace, metadata_only=True)
    return [obj for found in await each(get, names) for obj in found]
