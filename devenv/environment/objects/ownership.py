"""Refusing to change what belongs to someone else."""

from collections.abc import Iterable

from devenv.environment.live import Install
from devenv.environment.objects.inventory import release_of, track, was_created, was_written
from devenv.errors import Failure
from devenv.kube.objects import Obj, labels_of
from devenv.kube.resources import CRDS

MANAGED_BY = "app.kubernetes.io/managed-by"


def guard(install: Install, desired: Iterable[Obj], live: dict[str, Obj]) -> None:
    """Raises unless the component may write all of these objects."""
    if install.component.adopt:
        return
    refusals = []
    for obj in desired:
        tracked = track(obj)
        found = live.get(tracked.key)
        if found is None or _is_ours(install, found):
            continue
        if obj["kind"] == CRDS.kind and (owner := _other_owner(obj, found)):
            refusals.append(f"{tracked} belongs to another installation: {owner}.")
        elif install.environment.provider.capabilities.shared:
            refusals.append(f"{tracked} exists, and this environment did not create it.")
    if refusals:
        raise Failure(
            "\n".join(refusals),
            f"Set `adopt: true` on the component {install.component.name} to take it over.",
        )


def _is_ours(install: Install, live: Obj) -> bool:
    environment = install.environment
    if was_created(environment, live):
        return True
    if not was_written(environment, live):
        return False
    # On a shared cluster, a teammate's environment of the same name leaves the same marks.
    key, records = track(live).key, environment.state.components.values()
    return not environment.provider.capabilities.shared or any(
        record.release == release_of(live) != "" or any(t.key == key for t in record.objects)
        for record in records
    )


def _other_owner(desired: Obj, live: Obj) -> str:
    owner, release = labels_of(live).get(MANAGED_BY), release_of(live)
    if not owner or (owner == labels_of(desired).get(MANAGED_BY) and not release):
        return ""
    return f"{MANAGED_BY}={owner}" + (f", release {release}" if release else "")
