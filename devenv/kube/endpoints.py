"""EndpointSlices that lead a Service to a process on this machine."""

from collections.abc import Mapping

from devenv.kube.objects import Obj, label_query, labels_of, name_of, namespace_of, uid_of
from devenv.kube.resources import Resource

SLICES = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", True)
SERVICE_LABEL = "kubernetes.io/service-name"
# Kubernetes' own controller leaves another manager's slices alone.
MANAGED = {"endpointslice.kubernetes.io/managed-by": "devenv.io"}
ON_HOST = label_query(MANAGED)


def service_of(endpoint_slice: Obj) -> str:
    return labels_of(endpoint_slice).get(SERVICE_LABEL, "")


def slice_for(service: Obj, name: str, address: str, ports: Mapping[str, int]) -> Obj:
    """`ports` are by the names of the Service's own. The slice goes when the Service does."""
    owner = {"apiVersion": "v1", "kind": "Service", "name": name_of(service)}
    return {
        "apiVersion": SLICES.api_version,
        "kind": SLICES.kind,
        "metadata": {
            "name": name,
            "namespace": namespace_of(service),
            "labels": MANAGED | {SERVICE_LABEL: name_of(service)},
            "ownerReferences": [owner | {"uid": uid_of(service)}],
        },
        "addressType": "IPv6" if ":" in address else "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": [{"name": key, "port": port, "protocol": "TCP"} for key, port in ports.items()],
    }
