"""How far a workload has come, by the rules of `kubectl rollout status`."""

from devenv.kube.objects import Obj, condition, dig, holds

KINDS = {
    ("apps/v1", "Deployment"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "ReplicaSet"),
    ("batch/v1", "Job"),
    ("v1", "Pod"),
    ("v1", "ReplicationController"),
}


def is_workload(api_version: str, kind: str) -> bool:
    return (api_version, kind) in KINDS


def keeps_running(api_version: str, kind: str) -> bool:
    return is_workload(api_version, kind) and kind not in ("Job", "Pod")


def shortfall(workload: Obj) -> str | None:
    """What it still lacks, or None when it is ready."""
    spec, status = workload["spec"], workload.get("status", {})
    if workload["kind"] == "Job":
        return None if holds(workload, "Complete") or spec.get("suspend") else "has not completed"
    if workload["kind"] == "Pod":
        phase = status.get("phase", "Pending")
        return (
            None if phase == "Succeeded" or holds(workload, "Ready") else f"is {phase}, not Ready"
        )
    if spec.get("paused") or (spec.get("replicas") == 0 and not status.get("replicas")):
        return None
    generation, observed = workload["metadata"]["generation"], status.get("observedGeneration", 0)
    if observed < generation:
        return f"is at generation {generation}, but its observedGeneration is {observed}"
    if workload["kind"] == "DaemonSet":
        wanted = present = status.get("desiredNumberScheduled", 0)
        updated, ready = status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0)
    else:
        wanted, present = spec["replicas"], status.get("replicas", 0)
        updated, ready = status.get("updatedReplicas", 0), status.get("availableReplicas", 0)
        if workload["kind"].startswith("Replica"):  # these update no pod
            updated = wanted
    to_update = wanted - dig(spec, "updateStrategy", "rollingUpdate", "partition", default=0)
    if dig(spec, "updateStrategy", "type") != "OnDelete" and updated < to_update <= present:
        return f"has {updated} of {to_update} pods updated"
    if ready < wanted:
        return f"has {ready} of {wanted} pods available"
    return f"has {present - wanted} old pods left" if present > wanted else None


def failure(workload: Obj) -> str | None:
    """Why it will never be ready."""
    if workload["kind"] == "Job" and holds(workload, "Failed"):
        failed = condition(workload, "Failed")
        return f"failed: {failed.get('reason')}: {failed.get('message')}"
    if workload["kind"] == "Pod" and dig(workload, "status", "phase") == "Failed":
        told = (workload["status"].get(key) for key in ("reason", "message"))
        return ": ".join(["failed", *filter(None, told)])
    return None
