"""Finding objects in the cluster. It only reads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from devenv.concurrency import each
from devenv.environment.ledger import Entry, key_of
from devenv.kube.client import Client
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, namespace_of, without
from devenv.kube.resources import CRDS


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
        try:
            resource = await client.served_as(api_version, kind)
        except UnknownKind:
            return []
        if len(names) > 1 and kind != CRDS.kind:  # the cluster's other CRDs can be huge
            return await client.items(resource, namespace, metadata_only=True, none_if=404)
        return filter(None, await each(lambda name: client.get(resource, name, namespace), names))

    return {key_of(obj): obj for found in await each(read, groups) for obj in found}
