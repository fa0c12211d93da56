"""Server-side apply of a component's objects, in an order that works."""

import itertools
import re
from collections.abc import Callable

import anyio

from devenv.concurrency import each
from devenv.environment.live import Install
from devenv.environment.objects import inventory, ownership
from devenv.environment.objects.retrying import patiently
from devenv.environment.objects.staging import defined_kinds, stage
from devenv.environment.objects.writing import write
from devenv.environment.stand_in import refusals
from devenv.environment.state import Tracked
from devenv.errors import Failure
from devenv.host.digests import digest
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.objects import Obj, dig, is_terminating, namespace_of
from devenv.kube.redaction import Redactor
from devenv.kube.resources import CRDS
from devenv.kube.watch import wait_gone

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
    def __init__(self, install: Install, default_namespace: str) -> None:
        self.applied: list[Tracked] = []
        self.changed = False
        self._install = install
        self._namespace = default_namespace
        self._previous = {tracked.key: tracked for tracked in install.record.objects}

    async def apply(self, objects: list[Obj], rewrite: Rewrite) -> None:
        """Custom resources go last, once their CRDs can serve them."""
        install, own_crds = self._install, defined_kinds(objects)
        served: list[Obj] = []
        of_own_crds: list[Obj] = []
        of_later_crds: list[Obj] = []
        for (api_version, kind), alike in itertools.groupby(sorted(objects, key=_type), key=_type):
            if (api_version.rpartition("/")[0], kind) in own_crds:
                of_own_crds += alike
            elif await self._is_served(api_version, kind):
                served += alike
            else:
                of_later_crds += alike
        await self._apply_served(served, rewrite)
        # In this order, because a custom resource may be what makes a controller add a CRD.
        for crds, waiting in (
            (own_crds.values(), of_own_crds),
            (install.component.crd_wait.crds, of_later_crds),
        ):
            if waiting:
                await install.crds.wait(crds)
                await self._apply_served(waiting, rewrite)

    async def _is_served(self, api_version: str, kind: str) -> bool:
        try:
            return bool(await self._install.client.resource(api_version, kind))
        except UnknownKind:
            return False

    async def _apply_served(self, objects: list[Obj], rewrite: Rewrite) -> None:
        install = self._install
        objects = rewrite([await self._placed(obj) for obj in objects])
        by_key = {}
        for obj in objects:
            tracked = inventory.track(obj, install.manager)
            if tracked.key in by_key:
                install.note(f"{tracked} is defined twice; the last one is used")
            by_key[tracked.key] = (tracked, obj)
        live = await inventory.look_up(install, (tracked for tracked, _ in by_key.values()))
        ownership.guard(install, (obj for obj in objects if not _is_bare(obj)), live)
        inventory.expect(install, [tracked for tracked, _ in by_key.values()], live)
        ordered = sorted(by_key.values(), key=lambda pair: stage(pair[0].kind))
        for _, pairs in itertools.groupby(ordered, key=lambda pair: stage(pair[0].kind)):
            await each(lambda pair: self._write(*pair, live.get(pair[0].key)), pairs)
        self.applied += [tracked for tracked, _ in ordered]

    async def _placed(self, obj: Obj) -> Obj:
        try:
            return await placed(self._install.client, obj, self._namespace)
        except UnknownKind as error:
            error.message = f"{inventory.track(obj)}: {error.message}"
            error.cure = error.cure or (
                "Install its CRD in this component or in one that it needs."
                " If a controller makes the CRD, name it in crdWait.crds."
            )
            raise

    async def _write(self, tracked: Tracked, obj: Obj, live: Obj | None) -> None:
        install, previous = self._install, self._previous.get(tracked.key)
        tracked.digest = digest(obj)
        if live and is_terminating(live):
            if not await self._outlast(tracked, live):
                return
            install.environment.state.created[tracked.key], live = "", None
        is_as_left = previous and (previous.digest, previous.signature) == (
            tracked.digest,
            inventory.signature(live, install.manager),
        )
        if live and (is_as_left or (_is_bare(obj) and not previous)):
            inventory.confirm(install, tracked, live)
            return
        if obj["kind"] == CRDS.kind:
            install.crds.is_outdated = True
        try:
            stored = await patiently(
                lambda: write(install, obj, live),
                install.timeout,
                lambda reason: install.working(f"retrying {tracked}: {reason}"),
                is_hopeless=lambda reason: refusals.cure(
                    install.environment, reason, install.component.name
                ),
            )
        except ApiError as error:
            message = Redactor([obj]).text(error.message)  # servers and webhooks quote values
            raise Failure(f"{tracked}: {message}", _cure(error) if live else "") from None
        inventory.confirm(install, tracked, stored)
        self.changed |= _version(stored) != _version(live)

    async def _outlast(self, tracked: Tracked, live: Obj) -> bool:
        """Wait for an object that is being deleted to go, since applying would not save it."""
        install, is_crd = self._install, tracked.kind == CRDS.kind
        install.working(f"waiting for {tracked} to finish being deleted")
        install.crds.is_outdated |= is_crd
        resource = await install.client.resource_of(live)
        with anyio.move_on_after(CRD_DELETION_SECONDS if is_crd else install.timeout):
            await wait_gone(install.client, resource, tracked.name, tracked.namespace)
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


def _type(obj: Obj) -> tuple[str, str]:
    return obj["apiVersion"], obj["kind"]


def _cure(error: ApiError) -> str:
    if error.status == 422 and re.search("field is immutable|Forbidden: ", error.message):
        return "Delete the object, and `devenv up` will create it anew."
    return ""
