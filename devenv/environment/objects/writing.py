"""Getting one object into the cluster: by server-side apply, but for new CRDs and edited Jobs."""

from devenv.environment.live import Install
from devenv.environment.objects import inventory, ownership
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, dig, name_of, namespace_of
from devenv.kube.resources import CRDS

METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


async def write(install: Install, obj: Obj, live: Obj | None) -> Obj:
    """Returns at least the stored metadata. `live` is what was there, if anything."""
    former = _former_managers(install, live) if live else set()
    if live and obj["kind"] == CRDS.kind:
        await _relabel_creation(install, live, {install.manager, *former})
    stored = await (_write_crd if obj["kind"] == CRDS.kind else _apply)(install, obj, live)
    for manager in former:  # by applying nothing, it gives up the fields that it would keep alive
        metadata = {"name": name_of(obj), "namespace": namespace_of(obj)}
        nothing = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
        stored = await install.client.apply(nothing, manager)
    return stored


def _former_managers(install: Install, live: Obj) -> set[str]:
    """Of the components that the object has left, or that have been renamed."""
    prefix, key = install.manager.removesuffix(install.component.name), inventory.track(live).key
    managers = {entry["manager"] for entry in dig(live, "metadata", "managedFields", default=[])}
    if not (others := {m for m in managers if m.startswith(prefix)} - {install.manager}):
        return others  # as nearly always, which spares a search through all objects for each
    return others - {
        tracked.manager
        for record in install.environment.state.components.values()
        for tracked in (*record.objects, *record.leftovers)  # the latter, while it installs
        if tracked.key == key
    }


async def _apply(install: Install, obj: Obj, live: Obj | None) -> Obj:
    try:
        return await install.client.apply(obj, install.manager)
    except ApiError as error:
        is_edited_job = obj["kind"] == "Job" and "field is immutable" in error.message
        if not (is_edited_job and live and inventory.was_created(install.environment, live)):
            raise
        return await _replace(install, obj, live)


async def _write_crd(install: Install, crd: Obj, live: Obj | None) -> Obj:
    """A new CRD is created, since the server is slow to read a large apply: it is YAML to it."""
    client = install.client
    if live is None:
        params = {"fieldManager": install.manager, "fieldValidation": "Strict"}
        try:
            return await client.request(
                "POST", CRDS.path(), params=params, body=crd, accept=METADATA
            )
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        tracked = inventory.track(crd, install.manager)  # someone has made it since we looked
        found = {tracked.key: await client.request("GET", CRDS.path(tracked.name))}
        ownership.guard(install, [crd], found)
        inventory.expect(install, [tracked], found)
    return await client.apply(crd, install.manager)


async def _relabel_creation(install: Install, crd: Obj, managers: set[str]) -> None:
    """An apply removes only fields that an earlier apply set, so the creation must pass for one."""
    for index, entry in enumerate(dig(crd, "metadata", "managedFields", default=[])):
        if entry["manager"] in managers and entry["operation"] == "Update":
            path = f"/metadata/managedFields/{index}"
            patch = [
                {"op": "test", "path": f"{path}/manager", "value": entry["manager"]},
                {"op": "replace", "path": f"{path}/operation", "value": "Apply"},
            ]
            await install.client.patch(CRDS, name_of(crd), patch, patch_type="json")


async def _replace(install: Install, obj: Obj, live: Obj) -> Obj:
    """A Job cannot be edited, and one that was edited in the files is meant to run again."""
    tracked, resource = inventory.track(obj), await install.client.resource_of(obj)
    await install.client.delete(
        resource, name_of(obj), namespace_of(obj), uid=live["metadata"]["uid"]
    )
    install.environment.state.created[tracked.key] = ""
    install.environment.save()
    install.note(f"replaced {tracked}, which has changed")
    return await install.client.apply(obj, install.manager)
