"""What every cluster has before anything is installed."""

from collections.abc import Iterable

from devenv.kube.objects import Obj, Ref, dig, group_of, name_of, namespace_of
from devenv.kube.resources import CRDS, NAMESPACES

NAMESPACE_NAMES = {"default", "kube-node-lease", "kube-public", "kube-system"}
_K8S_IO = (
    "admissionregistration apiextensions apiregistration authentication authorization certificates"
    " coordination discovery events flowcontrol.apiserver networking node rbac.authorization"
    " resource scheduling storage"
)
UNRELEASED_GROUPS = {"internal.apiserver.k8s.io", "storagemigration.k8s.io"}
REMOVED = {"apps/v1beta1", "apps/v1beta2", "autoscaling/v2beta1", "autoscaling/v2beta2"} | {
    f"{group}/v1beta1"
    for group in ("apiextensions.k8s.io", "batch", "policy", "rbac.authorization.k8s.io")
}
# With no feature gate set.
API_VERSIONS = {"v1", "apps/v1", "autoscaling/v1", "autoscaling/v2", "batch/v1", "policy/v1"} | {
    f"{group}.k8s.io/v1" for group in _K8S_IO.split()
}


def may_be_served(api_version: str) -> bool:
    """Which alpha and beta versions of its own a server has depends on its release and flags."""
    group = group_of(api_version)
    is_own = f"{group}/v1" in API_VERSIONS or group in UNRELEASED_GROUPS
    return is_own and api_version not in REMOVED


def is_built_in(api_version: str) -> bool:
    """A group's name does not tell: CRDs define gateway.networking.k8s.io and kueue.x-k8s.io."""
    return api_version in API_VERSIONS or may_be_served(api_version)


def namespace_named(name: str) -> Obj:
    return {"apiVersion": "v1", "kind": NAMESPACES.kind, "metadata": {"name": name}}


def defined_by(crd: Obj) -> tuple[str, str]:
    return str(dig(crd, "spec", "group")), str(dig(crd, "spec", "names", "kind"))


def of_unknown_kinds(objects: Iterable[Obj], beside: Iterable[Obj]) -> list[Obj]:
    """Those whose kind is neither built in nor added by one of the objects `beside` them."""
    beside = list(beside)
    kinds = {defined_by(obj) for obj in beside if obj["kind"] == CRDS.kind}
    groups = {dig(obj, "spec", "group") for obj in beside if obj["kind"] == "APIService"}
    return [
        obj
        for obj in objects
        if obj["apiVersion"] not in API_VERSIONS
        and Ref.of(obj)[:2] not in kinds
        and Ref.of(obj).group not in groups
    ]


def missing_namespaces(objects: Iterable[Obj], beside: Iterable[Obj]) -> list[str]:
    """Those that the objects name, and that none of the objects `beside` them makes."""
    made = {name_of(obj) for obj in beside if obj["kind"] == NAMESPACES.kind}
    return sorted(set(map(namespace_of, objects)) - made - NAMESPACE_NAMES - {""})
