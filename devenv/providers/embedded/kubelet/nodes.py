"""Registering nodes and keeping them alive."""

import ipaddress
import logging

import anyio

from devenv.concurrency import each
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, condition, micro_timestamp, name_of, timestamp
from devenv.kube.resources import NODES
from devenv.providers.embedded.kubelet import NODE_GRACE_SECONDS

# Set aside for benchmarks (RFC 2544), so no real host has them.
ADDRESSES = ipaddress.ip_network("198.18.0.0/15")
CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "10000"}
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
RENEW_SECONDS = NODE_GRACE_SECONDS / 5
HEALTHY = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
)


class Nodes:
    """The declared nodes. Any other Node object has no kubelet, as on a real cluster."""

    def __init__(self, client: Client, names: list[str]) -> None:
        self._client = client
        self.addresses = {name: str(ADDRESSES[index + 2]) for index, name in enumerate(names)}

    @classmethod
    async def register(cls, client: Client, declared: dict[str, Obj]) -> "Nodes":
        nodes = cls(client, list(declared))
        version = await client.request("GET", "/version")
        present = set(map(name_of, await client.items(NODES, metadata_only=True)))
        await client.resource("v1", "Node")  # discover it once, and not in every request below
        await each(
            lambda name: client.create(nodes._node(name, declared[name], version)),
            [name for name in declared if name not in present],
        )
        return nodes

    async def revive(self, node: Obj) -> None:
        """Undo what the node controller concluded while this kubelet was away, and only that."""
        is_given_up = condition(node, "Ready").get("reason") == "NodeStatusUnknown"
        if is_given_up and name_of(node) in self.addresses:
            patch = {"status": {"conditions": _conditions()}}
            await self._client.patch(
                NODES, name_of(node), patch, patch_type="strategic-merge", subresource="status"
            )

    async def renew_leases_forever(self) -> None:
        # A pause between nodes, so that a large cluster's renewals are no burst.
        pause = RENEW_SECONDS / len(self.addresses)
        for name in list(self.addresses)[:10]:  # a small cluster has its leases from the start
            await self._renew(name)
        while True:
            for name in self.addresses:
                await anyio.sleep(pause)
                await self._renew(name)

    async def _renew(self, name: str) -> None:
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "namespace": "kube-node-lease"},
            "spec": {
                "holderIdentity": name,
                "leaseDurationSeconds": NODE_GRACE_SECONDS,
                "renewTime": micro_timestamp(),
            },
        }
        try:
            await self._client.apply(lease, "kubelet")
        except (ApiError, Unreachable) as error:
            logging.warning("lease of %s: %s", name, error)

    def _node(self, name: str, declared: Obj, version: Obj) -> Obj:
        architecture = version["platform"].partition("/")[2]
        labels = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": architecture,
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": architecture,
        }
        taints = list(declared["taints"])
        if declared["role"] == "control-plane":
            labels[CONTROL_PLANE] = ""
            if len(self.addresses) > 1:  # kind lets a lone node run workloads
                taints.append({"key": CONTROL_PLANE, "effect": "NoSchedule"})
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": labels | declared["labels"],
                # A controller that had to add it would collide with the one that lifts the taint.
                "annotations": {"node.alpha.kubernetes.io/ttl": "0"},
            },
            "spec": {"taints": taints},
            "status": {
                "capacity": CAPACITY,
                "conditions": _conditions(),
                "addresses": [
                    {"type": "InternalIP", "address": self.addresses[name]},
                    {"type": "Hostname", "address": name},
                ],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
                "nodeInfo": {
                    "kubeletVersion": version["gitVersion"],
                    "containerRuntimeVersion": "simulated://0",
                    "osImage": "Simulated by devenv",
                    "operatingSystem": "linux",
                    "architecture": architecture,
                },
            },
        }


def _conditions() -> list[Obj]:
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp())
    return [
        {"type": kind, "status": status, "reason": reason, "message": "simulated", **times}
        for kind, status, reason in HEALTHY
    ]
