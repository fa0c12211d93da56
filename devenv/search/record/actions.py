"""Which writes become which steps. All is pure.

A write is an `apply`, a `patch` or a `delete` wherever such a step would meet with the same
answer. Otherwise it is the kubectl command that sends the same request.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from devenv.kube.matching import matches
from devenv.kube.objects import (
    Obj,
    Ref,
    annotations_of,
    dig,
    is_terminating,
    label_query,
    labels_of,
    taint_text,
    without,
)
from devenv.kube.stages import stage
from devenv.scenario.dropping import is_empty
from devenv.search import patterns
from devenv.search.record import patches, wording
from devenv.search.record.placeholders import Command
from devenv.search.record.tap import Write

Hide = Callable[[Any], Any]
World = Mapping[Ref, Obj]

PAUSE_SECONDS = 1  # after which a client has waited for something, or is another run of Helm
HELM_RELEASE = "sh.helm.release.v1."
OWN_PATCHES = ("merge", "strategic-merge")
STEP_SUBRESOURCES = ("", "status", "scale")


def batches(writes: Iterable[Write]) -> list[list[Write]]:
    """The writes that the person meant. What one command creates or deletes goes together."""
    found: list[list[Write]] = []
    refused: set[tuple[object, ...]] = set()  # since anything was last accepted
    for write in writes:
        attempt = (write.ref, write.subresource, write.refusal, str(_sent_content(write)))
        if _is_bookkeeping(write) or attempt in refused:
            continue
        refused = refused | {attempt} if write.is_refused else set()
        while found and _is_retried(found[-1][-1], write):
            found.pop()
        if found and _belong_together(found[-1][-1], write):
            found[-1].append(write)
        else:
            found.append([write])
    return found


def _sent_content(write: Write) -> Any:
    return patches.content(write.sent) if isinstance(write.sent, dict) else write.sent


def _is_bookkeeping(write: Write) -> bool:
    """Helm keeps its releases in the cluster, and learns what is there by trying."""
    is_probe = write.client == "helm" and write.code in (404, 409)
    return is_probe or write.name.startswith(HELM_RELEASE)


def _is_retried(write: Write, later: Write) -> bool:
    is_same = (write.ref, write.verb, write.client) == (later.ref, later.verb, later.client)
    return is_same and "the object has been modified" in write.refusal


def _belong_together(write: Write, later: Write) -> bool:
    is_soon = later.seconds - write.seconds < PAUSE_SECONDS
    is_one_command = bool(write.client) and write.client == later.client and is_soon
    is_alike = any(is_(write) and is_(later) for is_ in (is_creation, is_deletion))
    is_awaited = is_creation(write) and "helm.sh/hook" in annotations_of(write.after or {})
    return is_one_command and is_alike and not (write.is_refused or later.is_refused or is_awaited)


def is_creation(write: Write) -> bool:
    is_new = write.verb == "create" or (write.verb in ("apply", "update") and not write.before)
    return is_new and not write.subresource


def is_deletion(write: Write) -> bool:
    return write.verb == "delete" or write.subresource == "eviction"


def steps(batch: list[Write], world: World, hide: Hide) -> list[Obj]:
    """`world` is the cluster before them. There is no step for what changed nothing."""
    write = batch[0]
    step: Obj | None
    if is_deletion(write) and not write.is_refused:
        return _deletions(batch, world)
    if is_deletion(write):
        step = _deletion(write)
    elif is_creation(write):
        step = _creation(batch, hide)
    elif write.verb == "create" or write.subresource not in STEP_SUBRESOURCES:
        step = _call(write, hide)
    else:
        step = _change(write, hide)
    if step and write.is_refused:
        step["name"] = wording.attempt(step["name"])
        step["fails"] = wording.reason(hide(write.refusal))
    return [patches.keys_first(step)] if step else []


def _creation(batch: list[Write], hide: Hide) -> Obj:
    ordered = sorted(batch, key=lambda write: (stage(write.resource.kind), write.ref))
    objects = [hide(_whole(write)) for write in ordered]
    name, write = wording.creation(objects), batch[0]
    if _suits_a_step(write) and "strict decoding" not in write.refusal:
        return {"name": name, "apply": objects if objects[1:] else objects[0]}
    verbs = {"create": ["create"], "update": ["replace"], "apply": ["apply", "--server-side"]}
    return {"name": name, "run": _kubectl(write, *verbs[write.verb], stdin=objects[0])}


def _whole(write: Write) -> Obj:
    sent = write.sent if isinstance(write.sent, dict) else write.after or {}
    body = patches.content(sent)
    is_kept = write.after and matches(sent.get("status"), write.after.get("status"))
    if is_empty(sent.get("status")) or not is_kept or dig(sent, "metadata", "uid"):
        body = without(body, "status")
    if patches.is_built_in(write.resource.api_version):
        body = {key: part for key, part in patches.plain(body).items() if part != {}}
    if write.after and write.resource.kind != "Secret":
        body = patches.tidied(body, None, write.after, is_built_in=False)
    return patterns.joined(_reference(write), body)


def _change(write: Write, hide: Hide) -> Obj | None:
    body, is_merge = _patch_of(write)
    if body == {}:
        return None
    if body is None:
        return _unreadable_change(write, hide)
    if "the object has been modified" in write.refusal:
        body["metadata"] = body.get("metadata", {}) | {"resourceVersion": "1"}
    if dig(body, "spec", "template", "metadata", "annotations", wording.RESTARTED_AT):
        # Nothing reads it, and a replay may restart twice within a second.
        restarted = f"after generation {dig(write.before, 'metadata', 'generation')}"
        body["spec"]["template"]["metadata"]["annotations"][wording.RESTARTED_AT] = restarted
    patch = hide(patterns.joined(_reference(write), body))
    step: Obj = {"name": wording.change(patch, write.before)}
    if words := _taint_words(write, patch):
        return step | {"run": _kubectl(write, "taint", "node", write.name, *words, "--overwrite")}
    if _suits_a_step(write) and write.before:
        options = {"subresource": write.subresource, "type": "merge" * is_merge}
        return step | {"patch": patch} | {key: value for key, value in options.items() if value}
    if write.verb == "apply":
        return step | {"run": _kubectl(write, "apply", "--server-side", stdin=hide(_whole(write)))}
    is_strategic = patches.is_built_in(write.resource.api_version) and not is_merge
    return step | {"run": _patching(write, is_strategic, patches.content(patch))}


def _patch_of(write: Write) -> tuple[Obj | None, bool]:
    """And whether it needs `type: merge`. None if it cannot be told as such a patch."""
    sent, before, after = write.sent, write.before or {}, write.after
    is_built_in = patches.is_built_in(write.resource.api_version)
    if write.subresource == "scale" and (after or isinstance(sent, dict)):
        return {"spec": {"replicas": dig(after or sent, "spec", "replicas", default=0)}}, False
    if write.verb in OWN_PATCHES and isinstance(sent, dict):
        body = patches.content(sent)
        stored = after and after | {"stringData": sent.get("stringData")}
        body = patches.tidied(body, before, stored, is_built_in=is_built_in)
        if after and "status" in body and not write.subresource:
            is_kept = after.get("status") != before.get("status")
            body = body if is_kept else without(body, "status")
        is_merge = write.verb == "merge" and is_built_in and _has_list(body)
        return _for_subresource(write, body), is_merge
    wanted = after or (patches.json_patched(before, sent) if write.verb == "json" else sent)
    if not isinstance(wanted, dict):
        return None, False
    old, new = (_for_subresource(write, patches.content(each)) for each in (before, wanted))
    if write.is_refused and not write.subresource:
        old, new = (without(each, "status") for each in (old, new))
    if write.is_refused and is_built_in:
        old, new = patches.plain(old), patches.plain(new)
    body, is_merge = patches.difference(old, new, write.schema)
    if write.is_refused and write.verb == "apply":
        body = patches.without_removals(body)
    return body or ({"metadata": {}} if write.is_refused else {}), is_merge


def _for_subresource(write: Write, body: Obj) -> Obj:
    kept = ("metadata", "status") if write.subresource == "status" else body
    return {key: part for key, part in body.items() if key in kept}


def _has_list(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else ()
    return isinstance(value, list) or any(map(_has_list, inner))


def _taint_words(write: Write, patch: Obj) -> list[str]:
    """A patch holds all of a node's taints, and so would put back those that are an operator's."""
    taints = dig(patch, "spec", "taints") or []
    if write.is_refused or patches.content(patch) != {"spec": {"taints": taints}}:
        return []
    added, removed = wording.taint_changes(patch, write.before)
    if write.resource.kind != "Node" or len(added) == len(taints):
        return []
    gone, new = ([f"{t['key']}:{t['effect']}-" for t in each] for each in (removed, added))
    return [*map(taint_text, added), *(each for each in gone if each not in new)]


def _unreadable_change(write: Write, hide: Hide) -> Obj | None:
    if not isinstance(write.sent, list):
        return None
    operations = hide(write.sent)
    if write.resource.kind == "Secret":
        operations = [each | {"value": ""} for each in operations if isinstance(each, dict)]
    words = ("patch", *_target(write), "--type=json", "--patch", operations)
    return {"name": f"Edit {wording.subject(_reference(write))}", "run": _kubectl(write, *words)}


def _call(write: Write, hide: Hide) -> Obj | None:
    """Of a subresource that no step writes, such as `binding`, `approval` or `resize`."""
    name = f"Write the {write.subresource} of {wording.subject(_reference(write))}"
    if write.verb not in ("create", "update"):
        body, is_merge = _patch_of(write)
        is_strategic = patches.is_built_in(write.resource.api_version) and not is_merge
        return {"name": name, "run": _patching(write, is_strategic, hide(body))} if body else None
    if not isinstance(write.sent, dict):
        return None
    kind = {key: write.sent[key] for key in ("apiVersion", "kind") if key in write.sent}
    sent = patterns.joined(_reference(write), patches.plain(patches.content(write.sent)))
    sent = kind | without(sent, "apiVersion", "kind")
    return {"name": name, "run": _raw(write, hide(sent))}


def _deletions(batch: list[Write], world: World) -> list[Obj]:
    """Objects with generated names go by their labels, if all that have those labels went."""
    found: list[Obj] = []
    left = {w.ref: w for w in sorted(batch, key=_narrowness)}
    while left:
        write = next(iter(left.values()))
        like = patterns.identity(write.before) if write.before else _reference(write)
        labels, node = dig(like, "metadata", "labels"), dig(write.before, "spec", "nodeName")
        alike = {
            ref: obj
            for ref, obj in (world.items() if labels else ())
            if ref[:3] == write.ref[:3] and matches(like, obj) and not is_terminating(obj)
        }
        here = {ref for ref, obj in alike.items() if dig(obj, "spec", "nodeName") == node}
        name = f"{_verb(write)} the {wording.subject(like, is_many=True)}"
        if alike and alike.keys() <= left.keys() and not _delete_flags(write):
            gone = {*alike}
            found.append({"name": name, "delete": _in_its_namespace(like, write)})
        elif node and here and here <= left.keys() and write.subresource:
            gone = here
            selectors = ("-l", label_query(labels), f"--field-selector=spec.nodeName={node}")
            words = ("delete", "pods", *_target(write)[2:], *selectors, "--wait=false")
            found.append({"name": f"{name} from {node}", "run": _kubectl(write, *words)})
        else:
            gone = set()
            found.append(_deletion(write))
        for ref in gone | {write.ref}:
            del left[ref]
    return found


def _narrowness(write: Write) -> int:
    """Few labels select more. Objects that go by name have none here, and so keep their order."""
    return len(labels_of(patterns.identity(write.before))) if write.before else 0


def _in_its_namespace(selection: Obj, write: Write) -> Obj:
    """Labels, unlike a name, would select in every namespace."""
    place = {"namespace": write.namespace} if write.namespace else {}
    return selection | {"metadata": place | selection["metadata"]}


def _deletion(write: Write) -> Obj:
    which, flags = _reference(write), _delete_flags(write)
    step: Obj = {"name": f"{_verb(write)} {wording.subject(which)}"}
    if write.is_refused and write.subresource:
        return step | {"run": _raw(write, which | {"apiVersion": "policy/v1", "kind": "Eviction"})}
    if _suits_a_step(write) and not flags:
        return step | {"delete": which}
    return step | {"run": _kubectl(write, "delete", *_target(write), *flags, "--wait=false")}


def _verb(write: Write) -> str:
    return "Evict" if write.subresource else "Delete"


def _delete_flags(write: Write) -> list[str]:
    options = dig(write.sent, "deleteOptions") or write.sent
    policy = "Orphan" if dig(options, "orphanDependents") is True else None
    policy = str(dig(options, "propagationPolicy", default=policy or "Background")).lower()
    grace = str(dig(options, "gracePeriodSeconds", default=""))
    flags = [f"--cascade={policy}"] * (policy != "background")
    return flags + [f"--grace-period={grace}"] * bool(grace) + ["--force"] * (grace == "0")


def _suits_a_step(write: Write) -> bool:
    """A step is sent by the administrator, finds its object first, and retries what may pass."""
    is_judged = write.code in (403, 422) or "denied the request" in write.refusal
    is_judged |= any(text in write.refusal for text in ("strict decoding", "has been modified"))
    return not write.is_refused or (is_judged and not write.identity)


def _reference(write: Write) -> Obj:
    metadata = {"name": write.name, "namespace": write.namespace}
    kind = {"apiVersion": write.resource.api_version, "kind": write.resource.kind}
    return patterns.reference(kind | {"metadata": metadata})


def _target(write: Write) -> list[str]:
    resource = ".".join(filter(None, [write.resource.plural, write.resource.group]))
    place = ["-n", write.namespace] * (write.namespace not in ("", "default"))
    return [resource, write.name, *place]


def _patching(write: Write, is_strategic: bool, body: Any) -> Command:
    flags = [f"--subresource={write.subresource}"] * bool(write.subresource)
    flags += ["--type=merge"] * (not is_strategic)
    return _kubectl(write, "patch", *_target(write), *flags, "--patch", body)


def _raw(write: Write, sent: Obj) -> Command:
    path = write.resource.path(write.name, write.namespace, write.subresource)
    command = _kubectl(write, "create" if write.verb == "create" else "replace", "--raw", path)
    return Command([*command.words, "-f", "-"], sent, is_json=True)


def _kubectl(write: Write, *words: Any, stdin: Obj | None = None) -> Command:
    return Command(["kubectl", *write.identity, *words, *["-f", "-"] * bool(stdin)], stdin)
