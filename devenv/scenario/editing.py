"""The `patch` and `delete` steps."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import anyio

from devenv.concurrency import each
from devenv.environment.live import LiveEnvironment
from devenv.environment.stand_in import refusals
from devenv.errors import BadInput
from devenv.kube.client import Client, PatchType
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, Ref, dig, label_query, labels_of, name_of, namespace_of
from devenv.kube.retrying import patiently
from devenv.kube.watch import Mirror
from devenv.scenario.expecting import Unmet
from devenv.scenario.selecting import Selection
from devenv.spec.scenario import Step

T = TypeVar("T")


async def patch(environment: LiveEnvironment, step: Step, seconds: float) -> list[Obj]:
    """With a name, labels are part of the patch. Without one, they select."""
    assert step.patch
    client = environment.client
    selection = await Selection.of(client, step.patch)
    if selection.name:
        selection = replace(selection, labels={})
    elif "labels" in step.patch.get("metadata", {}):
        _check_labels_select(selection, step.patch)
    body = {key: value for key, value in step.patch.items() if key not in ("apiVersion", "kind")}

    async def send(target: Obj, patch_type: PatchType) -> Obj:
        try:
            return await client.patch(
                selection.resource,
                name_of(target),
                body,
                namespace_of(target),
                patch_type=patch_type,
                subresource=step.subresource or "",
            )
        except ApiError as error:
            if error.status != 415 or step.type or patch_type == "merge":
                raise
            return await send(target, "merge")  # custom resources know no strategic merge

    first: PatchType = "merge" if step.type == "merge" else "strategic-merge"
    targets = await _targets(environment, selection, step.patch)
    return await _to_each(environment, lambda target: send(target, first), targets, seconds)


async def delete(environment: LiveEnvironment, step: Step, seconds: float) -> list[Obj]:
    assert step.delete
    client = environment.client
    selection = await Selection.of(client, step.delete)
    if labels_of(step.delete):
        _check_labels_select(selection, step.delete)
    targets = await _targets(environment, selection, step.delete)

    async def send(target: Obj) -> bool:
        return await client.delete(selection.resource, name_of(target), namespace_of(target))

    await _to_each(environment, send, targets, seconds)
    if step.wait is not False:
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
        fields=selection.name and f"metadata.name={selection.name}",
        metadata_only=True,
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
    left = {obj["metadata"]["uid"]: obj for obj in targets}
    with anyio.move_on_after(seconds):
        async with Mirror(
            client, selection.resource, selection.namespace, name=selection.name
        ) as mirror:
            async for _ in mirror:
                present = {obj["metadata"]["uid"]: obj for obj in mirror.objects.values()}
                if not (left := {uid: present[uid] for uid in left if uid in present}):
                    return
    raise Unmet(
        "\n".join(
            f"{Ref.of(obj)} is still there after {seconds:g} s, held by the finalizers:"
            f" {', '.join(dig(obj, 'metadata', 'finalizers', default=['none']))}"
            for obj in list(left.values())[:10]
        )
    )
