"""The `apply`, `patch` and `delete` steps."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import anyio

from devenv.concurrency import each
from devenv.environment import sources
from devenv.environment.install import apply_manifests
from devenv.environment.live import LiveEnvironment
from devenv.environment.stand_in import refusals
from devenv.errors import BadInput, Failure, Timeout
from devenv.kube import crds
from devenv.kube.built_in import is_built_in
from devenv.kube.client import Client, PatchType
from devenv.kube.discovery import watchable_resources
from devenv.kube.errors import ApiError
from devenv.kube.objects import (
    Obj,
    Ref,
    dig,
    finalizers_of,
    label_query,
    labels_of,
    name_of,
    name_query,
    namespace_of,
    owners_of,
    uid_of,
    without,
)
from devenv.kube.resources import CRDS, NAMESPACES, Resource
from devenv.kube.retrying import patiently
from devenv.kube.watch import Mirror, key_of
from devenv.scenario import dropping
from devenv.scenario.expecting import Unmet
from devenv.scenario.selecting import Selection
from devenv.spec.steps import Apply, Delete, Patch
from devenv.spec.variables import fill_images

T = TypeVar("T")


SHOWN = 10
EXPORT = re.compile(rb"""\b(resourceVersion|uid)["']?:""")


async def apply(environment: LiveEnvironment, step: Apply, seconds: float) -> list[Obj]:
    objects = await apply_manifests(environment, step.sources, step.folder, seconds)
    client = environment.client

    async def complete(obj: Obj) -> None:
        if not dropping.is_empty(obj.get("status")) and is_status_meant():
            place = {"name": name_of(obj), "namespace": namespace_of(obj) or "default"}
            status = {key: obj[key] for key in ("apiVersion", "kind", "status")}
            await patch(environment, Patch(patch=status | {"metadata": place}), seconds)
        # A custom resource's unknown field is refused. A built-in kind's may be behind a gate.
        if "spec" in obj and is_built_in(obj["apiVersion"]):
            stored = await client.get(await client.resource_of(obj), *key_of(obj)[::-1])
            _check_kept({"spec": obj.get("spec")}, None, stored or obj)

    is_status_meant = cache(partial(_has_no_export, step))
    await each(complete, [obj for obj in objects if obj["kind"] != CRDS.kind])
    return objects


def _has_no_export(step: Apply) -> bool:
    """The status in what `kubectl get` printed is old, and would pass for a controller's."""
    return all(
        not dig(source, "metadata", "uid")
        if isinstance(source, dict)
        else isinstance(source, Path)
        and source.is_file()
        and not EXPORT.search(source.read_bytes())
        for source in sources.expand(step.sources, step.folder, ())
    )


def _check_kept(written: Obj, before: Obj | None, stored: Obj) -> None:
    if lost := dropping.dropped(written, before, stored):
        raise Failure(
            f"{Ref.of(stored)}: the server accepted the write, but dropped {', '.join(lost)}",
            "If that is what you expect, add `fails: dropped`.",
        )


async def patch(environment: LiveEnvironment, step: Patch, seconds: float) -> list[Obj]:
    """With a name, labels are part of the patch. Without one, they select."""
    client, written = environment.client, fill_images(step.patch, environment.images)
    selection = await Selection.of(client, written)
    if selection.name:
        selection = replace(selection, labels={})
    elif "labels" in written.get("metadata", {}):
        _check_labels_select(selection, written)
    body = without(written, "apiVersion", "kind", "metadata")
    selecting = ("name", "namespace") if selection.name else ("namespace", "labels")
    if metadata := without(written.get("metadata", {}), *selecting):
        body["metadata"] = metadata

    async def send(target: Obj, part: Obj, subresource: str, how: PatchType | None = None) -> Obj:
        try:
            return await client.patch(
                selection.resource,
                name_of(target),
                part,
                namespace_of(target),
                patch_type=how or ("merge" if step.type == "merge" else "strategic-merge"),
                subresource=subresource,
            )
        except ApiError as error:
            if error.status != 415 or step.type or how:
                raise
            return await send(target, part, subresource, "merge")  # as custom resources need

    async def write(target: Obj) -> Obj:
        """The server takes an object's status in one place, and the rest in another."""
        stored = await send(target, body, step.subresource or "")
        rest = without(body, "status")
        if step.subresource == "status" and dropping.dropped(rest, target, stored):
            unconditional = without(rest.get("metadata", {}), "resourceVersion")
            stored = await send(target, rest | {"metadata": unconditional}, "")
        elif not step.subresource and "status" in body:
            try:
                stored = await send(target, {"status": body["status"]}, "status")
            except ApiError as error:
                if error.status != 404:  # it has no such subresource
                    raise
        _check_kept(body, target, stored)
        return stored

    return await _to_each(
        environment, write, await _targets(environment, selection, written), seconds
    )


