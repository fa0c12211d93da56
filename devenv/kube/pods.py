"""Reading a pod as a kubelet does: its containers, what they refer to, and their variables."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from devenv.kube.objects import Obj, dig
from devenv.kube.resources import CONFIG_MAPS, SECRETS

SOURCES = {resource.kind: resource for resource in (CONFIG_MAPS, SECRETS)}
Source = tuple[str, str]  # ConfigMap or Secret, and its name
Sources = Mapping[Source, Obj | None]
VARIABLE = re.compile(r"\$\$|\$\(([^)]*)\)")


class Need(NamedTuple):
    source: Source
    keys: list[str]  # none, if it takes them all
    is_optional: bool


def containers_of(pod: Obj) -> list[Obj]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def container_statuses(pod: Obj) -> list[Obj]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def mounted(pod: Obj, containers: Iterable[Obj]) -> list[Obj]:
    """The volumes that these containers use. A node sets up no other."""
    used = {mount["name"] for each in containers for mount in each.get("volumeMounts", [])}
    return [volume for volume in pod["spec"].get("volumes", []) if volume["name"] in used]


def need_of(holder: Obj) -> Need | None:
    """Of a volume, a projection, an `envFrom` entry or a `valueFrom`."""
    for prefix, kind in (("configMap", "ConfigMap"), ("secret", "Secret")):
        for given in filter(None, map(holder.get, (prefix, f"{prefix}Ref", f"{prefix}KeyRef"))):
            name = given.get("secretName") or given.get("name", "")
            keys = [each["key"] for each in given.get("items") or [given] if "key" in each]
            return Need((kind, name), keys, bool(given.get("optional")))
    return None


def volume_needs(volume: Obj) -> Iterator[Need]:
    return filter(None, map(need_of, dig(volume, "projected", "sources", default=[volume])))


def variable_needs(container: Obj) -> Iterator[Need]:
    single = (dig(each, "valueFrom", default={}) for each in container.get("env", []))
    return filter(None, map(need_of, [*container.get("envFrom", []), *single]))


def required(needs: Iterable[Need]) -> dict[Source, bool]:
    """Each source, and whether any of these insists on it."""
    ordered = sorted(needs, key=lambda need: not need.is_optional)
    return {need.source: not need.is_optional for need in ordered}


def data_of(source: Obj) -> dict[str, bytes]:
    is_secret = source["kind"] == "Secret"
    plain = {} if is_secret else dig(source, "data", default={})
    encoded = dig(source, "data" if is_secret else "binaryData", default={})
    return {key: text.encode() for key, text in plain.items()} | {
        key: base64.b64decode(text or "") for key, text in encoded.items()
    }


def expand(text: str, variables: Mapping[str, str], syntax: re.Pattern[str] = VARIABLE) -> str:
    """Fill in `$(NAME)`. An unknown name stays, and `$$` is `$`."""
    return syntax.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)
