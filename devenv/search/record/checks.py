"""Which of the changes that followed a write are worth a check. All is pure."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from devenv.kube.matching import matches
from devenv.kube.objects import Obj, Ref, dig, is_terminating, labels_of, name_of, without
from devenv.kube.resources import CRDS
from devenv.scenario import story
from devenv.scenario.recording import Moment, Sighting
from devenv.search import patterns
from devenv.search.patterns import UNKNOWN
from devenv.search.record import patches, wording

MOST_CHECKS = 4
MOST_VALUES = 5
SLOW_SECONDS = 10  # a third of a check's usual time
# Kubernetes is busy there whatever the person does, and not alike on every provider.
SYSTEM_NAMESPACES = ("kube-node-lease", "kube-public", "kube-system", "local-path-storage")
READY_COUNTS = {
    "DaemonSet": "numberReady",
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet"), "readyReplicas"),
}
# These also have their wanted number once a rollout has ended.
ROLLING = {
    "DaemonSet": ("updatedNumberScheduled",),
    **dict.fromkeys(("Deployment", "StatefulSet"), ("replicas", "updatedReplicas")),
}
# Of the other built-in kinds' status, these tell an outcome. The rest counts and keeps books.
TOLD_STATUS = ("conditions", "phase", "used", "disruptionsAllowed")
TOLD_CONDITIONS = {
    CRDS.kind: ("Established",),
    "Job": ("Complete", "Failed"),
    "Namespace": (),
    "Node": ("Ready",),
}
DENIAL = ("apiVersion", "kind", "component", "verb", "resource", "subresource", "code")
KUBERNETES_OWN = ("kubernetes.io/", "foregroundDeletion", "orphan")  # finalizers


class Reaction(NamedTuple):
    before: Obj | None
    after: Obj | None
    seconds: float


def reactions(moments: Iterable[Moment], own: Mapping[Ref, int]) -> dict[Ref, Reaction]:
    """The net change of each object. For those in `own`, since the revision that was written."""
    net: dict[Ref, Reaction] = {}
    for moment in moments:
        ref, (before, after) = moment.ref, moment.change
        is_elsewhere = ref.namespace in SYSTEM_NAMESPACES and ref not in own
        if story.is_told(moment) and not is_elsewhere and moment.revision > own.get(ref, 0):
            net[ref] = Reaction(net[ref].before if ref in net else before, after, moment.seconds)
    return net


def chosen(
    found: Mapping[Ref, Reaction],
    world: Mapping[Ref, Obj],
    written: Collection[Ref],
    began: float,
    identity: Callable[[Obj], Obj],
) -> list[Obj]:
    """The most telling, and the last: the person may have waited for that one."""
    candidates: dict[str, tuple[int, float, Obj]] = {}
    pods = [each for ref, each in found.items() if ref.kind == "Pod"]
    has_only_grown = bool(pods) and all(pod.after and not pod.before for pod in pods)
    for ref, reaction in found.items():
        if has_only_grown and ref.kind in READY_COUNTS and reaction.before:
            continue  # its new pods tell the same
        if step := _check(reaction, identity, is_written=ref in written):
            candidates[str(step)] = (_rank(ref, written), reaction.seconds, step)
    counted = ((rank, when, _counted(step, world)) for rank, when, step in candidates.values())
    ranked = sorted(((r, when, step) for r, when, step in counted if step), key=_order)
    kept = ranked[: MOST_CHECKS - 1] + sorted(ranked[MOST_CHECKS - 1 :], key=lambda e: e[1])[-1:]
    return [wording.check(step | _patience(seconds - began)) for _, seconds, step in kept]


def symptoms(sightings: Iterable[Sighting]) -> Iterator[tuple[float, Obj]]:
    """The pattern of each exit, and of the first denial of each sort of request, with its time."""
    denied = []
    for seconds, seen in sightings:
        if seen["kind"] == "Exit":
            yield seconds, without(seen, "time", "pod", "container")
        elif seen["kind"] == "Request" and seen.get("denied") and seen["resource"]:
            pattern = {key: seen[key] for key in DENIAL if seen[key]}
            if pattern not in denied:
                denied.append(pattern)
                yield seconds, pattern


def effect(action: Obj) -> Obj | None:
    """A check of what a step itself has written."""
    written = action.get("apply") or action.get("patch") or action.get("delete")
    if not written or "subresource" in action or action.get("wait") is False:
        return None
    written = written[0] if isinstance(written, list) else written
    if "delete" in action:
        return wording.check({"expect": written, "count": 0})
    body = patterns.stable(patches.without_removals(patches.content(written))) or {}
    told = {} if "apply" in action or written["kind"] == "Secret" else body
    pattern = patterns.joined(patterns.reference(written), patterns.shortened(told, MOST_VALUES))
    return wording.check({"expect": written if pattern == written else pattern})  # as an alias


def _order(candidate: tuple[int, float, Obj]) -> tuple[int, str]:
    """The same in each recording of one script."""
    return candidate[0], str(candidate[2])


def _rank(ref: Ref, written: Collection[Ref]) -> int:
    if ref in written and ref.kind not in READY_COUNTS:
        return 0
    return {"Pod": 2, "Event": 4}.get(ref.kind, 3 if ref.kind in READY_COUNTS else 1)


def _patience(seconds: float) -> Obj:
    return {"within": f"{min(int(seconds / 20) + 1, 60)}m"} if seconds > SLOW_SECONDS else {}


def _check(reaction: Reaction, identity: Callable[[Obj], Obj], *, is_written: bool) -> Obj | None:
    before, after, _ = reaction
    if not (obj := after or before):
        return None
    if obj["kind"] == "Event":
        about = {"kind": dig(obj, "involvedObject", "kind")}
        event = {"apiVersion": "v1", "kind": "Event", "reason": obj.get("reason")}
        return {"expect": event | {"involvedObject": about}} if obj.get("reason") else None
    which = identity(obj)
    if not which["metadata"]:
        return None
    if not name_of(which):
        return _of_many(which, before, after)
    if not after:
        return {"expect": which, "count": 0}
    body = patterns.changed(before and _gist(before), _gist(after))
    if after["kind"] == "Secret":
        keys = dig(after, "data", default={}).keys() - dig(before, "data", default={}).keys()
        body |= {"data": {key: {"$regex": "."} for key in sorted(keys)}} if keys else {}
    if before and is_terminating(after) and not (is_terminating(before) or is_written):
        body = {"metadata": {"deletionTimestamp": {"$regex": "."}}}
    is_custom = not patches.is_built_in(after["apiVersion"])
    # Until its controller has looked, an edited workload still says that it is ready.
    is_edited = before and dig(before, "metadata", "generation", default=1) > 1
    has_rolled = is_edited and after["kind"] in ROLLING and body.get("status") and not is_custom
    if has_rolled and _is_rolled_out(after):
        body["status"] |= {count: after["status"].get(count, 0) for count in ROLLING[after["kind"]]}
    if before and (is_custom or has_rolled) and _is_observed(after) and not _is_observed(before):
        return {"expect": _pattern(which, body), "observed": True}
    pattern = _pattern(which, body)
    return {"expect": pattern} if pattern != which or not before else None


def _of_many(which: Obj, before: Obj | None, after: Obj | None) -> Obj | None:
    """Of objects with generated names: the state that one came to. `_counted` says how many."""
    if not after:
        return {"expect": which}
    status = patterns.changed(None, {"status": _gist(after).get("status")})
    is_news = not before or patterns.changed(_gist(before), _gist(after))
    if is_terminating(after) or not is_news or (which["kind"] == "Pod" and not status):
        return None
    return {"expect": _pattern(which, status)}


def _counted(step: Obj, world: Mapping[Ref, Obj]) -> Obj | None:
    """None while they are still coming and going."""
    pattern = step["expect"]
    if name_of(pattern) or pattern["kind"] == "Event":
        return step
    alike = [obj for ref, obj in world.items() if ref.kind == pattern["kind"]]
    alike = [obj for obj in alike if matches(pattern, obj)]
    is_rolling = dig(pattern, "status", "phase") == "Running" and any(
        ref.kind in ROLLING
        and ref.group == "apps"
        and matches(dig(obj, "spec", "selector", "matchLabels"), labels_of(pattern))
        and not _is_rolled_out(obj)
        for ref, obj in world.items()
    )
    is_told_otherwise = pattern["kind"] == "Pod" and alike and "status" not in pattern
    if is_rolling or is_told_otherwise or any(map(is_terminating, alike)):
        return None
    return step | {"count": len(alike)}


def _pattern(which: Obj, body: Obj) -> Obj:
    first = {key: body[key] for key in ("status", "spec", "data") if key in body}
    if conditions := dig(body, "status", "conditions"):  # the latest is mostly the last
        latest = conditions[::-1] if isinstance(conditions, list) else conditions
        first["status"] = {"conditions": latest} | without(body["status"], "conditions")
    kept = patterns.shortened(first | without(body, *first), MOST_VALUES)
    return patterns.joined(which, {key: kept[key] for key in sorted(kept)})


def _is_observed(obj: Obj) -> bool:
    observed = dig(obj, "status", "observedGeneration")
    return observed is not None and observed == dig(obj, "metadata", "generation")


def _is_rolled_out(workload: Obj) -> bool:
    kind, status = workload["kind"], dig(workload, "status", default={})
    wanted = status.get("desiredNumberScheduled", dig(workload, "spec", "replicas"))
    counts = (READY_COUNTS[kind], *ROLLING.get(kind, ()))
    return _is_observed(workload) and all(status.get(count, 0) == wanted for count in counts)


def _gist(obj: Obj) -> Obj:
    """The part of an object that tells an outcome."""
    kind, gist = obj["kind"], patches.content(obj)
    metadata = gist.pop("metadata", {})
    finalizers = [f for f in metadata.get("finalizers", []) if not f.startswith(KUBERNETES_OWN)]
    gist["metadata"] = {"finalizers": finalizers} | {
        part: {k: v for k, v in metadata.get(part, {}).items() if "kubernetes.io/" not in k}
        for part in ("labels", "annotations")
    }
    if not patches.is_built_in(obj["apiVersion"]):
        return gist
    gist = dict(patches.plain(without(gist, "data") if kind == "Secret" else gist))
    gist["status"] = _status(obj)
    if kind in ("Pod", "PersistentVolumeClaim"):  # the scheduler and the binder write to the spec
        gist.pop("spec", None)
    return gist


def _status(obj: Obj) -> Any:
    kind, status = obj["kind"], dig(obj, "status", default={})
    conditions = status.get("conditions") or []
    if count := READY_COUNTS.get(kind):
        failures = [each for each in conditions if each["type"] == "ReplicaFailure"]
        is_ready = _is_rolled_out(obj) and count in status
        return {count: status[count]} if is_ready else {"conditions": failures, count: UNKNOWN}
    if kind == "Pod":
        stuck = [each for each in conditions if each.get("reason") == "Unschedulable"]
        is_pending = status.get("phase") == "Pending"  # by itself, that is a pod on its way
        return {"conditions": stuck} if is_pending else {"phase": status.get("phase")}
    if kind in TOLD_CONDITIONS:
        conditions = [each for each in conditions if each["type"] in TOLD_CONDITIONS[kind]]
        return {"conditions": [without(each, "reason") for each in conditions]}
    return {key: status[key] for key in TOLD_STATUS if key in status}
