"""Where the API serves a kind, and the built-in kinds that need no discovery."""

from typing import NamedTuple
from urllib.parse import quote

from devenv.kube.objects import group_of

# Ready, but perhaps for two hooks that sleep for a second before they make the built-in roles and
# priority classes. Enough for a server whose store already holds those.
USABLE = (
    "/readyz?exclude=poststarthook/rbac/bootstrap-roles"
    "&exclude=poststarthook/scheduling/bootstrap-system-priority-classes"
)


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    def path(self, name: str = "", namespace: str = "", subresource: str = "") -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        parts = [quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part]
        return "/".join([api_path(self.api_version), *parts])


def api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True)
CRDS = Resource(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False
)
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
EVENTS = Resource("v1", "Event", "events", True)
JOBS = Resource("batch/v1", "Job", "jobs", True)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", True)
NAMESPACES = Resource("v1", "Namespace", "namespaces", False)
NODES = Resource("v1", "Node", "nodes", False)
PODS = Resource("v1", "Pod", "pods", True)
SECRETS = Resource("v1", "Secret", "secrets", True)
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", True)
SERVICES = Resource("v1", "Service", "services", True)
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", False)
