"""Writing one object so that the cluster stores what `kubectl apply` would have it store.

A server-side apply does that with no annotation and no limit of size. Where it refuses what
kubectl accepts, such as a variable that is set twice, the write is a plain create or patch.
"""

import base64
from collections.abc import Collection
from typing import Any

import tenacity

from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.managed_fields import (
    entries_of,
    fields_of,
    is_by_hand,
    managers_of,
    merge_patch,
    renamed,
    united,
    without_conceded,
    without_shared_lists,
)
from devenv.kube.objects import Obj, Ref, dig, name_of, namespace_of, without
from devenv.kube.resources import CRDS

METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


async def apply(
    client: Client,
    obj: Obj,
    manager: str,
    live: Obj | None,
    *,
    earlier: str = "",
    predecessors: Collection[str] = (),
    is_strict: bool = True,
    is_restoring: bool = False,
) -> Obj:
    """Returns at least the stored metadata. `live` has at least that of what was there.

    `earlier` is the fingerprint of the last write, and `predecessors` are the managers of those
    before it. Unless it `is_strict`, an unknown field is only warned of. A write that
    `is_restoring` the last one leaves to controllers what they have taken over.
    """
    obj = _as_stored(_without_nulls(obj))
    if live and (by_hand := fields_of(live, is_by_hand)):
        whole = await client.get(await client.resource_of(obj), name_of(obj), namespace_of(obj))
        earlier = " ".join([earlier, *renamed(obj, whole, by_hand, set(earlier.split()))])
    if live and is_restoring:
        obj = without_conceded(obj, live, earlier)

    async def write_plainly(*, is_whole: bool) -> Obj:
        if live is None:
            return await _write(client, "POST", obj, obj, manager, is_strict)
        stored = await _unite(client, obj, manager, {manager, *(predecessors if is_whole else ())})
        own, others = (fields_of(stored, is_) for is_ in (manager.__eq__, manager.__ne__))
        patch = merge_patch(obj, stored, own, others)
        patch = patch if is_whole else without_shared_lists(patch, others)
        return await _write(client, "PATCH", obj, patch, manager, is_strict)

    if live is None and obj["kind"] == CRDS.kind:  # a large apply is slow: the server reads YAML
        return await write_plainly(is_whole=True)
    if live and united(live, manager, {manager}, earlier) != entries_of(live):
        await _unite(client, obj, manager, {manager}, earlier)
    try:
        stored = await client.apply(obj, manager)
        is_short = live and _has_lost_empties(without(obj, "metadata", "status"), stored)
        if not (is_short and "." in Ref.of(obj).group):  # the core groups store no empties anyway
            return stored
    except ApiError as error:
        is_unmergeable = error.status == 500 and "typed" in error.message
        if is_unmergeable and not (is_strict and "not declared in schema" in error.message):
            return await write_plainly(is_whole=True)
        if not (live and error.status == 422):
            raise
    await write_plainly(is_whole=False)
    return await client.apply(obj, manager)  # a patch gains only the fields that it changes


async def withdraw(client: Client, live: Obj, manager: str) -> None:
    """Remove the fields that only this manager has set."""
    if manager in managers_of(live):
        await _unite(client, live, manager, {manager})
        metadata = {"name": name_of(live), "namespace": namespace_of(live)}
        nothing = {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
        await client.apply(nothing, manager)


async def take_over(
    client: Client, live: Obj, patch: Obj, manager: str, predecessors: Collection[str]
) -> None:
    """Patch the object, and give the manager all that its predecessors have set."""
    await _write(client, "PATCH", live, patch, manager)
    await _unite(client, live, manager, {manager, *predecessors})


async def _write(
    client: Client, method: str, obj: Obj, body: Obj, manager: str, is_strict: bool = True
) -> Obj:
    is_patch = method == "PATCH"
    stored = await client.request(
        method,
        (await client.resource_of(obj)).path(name_of(obj) * is_patch, namespace_of(obj)),
        params={"fieldManager": manager, "fieldValidation": "Strict" if is_strict else "Warn"},
        body=body,
        content_type="application/merge-patch+json" if is_patch else "application/json",
        accept=f"{METADATA},application/json",
    )
    return stored | {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}


@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda e: isinstance(e, ApiError) and e.status == 409),
    stop=tenacity.stop_after_attempt(10),
    reraise=True,
)
async def _unite(
    client: Client, obj: Obj, manager: str, managers: set[str], earlier: str = ""
) -> Obj:
    """Have all that these managers wrote pass for one apply, since only that can be taken back."""
    resource, name, namespace = await client.resource_of(obj), name_of(obj), namespace_of(obj)
    live = await client.request("GET", resource.path(name, namespace))
    if (entries := united(live, manager, managers, earlier)) == entries_of(live):
        return live
    metadata = {"managedFields": entries, "resourceVersion": live["metadata"]["resourceVersion"]}
    return await client.patch(resource, name, {"metadata": metadata}, namespace)


def _without_nulls(value: Any) -> Any:
    """A key with no value says that the field is not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _as_stored(obj: Obj) -> Obj:
    """Where the cluster keeps something other than it is sent, an apply would never converge."""
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret") and obj.get("stringData"):
        data = {key: base64.b64encode(t.encode()).decode() for key, t in obj["stringData"].items()}
        return without(obj, "stringData") | {"data": dig(obj, "data", default={}) | data}
    if obj["kind"] == "ClusterRole" and obj.get("aggregationRule"):
        return without(obj, "rules")  # a controller fills them in
    return obj


def _has_lost_empties(wanted: Any, stored: Any) -> bool:
    """An apply that takes the last key from a map takes the map too."""
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return any(_has_lost_empties(item, stored.get(key)) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(stored, list):
        return any(map(_has_lost_empties, wanted, stored))
    return isinstance(wanted, dict | list) and stored is None