async def delete(environment: LiveEnvironment, step: Delete, seconds: float) -> list[Obj]:
    client = environment.client
    selection = await Selection.of(client, step.selection)
    if labels_of(step.selection):
        _check_labels_select(selection, step.selection)
    targets = await _targets(environment, selection, step.selection)

    async def send(target: Obj) -> bool:
        return await client.delete(selection.resource, name_of(target), namespace_of(target))

    await _to_each(environment, send, targets, seconds)
    if step.wait:
        await _wait_gone(client, selection, targets, seconds)
    return targets


def _check_labels_select(selection: Selection, written: Obj) -> None:
    """Passing over one that is empty or no text would reach more objects than were meant."""
    if not selection.labels or selection.labels != labels_of(written):
        raise BadInput("labels that select must each have a text as their value; quote it")


async def _to_each(
    environment: LiveEnvironment,
    send: Callable[[Obj], Awaitable[T]],
    targets: list[Obj],
    seconds: float,
) -> list[T]:
    cure = partial(refusals.cure, environment)
    return await each(lambda obj: patiently(partial(send, obj), seconds, is_hopeless=cure), targets)


async def _targets(environment: LiveEnvironment, selection: Selection, written: Obj) -> list[Obj]:
    for key in ("name", "namespace"):
        if not isinstance(dig(written, "metadata", key, default=""), str):
            raise BadInput(f"metadata.{key} must be text; quote it")
    is_shared = environment.provider.capabilities.shared  # where others' namespaces are off limits
    if is_shared and not (selection.name or selection.labels):
        raise BadInput(f"on an existing cluster, say which {selection}: give a name or labels")
    found = await environment.client.items(
        selection.resource,
        selection.namespace or ("default" if is_shared else ""),
        labels=label_query(selection.labels),
        fields=selection.name and name_query(selection.name),
    )
    if selection.name and len(found) > 1:
        found = [obj for obj in found if namespace_of(obj) == "default"]
        if not found:
            raise BadInput(f"several namespaces hold a {selection}; give metadata.namespace")
    if not found:
        raise Unmet(f"there is no {selection}")
    return found


async def _wait_gone(
    client: Client, selection: Selection, targets: list[Obj], seconds: float
) -> None:
    left = {key_of(obj): obj for obj in targets}
    mirror = Mirror(client, selection.resource, selection.namespace, name=selection.name)
    with anyio.move_on_after(seconds):
        async with mirror:
            changed = list(left)
            async for changes in mirror:
                for key in left.keys() & {*changed, *(key_of(change.latest) for change in changes)}:
                    present = mirror.objects.get(key)
                    if present and uid_of(present) == uid_of(left[key]):
                        left[key] = present
                    else:
                        del left[key]
                if not left:
                    return
                changed = []
    lines = []
    for obj in list(left.values())[:SHOWN]:
        lines.append(f"{Ref.of(obj)} is still there after {seconds:g} s{_held(obj)}")
        lines += [f"  {line}" for line in await _what_remains(client, obj)]
    raise Timeout("\n".join(lines))


def _held(obj: Obj) -> str:
    finalizers = finalizers_of(obj)
    return f", held by the finalizers: {', '.join(finalizers)}" if finalizers else ""


async def _what_remains(client: Client, obj: Obj) -> list[str]:
    """Of the objects that have to go first: a namespace's, a CRD's, or its own dependents."""
    uid, namespace, said = uid_of(obj), namespace_of(obj), []
    resources = await watchable_resources(client)
    if obj["kind"] == NAMESPACES.kind:
        namespace, resources = name_of(obj), [r for r in resources if r.namespaced]
        conditions = dig(obj, "status", "conditions", default=[])
        said = [
            c["message"] for c in conditions if c["status"] == "True" and "Failure" in c["type"]
        ]
    elif obj["kind"] == CRDS.kind:
        resources = crds.served_resources(obj)[:1]
    elif "foregroundDeletion" not in finalizers_of(obj):
        return []

    async def read(resource: Resource) -> list[Obj]:
        with suppress(ApiError):
            return await client.items(resource, namespace, metadata_only=True)
        return []

    remaining = [
        found
        for listed in await each(
            read, [r for r in resources if r.kind not in ("Event", "Endpoints")]
        )
        for found in listed
        if obj["kind"] in (NAMESPACES.kind, CRDS.kind)
        or any(o["uid"] == uid for o in owners_of(found))
    ]
    remaining.sort(key=lambda found: not _held(found))
    return said + [f"it waits for {Ref.of(found)}{_held(found)}" for found in remaining[:SHOWN]]
