"""The words of a recording: its steps' names, and the gist of a refusal. All is pure."""

import json
import re
from collections.abc import Iterator
from typing import Any

from devenv.kube.matching import is_operation
from devenv.kube.objects import Obj, dig, label_query, labels_of, name_of, taint_text, without
from devenv.scenario import refusal
from devenv.search import patterns

LONGEST = 70
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
WHOLE_REASONS = re.compile(
    r'unknown field "[^"]*"|not declared in schema|User "[^"]*" cannot|the object has been modified'
    r"|(?<=\" )(?:already exists|not found)$|(?<=Apply failed with \d )conflict"
    r"|failed calling webhook"
)
# What comes before the reason, and only says whose refusal it is or repeats the request.
PREAMBLE = re.compile(
    r'^(?:.*?denied (?:the )?request: |\S+ "[^"]*" is (?:invalid|forbidden): \[?|[\w<][^\s:]*: '
    rf"|(?:Invalid|Unsupported) value: (?:{refusal.QUOTED}|.*?[}}\]]|[^\s:]+): )+"
)
END_OF_REASON = re.compile(
    rf'[,;(\[{{"\n]|{patterns.VOLATILE_TEXT.pattern}|{patterns.RANDOM}{{5}}\b'
)


def reason(message: str) -> str:
    """Some words of a refusal that will be the same the next time."""
    if whole := WHOLE_REASONS.search(message):
        return whole[0]
    for text in (PREAMBLE.sub("", message), message):
        for part in END_OF_REASON.split(text):
            words = part if len(part) <= LONGEST else part[:LONGEST].rpartition(" ")[0]
            words = words.strip(" :.]-")
            if len(words) > 3 and refusal.is_reason(words, message):
                return words
    return message


def subject(written: Obj, *, is_many: bool = False) -> str:
    kind, labels = written["kind"], labels_of(written)
    if name := name_of(written):
        return f"{kind} {name}"
    owner: Obj = next(iter(dig(written, "metadata", "ownerReferences", default=[])), {})
    which = f" labelled {label_query(dict([*labels.items()][:1]))}" if labels else ""
    which = which or (f" of {owner['name']}" if "name" in owner else "")
    return (re.sub(r"(?<=s)$", "e", re.sub("y$", "ie", kind)) + "s" if is_many else kind) + which


def attempt(name: str) -> str:
    """The name of a write that is refused. It is the same again for one that has it already."""
    return name if name.startswith("Try to ") else f"Try to {name[0].lower()}{name[1:]}"


def creation(objects: list[Obj]) -> str:
    first, *others = map(subject, objects)
    more = others[0] if len(others) == 1 else f"{len(others)} more objects"
    return f"Create {first}" + f" and {more}" * bool(others)


def change(patch: Obj, before: Obj | None) -> str:
    what, leaves = subject(patch), [*_leaves(_past_containers(_body(patch)))]
    path, value = leaves[0] if leaves else ((), None)
    parents = {each[:2] for each, _ in leaves}
    if patch["kind"] == "Secret" or not leaves:
        return f"Edit {what}"
    if parents == {("spec", "taints")}:
        added, removed = taint_changes(patch, before)
        if added or removed:
            verb = f"Taint {what} with" if added else f"Untaint {what}:"
            return _short(f"{verb} {', '.join(map(taint_text, added or removed))}", f"Taint {what}")
    if parents == {("spec", "unschedulable")}:
        return f"{'Cordon' if value else 'Uncordon'} {what}"
    if parents == {("spec", "replicas")} and value is not None:
        return f"Scale {what} to {value}"
    if path[-1] == RESTARTED_AT:
        return f"Restart {what}"
    for part, verb in (("labels", "Label"), ("annotations", "Annotate")):
        if parents == {("metadata", part)} and path[2:]:
            if len(leaves) == 1 and value is None:
                return f"Remove the {part[:-1]} {path[-1]} from {what}"
            pairs = ", ".join(p[-1] + ("-" if v is None else f"={v}") for p, v in leaves)
            return _short(f"{verb} {what} with {pairs}", f"{verb} {what}")
    if len(leaves) > 1 or isinstance(value, list | dict):
        shared = [
            step[0] for step in zip(*(p for p, _ in leaves), strict=False) if len({*step}) == 1
        ]
        return f"Edit the {shared[-1]} of {what}" if shared else f"Edit {what}"
    field = f"{'.'.join(path[-3:])} of {what}"
    if value is None:
        return f"Remove {field}"
    return _short(f"Set {field} to {_text(value)}", f"Set {field}")


