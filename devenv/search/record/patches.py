"""What a request wrote, as short as a person would write it. All is pure."""

from copy import deepcopy
from functools import reduce
from typing import Any

from devenv.kube.built_in import API_VERSIONS
from devenv.kube.objects import Obj, dig, image_name, without
from devenv.kube.schemas import Schema
from devenv.kube.snapshot import HEARTBEATS
from devenv.spec.manifests import SERVER_METADATA

Path = tuple[str, ...]  # of keys alone: a list's items have the list's path

BOOKKEEPING = (*SERVER_METADATA, "deletionGracePeriodSeconds", "deletionTimestamp", "selfLink")
ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/last-applied-configuration",
)
CONTAINERS = ("containers", "ephemeralContainers", "initContainers")
_CONTAINER = {
    "resources": {},
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_PROBE = {"failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1}
_ROLLING = {"maxSurge": "25%", "maxUnavailable": "25%"}
# Of the built-in kinds, by the key of the map that has them. Few are in the published schemas.
DEFAULTS: dict[str, Obj] = {
    "": {"type": "Opaque"},
    "spec": {
        "dnsPolicy": "ClusterFirst",
        "enableServiceLinks": True,
        "finalizers": ["kubernetes"],
        "internalTrafficPolicy": "Cluster",
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack",
        "podManagementPolicy": "OrderedReady",
        "progressDeadlineSeconds": 600,
        "restartPolicy": "Always",
        "revisionHistoryLimit": 10,
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "sessionAffinity": "None",
        "strategy": {},
        "terminationGracePeriodSeconds": 30,
        "type": "ClusterIP",
        "volumeMode": "Filesystem",
    },
    "strategy": {"rollingUpdate": _ROLLING, "type": "RollingUpdate"},
    "ports": {"protocol": "TCP"},
    "httpGet": {"scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    **dict.fromkeys(CONTAINERS, _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    **{key: {"defaultMode": 420} for key in ("configMap", "downwardAPI", "projected", "secret")},
    **{key: {"metadata": {}} for key in ("jobTemplate", "template")},
}
TIMES = {"conditions": HEARTBEATS, "taints": {"timeAdded"}}  # which the built-in kinds do without
OPEN_MAPS = (("data",), ("metadata",), ("metadata", "annotations"), ("metadata", "labels"))
ORDER = "$setElementOrder/"


class _NeedsMerge(Exception):
    """A strategic patch would merge a list that has to be replaced."""


def is_built_in(api_version: str) -> bool:
    return api_version in API_VERSIONS


def content(obj: Obj) -> Obj:
    """Without the object's identity, and what the server and kubectl keep in it for themselves."""
    metadata = without(_map(obj.get("metadata")), "name", "namespace", "generateName", *BOOKKEEPING)
    if isinstance(annotations := metadata.get("annotations"), dict):
        metadata["annotations"] = without(annotations, *ANNOTATIONS)
    metadata = {key: value for key, value in metadata.items() if value != {}}
    return ({"metadata": metadata} if metadata else {}) | without(
        obj, "apiVersion", "kind", "metadata"
    )


def plain(value: Any, path: Path = ()) -> Any:
    """Part of an object of a built-in kind, without what the server would fill in by itself."""
    if isinstance(value, list):
        return [plain(item, path) for item in value]
    if not isinstance(value, dict) or path[-1:] == ("openAPIV3Schema",):
        return value
    parent = path[-1] if path else ""
    defaults = DEFAULTS.get(parent, {}) | _implied(parent, value)
    inner = {k: plain(v, (*path, k)) for k, v in value.items() if k not in TIMES.get(parent, ())}
    return {k: v for k, v in inner.items() if v is not None and (k, v) not in defaults.items()}


def keys_first(value: Any, is_item: bool = False) -> Any:
    """kubectl sorts keys. A person begins each item of a list with what tells it apart."""
    if type(value) is list:
        return [keys_first(item, is_item=True) for item in value]
    if not isinstance(value, dict):
        return value
    leading = [key for key in ("name", "key", "type") if key in value and is_item]
    leading = leading if "apiVersion" not in value else []
    return {key: keys_first(value[key]) for key in (*leading, *value)}


def _implied(parent: str, value: Obj) -> Obj:
    if parent == "ports" and "port" in value:
        return {"targetPort": value["port"]}
    if "serviceAccountName" in value:
        return {"serviceAccount": value["serviceAccountName"]}
    if parent in CONTAINERS and isinstance(image := value.get("image"), str):
        is_latest = image.removeprefix(image_name(image)).partition("@")[0] == ":latest"
        is_latest |= image == image_name(image)
        return {"imagePullPolicy": "Always" if is_latest else "IfNotPresent"}
    return {}


def difference(before: Obj, after: Obj, schema: Schema) -> tuple[Obj, bool]:
    """The shortest patch from one to the other, and whether it must be sent as a merge patch."""
    try:
        return _difference(before, after, (), schema.root, schema), False
    except _NeedsMerge:
        return _difference(before, after, (), {}, schema), True


def _difference(before: Obj, after: Obj, path: Path, shape: Obj, schema: Schema) -> Obj:
    patch: Obj = {}
    for key in after | before:
        old, new, here = before.get(key), after.get(key), (*path, key)
        inner = schema.resolved(dig(shape, "properties", key))
        if old == new or (key == "serviceAccount" and schema.is_built_in and new):
            continue
        if new is None and old and here in OPEN_MAPS:
            new = {}  # name the keys that go: in another run there may be more
        if isinstance(old, dict) and isinstance(new, dict):
            patch[key] = _difference(old, new, here, inner, schema)
        elif old and new is not None and "merge" in inner.get("x-kubernetes-patch-strategy", ""):
            patch[key] = _list_difference(old, new, here, inner, schema)
        else:
            patch[key] = plain(new, here) if schema.is_built_in else new
    return patch


def _list_difference(old: Any, new: Any, path: Path, shape: Obj, schema: Schema) -> list[Obj]:
    key = shape.get("x-kubernetes-patch-merge-key", "")
    before, after = ({str(dig(item, key)): item for item in each} for each in (old, new))
    if "None" in before | after or (len(before), len(after)) != (len(old), len(new)):
        raise _NeedsMerge
    items = []
    for name, item in after.items():
        if name not in before:
            items.append(plain(item, path) if schema.is_built_in else item)
        elif item != before[name]:
            inner = schema.resolved(shape.get("items"))
            items.append({key: item[key]} | _difference(before[name], item, path, inner, schema))
    items += [{key: before[name][key], "$patch": "delete"} for name in before if name not in after]
    return _in_order(items, [{key: item[key]} for item in new], old)


def tidied(patch: Any, before: Any, after: Any, *, is_built_in: bool, path: Path = ()) -> Any:
    """A client's own patch, without directives that say nothing and fields that were dropped.

    `after` is None if it was refused.
    """
    if isinstance(patch, list) and is_built_in:
        times = TIMES.get(path[-1], ())
        return [
            tidied(without(item, *times), _like(item, before), None, is_built_in=True, path=path)
            if isinstance(item, dict)
            else item
            for item in patch
        ]
    if not isinstance(patch, dict):
        return patch
    tidy = {}
    for key, value in patch.items():
        old, new = dig(before, key), dig(after, key)
        is_dropped = isinstance(after, dict) and new is None and key[:1] != "$"
        if not key.startswith(ORDER) and not (is_dropped and _sets_something(value)):
            tidy[key] = tidied(value, old, new, is_built_in=is_built_in, path=(*path, key))
    for key in (key.removeprefix(ORDER) for key in patch if key.startswith(ORDER)):
        if items := _in_order(tidy.get(key) or [], patch[ORDER + key], dig(before, key) or []):
            tidy[key] = items
    return {key: value for key, value in tidy.items() if value != {} or patch[key] == {}}


def _in_order(items: list[Any], order: list[Any], old: list[Any]) -> list[Any]:
    """A strategic patch's items keep their order, so naming them all puts each in its place."""
    if not all(isinstance(each, dict) for each in (*order, *items)):
        return items
    places = [old.index(known) if (known := _like(each, old)) else -1 for each in order]
    if len(order) < 2 or (places == sorted(places) and -1 not in places):
        return items
    return [_like(each, items) or each for each in order] + [i for i in items if "$patch" in i]


def _like(item: Obj, items: Any) -> Obj | None:
    """The one with the same key, which is `name` or else the only field."""
    key = "name" if "name" in item else next(iter(item), "")
    known = items if isinstance(items, list) else []
    return next((each for each in known if dig(each, key) == item.get(key)), None)


def _sets_something(patch: Any) -> bool:
    if isinstance(patch, dict):
        return any(_sets_something(v) for k, v in patch.items() if k[:1] != "$")
    is_removal = isinstance(patch, list) and all(dig(item, "$patch") for item in patch)
    return bool(patch) and not is_removal


def without_removals(patch: Any) -> Any:
    if isinstance(patch, list):
        return [without_removals(item) for item in patch if not dig(item, "$patch")]
    if not isinstance(patch, dict):
        return patch
    inner = {k: without_removals(v) for k, v in patch.items() if v is not None and k[:1] != "$"}
    return {key: value for key, value in inner.items() if value == patch[key] or value}


def json_patched(obj: Obj, operations: Any) -> Obj | None:
    """RFC 6902. None if the patch does not apply."""
    root = {"": deepcopy(obj)}

    def place(pointer: str) -> tuple[Any, Any]:
        *way, last = (part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/"))
        holder = reduce(lambda value, part: value[index(value, part)], way, root)
        return holder, index(holder, last)

    def index(holder: Any, part: str) -> Any:
        return part if isinstance(holder, dict) else len(holder) if part == "-" else int(part)

    try:
        for each in operations:
            value = each.get("value")
            if each["op"] in ("move", "copy"):
                holder, key = place(each["from"])
                value = holder.pop(key) if each["op"] == "move" else deepcopy(holder[key])
            holder, key = place(each["path"])
            if each["op"] == "test":
                if holder[key] != value:
                    return None
            elif each["op"] == "remove":
                del holder[key]
            elif isinstance(holder, list) and each["op"] != "replace" and key <= len(holder):
                holder.insert(key, value)
            else:
                holder[key] = value
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    return _map(root.get("")) or None


def _map(value: Any) -> Obj:
    return value if isinstance(value, dict) else {}
