"""What a workload needs of the objects around it, and what needs the workload."""

import re
from typing import Any

from devenv.environment.stand_in import webhooks
from devenv.environment.stand_in.pod import Pod, with_ports_moved
from devenv.kube.objects import Obj, dig, name_of
from devenv.kube.pods import containers_of
from devenv.onboarding.pairing import listed
from devenv.providers.embedded.kubelet import images, obstacles


def is_called(workload: Obj, objects: list[Obj]) -> bool:
    """Whether the API server calls it: for a webhook, a conversion or an aggregated API."""
    called = {webhooks.service_of(c)[1] for o in objects for c in webhooks.clients_of(o).values()}
    return any(name_of(service) in called for service in _services(workload, objects))


def fixed_ports(workload: Obj, objects: list[Obj], source: str) -> list[int]:
    """Those that it listens on at an address that no argument gives, so that it stays as it is."""
    pod = Pod(_pod(workload))
    served = (p for s in _services(workload, objects) for p in dig(s, "spec", "ports", default=[]))
    ports = pod.ports | {pod.port(p.get("targetPort") or p.get("port")) for p in served}
    ports |= {int(default) for default in re.findall(r'":(\d{4,5})"', source)}
    ports -= {0, *pod.sidecar_ports}
    moved: set[int] = set()

    def move(port: int) -> int:
        moved.add(port)
        return port

    words = listed(pod.container, "command") + listed(pod.container, "args")
    with_ports_moved(words, ports, move)
    # A bare number moves, but the program still chooses all interfaces.
    bare = {int(n) for word in words for n in re.findall(r"(?:^|=)(\d+)$", word)}
    return sorted(ports - (moved - bare))


def absent_sources(containers: list[Obj], workload: Obj, objects: list[Obj]) -> str:
    """The ConfigMaps and Secrets without which these containers of its pod would not start."""
    present = {(obj["kind"], name_of(obj)) for obj in objects}
    certificates = (obj for obj in objects if obj["kind"] == "Certificate")
    present |= {("Secret", dig(obj, "spec", "secretName")) for obj in certificates}
    pod = {
        "spec": _pod(workload)["spec"] | {"initContainers": [], "containers": _stored(containers)}
    }
    absent = {n.source for n in obstacles.needs_of(pod) if not n.is_optional} - present
    return " and ".join(f"the {kind} {name}" for kind, name in sorted(absent))


def obstacle(workload: Obj, objects: list[Obj]) -> str:
    """Why its pod cannot start with the installation alone."""
    containers = containers_of(_pod(workload))
    if absent := absent_sources(containers, workload, objects):
        return f"it needs {absent}"
    for container in containers:
        try:
            images.normalized(image := str(container.get("image")))
        except ValueError:
            return f"its image is {image}"
    return ""


def _services(workload: Obj, objects: list[Obj]) -> list[Obj]:
    pod = Pod(_pod(workload))
    return [obj for obj in objects if obj["kind"] == "Service" and pod.is_selected_by(obj)]


def _pod(workload: Obj) -> Obj:
    template: Obj = _stored(dig(workload, "spec", "template", default={}))
    return template | {"spec": {"containers": []} | template.get("spec", {})}


def _stored(value: Any) -> Any:
    """The server drops the nulls that templates leave."""
    if isinstance(value, dict):
        return {key: _stored(item) for key, item in value.items() if item is not None}
    return [*map(_stored, filter(None, value))] if isinstance(value, list) else value
