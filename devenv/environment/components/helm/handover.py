"""Objects that enter or leave a release, and must come to no harm by it."""

from devenv.concurrency import each
from devenv.environment.components import manifests
from devenv.environment.components.helm.release import Release
from devenv.environment.live import Install
from devenv.environment.objects import inventory, ownership
from devenv.environment.state import KEPT
from devenv.kube.objects import Obj, name_of, namespace_of
from devenv.kube.resources import NAMESPACES

MANAGER = "helm"  # the field manager of what Helm applies


async def let_go(install: Install, release: Release, staying: set[str]) -> None:
    """Helm would delete what has left the chart. Our pruning knows what moved or holds data."""
    record = install.record
    if not await release.last_revision(install.client):
        return
    recorded = [*record.objects, *record.leftovers]
    gone = {t.key: t for t in recorded if t.manager == MANAGER and t.key not in staying}
    live = await inventory.look_up(install, gone.values())
    holders = await release.holders(install.client, {tracked.namespace for tracked in recorded})
    leaving = [live[key] for key in gone.keys() & live.keys()]
    leaving += [obj for obj in holders if inventory.track(obj).key not in staying]
    await each(lambda obj: _mark(install, obj, annotations=inventory.KEEP), leaving)


async def take_in(install: Install, release: Release, live: list[Obj]) -> None:
    """Helm refuses what it did not make: the release's namespace, or what moved here from
    another component."""
    entering = [
        obj
        for obj in live
        if inventory.was_created(install.environment, obj)
        and inventory.release_of(obj) != str(release)
    ]
    if not entering:
        return
    taken = await _wanted_elsewhere(install)
    annotations = {
        "meta.helm.sh/release-name": release.name,
        "meta.helm.sh/release-namespace": release.namespace,
    }
    await each(
        lambda obj: _mark(
            install, obj, annotations=annotations, labels={ownership.MANAGED_BY: "Helm"}
        ),
        [obj for obj in entering if inventory.track(obj).key not in taken],
    )


async def _wanted_elsewhere(install: Install) -> set[str]:
    """A chart that is still to come fails in its turn if it wants what it has lost."""
    environment = install.environment
    to_come = {component.name for component in environment.to_come}
    return await manifests.declared_keys(environment) | {
        tracked.key
        for name, record in environment.state.components.items()
        for tracked in record.objects
        if record is not install.record and record.state != KEPT
        if name not in to_come or tracked.kind == NAMESPACES.kind
    }


async def _mark(install: Install, obj: Obj, **metadata: dict[str, str]) -> None:
    resource = await install.client.resource_of(obj)
    await install.client.patch(resource, name_of(obj), {"metadata": metadata}, namespace_of(obj))
