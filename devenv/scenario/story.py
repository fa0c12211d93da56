"""Telling what changed in the cluster, in few words."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from devenv.kube import crd_changes
from devenv.kube.built_in import is_built_in
from devenv.kube.difference import field_changes
from devenv.kube.objects import (
    NAMESPACE_DEFAULTS,
    Obj,
    Ref,
    dig,
    finalizers_of,
    is_terminating,
    owners_of,
    taint_text,
    without,
)
from devenv.kube.resources import CRDS
from devenv.scenario import symptoms
from devenv.scenario.recording import Moment, Sighting
from devenv.text import shortened

MAX_LINES = 14
MAX_FIELDS = 6
MAX_REQUESTS = 6
ROUTINE_EVENTS = {
    *("Completed", "Created", "Killing", "LeaderElection", "Pulled", "Pulling", "RegisteredNode"),
    *("ScalingReplicaSet", "Scheduled", "Started", "SuccessfulCreate", "SuccessfulDelete"),
}


def tell(moments: Iterable[Moment]) -> list[str]:
    """The net change of each object, with like objects on one line, and then the events."""
    net: dict[Ref, tuple[Obj | None, Obj | None]] = {}
    for _, ref, before, after, *_ in filter(is_told, moments):
        net[ref] = (net[ref][0] if ref in net else before, after)
    alike = defaultdict(list)
    events: Counter[tuple[str, str]] = Counter()
    notes: dict[tuple[str, str], str] = {}
    for ref, (before, after) in net.items():
        if ref.kind == "Event":
            if after:
                events[
                    topic := (after.get("reason", ""), dig(after, "involvedObject", "kind"))
                ] += 1
                notes.setdefault(topic, event_text(after))
        elif (details := describe(before, after)) is not None:
            mark = "+" if before is None else "-" if after is None else "~"
            alike[mark, ref.kind, ref.namespace, tuple(details)].append(ref.name)
    lines = []
    for (mark, kind, namespace, said), names in alike.items():
        subject = f"{mark} {_subject(kind, namespace, names)}"
        inline = len(said) == 1 and mark != "~"
        lines += [f"{subject}: {said[0]}"] if inline else [subject, *(f"    {s}" for s in said)]
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 1 :] = [f"  and {len(lines) - MAX_LINES + 1} more lines"]
    return lines + [f"! {notes[t]}" + f" (and {n - 1} more)" * (n > 1) for t, n in events.items()]


def tell_symptoms(sightings: Iterable[Sighting]) -> list[str]:
    """In order, with like requests on one line. Only those that went well are ever left out."""
    alike: dict[object, list[Obj]] = defaultdict(list)
    for number, (_, seen) in enumerate(sightings):
        topic = tuple(seen.get(key) for key in ("component", "verb", "resource", "subresource"))
        alike[number if seen["kind"] == "Exit" else (*topic, seen["code"], sign(seen))].append(seen)
    lines, ordinary = [], 0
    for first, *others in alike.values():
        is_ordinary = sign(first) == ">" and 200 <= first["code"] < 300
        ordinary += is_ordinary
        if not is_ordinary or ordinary <= MAX_REQUESTS:
            more = f" (and {len(others)} more)" * bool(others)
            lines.append(f"{sign(first)} {symptoms.describe(first)}{more}")
    left_out = ordinary - MAX_REQUESTS
    return lines + [f"> and {left_out} more kinds of write"] * (left_out > 0)


def sign(symptom: Obj) -> str:
    return "x" if symptom["kind"] == "Exit" else "*" if "fault" in symptom else ">"


def is_told(moment: Moment) -> bool:
    obj, ref = moment.after or moment.before or {}, moment.ref
    if ref.kind == "Event":
        return bool(moment.after) and obj.get("reason") not in ROUTINE_EVENTS
    is_release = ref.kind == "Secret" and obj.get("type") == "helm.sh/release.v1"
    is_shadow = ref.kind == "ReplicaSet" and owners_of(obj)
    return not (is_release or is_shadow or (ref.kind, ref.name) in NAMESPACE_DEFAULTS)


def describe(before: Obj | None, after: Obj | None) -> list[str] | None:
    """What there is to say beside the sign and the name. None if the change is not worth a line."""
    if after is None:
        return [] if before else None
    if before is None:
        return [phase] if (phase := _phase(after)) and after["kind"] == "Pod" else []
    if after["kind"] == CRDS.kind:
        details = crd_changes.describe(before, after)
    else:
        details = [str(change) for change in field_changes(_gist(before), _gist(after))]
    more = [f"and {len(details) - MAX_FIELDS} more"] if details[MAX_FIELDS:] else []
    return details[:MAX_FIELDS] + more or None


def event_text(event: Obj) -> str:
    message = " ".join(event.get("message", "").split())
    return f"{event.get('reason')}: {shortened(message, 129)}"


def _phase(obj: Obj) -> Any:
    return "Terminating" if is_terminating(obj) else dig(obj, "status", "phase")


def _gist(obj: Obj) -> Obj:
    """The fields that a reader would ask about."""
    gist = without(obj, "metadata", "status")
    gist |= {key: dig(obj, "metadata", key, default={}) for key in ("labels", "annotations")}
    gist["finalizers"] = finalizers_of(obj)
    if isinstance(status := obj.get("status", {}), dict) and obj["kind"] != "Pod":
        conditions = [c for c in status.get("conditions") or [] if isinstance(c, dict)]
        gist["conditions"] = {str(c.get("type")): c.get("status") for c in conditions}
        is_custom = not is_built_in(obj["apiVersion"])
        gist["status"] = {k: v for k, v in status.items() if is_custom and _is_scalar(v)}
    if obj["kind"] == "Node":
        gist["taints"] = [*map(taint_text, dig(obj, "spec", "taints", default=[]))]
        gist["spec"] = without(obj["spec"], "taints")
    if obj["kind"] == "Pod":
        gist["spec"] = without(obj["spec"], "nodeName")
    if obj["kind"] in ("Pod", "Deployment", "Node"):
        del gist["annotations"]  # controllers keep their books there
    return gist | {"phase": _phase(obj)}


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _subject(kind: str, namespace: str, names: list[str]) -> str:
    scope = f"{namespace}/" if namespace else ""
    if len(names) <= 2:
        return f"{kind} {', '.join(scope + name for name in names)}"
    shared = os.path.commonprefix(names)  # noqa: RUF071 (they are names, not paths)
    return f"{len(names)} x {kind} {scope}{shared}…"
