"""Returning a cluster to the state in which it was made, which is faster than making another."""

import itertools
import secrets
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import anyio

from devenv.concurrency import each
from devenv.errors import Breakage
from devenv.kube import snapshot
from devenv.kube.built_in import defined_by
from devenv.kube.client import Client
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.objects import (
    Obj,
    Ref,
    dig,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
    without,
)
from devenv.kube.resources import API_SERVICES, CRDS, EVENTS, NAMESPACES, NODES, PODS
from devenv.kube.snapshot import ObjectChange, Snapshot
from devenv.kube.stages import INTERCEPTORS
from devenv.kube.watch import Mirror, wait_until

Objects = dict[Ref, Obj]

QUIET_SECONDS = 0.5  # for which a new cluster must hold still
RECORD_SECONDS = 30
PASSES = 8
POD_SECONDS = 15
CRD_DELETION_SECONDS = 10
# What could undo or refuse the clean-up goes first: whatever intercepts requests, then the
# permissions of controllers, then whatever makes pods. A CRD outlasts its objects.
STAGES = (
    INTERCEPTORS | {"MutatingAdmissionPolicyBinding", "ValidatingAdmissionPolicyBinding"},
    {"ClusterRoleBinding", "RoleBinding", "CronJob", "DaemonSet", "Deployment", "StatefulSet"},
    {"Job", "ReplicaSet", "ReplicationController"},
)
NODE_RESOURCES = ("capacity", "allocatable")


@dataclass(frozen=True)
class Baseline:
    objects: Objects
    key: bytes  # see `snapshot.quiet`

    def changes(self, live: Objects) -> list[ObjectChange]:
        return snapshot.compare(self._lasting(self.objects), self._lasting(live))

    def additions(self, live: Objects) -> list[Obj]:
        return [o for ref, o in live.items() if ref not in self.objects and not self._churns(o)]

    def _lasting(self, objects: Objects) -> Snapshot:
        return {
            ref: snapshot.quiet(obj, self.key) | {"status": _lasting_status(obj)}
            for ref, obj in objects.items()
            if (ref.group, ref.kind) not in snapshot.NOISY_KINDS and not self._churns(obj)
        }

    def _churns(self, obj: Obj) -> bool:
        """Whether Kubernetes makes and replaces it unasked, for the cluster's own parts."""
        ref = Ref.of(obj)
        match ref.group, ref.kind:
            case ("", "Pod") | ("discovery.k8s.io", "EndpointSlice"):
                owners = owners_of(obj)
                return ref.namespace != "default" and any(
                    Ref.of(owner | {"metadata": {"name": owner["name"], "namespace": namespace}})
                    in self.objects
                    for owner in owners
                    for namespace in (ref.namespace, "")
                )
            case "", "Endpoints":
                return ref._replace(kind="Service") in self.objects
            case "certificates.k8s.io", "CertificateSigningRequest":
                return str(obj["spec"].get("username")).startswith(("system:node:", "system:boot"))
            case "apiregistration.k8s.io", "APIService":
                return "kube-aggregator.kubernetes.io/automanaged" in labels_of(obj)
        return False


async def record(client: Client) -> Baseline:
    """Of a cluster that is ready and has no component, once its controllers have gone quiet."""
    baseline = Baseline(await _read(client), secrets.token_bytes(16))
    with anyio.move_on_after(RECORD_SECONDS):
        while True:
            await anyio.sleep(QUIET_SECONDS)  # the absence of change is nothing to watch for
            earlier, baseline = baseline, Baseline(await _read(client), baseline.key)
            if not earlier.changes(baseline.objects):
                break
    return baseline


async def restore(client: Client, baseline: Baseline) -> list[ObjectChange]:
    """Undo all that was done since. Returns what still differs, as a new reading shows it."""
    await _disarm(client, baseline)
    live = await _read(client)
    for _ in range(PASSES):  # controllers act until they are gone, so one is seldom enough
        await _undo(client, baseline, live)
        live = await _read(client)
        if all(change.change == "removed" for change in baseline.changes(live)):
            break
    return baseline.changes(live)


async def _read(client: Client) -> Objects:
    lists = await each(  # a CRD may go meanwhile
        lambda resource: client.items(resource, metadata_only=resource == EVENTS, none_if=404),
        await watchable_resources(client),
    )
    return {Ref.of(obj): obj for obj in itertools.chain(*lists)}


async def _disarm(client: Client, baseline: Baseline) -> None:
    """Nothing can be listed through a conversion webhook or an API server that has gone."""
    for crd in await client.items(CRDS):
        if dig(crd, "spec", "conversion", "webhook") and Ref.of(crd) not in baseline.objects:
            unconverted = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
            await _attempt(client.patch(CRDS, name_of(crd), unconverted))
    services = await client.items(API_SERVICES)
    await _delete(client, baseline.additions({Ref.of(each): each for each in services}))


