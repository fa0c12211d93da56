"""Telling whether a component's objects are still as it left them."""

from collections import defaultdict
from collections.abc import Iterable

from devenv.concurrency import each
from devenv.environment.live import Install, LiveEnvironment
from devenv.environment.state import Tracked
from devenv.host.digests import digest
from devenv.kube.client import Client
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, annotations_of, dig, is_terminating, name_of, namespace_of
from devenv.kube.resources import CRDS

HOOK = "helm.sh/hook"
KEEP = {"helm.sh/resource-policy": "keep"}


def track(obj: Obj, manager: str = "") -> Tracked:
    is_kept = KEEP.items() <= annotations_of(obj).items()
    identity = (obj["apiVersion"], obj["kind"], namespace_of(obj), name_of(obj))
    return Tracked(*identity, manager=manager, keep=is_kept)


def release_of(obj: Obj) -> str:
    """`NAMESPACE/NAME` of the Helm release that an object belongs to, or nothing."""
    annotations = annotations_of(obj)
    if name := annotations.get("meta.helm.sh/release-name"):
        return f"{annotations.get('meta.helm.sh/release-namespace')}/{name}"
    return ""


def was_written(environment: LiveEnvironment, live: Obj) -> bool:
    """Whether it bears the mark of one of the environment's components."""
    releases = {record.release for record in environment.state.components.values()} - {""}
    return release_of(live) in releases or any(
        entry["manager"].startswith(f"devenv/{environment.workspace.name}/")
        for entry in dig(live, "metadata", "managedFields", default=[])
    )


def was_created(environment: LiveEnvironment, live: Obj) -> bool:
    """Whether the environment made this very object, and so may delete it."""
    uid = environment.state.created.get(track(live).key)
    if uid == "":  # its creation failed or was interrupted: someone else may have made it since
        is_bare = not dig(live, "metadata", "managedFields")
        return is_bare or HOOK in annotations_of(live) or was_written(environment, live)
    return bool(uid == live["metadata"]["uid"])


def signature(live: Obj | None, manager: str) -> str:
    """Changes when anyone touches a field that `manager` set, and at no other change.

    The server takes a field from its manager when someone else edits or removes it, so metadata
    is enough.
    """
    if live is None or is_terminating(live):
        return ""
    metadata = live["metadata"]
    managed = [entry for entry in metadata.get("managedFields", []) if entry["manager"] == manager]
    return digest(metadata["uid"], managed)


async def find(client: Client, tracked: Tracked) -> Obj | None:
    try:
        resource = await client.resource(tracked.api_version, tracked.kind)
    except UnknownKind:
        return None
    return await client.get(resource, tracked.name, tracked.namespace)


async def look_up(install: Install, wanted: Iterable[Tracked]) -> dict[str, Obj]:
    """At least the metadata of those that exist, by key."""
    groups = defaultdict(list)
    for tracked in wanted:
        groups[tracked.api_version, tracked.kind, tracked.namespace].append(tracked.name)

    async def read(group: tuple[str, str, str]) -> Iterable[Obj]:
        api_version, kind, namespace = group
        names = groups[group]
        if kind == CRDS.kind and not install.crds.is_outdated:
            return install.crds.latest.values()
        try:
            resource = await install.client.resource(api_version, kind)
        except UnknownKind:
            return []
        if len(names) > 1 and kind != CRDS.kind:  # the cluster's other CRDs can be huge
            return await install.client.items(resource, namespace, metadata_only=True)
        return filter(None, await each(lambda n: install.client.get(resource, n, namespace), names))

    return {track(obj).key: obj for found in await each(read, groups) for obj in found}


async def is_intact(install: Install, objects: list[Tracked]) -> bool:
    live = await look_up(install, objects)
    return all(
        tracked.signature and signature(live.get(tracked.key), tracked.manager) == tracked.signature
        for tracked in objects
    )


def expect(install: Install, objects: list[Tracked], live: dict[str, Obj]) -> None:
    """Record objects before they are written, so that no interruption loses track of one."""
    created = install.environment.state.created
    for tracked in objects:
        if tracked.key not in live:
            created[tracked.key] = ""
        elif not was_created(install.environment, live[tracked.key]):
            created.pop(tracked.key, None)
    known = {tracked.key for tracked in (*install.record.objects, *install.record.leftovers)}
    install.record.leftovers += [tracked for tracked in objects if tracked.key not in known]
    install.environment.save()


def confirm(install: Install, tracked: Tracked, live: Obj | None) -> None:
    """Record an object as it has been written."""
    tracked.signature = signature(live, tracked.manager)
    created = install.environment.state.created
    if live and created.get(tracked.key) == "":
        created[tracked.key] = live["metadata"]["uid"]


def settle(install: Install, objects: list[Tracked], inputs: str) -> None:
    """Record a complete install. What else the component had is now left over, to be pruned."""
    record = install.record
    had = {tracked.key: tracked for tracked in (*record.leftovers, *record.objects)}
    for tracked in objects:
        had.pop(tracked.key, None)
    record.objects, record.leftovers, record.digest = objects, list(had.values()), inputs
