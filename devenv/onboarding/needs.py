"""What a workload needs of the objects around it, and what needs the workload."""

from typing import Any

from devenv.kube.objects import Obj, dig, labels_of, name_of
from devenv.providers.embedded.kubelet import images, obstacles


def is_called(workload: Obj, objects: list[Obj]) -> bool:
    """Whether the API server calls it: for a webhook, a conversion or an aggregated API."""
    called = set()
    for obj in objects:
        hooks = [*dig(obj, "webhooks", default=[]), dig(obj, "spec", "conversion", "webhook")]
        called |= {dig(hook, "clientConfig", "service", "name") for hook in hooks}
        called.add(dig(obj, "spec", "service", "name") if obj["kind"] == "APIService" else None)
    labels = labels_of(dig(workload, "spec", "template")).items()
    services = (obj for obj in objects if obj["kind"] == "Service" and name_of(obj) in called)
    return any(dig(s, "spec", "selector", default={"": ""}).items() <= labels for s in services)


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
    containers = obstacles.containers_of(_pod(workload))
    if absent := absent_sources(containers, workload, objects):
        return f"it needs {absent}"
    for container in containers:
        try:
            images.normalized(image := str(container.get("image")))
        except ValueError:
            return f"its image is {image}"
    return ""


def _pod(workload: Obj) -> Obj:
    return {
        "spec": {"containers": []} | _stored(dig(workload, "spec", "template", "spec", default={}))
    }


def _stored(value: Any) -> Any:
    """The server drops the nulls that templates leave."""
    if isinstance(value, dict):
        return {key: _stored(item) for key, item in value.items() if item is not None}
    return [*map(_stored, filter(None, value))] if isinstance(value, list) else value
