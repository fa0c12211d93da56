"""Removing a release, and what has to be asked first."""

from devenv.environment.components import manifests
from devenv.environment.components.helm.cli import lent
from devenv.environment.components.helm.handover import MANAGER
from devenv.environment.components.helm.release import Release
from devenv.environment.live import LiveEnvironment
from devenv.environment.objects import inventory, pruning
from devenv.environment.state import Record


def is_own(environment: LiveEnvironment, record: Record) -> bool:
    """Whether the environment made the release and all of its objects, and so may remove it."""
    keys = {Release.parse(record.release).key, *_rendered(record)}
    return keys <= environment.state.created.keys()


async def has_moved(environment: LiveEnvironment, record: Record) -> bool:
    """Whether another component now has any of its objects, which Helm would delete regardless."""
    others = (other for other in environment.state.components.values() if other is not record)
    theirs = {tracked.key for other in others for tracked in (*other.objects, *other.leftovers)}
    return not _rendered(record).isdisjoint(theirs | await manifests.declared_keys(environment))


async def data_at_stake(environment: LiveEnvironment, record: Record) -> str:
    """What uninstalling would destroy, in words. Empty if nothing."""
    release = Release.parse(record.release)
    namespaces = {tracked.namespace for tracked in (*record.objects, *record.leftovers)}
    in_manifest = {tracked.key: tracked for tracked in record.objects}
    for holder in await release.holders(environment.client, namespaces):
        # Uninstalling, Helm goes by the annotations in its manifest, and not by the live ones.
        tracked = in_manifest.get((live := inventory.track(holder)).key, live)
        if not tracked.keep and (data := await pruning.data_held(environment.client, holder)):
            return f"{tracked} holds {data}"
    return ""


async def remove(environment: LiveEnvironment, record: Record, *, with_objects: bool) -> None:
    release = Release.parse(record.release)
    if not with_objects:
        await release.forget(environment.client)
    elif await release.last_revision(environment.client):
        await environment.tools_found.wait()
        # A hook may replace or delete anything, other people's objects too.
        hooks = ["--no-hooks"] if environment.provider.capabilities.shared else []
        with lent(environment.workspace) as helm:
            await helm.run("uninstall", release.name, f"--namespace={release.namespace}", *hooks)
    environment.state.created.pop(release.key, None)
    record.release = ""


def _rendered(record: Record) -> set[str]:
    return {tracked.key for tracked in record.objects if tracked.manager == MANAGER}
