"""What would keep a pod from starting on any real node, in a kubelet's own words."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from devenv.kube.objects import Obj, dig, name_of, namespace_of
from devenv.kube.pods import (
    VARIABLE,
    Need,
    Source,
    Sources,
    containers_of,
    mounted,
    variable_needs,
    volume_needs,
)
from devenv.providers.embedded.kubelet import images

# Nearly every pod mounts it, and the controller manager sees to it that it exists.
ROOT_CA = ("ConfigMap", "kube-root-ca.crt")
SAFE_SYSCTL = re.compile(
    r"kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_(port_range|reserved_ports)|ping_group_range"
    r"|ip_unprivileged_port_start|tcp_(syncookies|fin_timeout|keepalive_(time|intvl|probes)"
    r"|[rw]mem|slow_start_after_idle|notsent_lowat))"
)


class Obstacle(NamedTuple):
    reason: str
    message: str


def sources_of(pod: Obj) -> set[Source]:
    """The objects that the other functions here have to be given."""
    return {need.source for need in needs_of(pod)}


def needs_of(pod: Obj) -> list[Need]:
    needs = [need for volume in mounted(pod, containers_of(pod)) for need in _volume_needs(volume)]
    return needs + [need for container in containers_of(pod) for need in variable_needs(container)]


def rejection(pod: Obj) -> Obstacle | None:
    """Why a node does not admit it at all."""
    if dig(pod, "spec", "os", "name", default="linux") != "linux":
        message = "Failed to admit pod as the OS field doesn't match node OS"
        return Obstacle("PodOSNotSupported", message)
    for sysctl in dig(pod, "spec", "securityContext", "sysctls", default=[]):
        if not SAFE_SYSCTL.fullmatch(name := sysctl["name"].replace("/", ".")):
            return Obstacle("SysctlForbidden", f'forbidden sysctl: "{name}" not allowlisted')
    return None


def failed_mounts(pod: Obj, sources: Sources) -> Iterator[Obstacle]:
    for volume in mounted(pod, containers_of(pod)):
        for need in _volume_needs(volume):
            obj = sources.get(need.source)
            held = dig(obj, "data", default={}) | dig(obj, "binaryData", default={})
            missing = [key for key in need.keys if key not in held]
            if need.is_optional or (obj and not missing):
                continue
            if not obj:
                cause = _not_found(need.source)
            elif need.source[0] == "ConfigMap":
                cause = f"configmap references non-existent config key: {missing[0]}"
            else:
                cause = f"references non-existent secret key: {missing[0]}"
            message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : {cause}'
            yield Obstacle("FailedMount", message)
            break


def container_obstacle(pod: Obj, container: Obj, sources: Sources) -> Obstacle | None:
    try:
        images.normalized(container["image"])
    except ValueError as error:
        image = json.dumps(container["image"], ensure_ascii=False)
        message = f"Failed to apply default image tag {image}: couldn't parse image name {image}"
        return Obstacle("InvalidImageName", f"{message}: {error}")
    problem = next(_configuration_problems(pod, container, sources), None)
    return Obstacle("CreateContainerConfigError", problem) if problem else None


def described(pod: Obj) -> str:
    return f"{name_of(pod)}_{namespace_of(pod)}({pod['metadata']['uid']})"


def _configuration_problems(pod: Obj, container: Obj, sources: Sources) -> Iterator[str]:
    for (kind, name), keys, is_optional in variable_needs(container):
        obj = sources.get((kind, name))
        if not (obj or is_optional):
            yield _not_found((kind, name))
        for key in keys:
            if not is_optional and key not in dig(obj, "data", default={}):
                yield f"couldn't find key {key} in {kind} {namespace_of(pod)}/{name}"
    if not container.get("envFrom"):
        defined = {v["name"] for v in container.get("env", []) if v.keys() - {"name"}}
        for mount in container.get("volumeMounts", []):
            used = VARIABLE.findall(mount.get("subPathExpr", ""))
            # A node also defines variables for Services.
            unset = {n for n in used if n and n not in defined and not re.search("_PORT|_HOST", n)}
            if unset:
                yield f"missing value for {', '.join(sorted(unset))}"
    security = (pod["spec"].get("securityContext") or {}) | container.get("securityContext", {})
    if security.get("runAsNonRoot") and security.get("runAsUser") == 0:
        place = f'pod: "{described(pod)}", container: {container["name"]}'
        yield f"container's runAsUser breaks non-root policy ({place})"


def _volume_needs(volume: Obj) -> Iterator[Need]:
    return (need for need in volume_needs(volume) if need.source != ROOT_CA)


def _not_found(source: Source) -> str:
    return f'{source[0].lower()} "{source[1]}" not found'
