"""Histories made by hand, for the decisions that are pure."""

import itertools
from dataclasses import replace

from hypothesis import strategies as st

from devenv.kube.objects import Ref
from devenv.search.explore.history import Applied, Change, History
from devenv.search.explore.states import Noise
from devenv.search.explore.trials import Course

UIDS = itertools.count()
WORDS = st.sampled_from(["a", "b", "name", "type", "x.y/z"])
SCALARS = st.integers(1, 3) | st.just(True) | WORDS
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3)
        | st.dictionaries(WORDS, inner, min_size=1, max_size=3)
    ),
    max_leaves=8,
)
SPECS = st.dictionaries(WORDS, VALUES, min_size=1, max_size=3)


def thing(name, kind="ConfigMap", metadata=(), **body):
    version = "example.io/v1" if kind == "Widget" else "v1"
    identity = {"name": name, "namespace": "default", "uid": f"u{next(UIDS)}", **dict(metadata)}
    return {"apiVersion": version, "kind": kind, "metadata": identity, **body}


def widget(name="db", **body):
    return thing(name, "Widget", **body)


def then(history, *moves, fault=None):
    """At the next checkpoint. A move is `user` or a verb of the operator's, and an object."""
    earlier, history = history, history or History()
    changes, requests, applied = [*history.changes], [*history.requests], [*history.applied]
    for verb, obj in moves:
        ref, revision = Ref.of(obj), len(changes) + 1
        before = next((each.after for each in reversed(changes) if each.ref == ref), None)
        if before:
            obj = obj | {"metadata": obj["metadata"] | {"uid": before["metadata"]["uid"]}}
        resource, is_gone = f"{ref.kind.lower()}s", verb in ("delete", "user deletes")
        before, after = (before or obj, None) if is_gone else (before, obj)
        changes.append(Change(ref, before, after, resource, revision))
        if verb == "user":
            applied.append(Applied(history.step + 1, obj))
        elif verb != "user deletes":
            place = {"group": ref.group, "resource": resource, "namespace": ref.namespace}
            requests.append(
                {"apiVersion": "devenv/v1", "kind": "Request", "component": "op", "verb": verb}
                | place
                | {"subresource": "", "name": ref.name, "resourceVersion": str(revision)}
                | {"code": 201 if verb == "create" else 200, "time": -100}
                | ({"fault": fault} if fault else {})
            )
    return replace(
        history,
        changes=changes,
        requests=requests,
        applied=applied,
        earlier=earlier,
        step=history.step + 2,
    )


def run(*moves):
    return then(None, *moves)


def learnt(*samples):
    (noise := Noise()).learn(samples)
    return noise


def course(*phases):
    """Each phase is a step, and then the moves that follow from it."""
    made, history = Course(step for step, *_ in phases), None
    for phase, (_, *moves) in zip(made.phases, phases, strict=True):
        phase.reference.samples.append(history := then(history, *moves))
    return made