def taint_changes(patch: Obj, before: Obj | None) -> tuple[list[Obj], list[Obj]]:
    """Those that it adds to a node, and those that it removes."""
    old, new = (
        [without(t, "timeAdded") for t in dig(each, "spec", "taints") or [] if _is_taint(t)]
        for each in (before, patch)
    )
    return [each for each in new if each not in old], [each for each in old if each not in new]


def check(step: Obj) -> Obj:
    """The step, named for what it expects."""
    pattern, count = step["expect"], step.get("count")
    is_many = isinstance(count, int) and count > 1
    what = subject(pattern, is_many=is_many)
    be, have = ("are", "have") if is_many else ("is", "has")
    if pattern["kind"] == "Exit":
        name = f"{pattern['component']} {'does not exit' if count == 0 else 'exits'}"
    elif pattern["kind"] == "Request" and pattern.get("code") == 403:
        asked = " ".join(str(pattern[key]) for key in ("verb", "resource") if key in pattern)
        name = f"{pattern['component']} is {'not ' * (count == 0)}forbidden to {asked}"
    elif pattern["kind"] == "Event":
        name = f"There is {'no' if count == 0 else 'an'} event {pattern.get('reason', '')}".strip()
    else:
        said = _statement(_body(pattern), be, have)
        said = said or (f"{have} been observed" if step.get("observed") else f"{be} there")
        article = "No " if count == 0 else f"{count} " if is_many else "A " * (not name_of(pattern))
        name = f"{article}{what} {said}"
        if count == 0 and name_of(pattern):
            name = f"{what} " + re.sub("^is", "is not", re.sub("^has", "does not have", said))
    return {"name": name} | without(step, "name")


def _statement(body: Obj, be: str, have: str) -> str:
    if phase := dig(body, "status", "phase"):
        return f"{be} {phase}"
    leaves = sorted(_leaves(body), key=lambda leaf: {"status": 0, "metadata": 2}.get(leaf[0][0], 1))
    for path, value in leaves[:1]:
        item: Any = value[0] if isinstance(value, list) and value else None
        if dig(item, "type") and dig(item, "status"):
            why = f" ({item['reason']})" if item.get("reason", item["type"]) != item["type"] else ""
            return f"{have} {item['type']}={item['status']}{why}"
        if _is_taint(item):
            return f"{have} the taint {taint_text(item)}"
        if path[-1] == "deletionTimestamp":
            return f"{be} being deleted"
        gone: Any = next(iter(dig(value, "$not") or ()), None)
        if _is_taint(gone):
            return f"{have} lost the taint {taint_text(gone)}"
        if value is None or dig(value, "$not"):
            return f"{have} lost {'one of its ' * bool(value)}{path[-1]}"
        vague = f"{have} its {path[-1]}"
        if isinstance(item, str):
            return _short(f"{have} {item} among its {path[-1]}", vague)
        is_plain = not isinstance(value, dict | list)
        field = ".".join(path[1:][-2:] or path)
        return _short(f"{have} {field} {_text(value)}", vague) if is_plain else vague
    return ""


def _body(written: Obj) -> Obj:
    selecting = ("name", "namespace") if name_of(written) else dig(written, "metadata", default={})
    metadata = without(dig(written, "metadata", default={}), *selecting)
    return without(written, "apiVersion", "kind") | {"metadata": metadata}


def _past_containers(body: Obj) -> Obj:
    """An edit of one container is named for what changes in it."""
    pod = dig(body, "spec", "template", "spec") or body.get("spec")
    containers = dig(pod, "containers") if isinstance(pod, dict) and len(pod) == 1 else None
    first = containers[0] if isinstance(containers, list) and len(containers) == 1 else None
    inner = without(first, "name") if isinstance(first, dict) else {}
    return inner if inner and "$patch" not in inner else body


def _leaves(value: Obj, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, inner in value.items():
        if isinstance(inner, dict) and not is_operation(inner):
            yield from _leaves(inner, (*path, key))
        else:
            yield (*path, key), inner


def _is_taint(value: Any) -> bool:
    return isinstance(value, dict) and {"key", "effect"} <= value.keys()


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value)


def _short(text: str, otherwise: str) -> str:
    return text if len(text) <= LONGEST + 20 and text.isprintable() else otherwise
