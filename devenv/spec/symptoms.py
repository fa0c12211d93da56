"""What devenv sees of a component, as objects that a step can expect."""

from collections.abc import Iterator, Mapping

from devenv.kube.objects import Obj, without
from devenv.kube.proxy import requests
from devenv.kube.proxy.faults import FAULTS
from devenv.spec import patterns
from devenv.spec.environment import Component
from devenv.spec.problems import suggestion

API_VERSION = "devenv/v1"
COMMON = ("component", "time")
FIELDS = {
    "Log": (*COMMON, "line", "pod", "container"),
    "Exit": (*COMMON, "code", "signal", "pod", "container"),
    "Request": tuple(key for key in requests.FIELDS if key not in ("apiVersion", "kind")),
}
TYPES = dict.fromkeys(("code", "signal", "time"), "number")  # any that is not here is text
TYPES |= dict.fromkeys(("dryRun", "denied"), "boolean")
RANGES = {
    ("Exit", "code"): range(256),
    ("Exit", "signal"): range(1, 65),
    ("Request", "code"): range(600),
}


def problems(pattern: Obj, components: Mapping[str, Component]) -> Iterator[tuple[str, str]]:
    """Each key of a pattern that can never match, and why."""
    kind = pattern["kind"]
    if kind not in FIELDS:
        yield "kind", f"{API_VERSION} has no kind {kind}; {suggestion(kind, FIELDS)}"
        return
    for key, inner in without(pattern, "apiVersion", "kind").items():
        if key not in FIELDS[kind]:
            yield key, f"a {kind} has no field {key}; {suggestion(key, FIELDS[kind])}"
            continue
        actual, numbers = TYPES.get(key, "string"), RANGES.get((kind, key))
        for leaf in patterns.fields_of(inner):
            if leaf.type not in ("", actual) and not patterns.is_to_be_captured(leaf.value):
                yield key, f"{key} of a {kind} {patterns.ADVICE[actual]}"
            elif numbers and isinstance(leaf.value, int) and leaf.value not in numbers:
                yield key, f"{key} is from {numbers[0]} to {numbers[-1]}, so never {leaf.value}"
            elif isinstance(leaf.value, str) and not patterns.is_to_be_captured(leaf.value):
                yield from ((key, why) for why in _impossible(pattern, key, leaf.value, components))


def _impossible(
    pattern: Obj, key: str, value: str, components: Mapping[str, Component]
) -> Iterator[str]:
    verbs = (*requests.READS, *requests.WRITES)
    if key == "component" and value not in components:
        yield f"there is no component {value!r}; {suggestion(value, components)}"
    elif key == "component" and components[value].image:
        yield f"{value} is an image, and runs nothing"
    elif key == "component" and pattern["kind"] == "Request" and not components[value].process:
        yield f"only a process's requests are seen, and {value} is none; see standsInFor"
    elif key == "component" and components[value].process and {"pod", "container"} & set(pattern):
        yield f"{value} is a process, and has no pod or container"
    elif key == "fault" and value not in FAULTS:
        yield f"there is no fault {value!r}; {suggestion(value, FAULTS)}"
    elif key == "path" and "path" not in requests.classify("", "GET", value, {}):
        yield "a request for a resource has no path; give resource, namespace and name"
    elif key == "verb" and "path" not in pattern and value not in verbs:
        yield f"verbs are as in RBAC, so not {value!r}; {suggestion(value, verbs)}"
    elif key == "resource" and (value != value.lower() or {".", "/"} & set(value)):
        yield "give a lower-case plural; group and subresource are keys of their own"
    elif key == "line" and "\n" in value:
        yield "a Log is one line, without its end"
