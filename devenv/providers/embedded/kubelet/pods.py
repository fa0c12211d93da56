"""Taking pods through their life, without running them."""

import ipaddress
import itertools

from devenv.kube.client import Client
from devenv.kube.objects import (
    Obj,
    annotations_of,
    condition,
    dig,
    holds,
    is_terminating,
    name_of,
    namespace_of,
    timestamp,
)
from devenv.kube.resources import PODS

ADDRESSES = ipaddress.ip_network("10.244.0.0/16")
EXIT_CODE = "devenv.io/simulated-exit-code"
MESSAGE = "Simulated by devenv: no container runs"


class Pods:
    def __init__(self, client: Client, nodes: dict[str, str], taken: set[str]) -> None:
        self._client = client
        self._nodes = nodes
        self._free = (ip for ip in itertools.cycle(map(str, ADDRESSES.hosts())) if ip not in taken)

    @classmethod
    async def resume(cls, client: Client, nodes: dict[str, str]) -> "Pods":
        return cls(client, nodes, {dig(pod, "status", "podIP") for pod in await client.items(PODS)})

    async def advance(self, pod: Obj) -> None:
        """Take the next step, if there is one. A status that someone else wrote is left alone."""
        if (host := self._nodes.get(dig(pod, "spec", "nodeName"))) is None:
            return
        phase = dig(pod, "status", "phase")
        if is_terminating(pod):
            # A Job waits for a final phase before it lets go of a pod.
            if phase in ("Pending", "Running") and dig(pod, "metadata", "finalizers"):
                await self._report(pod, _ended(pod, exit_code=143))
            elif dig(pod, "metadata", "deletionGracePeriodSeconds"):
                uid = pod["metadata"]["uid"]
                await self._client.delete(
                    PODS, name_of(pod), namespace_of(pod), uid=uid, grace_seconds=0
                )
        elif phase == "Pending":
            address = host if dig(pod, "spec", "hostNetwork") else next(self._free)
            placed = {"hostIP": host, "podIP": address, "startTime": timestamp()}
            exit_code = _exit_code(pod)
            status = _running(pod) if exit_code is None else _ended(pod, exit_code)
            await self._report(pod, placed | status)
        elif phase == "Running" and dig(pod, "spec", "readinessGates"):
            is_ready = holds(pod, "ContainersReady") and _gates_hold(pod)
            if is_ready != holds(pod, "Ready"):
                await self._report(pod, {"conditions": [_condition(pod, "Ready", is_ready)]})

    async def _report(self, pod: Obj, status: Obj) -> None:
        await self._client.patch(
            PODS,
            name_of(pod),
            {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status},
            namespace_of(pod),
            patch_type="strategic-merge",
            subresource="status",
        )


def _exit_code(pod: Obj) -> int | None:
    """How a pod ends that is meant to end: a Job's, a Helm hook, or one annotated so."""
    annotations = annotations_of(pod)
    if pod["spec"].get("restartPolicy") == "Always":
        return None
    if annotations.get(EXIT_CODE, "").isdecimal():
        return int(annotations[EXIT_CODE]) % 256
    owners = [owner["kind"] for owner in dig(pod, "metadata", "ownerReferences", default=[])]
    return 0 if "Job" in owners or "helm.sh/hook" in annotations else None


def _running(pod: Obj) -> Obj:
    return _status(pod, "Running", {"running": {"startedAt": timestamp()}})


def _ended(pod: Obj, exit_code: int) -> Obj:
    return _status(pod, "Failed" if exit_code else "Succeeded", _terminated(exit_code))


def _terminated(exit_code: int) -> Obj:
    times = dict.fromkeys(("startedAt", "finishedAt"), timestamp())
    return {"terminated": {"exitCode": exit_code, "reason": "Simulated", **times}}


def _status(pod: Obj, phase: str, state: Obj) -> Obj:
    is_running = phase == "Running"
    return {
        "phase": phase,
        "message": MESSAGE,
        "conditions": [
            _condition(pod, "PodScheduled", True),
            _condition(pod, "PodReadyToStartContainers", is_running),
            _condition(pod, "Initialized", True),
            _condition(pod, "ContainersReady", is_running),
            _condition(pod, "Ready", is_running and _gates_hold(pod)),
        ],
        "containerStatuses": [_container(each, state) for each in pod["spec"]["containers"]],
        "initContainerStatuses": [
            _container(each, state if each.get("restartPolicy") == "Always" else _terminated(0))
            for each in pod["spec"].get("initContainers", [])
        ],
    }


def _container(container: Obj, state: Obj) -> Obj:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "simulated",
        "containerID": f"simulated://{container['name']}",
        "restartCount": 0,
        "ready": "running" in state,
        "started": "running" in state,
        "state": state,
    }


def _condition(pod: Obj, kind: str, is_true: bool) -> Obj:
    if (current := condition(pod, kind)).get("status") == str(is_true):
        return current
    return {"type": kind, "status": str(is_true), "lastTransitionTime": timestamp()}


def _gates_hold(pod: Obj) -> bool:
    return all(holds(pod, gate["conditionType"]) for gate in pod["spec"].get("readinessGates", []))
