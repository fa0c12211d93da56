"""Why a workload's pods are not running."""

from contextlib import suppress

from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import (
    Obj,
    Ref,
    condition,
    dig,
    holds,
    label_query,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    taint_text,
    uid_of,
)
from devenv.kube.pods import container_statuses, containers_of
from devenv.kube.resources import EVENTS, NODES, PODS

CANNOT_PULL = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
CRASHES_TOLERATED = 2  # an operator may exit once or twice while what it needs appears


def is_current_pod(pod: Obj, workload: Obj) -> bool:
    """Whether it was made from the workload's present template, and not from one before a fix."""
    if workload["kind"] == PODS.kind:
        return Ref.of(pod) == Ref.of(workload)
    template = workload["spec"]["template"]

    def programs(obj: Obj) -> dict[str, object]:
        keys = ("image", "command", "args")
        return {each["name"]: [*map(each.get, keys)] for each in containers_of(obj)}

    return (
        namespace_of(pod) == namespace_of(workload)
        and labels_of(template).items() <= labels_of(pod).items()
        and programs(template).items() <= programs(pod).items()
    )


def restarts(pod: Obj) -> int:
    return sum(container["restartCount"] for container in container_statuses(pod))


async def hopeless(client: Client, pod: Obj, earlier_restarts: int) -> str | None:
    """Why a pod will not get better by waiting. Crashes count only if one happened just now."""
    for container in container_statuses(pod):
        waiting = dig(container, "state", "waiting", default={})
        subject = f"pod {name_of(pod)}, container {container['name']},"
        if waiting.get("reason") in CANNOT_PULL:
            return f"{subject} cannot pull its image: {waiting['reason']}: {waiting.get('message')}"
        ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated")
        is_crashing = ended and ended["exitCode"] and not dig(container, "state", "running")
        is_again = (
            container["restartCount"] >= CRASHES_TOLERATED and restarts(pod) > earlier_restarts
        )
        if is_crashing and is_again:
            how = f"{ended.get('reason')}, exit code {ended['exitCode']}"
            lines = await last_lines(client, pod, container["name"])
            return f"{subject} keeps crashing (CrashLoopBackOff): {how}. Its last lines:\n{lines}"
    return None


async def last_lines(client: Client, pod: Obj, container: str) -> str:
    with suppress(ApiError):
        return (await client.pod_log(pod, container, lines=10)).rstrip()
    return "(none)"


async def pods_of(client: Client, owner: Obj) -> list[Obj]:
    """Of a StatefulSet or a Job, which own theirs directly."""
    labels = label_query(labels_of(owner["spec"]["template"]))
    return [
        pod
        for pod in await client.items(PODS, namespace_of(owner), labels=labels)
        for reference in owners_of(pod)
        if reference["uid"] == uid_of(owner)
    ]


async def endings(client: Client, failed: Obj) -> list[str]:
    """How the containers of a failed pod, or of a failed Job's last pod, ended."""
    pods = [failed] if failed["kind"] == PODS.kind else await pods_of(client, failed)
    pods.sort(key=lambda pod: pod["metadata"]["creationTimestamp"])
    return [
        f"pod {name_of(pod)}, container {container['name']}: exit code {code}. Its last lines:\n"
        + await last_lines(client, pod, container["name"])
        for pod in pods[-1:]
        for container in container_statuses(pod)
        if (code := dig(container, "state", "terminated", "exitCode"))
    ]


async def explain(client: Client, workload: Obj) -> list[str]:
    """What the cluster knows about a workload that is late."""
    reasons = []
    if holds(workload, "ReplicaFailure"):  # a quota, a missing ServiceAccount, a denial
        reasons.append(condition(workload, "ReplicaFailure")["message"])
    pods = await client.items(PODS, namespace_of(workload))
    late = [pod for pod in pods if is_current_pod(pod, workload) and not holds(pod, "Ready")]
    for pod in late[:1]:
        reasons += await _pod_reasons(client, pod)
    for obj in [workload, *late[:1]]:
        about = f"involvedObject.uid={uid_of(obj)},type=Warning"
        events = await client.items(EVENTS, namespace_of(obj), fields=about)
        told = [e for e in events if e.get("reason") != "FailedScheduling"]
        reasons += [f"{event.get('reason')}: {event.get('message')}" for event in told[-2:]]
    return list(dict.fromkeys(reasons))


async def _pod_reasons(client: Client, pod: Obj) -> list[str]:
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        # Since 1.34 the scheduler's message may leave the taints unnamed.
        taints = {
            taint_text(taint)
            for node in await client.items(NODES)
            for taint in dig(node, "spec", "taints", default=[])
            if taint["effect"] != "PreferNoSchedule" and not _tolerates(pod, taint)
        }
        return [
            f"pod {name_of(pod)} is unschedulable: {scheduled.get('message')}",
            *([f"it does not tolerate: {', '.join(sorted(taints))}"] if taints else []),
        ]
    waiting = filter(
        None, (dig(container, "state", "waiting") for container in container_statuses(pod))
    )
    reasons = [f"{each.get('reason')} {each.get('message', '')}" for each in waiting]
    reasons = reasons or [condition(pod, "Ready").get("message", "no reason is given")]
    return [f"pod {name_of(pod)} is not Ready: {reason}" for reason in reasons]


def _tolerates(pod: Obj, taint: Obj) -> bool:
    return any(
        toleration.get("key", taint["key"]) == taint["key"]
        and toleration.get("effect", taint["effect"]) == taint["effect"]
        and (
            toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value")
        )
        for toleration in pod["spec"].get("tolerations", [])
    )
