"""Reading Kubernetes objects, which are plain dicts throughout."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

Obj = dict[str, Any]
# What Kubernetes puts in every namespace unasked, by kind and name.
NAMESPACE_DEFAULTS = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i)?")
NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class Ref(NamedTuple):
    """An object's identity, the same in every version of its API."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Obj) -> "Ref":
        return cls(group_of(obj["apiVersion"]), obj["kind"], namespace_of(obj), name_of(obj))

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


def dig(obj: Any, *path: str, default: Any = None) -> Any:
    """The value at a path of keys, or `default` where any part is absent or null."""
    for key in path:
        obj = obj.get(key) if isinstance(obj, dict) else None
    return default if obj is None else obj


def without(mapping: Obj, *keys: str) -> Obj:
    return {key: value for key, value in mapping.items() if key not in keys}


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def name_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "name", default=""))


def namespace_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "namespace", default=""))


def uid_of(obj: Obj | None) -> str:
    return str(dig(obj, "metadata", "uid", default=""))


def owners_of(obj: Obj) -> list[Obj]:
    references: list[Obj] = dig(obj, "metadata", "ownerReferences", default=[])
    return references


def finalizers_of(obj: Obj) -> list[str]:
    finalizers: list[str] = dig(obj, "metadata", "finalizers", default=[])
    return finalizers


def labels_of(obj: Obj) -> dict[str, str]:
    labels: dict[str, str] = dig(obj, "metadata", "labels", default={})
    return labels


def annotations_of(obj: Obj) -> dict[str, str]:
    annotations: dict[str, str] = dig(obj, "metadata", "annotations", default={})
    return annotations


def is_terminating(obj: Obj) -> bool:
    return dig(obj, "metadata", "deletionTimestamp") is not None


def condition(obj: Obj, kind: str) -> Obj:
    """The status condition of that type, or an empty dict."""
    conditions = dig(obj, "status", "conditions", default=[])
    return next((found for found in conditions if found.get("type") == kind), {})


def holds(obj: Obj, kind: str) -> bool:
    return condition(obj, kind).get("status") == "True"


def label_query(labels: dict[str, str]) -> str:
    """Labels as a `labelSelector` parameter."""
    return ",".join(f"{key}={value}" for key, value in labels.items())


def name_query(name: str) -> str:
    """As a `fieldSelector` parameter, in which a role's `,` or `=` has to be escaped."""
    return "metadata.name=" + re.sub(r"[\\,=]", r"\\\g<0>", name)


def taint_text(taint: Obj) -> str:
    """As `kubectl taint` takes it."""
    value = f"={taint['value']}" if taint.get("value") else ""
    return f"{taint['key']}{value}:{taint['effect']}"


def image_name(reference: str) -> str:
    """Without its tag and digest. A registry's port stays."""
    folder, slash, last = reference.partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]


def quantity(value: Any) -> Decimal | None:
    if not (match := QUANTITY.fullmatch(str(value))):
        return None
    unit = match[2] or " "
    if unit.endswith("i"):
        return Decimal(match[1]) * Decimal(1024) ** (1 + "KMGTPE".index(unit[0]))
    return Decimal(match[1]) * Decimal(1000) ** ("num kMGTPE".index(unit) - 3)


def to_json(value: Any) -> bytes:
    """JSON that is also YAML, as which Helm and a server-side apply read it.

    YAML has no surrogate pairs, so emoji stay unescaped. It takes no raw control or line break.
    """
    text = json.dumps(value, ensure_ascii=False)
    return NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def timestamp(moment: datetime | None = None) -> str:
    """As a `metav1.Time`; by default, now."""
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def micro_timestamp() -> str:
    """Now, as a `metav1.MicroTime`."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
