"""Registering nodes and keeping them alive."""

import ipaddress
import itertools
import logging
import uuid
from collections.abc import Iterator

import anyio

from devenv.concurrency import each
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, condition, micro_timestamp, name_of, timestamp
from devenv.kube.resources import LEASES, NODES
from devenv.providers.embedded.kubelet import API_PORT, NODE_GRACE_SECONDS

# Set aside for benchmarks (RFC 2544), so no real host has them.
ADDRESSES = ipaddress.ip_network("198.18.0.0/15")
CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "10000"}
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
RENEW_SECONDS = NODE_GRACE_SECONDS / 5
HEALTHY = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "is posting ready status"),
)
# What the node controller concludes of a node that has gone silent.
GIVEN_UP = {
    "status": "Unknown",
    "reason": "NodeStatusUnknown",
    "message": "Kubelet stopped posting node status.",
}


class Node:
    def __init__(self, client: Client, name: str, index: int) -> None:
        self.name = name
        self.address = str(ADDRESSES[index + 2])
        self.is_stopped = False
        self.client = Client(
            client.transport.with_headers(
                ("Impersonate-User", f"system:node:{name}"), ("Impersonate-Group", "system:nodes")
            )
        )
        # kind's 10.244.0.0/16 has room for 256 nodes. More take the ranges below it.
        self._subnet = f"10.{244 - index // 256}.{index % 256}"
        self._hosts = itertools.cycle(range(2, 255))
        self.spec = {
            "podCIDR": f"{self._subnet}.0/24",
            "podCIDRs": [f"{self._subnet}.0/24"],
            "providerID": f"devenv://embedded/{name}",
        }

    def pod_addresses(self) -> Iterator[str]:
        """Each once, from after the last that was used, so a new pod seldom has an old address."""
        return (f"{self._subnet}.{host}" for host in itertools.islice(self._hosts, 253))


class Nodes:
    """The declared nodes. Any other Node object has no kubelet, as on a real cluster."""

    def __init__(self, client: Client, declared: dict[str, Obj]) -> None:
        self._client = client
        self._declared = declared
        self.by_name = {name: Node(client, name, index) for index, name in enumerate(declared)}
        first = next(name for name, node in declared.items() if node["role"] == "control-plane")
        self.control_plane = self.by_name[first]

    async def register(self) -> None:
        """With the simulator's rights: a node may not give itself a role, which kubeadm adds."""
        version = await self._client.request("GET", "/version")
        present = {name_of(node): node for node in await self._client.items(NODES)}

        async def register(node: Node) -> None:
            if node.name not in present:
                await self._client.read("POST", NODES.path(), body=self._manifest(node, version))
            elif absent := node.spec.keys() - present[node.name]["spec"].keys():
                spec = {key: node.spec[key] for key in absent}
                await self._client.patch(NODES, node.name, {"spec": spec})

        await each(register, self.by_name.values())

    async def reconcile(self, stored: Obj) -> None:
        """Undo what the node controller concluded while a node was away, and only that."""
        if not (node := self.by_name.get(name_of(stored))):
            return
        is_given_up = condition(stored, "Ready").get("reason") == GIVEN_UP["reason"]
        if is_given_up and not node.is_stopped:
            await self._renew(node)
            await _report(node.client, stored, _conditions())
        elif node.is_stopped and not is_given_up:
            # The controller would take the whole grace period to notice.
            await _report(self._client, stored, [each | GIVEN_UP for each in _conditions()])

    async def renew_leases_forever(self) -> None:
        nodes = list(self.by_name.values())
        for node in nodes[:10]:  # a small cluster has its leases from the start
            await self._renew(node)
        for node in itertools.cycle(nodes):
            # A pause between nodes, so that a large cluster's renewals are no burst.
            await anyio.sleep(RENEW_SECONDS / len(nodes))
            await self._renew(node)

    async def _renew(self, node: Node) -> None:
        lease = {
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": {"name": node.name, "namespace": "kube-node-lease"},
            "spec": {
                "holderIdentity": node.name,
                "leaseDurationSeconds": NODE_GRACE_SECONDS,
                "renewTime": micro_timestamp(),
            },
        }
        try:
            if not node.is_stopped:
                await node.client.apply(lease, "kubelet")
        except (ApiError, Unreachable) as error:
            logging.warning("lease of %s: %s", node.name, error)

    def _manifest(self, node: Node, version: Obj) -> Obj:
        declared = self._declared[node.name]
        architecture = version["platform"].partition("/")[2]
        labels = {
            "kubernetes.io/hostname": node.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": architecture,
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": architecture,
        }
        taints = list(declared["taints"])
        if declared["role"] == "control-plane":
            labels[CONTROL_PLANE] = ""
            if len(self.by_name) > 1:  # kind lets a lone node run workloads
                labels["node.kubernetes.io/exclude-from-external-load-balancers"] = ""
                taints.append({"key": CONTROL_PLANE, "effect": "NoSchedule"})
        annotations = {
            # A controller that had to add it would collide with the one that lifts the taint.
            "node.alpha.kubernetes.io/ttl": "0",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        }
        machine = uuid.uuid5(uuid.NAMESPACE_DNS, node.name)
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": node.name,
                "labels": labels | declared["labels"],
                "annotations": annotations,
            },
            "spec": {"taints": taints, **node.spec},
            "status": {
                "capacity": CAPACITY,
                "conditions": _conditions(),
                "addresses": [
                    {"type": "InternalIP", "address": node.address},
                    {"type": "Hostname", "address": node.name},
                ],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": API_PORT}},
                "nodeInfo": {
                    "machineID": machine.hex,
                    "systemUUID": str(machine),
                    "bootID": str(uuid.uuid5(machine, "boot")),
                    "kubeletVersion": version["gitVersion"],
                    "containerRuntimeVersion": "simulated://0",
                    "osImage": "Simulated by devenv",
                    "operatingSystem": "linux",
                    "architecture": architecture,
                },
            },
        }


async def _report(client: Client, node: Obj, conditions: list[Obj]) -> None:
    patch = {"status": {"conditions": conditions}}
    await client.patch(
        NODES, name_of(node), patch, patch_type="strategic-merge", subresource="status"
    )


def _conditions() -> list[Obj]:
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp())
    return [
        {"type": kind, "status": status, "reason": reason, "message": f"kubelet {told}", **times}
        for kind, status, reason, told in HEALTHY
    ]
