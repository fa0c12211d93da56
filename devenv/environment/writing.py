"""Getting one object into the cluster: by server-side apply, with two exceptions."""

from devenv.environment import inventory, ownership
from devenv.environment.job import Job
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, dig, name_of, namespace_of
from devenv.kube.resources import CRDS

METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


async def write(job: Job, obj: Obj, live: Obj | None) -> Obj:
    """Returns at least the stored metadata. `live` is what was there, if anything."""
    if obj["kind"] == CRDS.kind:
        return await _write_crd(job, obj, live)
    try:
        return await job.client.apply(obj, job.manager)
    except ApiError as error:
        is_edited_job = obj["kind"] == "Job" and "field is immutable" in error.message
        if not (is_edited_job and live and inventory.was_created(job.environment, live)):
            raise
        return await _replace(job, obj, live)


async def _write_crd(job: Job, crd: Obj, live: Obj | None) -> Obj:
    """A new CRD is created, since the server is slow to read a large apply: it is YAML to it."""
    client = job.client
    if live is None:
        params = {"fieldManager": job.manager, "fieldValidation": "Strict"}
        try:
            return await client.request(
                "POST", CRDS.path(), params=params, body=crd, accept=METADATA
            )
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        tracked = inventory.track(crd, job.manager)  # someone has made it since we looked
        found = {tracked.key: await client.request("GET", CRDS.path(tracked.name))}
        ownership.guard(job, [crd], found)
        inventory.expect(job, [tracked], found)
    # An apply removes only fields that an earlier apply set, so the creation is relabelled as one.
    for index, entry in enumerate(dig(live, "metadata", "managedFields", default=[])):
        if (entry["manager"], entry["operation"]) == (job.manager, "Update"):
            path = f"/metadata/managedFields/{index}"
            patch = [
                {"op": "test", "path": f"{path}/manager", "value": job.manager},
                {"op": "replace", "path": f"{path}/operation", "value": "Apply"},
            ]
            await client.patch(CRDS, name_of(crd), patch, patch_type="json")
    return await client.apply(crd, job.manager)


async def _replace(job: Job, obj: Obj, live: Obj) -> Obj:
    """A Job cannot be edited, and one that was edited in the files is meant to run again."""
    tracked, resource = inventory.track(obj), await job.client.resource_of(obj)
    await job.client.delete(resource, name_of(obj), namespace_of(obj), uid=live["metadata"]["uid"])
    job.environment.state.created[tracked.key] = ""
    job.environment.save()
    job.note(f"replaced {tracked}, which has changed")
    return await job.client.apply(obj, job.manager)
