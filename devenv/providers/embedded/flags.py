"""How each server is configured.

All run in the provider's folder and name their files relative to it, because a Unix socket's
path holds only about 100 bytes.
"""

from pathlib import Path

from devenv.providers.embedded.kubelet import EGRESS_SOCKET, NODE_GRACE_SECONDS
from devenv.providers.topology import Topology

STORE = "store"
ETCD_SOCKET = "etcd:0"  # etcd wants a port even here, and makes it part of the file's name
PEER_SOCKET = "etcd-peer:0"
EGRESS_FILE = "egress.json"

# Sends every call to a cluster-internal address to the simulated kubelet, which refuses it.
EGRESS = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [
        {
            "name": "cluster",
            "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": EGRESS_SOCKET}},
            },
        }
    ],
}


def etcd() -> list[str]:
    return [
        f"--data-dir={STORE}",
        f"--listen-client-urls=unix://{ETCD_SOCKET}",
        f"--advertise-client-urls=unix://{ETCD_SOCKET}",
        f"--listen-peer-urls=unix://{PEER_SOCKET}",
        f"--initial-advertise-peer-urls=unix://{PEER_SOCKET}",
        f"--initial-cluster=default=unix://{PEER_SOCKET}",
        # A lone member still waits out an election.
        "--heartbeat-interval=5",
        "--election-timeout=25",
        "--snapshot-count=10000",  # as kubeadm; it bounds the log that etcd keeps in memory
        "--enable-grpc-gateway=false",
        "--logger=zap",
        "--log-level=error",
    ]


def api_server(port: int) -> list[str]:
    return [
        f"--etcd-servers=unix://{ETCD_SOCKET}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # it refuses to advertise loopback
        "--tls-cert-file=pki/server.crt",
        "--tls-private-key-file=pki/server.key",
        "--service-account-key-file=pki/service-accounts.key",
        "--service-account-signing-key-file=pki/service-accounts.key",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--authorization-mode=Node,RBAC",
        "--allow-privileged=true",
        f"--egress-selector-config-file={EGRESS_FILE}",
        "--kubelet-preferred-address-types=InternalIP",
        # On etcd 3.4 the cache stalls watches with no resourceVersion and refuses streamed lists.
        "--watch-cache=false",
        "--profiling=false",
        "--enable-priority-and-fairness=false",  # a tenth of the start-up
    ]


def api_server_of(topology: Topology) -> list[str]:
    """What one environment adds to `api_server`, and a store template must be free of."""
    return [
        "--client-ca-file=pki/ca.crt",
        "--requestheader-client-ca-file=pki/front-proxy-ca.crt",
        "--requestheader-allowed-names=front-proxy-client",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        "--proxy-client-cert-file=pki/front-proxy-client.crt",
        "--proxy-client-key-file=pki/front-proxy-client.key",
        *_pairs("--runtime-config", topology.runtime_config),
        *_feature_gates(topology),
    ]


def controller_manager(kubeconfig: Path, topology: Topology) -> list[str]:
    return [
        *scheduler(kubeconfig, topology),
        "--service-account-private-key-file=pki/service-accounts.key",
        "--root-ca-file=pki/ca.crt",
        "--cluster-signing-cert-file=pki/ca.crt",
        "--cluster-signing-key-file=pki/ca.key",
        f"--node-monitor-grace-period={NODE_GRACE_SECONDS}s",
        "--flex-volume-plugin-dir=flex-volumes",  # it would create one under /usr
    ]


def scheduler(kubeconfig: Path, topology: Topology) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        *_feature_gates(topology),
    ]


def _feature_gates(topology: Topology) -> list[str]:
    gates = {gate: str(is_on).lower() for gate, is_on in topology.feature_gates.items()}
    return _pairs("--feature-gates", gates)


def _pairs(flag: str, settings: dict[str, str]) -> list[str]:
    return [f"{flag}={','.join(map('='.join, settings.items()))}"] if settings else []