async def _undo(client: Client, baseline: Baseline, live: Objects) -> None:
    added = baseline.additions(live)
    namespaces = [obj for obj in added if obj["kind"] == NAMESPACES.kind]
    # A CRD that finds an object of its own as it is deleted looks again only five seconds later.
    in_use = {(ref.group, ref.kind) for ref in live}
    crds = [o for o in added if o["kind"] == CRDS.kind and defined_by(o) not in in_use]
    contents = [obj for obj in added if obj["kind"] not in (NAMESPACES.kind, CRDS.kind, "Event")]
    for kinds in STAGES:
        await _delete(client, [obj for obj in contents if obj["kind"] in kinds])
        if kinds is STAGES[0]:
            await _delete(client, namespaces)  # from now on nothing can be made in them
    rest = [obj for obj in contents if not any(obj["kind"] in kinds for kinds in STAGES)]
    nodes = {ref.name for ref in baseline.objects if ref.kind == NODES.kind}
    running = [o for o in rest if o["kind"] == PODS.kind and dig(o, "spec", "nodeName") in nodes]
    await _end_pods(client, running)
    await _delete(client, rest)
    await _delete(client, crds)
    changed = [change.ref for change in baseline.changes(live) if change.change == "changed"]
    await each(lambda ref: _revert(client, baseline.objects[ref], live[ref]), changed)

    # A later check could mistake an old event for its own.
    with_events = {ref.namespace for ref in live if ref.kind == EVENTS.kind} - {"kube-system"}
    await each(lambda n: _attempt(client.read("DELETE", EVENTS.path(namespace=n))), with_events)
    occupied = set(map(namespace_of, contents))
    for namespace in namespaces:
        # The namespace controller would wait five seconds before it found the same.
        if is_terminating(namespace) and name_of(namespace) not in occupied:
            emptied: Obj = _unversioned(namespace) | {"spec": {"finalizers": []}}
            await _attempt(client.replace(emptied, subresource="finalize"))
    if crds:
        with anyio.move_on_after(CRD_DELETION_SECONDS):
            await wait_until(
                Mirror(client, CRDS), lambda now: not any(map(is_terminating, now.values()))
            )


async def _end_pods(client: Client, pods: list[Obj]) -> None:
    """With no grace, a pod leaves the API while its containers still run and hold their ports."""
    await _delete(client, pods, grace_seconds=1)
    uids = {uid_of(pod) for pod in pods}
    with anyio.move_on_after(POD_SECONDS):
        await wait_until(
            Mirror(client, PODS),
            lambda now: uids.isdisjoint(uid_of(pod) for pod in now.values()),
        )
        return
    raise Breakage(f"pods that were still running after {POD_SECONDS} s")


async def _delete(client: Client, objects: Iterable[Obj], grace_seconds: int = 0) -> None:
    """At once, and with no regard for finalizers: those who would honour them are going too."""

    async def delete(obj: Obj) -> None:
        resource, name, namespace = await client.resource_of(obj), name_of(obj), namespace_of(obj)
        if not (is_terminating(obj) and resource in (NAMESPACES, CRDS)):
            await client.delete(resource, name, namespace, grace_seconds=grace_seconds)
        finalizers = finalizers_of(obj)
        # Without its own finalizer, a CRD would leave objects in the store for its successor.
        kept = [each for each in finalizers if each.endswith(".apiextensions.k8s.io")]
        if kept != finalizers:
            if resource == CRDS and not is_terminating(obj):
                return  # it has only now been given that one; the next pass sees it
            await client.patch(resource, name, {"metadata": {"finalizers": kept}}, namespace)

    await each(lambda obj: _attempt(delete(obj)), objects)


async def _revert(client: Client, original: Obj, live: Obj) -> None:
    if original["kind"] == NODES.kind and _lasting_status(live) != _lasting_status(original):
        status = {key: original["status"][key] for key in ("conditions", *NODE_RESOURCES)}
        restored = _unversioned(live) | {"status": live["status"] | status}
        await _attempt(client.replace(restored, subresource="status"))
    await _attempt(client.replace(_unversioned(original)))


async def _attempt(request: Awaitable[object]) -> None:
    """A refusal is left to the next pass, and in the end shows as a difference."""
    with suppress(ApiError, UnknownKind):
        await request


def _unversioned(obj: Obj) -> Obj:
    return obj | {"metadata": without(obj["metadata"], "resourceVersion", "managedFields")}


def _lasting_status(obj: Obj) -> Obj:
    """Any status but a node's follows from the rest."""
    if obj["kind"] != NODES.kind:
        return {}
    conditions = dig(obj, "status", "conditions", default=[])
    resources = {key: dig(obj, "status", key) for key in NODE_RESOURCES}
    return {"conditions": {each["type"]: each["status"] for each in conditions}, **resources}
