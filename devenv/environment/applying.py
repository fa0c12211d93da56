"""Server-side apply of a component's objects, in an order that works."""

import itertools
import re
from collections.abc import Callable

import anyio

from devenv.concurrency import each
from devenv.environment import inventory, ownership
from devenv.environment.job import Job
from devenv.environment.retrying import patiently
from devenv.environment.staging import defined_kinds, stage
from devenv.environment.state import Tracked
from devenv.errors import Failure
from devenv.host.digests import digest
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.objects import Obj, dig, is_terminating, name_of, namespace_of
from devenv.kube.resources import CRDS
from devenv.kube.watch import Mirror, wait_until

Rewrite = Callable[[list[Obj]], list[Obj]]
CRD_DELETION_SECONDS = 5  # after which the CRD wait says what holds it back


async def placed(client: Client, obj: Obj, default_namespace: str) -> Obj:
    """The object with the namespace that it will have: none, if its kind is cluster-wide."""
    is_namespaced = (await client.resource_of(obj)).namespaced
    namespace = (namespace_of(obj) or default_namespace) if is_namespaced else ""
    if namespace == namespace_of(obj):
        return obj
    metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
    return obj | {"metadata": metadata | ({"namespace": namespace} if namespace else {})}


class Applier:
    def __init__(self, job: Job, default_namespace: str) -> None:
        self.applied: list[Tracked] = []
        self.changed = False
        self._job = job
        self._namespace = default_namespace
        self._previous = {tracked.key: tracked for tracked in job.record.objects}

    async def apply(self, objects: list[Obj], rewrite: Rewrite) -> None:
        """Custom resources go last, once the CRDs that this component brings can serve them."""
        job, own_kinds = self._job, defined_kinds(objects)
        unserved = set()
        for api_version, kind in {(obj["apiVersion"], obj["kind"]) for obj in objects}:
            if (api_version.rpartition("/")[0], kind) in own_kinds:
                unserved.add((api_version, kind))
                continue
            try:
                await job.client.resource(api_version, kind)
            except UnknownKind:
                unserved.add((api_version, kind))
        later = [obj for obj in objects if (obj["apiVersion"], obj["kind"]) in unserved]
        first = [obj for obj in objects if (obj["apiVersion"], obj["kind"]) not in unserved]
        await self._apply_served(first, rewrite)
        if later:
            await job.crds.wait([*own_kinds.values(), *job.component.crd_wait.crds])
            await self._apply_served(later, rewrite)

    async def _apply_served(self, objects: list[Obj], rewrite: Rewrite) -> None:
        job = self._job
        objects = rewrite([await self._placed(obj) for obj in objects])
        by_key = {}
        for obj in objects:
            tracked = inventory.track(obj, job.manager)
            if tracked.key in by_key:
                job.note(f"{tracked} is defined twice; the last one is used")
            by_key[tracked.key] = (tracked, obj)
        live = await inventory.look_up(job, (tracked for tracked, _ in by_key.values()))
        ownership.guard(job, (obj for obj in objects if not _is_bare(obj)), live)
        inventory.expect(job, [tracked for tracked, _ in by_key.values()], live)
        ordered = sorted(by_key.values(), key=lambda pair: stage(pair[0].kind))
        for _, pairs in itertools.groupby(ordered, key=lambda pair: stage(pair[0].kind)):
            await each(lambda pair: self._write(*pair, live.get(pair[0].key)), pairs)
        self.applied += [tracked for tracked, _ in ordered]

    async def _placed(self, obj: Obj) -> Obj:
        try:
            return await placed(self._job.client, obj, self._namespace)
        except UnknownKind as error:
            cure = error.cure or (
                "Install its CRD in this component or in one that it needs."
                " If a controller makes the CRD, name it in crdWait.crds."
            )
            raise Failure(f"{inventory.track(obj)}: {error.message}", cure) from None

    async def _write(self, tracked: Tracked, obj: Obj, live: Obj | None) -> None:
        job, previous = self._job, self._previous.get(tracked.key)
        tracked.digest = digest(obj)
        if live and is_terminating(live):
            if not await self._outlast(tracked, live):
                return
            job.environment.state.created[tracked.key], live = "", None
        is_as_left = previous and (previous.digest, previous.signature) == (
            tracked.digest,
            inventory.signature(live, job.manager),
        )
        if live and (is_as_left or (_is_bare(obj) and not previous)):
            inventory.confirm(job, tracked, live)
            return
        if obj["kind"] == CRDS.kind:
            job.crds.is_outdated = True
        try:
            stored = await patiently(
                lambda: job.client.apply(obj, job.manager),
                job.timeout,
                lambda reason: job.working(f"retrying {tracked}: {reason}"),
            )
        except ApiError as error:
            raise Failure(f"{tracked}: {_without_secrets(error.message, obj)}") from None
        inventory.confirm(job, tracked, stored)
        self.changed |= _version(stored) != _version(live)

    async def _outlast(self, tracked: Tracked, live: Obj) -> bool:
        """Wait for an object that is being deleted to go, since applying would not save it."""
        job, is_crd = self._job, tracked.kind == CRDS.kind
        job.working(f"waiting for {tracked} to finish being deleted")
        resource = await job.client.resource_of(live)
        with anyio.move_on_after(CRD_DELETION_SECONDS if is_crd else job.timeout):
            mirror = Mirror(job.client, resource, tracked.namespace, name=name_of(live))
            await wait_until(mirror, lambda objects: not objects)
            return True
        if not is_crd:
            finalizers = ", ".join(dig(live, "metadata", "finalizers", default=["its contents"]))
            raise Failure(f"{tracked} is being deleted, and is held back by {finalizers}.")
        return False


def _is_bare(obj: Obj) -> bool:
    """Whether it asks only that the object exist, as a plain Namespace does."""
    said = {key for key, value in (obj | obj["metadata"]).items() if value}
    return said <= {"apiVersion", "kind", "metadata", "name", "namespace"}


def _version(obj: Obj | None) -> str | None:
    return obj["metadata"]["resourceVersion"] if obj else None


def _without_secrets(message: str, obj: Obj) -> str:
    """The server quotes a value of the wrong type."""
    if obj["kind"] != "Secret":
        return message
    return re.sub(r"(expected \w+, got ).*", r"\1another type; quote the value", message)
