"""Making up for Services that no pod serves."""

from devenv.kube import endpoints
from devenv.kube.client import Client
from devenv.kube.objects import Obj, condition, dig, holds, is_terminating, namespace_of
from devenv.kube.resources import API_SERVICES

OTHER_OBSTACLES = (
    "NamespaceDeletionGroupVersionParsingFailure",
    "NamespaceDeletionContentFailure",
    "NamespaceContentRemaining",
    "NamespaceFinalizersRemaining",
)


def api_server_endpoints(address: str) -> list[Obj]:
    """Those of the `kubernetes` Service. The API server refuses to publish loopback."""
    ports = [{"name": "https", "port": 6443, "protocol": "TCP"}]

    def metadata(labels: dict[str, str]) -> Obj:
        return {"name": "kubernetes", "namespace": "default", "labels": labels}

    old_style = {
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": metadata({"endpointslice.kubernetes.io/skip-mirror": "true"}),
        "subsets": [{"addresses": [{"ip": address}], "ports": ports}],
    }
    endpoint_slice = {
        "apiVersion": endpoints.SLICES.api_version,
        "kind": endpoints.SLICES.kind,
        "metadata": metadata({endpoints.SERVICE_LABEL: "kubernetes"}),
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": ports,
    }
    return [old_style, endpoint_slice]


async def release_namespace(client: Client, namespace: Obj) -> None:
    """Finish a deletion that waits only for APIs of simulated pods, which hold no objects."""
    finalizers = dig(namespace, "spec", "finalizers", default=[])
    is_held = is_terminating(namespace) and holds(namespace, "NamespaceDeletionDiscoveryFailure")
    if not is_held or "kubernetes" not in finalizers:
        return
    if any(holds(namespace, obstacle) for obstacle in OTHER_OBSTACLES):
        return
    slices = await client.items(endpoints.SLICES, labels=endpoints.ON_HOST)
    on_host = {(namespace_of(each), endpoints.service_of(each)) for each in slices}
    broken = [api for api in await client.items(API_SERVICES) if not holds(api, "Available")]
    if broken and all(_is_simulated(api, on_host) for api in broken):
        rest = [name for name in finalizers if name != "kubernetes"]
        await client.replace(namespace | {"spec": {"finalizers": rest}}, subresource="finalize")


def _is_simulated(api: Obj, on_host: set[tuple[str, str]]) -> bool:
    """With no Service or no ready pod, it would hold up a real cluster's namespaces as well."""
    service = tuple(dig(api, "spec", "service", key) for key in ("namespace", "name"))
    has_ready_pods = condition(api, "Available").get("reason") == "FailedDiscoveryCheck"
    return has_ready_pods and service not in on_host
