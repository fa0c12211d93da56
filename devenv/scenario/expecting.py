"""The `expect` step: wait, by watch, until enough objects match, and see that it stays so."""

from collections.abc import Iterator

import anyio

from devenv.errors import Failure
from devenv.kube.client import Client
from devenv.kube.matching import Mismatch, mismatches
from devenv.kube.objects import Obj, Ref, dig, label_query, name_of
from devenv.kube.watch import Change, Key, Mirror, key_of
from devenv.scenario import misspelling
from devenv.scenario.selecting import Selection
from devenv.spec.scenario import Step


class Unmet(Failure):
    """A check did not hold. Unlike a refusal, `fails` and `mayFail` never excuse it."""


async def expect(client: Client, step: Step, within: float) -> list[Obj]:
    """The objects that match. With `within` zero, it looks once."""
    assert step.expect
    pattern, count, hold = step.expect, step.count, step.hold
    selection = await Selection.of(client, pattern)
    matched: dict[Key, Obj] = {}

    def is_met(changes: list[Change]) -> bool:
        for change in changes:
            matched.pop(key_of(change.latest), None)
            if change.after and not any(_differences(step, change.after)):
                matched[key_of(change.after)] = change.after
        return bool(matched) if count is None else len(matched) == count

    async with Mirror(
        client,
        selection.resource,
        selection.namespace,
        name=selection.name,
        labels=label_query(selection.labels),
    ) as mirror:
        holds = is_met(await anext(mirror))
        await misspelling.check(client, selection.resource, pattern, mirror.objects.values())
        with anyio.move_on_after(within):
            while not holds:
                holds = is_met(await anext(mirror))
        when = f"after {within:g} s" if within else "now"
        if holds and hold:
            began = anyio.current_time()
            with anyio.move_on_after(hold):
                while holds:  # every event is looked at, so no flicker goes unseen
                    holds = is_met(await anext(mirror))
            when = f"after holding for {anyio.current_time() - began:.1f} s of {hold:g}"
        if holds:
            return list(matched.values())
        others = [obj for key, obj in mirror.objects.items() if key not in matched]
    wanted = "at least one" if count is None else f"exactly {count}"
    lines = [f"wanted {wanted} matching {selection}, but {when} there are {len(matched)}"]
    if count is not None and len(matched) > count:
        lines.append(f"matching: {', '.join(map(name_of, list(matched.values())[:10]))}")
    else:
        lines += _nearest(step, others or await _unselected(client, selection, matched))
    raise Unmet("\n".join(lines))


async def _unselected(client: Client, selection: Selection, matched: dict[Key, Obj]) -> list[Obj]:
    """The name, namespace or labels may be what is wrong."""
    return [obj for obj in await client.items(selection.resource) if key_of(obj) not in matched]


def _differences(step: Step, obj: Obj) -> Iterator[Mismatch]:
    yield from mismatches(step.expect, obj)
    if step.observed:
        current = {"observedGeneration": dig(obj, "metadata", "generation", default=1)}
        yield from mismatches(current, obj.get("status"), "status")


def _nearest(step: Step, candidates: list[Obj]) -> list[str]:
    if not candidates:
        return ["there is no other object of that kind"]
    differences = [list(_differences(step, obj)) for obj in candidates]
    fewest, nearest = min(zip(differences, candidates, strict=True), key=lambda pair: len(pair[0]))
    lines = [f"nearest is {Ref.of(nearest)}:"]
    for mismatch in fewest:
        is_secret = nearest["kind"] == "Secret" and mismatch.path.startswith(("data", "stringData"))
        lines.append(f"  {mismatch.path} differs" if is_secret else f"  {mismatch}")
    return lines
