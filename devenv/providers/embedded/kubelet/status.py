"""A pod's life as its status, and back."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from devenv.kube.objects import Obj, condition, dig
from devenv.providers.embedded.kubelet import images
from devenv.providers.embedded.kubelet.lifecycle import Container, Life, Run

MESSAGE = "Simulated by devenv: no container runs"
ENDED = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}  # the reason of its conditions


def status_of(life: Life, host_ip: str, pod_ip: str | None) -> Obj:
    """As a patch, with null for what has to go. Its conditions have no times yet."""
    status: Obj = {"phase": life.phase, "message": MESSAGE, "startTime": moment(life.admitted)}
    if life.failure:
        status |= life.failure._asdict()
    # Before 1.33 pods have no generation.
    observed = {"observedGeneration": dig(life.pod, "metadata", "generation")}
    if life.rejection:
        return status | observed | ({"conditions": None} if life.is_over else {})
    containers = [_container(life, container) for container in life.containers]
    return {
        **status,
        **observed,
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        **({"podIP": pod_ip, "podIPs": [{"ip": pod_ip}]} if pod_ip else {}),
        "conditions": [each | observed for each in _conditions(life)],
        "initContainerStatuses": containers[: -len(life.main)],
        "containerStatuses": containers[-len(life.main) :],
    }


def resumed(pod: Obj, now: float) -> Life:
    """The life that a stored status tells of."""
    status = pod["status"]
    life = Life(pod, _seconds(status.get("startTime"), now))
    listed = (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
    stored = {each["name"]: each for each in listed}
    for container in life.containers:
        told = stored.get(container.spec["name"], {})
        image = container.spec["image"]
        runs = [run for key in ("state", "lastState") if (run := _run(told.get(key), image, now))]
        if not told and status["phase"] != "Pending":  # a status that someone else wrote
            runs = [Run(image, now, now if container.role == "init" else None, reason="Completed")]
        if runs:
            container.run, container.previous = [*runs, None][:2]
            container.restarts = told.get("restartCount", 0)
            if not dig(told, "state", "waiting"):
                container.waiting = None
            if container.is_running:
                container.script = replace(container.script, ready=told.get("ready", True))
    life.is_over = status["phase"] in ENDED
    life.has_sandbox = not life.is_over and any(each.run for each in life.containers)
    if life.has_sandbox:
        life.rejection = None
    return life


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _seconds(text: str | None, otherwise: float) -> float:
    return datetime.fromisoformat(text).timestamp() if text else otherwise


def _run(state: Obj | None, image: str, now: float) -> Run | None:
    if (running := dig(state, "running")) is not None:
        return Run(image, _seconds(running.get("startedAt"), now))
    if ended := dig(state, "terminated"):
        start, end = (_seconds(ended.get(key), now) for key in ("startedAt", "finishedAt"))
        return Run(image, start, end, ended["exitCode"], ended.get("reason", ""))
    return None


def _container(life: Life, container: Container) -> Obj:
    spec, run = container.spec, container.run
    mounts = [
        {"name": mount["name"], "mountPath": mount["mountPath"]}
        | ({"readOnly": True, "recursiveReadOnly": "Disabled"} if mount.get("readOnly") else {})
        for mount in spec.get("volumeMounts", [])
    ]
    status = {
        "name": spec["name"],
        "image": run.image if run else spec["image"],
        "imageID": "",
        "ready": container.is_ready,
        "started": container.is_running,
        "restartCount": container.restarts,
        "volumeMounts": mounts,
    }
    if run:
        with suppress(ValueError):  # the released kubelet started any image
            status["image"] = images.normalized(run.image)
        status |= {
            "imageID": f"simulated://{_digest(status['image'])}",
            "containerID": _identity(life, container, run),
            "resources": spec.get("resources", {}),
            "allocatedResources": dig(spec, "resources", "requests"),
        }
    if container.waiting:
        state, last = {"waiting": container.waiting._asdict()}, run
    else:
        state, last = _state(life, container, run), container.previous
    return status | {"state": state, "lastState": _state(life, container, last)}


def _state(life: Life, container: Container, run: Run | None) -> Obj:
    if not run:
        return {}
    if run.ended is None:
        return {"running": {"startedAt": moment(run.started)}}
    return {
        "terminated": {
            "exitCode": run.exit_code,
            "reason": run.reason,
            "startedAt": moment(run.started),
            "finishedAt": moment(run.ended),
            "containerID": _identity(life, container, run),
        }
    }


def _identity(life: Life, container: Container, run: Run) -> str:
    number = container.restarts - (run is not container.run)
    return f"simulated://{_digest(life.pod['metadata']['uid'], container.spec['name'], number)}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _conditions(life: Life) -> list[Obj]:
    def holds_unless(kind: str, reason: str, message: str) -> Obj:
        cause = {"reason": reason, "message": message} if message else {}
        return _condition(kind, not message, **cause)

    def listing(word: str, containers: list[Container]) -> str:
        names = " ".join(container.spec["name"] for container in containers)
        return names and f"containers with {word} status: [{names}]"

    is_initialized = any(container.run for container in life.main)
    incomplete = [c for c in life.containers if c.role != "main" and not c.lets_next_start]
    unready = [c for c in life.containers if c.role != "init" and not c.is_ready]
    initialized = holds_unless(
        "Initialized",
        "ContainersNotInitialized",
        listing("incomplete", [] if is_initialized else incomplete),
    )
    containers = holds_unless("ContainersReady", "ContainersNotReady", listing("unready", unready))
    if life.is_over:
        containers = _condition("ContainersReady", False, ENDED[life.phase])
        if life.phase == "Succeeded":
            initialized["reason"] = ENDED[life.phase]
    ready = containers | {"type": "Ready"}
    if ready["status"] == "True":
        ready = holds_unless("Ready", "ReadinessGatesNotReady", _closed_gates(life.pod))
    sandbox = _condition("PodReadyToStartContainers", life.has_sandbox)
    return [sandbox, initialized, ready, containers, _condition("PodScheduled", True)]


def _condition(kind: str, is_true: bool, reason: str = "", message: str = "") -> Obj:
    cause = {"reason": reason or None, "message": message or None}
    return {"type": kind, "status": str(is_true), **cause}


def _closed_gates(pod: Obj) -> str:
    causes = []
    for gate in pod["spec"].get("readinessGates", []):
        subject = f'pod readiness gate "{gate["conditionType"]}"'
        if not (found := condition(pod, gate["conditionType"])):
            causes.append(f"corresponding condition of {subject} does not exist.")
        elif found.get("status") != "True":
            causes.append(f'the status of {subject} is not "True", but {found.get("status")}')
    return ", ".join(causes)
