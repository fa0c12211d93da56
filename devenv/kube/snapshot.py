"""A cluster's objects at one moment, free of noise and of secrets."""

import hmac
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from devenv.concurrency import each
from devenv.kube.client import Client
from devenv.kube.difference import FieldChange, field_changes
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, Ref, without
from devenv.kube.redaction import Redactor
from devenv.kube.resources import Resource

Snapshot = dict[Ref, Obj]

NOISY_KINDS = {("", "Event"), ("coordination.k8s.io", "Lease")}
NOISY_METADATA = {"managedFields", "resourceVersion", "generation", "creationTimestamp"}
NOISY_ANNOTATIONS = {
    "control-plane.alpha.kubernetes.io/leader",  # a lease, as older controllers keep it
    # Copies of the whole object.
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "kopf.zalando.org/last-handled-configuration",
}
IDENTITY = ("name", "namespace", "uid")
HEARTBEATS = {"lastHeartbeatTime", "lastProbeTime", "lastTransitionTime", "lastUpdateTime"}


class ObjectChange(NamedTuple):
    ref: Ref
    change: Literal["added", "changed", "removed"]
    fields: list[FieldChange]


async def take(client: Client, key: bytes, unread: dict[str, str] | None = None) -> Snapshot:
    """Record every object that the client may read. See `quiet` for `key`.

    A kind that cannot be listed is an error, unless there is an `unread` to note it in.
    """

    async def read(resource: Resource) -> list[Obj]:
        try:
            return await client.items(resource)
        except ApiError as error:
            if unread is not None:
                unread[resource.kind] = error.message
            elif error.status not in (403, 404):  # not ours to see, or its CRD has just gone
                raise
            return []

    resources = await watchable_resources(client)
    lists = await each(read, [r for r in resources if (r.group, r.kind) not in NOISY_KINDS])
    return {Ref.of(obj): quiet(obj, key) for objects in lists for obj in objects}


def quiet(obj: Obj, key: bytes) -> Obj:
    """The object without bookkeeping, and with a mark in place of each Secret value.

    Marks made with one key show that a value changed. Without the key they cannot confirm a guess.
    """
    metadata = without(obj["metadata"], *NOISY_METADATA, "annotations")
    if annotations := without(obj["metadata"].get("annotations") or {}, *NOISY_ANNOTATIONS):
        metadata["annotations"] = annotations
    obj = obj | {"metadata": metadata}
    if "status" in obj:
        obj["status"] = _without_heartbeats(obj["status"])
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
        # Its annotations too: many tools keep a copy of an object there, each under its own name.
        for holder, field in ((obj, "data"), (metadata, "annotations")):
            if values := holder.get(field):
                holder[field] = {name: mark(value or "", key) for name, value in values.items()}
    return obj


def redacted(obj: Obj, redactor: Redactor, mark: Callable[[str], str]) -> Obj:
    """With a mark wherever it repeats a Secret's value, but in what tells which object it is."""
    identity = {key: obj["metadata"][key] for key in IDENTITY if key in obj["metadata"]}
    metadata = identity | redactor.value(without(obj["metadata"], *IDENTITY), mark)
    rest: Obj = redactor.value(without(obj, "apiVersion", "kind", "metadata"), mark)
    return obj | rest | {"metadata": metadata}


def compare(before: Snapshot, after: Snapshot) -> list[ObjectChange]:
    changes = []
    for ref in sorted(before | after):
        if ref not in before:
            changes.append(ObjectChange(ref, "added", []))
        elif ref not in after:
            changes.append(ObjectChange(ref, "removed", []))
        elif fields := list(field_changes(before[ref], after[ref])):
            changes.append(ObjectChange(ref, "changed", fields))
    return changes


def mark(value: str, key: bytes) -> str:
    return f"(hidden {hmac.digest(key, value.encode(errors='replace'), 'sha256').hex()[:8]})"


def _without_heartbeats(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_heartbeats(v) for k, v in value.items() if k not in HEARTBEATS}
    return [_without_heartbeats(item) for item in value] if isinstance(value, list) else value
