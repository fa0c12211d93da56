"""What of value would be destroyed along with an object."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from devenv.concurrency import each
from devenv.kube.client import Client
from devenv.kube.crds import custom_resources
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.objects import (
    NAMESPACE_DEFAULTS,
    Obj,
    dig,
    is_terminating,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from devenv.kube.resources import CLAIMS, CRDS, NAMESPACES, VOLUMES, Resource

# What controllers leave in a namespace.
LITTER = {"Endpoints", "EndpointSlice", "Event", "Lease", "PodMetrics"}


@dataclass
class Dependents:
    client: Client
    namespaces: Collection[str]  # where to look for precious objects, and for claims at least
    is_precious: Callable[[Obj], bool]  # although it holds no data
    _volumes: set[str] = field(default_factory=set)  # the UIDs of claims and volumes in use
    _owned: dict[str, list[Obj]] | None = None  # what holds data, by the UID of each owner above it
    _lock: anyio.Lock = field(default_factory=anyio.Lock)

    async def of(self, obj: Obj) -> tuple[list[Obj], str]:
        """The objects, and in words what else. Its metadata is enough."""
        try:
            async with self._lock:
                if self._owned is None:
                    self._owned = await self._by_owner()
            found = await self._inside(obj)
            for owned in self._owned.get(uid_of(obj), []):
                found += (
                    [owned]
                    if uid_of(owned) in self._volumes or self.is_precious(owned)
                    else await self._inside(owned)
                )
        except ApiError as error:
            return [], f"objects that cannot be listed ({error})"
        data = "a volume" if uid_of(obj) in self._volumes else ""
        return [each for each in found if not is_terminating(each)], data

    async def _inside(self, obj: Obj) -> list[Obj]:
        if obj["kind"] == CRDS.kind and (crd := await self.client.get(CRDS, name_of(obj))):
            objects = await custom_resources(self.client, crd)
            return objects + [
                o for each in objects for o in (self._owned or {}).get(uid_of(each), [])
            ]
        return await self._contents(name_of(obj)) if obj["kind"] == NAMESPACES.kind else []

    async def _by_owner(self) -> dict[str, list[Obj]]:
        """The garbage collector follows owners down. Far fewer objects lie on the way up."""
        try:
            claims = await self.client.items(CLAIMS)
        except ApiError:
            lists = await each(
                lambda name: self.client.items(CLAIMS, name, none_if=403),
                self.namespaces,
            )
            claims = list(itertools.chain(*lists))
        holders = [*claims, *await self.client.items(VOLUMES, none_if=403)]
        holders = [obj for obj in holders if dig(obj, "status", "phase") != "Pending"]
        self._volumes = set(map(uid_of, holders))
        places = [
            (resource, namespace)
            for resource in await watchable_resources(self.client)
            for namespace in (self.namespaces if resource.namespaced else [""])
            if resource.kind not in LITTER
        ]
        for obj in itertools.chain(*await each(lambda place: self._listed(*place), places)):
            is_holder = obj["kind"] in (CRDS.kind, NAMESPACES.kind) or self.is_precious(obj)
            holders += (
                [obj] if is_holder and owners_of(obj) and uid_of(obj) not in self._volumes else []
            )
        owned: dict[str, list[Obj]] = defaultdict(list)
        owners: dict[str, Obj | None] = {}
        for holder in holders:
            line, seen = [holder], set()
            for obj in line:
                for reference in (r for r in owners_of(obj) if r["uid"] not in seen):
                    seen.add(uid := reference["uid"])
                    owned[uid].append(holder)
                    if uid not in owners:
                        owners[uid] = await self._owner(reference, namespace_of(obj))
                    line += filter(None, [owners[uid]])
        return owned

    async def _listed(self, resource: Resource, namespace: str) -> list[Obj]:
        with suppress(ApiError):  # one kind that cannot be read must not stop all pruning
            return await self.client.items(resource, namespace, metadata_only=True)
        return []

    async def _owner(self, reference: Obj, namespace: str) -> Obj | None:
        try:
            resource = await self.client.served_as(reference["apiVersion"], reference["kind"])
            return await self.client.get(resource, reference["name"], namespace)
        except (UnknownKind, ApiError):  # then it is nothing that we made
            return None

    async def _contents(self, namespace: str) -> list[Obj]:
        resources = [r for r in await watchable_resources(self.client) if r.namespaced]
        lists = await each(  # a CRD may go meanwhile
            lambda kind: self.client.items(kind, namespace, metadata_only=True, none_if=404),
            [resource for resource in resources if resource.kind not in LITTER],
        )
        local_kinds = {resource.kind for resource in resources}

        def counts(obj: Obj) -> bool:
            """An owner in the same namespace speaks for what it owns, but never for a claim."""
            owners = {owner["kind"] for owner in owners_of(obj)}
            is_spoken_for = owners and owners <= local_kinds and obj["kind"] != CLAIMS.kind
            return not is_spoken_for and (obj["kind"], name_of(obj)) not in NAMESPACE_DEFAULTS

        return list(filter(counts, itertools.chain(*lists)))
