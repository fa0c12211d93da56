"""Deleting objects that devenv created and that are no longer wanted."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field

import anyio

from devenv.concurrency import each
from devenv.environment.live import LiveEnvironment
from devenv.environment.objects.inventory import find, was_created
from devenv.environment.objects.staging import stage
from devenv.environment.state import Tracked
from devenv.kube.client import Client
from devenv.kube.crds import custom_resources
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError
from devenv.kube.objects import NAMESPACE_DEFAULTS, Obj, Ref, dig, is_terminating, name_of
from devenv.kube.resources import CLAIMS, CRDS, NAMESPACES
from devenv.kube.watch import wait_gone

HOLDERS = (CRDS.kind, NAMESPACES.kind, CLAIMS.kind, "PersistentVolume")
# What controllers leave in a namespace.
LITTER = {"Endpoints", "EndpointSlice", "Event", "Lease", "PodMetrics"}
CRD_DELETION_SECONDS = 10


@dataclass
class Pruned:
    deleted: list[Tracked] = field(default_factory=list)
    spared: list[tuple[Tracked, str]] = field(default_factory=list)  # and the data that each holds


async def prune(environment: LiveEnvironment, unwanted: Collection[Tracked]) -> Pruned:
    """Delete in the reverse of the order of applying: custom resources first, their CRDs last."""
    client, created, pruned = environment.client, environment.state.created, Pruned()

    async def remove(tracked: Tracked) -> None:
        live = await find(client, tracked)
        if live and was_created(environment, live):
            if not environment.prune_data and (data := await data_held(client, live)):
                pruned.spared.append((tracked, data))
                return
            resource = await client.resource_of(live)
            await client.delete(
                resource, tracked.name, tracked.namespace, uid=live["metadata"]["uid"]
            )
            pruned.deleted.append(tracked)
            if resource == CRDS:  # until it has gone, no other CRD can have its names
                with anyio.move_on_after(CRD_DELETION_SECONDS):
                    await wait_gone(client, CRDS, tracked.name)
        created.pop(tracked.key, None)

    ours = [tracked for tracked in unwanted if tracked.key in created and not tracked.keep]
    for _, group in itertools.groupby(sorted(ours, key=_order), key=_order):
        await each(remove, group)
    return pruned


async def data_held(client: Client, obj: Obj) -> str:
    """What deleting an object would destroy with it, in words. Empty if nothing."""
    if obj["kind"] not in HOLDERS:
        return ""
    try:
        if obj["kind"] == CRDS.kind:
            held = await custom_resources(client, obj)
        elif obj["kind"] == NAMESPACES.kind:
            held = await _contents(client, name_of(obj))
        else:
            return "a volume" if dig(obj, "status", "phase") != "Pending" else ""
    except ApiError as error:
        return f"objects that cannot be listed ({error})"
    names = [str(Ref.of(found)) for found in held if not is_terminating(found)]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


async def _contents(client: Client, namespace: str) -> list[Obj]:
    resources = [r for r in await watchable_resources(client) if r.namespaced]
    lists = await each(  # a CRD may go meanwhile
        lambda resource: client.items(resource, namespace, metadata_only=True, none_if=404),
        [resource for resource in resources if resource.kind not in LITTER],
    )
    local_kinds = {resource.kind for resource in resources}

    def counts(obj: Obj) -> bool:
        """An owner in the same namespace speaks for what it owns, but never for a claim."""
        owners = {owner["kind"] for owner in dig(obj, "metadata", "ownerReferences", default=[])}
        is_spoken_for = owners and owners <= local_kinds and obj["kind"] != CLAIMS.kind
        return not is_spoken_for and (obj["kind"], name_of(obj)) not in NAMESPACE_DEFAULTS

    return list(filter(counts, itertools.chain(*lists)))


def _order(tracked: Tracked) -> int:
    return -stage(tracked.kind)
