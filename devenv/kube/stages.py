"""The order in which objects are applied, whatever their order in the files."""

from collections.abc import Iterable

from devenv.kube.built_in import defined_by
from devenv.kube.objects import Obj, name_of
from devenv.kube.resources import CRDS

INTERCEPTORS = {"APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
STAGES = (
    {"Namespace", CRDS.kind},
    # What admission looks up when a pod or claim is made, and what a binding refers to.
    {"ClusterRole", "LimitRange", "PriorityClass", "ResourceQuota", "Role", "RuntimeClass"}
    | {"ServiceAccount", "StorageClass"},
    # What a pod needs as it starts.
    {"ClusterRoleBinding", "ConfigMap", "PersistentVolume", "PersistentVolumeClaim"}
    | {"RoleBinding", "Secret", "Service"},
    {"CronJob", "DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet"},
    # These intercept requests, so they follow the workloads that serve them.
    INTERCEPTORS,
)
STAGE_OF = {kind: index for index, kinds in enumerate(STAGES) for kind in kinds}


def stage(kind: str) -> int:
    """Objects of one stage can be applied at once. Any other kind comes last."""
    return STAGE_OF.get(kind, len(STAGES))


def defined_kinds(objects: Iterable[Obj]) -> dict[tuple[str, str], str]:
    """The name of each CRD among the objects, by the group and kind that it defines."""
    return {defined_by(obj): name_of(obj) for obj in objects if obj["kind"] == CRDS.kind}
