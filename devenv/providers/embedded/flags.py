"""How each server is configured.

All run in the provider's folder and name their files relative to it, because a Unix socket's
path holds only about 100 bytes.
"""

import re
from collections.abc import Sequence

from devenv.errors import BadInput
from devenv.providers.embedded.kubelet import EGRESS_SOCKET, NODE_GRACE_SECONDS
from devenv.providers.topology import Topology

STORE = "store"
ETCD_SOCKET = "etcd:0"  # etcd wants a port even here, and makes it part of the file's name
PEER_SOCKET = "etcd-peer:0"
EGRESS_FILE = "egress.json"

# Sends every call to a cluster-internal address to the simulated kubelet: see its `egress`.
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

# How devenv finds the servers and their data, and keeps them off the network.
RESERVED = re.compile(
    r"(bind-address|secure-port|etcd-servers|kubeconfig|master|egress-selector-config-file"
    r"|data-dir|wal-dir|name|config-file|listen-.*|.*advertise-.*|initial-cluster.*"
    r"|etcd-prefix|enable-grpc-gateway)"
)


def check_extra(topology: Topology) -> None:
    for server, arguments in topology.extra_args.items():
        for name in filter(RESERVED.fullmatch, arguments):
            raise BadInput(
                f"the embedded provider needs its own --{name} for {server}.",
                "Leave it out of extraArgs, or use --provider kind.",
            )


def has_watch_cache(etcd_version: tuple[int, ...]) -> bool:
    """On an etcd that cannot report a watch's progress, the cache stalls and refuses watches."""
    return (3, 4, 31) <= etcd_version < (3, 5) or etcd_version >= (3, 5, 13)


def etcd(version: tuple[int, ...]) -> list[str]:
    # As kubeadm. It moves the bookmarks of a quiet kind along.
    progress = f"--{'experimental-' if version < (3, 6) else ''}watch-progress-notify-interval=5s"
    return [
        *([progress] if has_watch_cache(version) else []),
        f"--data-dir={STORE}",
        f"--listen-client-urls=unix://{ETCD_SOCKET}",
        f"--advertise-client-urls=unix://{ETCD_SOCKET}",
        f"--listen-peer-urls=unix://{PEER_SOCKET}",
        f"--initial-advertise-peer-urls=unix://{PEER_SOCKET}",
        f"--initial-cluster=default=unix://{PEER_SOCKET}",
        # A lone member still waits out an election. This one ends before the API server first
        # calls, and quicker ticks would be most of an idle cluster's work.
        "--heartbeat-interval=20",
        "--election-timeout=100",
        "--snapshot-count=1000",  # it bounds the log that etcd keeps in memory
        "--logger=zap",
        "--log-level=error",
    ]


def api_server(port: int, etcd_version: tuple[int, ...]) -> list[str]:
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
        f"--watch-cache={has_watch_cache(etcd_version)}",
        "--event-ttl=10m",  # like the history; an hour of them would be most of a busy store
        "--profiling=false",
        "--enable-priority-and-fairness=false",  # a tenth of the start-up
    ]


def api_server_of(topology: Topology) -> list[str]:
    """What one environment adds to `api_server`, and a store template must be free of."""
    return [
        "--client-ca-file=pki/ca.crt",
        "--enable-admission-plugins=NodeRestriction",
        "--requestheader-client-ca-file=pki/front-proxy-ca.crt",
        "--requestheader-allowed-names=front-proxy-client",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        "--proxy-client-cert-file=pki/front-proxy-client.crt",
        "--proxy-client-key-file=pki/front-proxy-client.key",
        *_pairs("--runtime-config", topology.runtime_config),
        *_feature_gates(topology),
        *extra(topology, "apiServer"),
    ]


def suits_template(topology: Topology) -> bool:
    """Whether its API server would make the same first objects as the template's did."""
    return not (topology.feature_gates or topology.runtime_config or extra(topology, "apiServer"))


def controller_manager(topology: Topology) -> list[str]:
    return [
        *_client("kube-controller-manager", topology),
        "--use-service-account-credentials",
        "--service-account-private-key-file=pki/service-accounts.key",
        "--root-ca-file=pki/ca.crt",
        "--cluster-signing-cert-file=pki/ca.crt",
        "--cluster-signing-key-file=pki/ca.key",
        f"--node-monitor-grace-period={NODE_GRACE_SECONDS}s",
        "--flex-volume-plugin-dir=flex-volumes",  # it would create one under /usr
        *extra(topology, "controllerManager"),
    ]


def scheduler(topology: Topology) -> list[str]:
    return [*_client("kube-scheduler", topology), *extra(topology, "scheduler")]


def extra(topology: Topology, server: str) -> list[str]:
    """The user's own. They come last: see `last_of_each`."""
    return [f"--{name}={value}" for name, value in topology.extra_args.get(server, {}).items()]


def last_of_each(arguments: Sequence[str]) -> list[str]:
    """As in kubeadm, a later flag replaces an earlier one. A server would join two lists."""
    return list({argument.partition("=")[0]: argument for argument in arguments}.values())


def kubeconfig_of(server: str) -> str:
    return f"pki/{server}.conf"


def _client(server: str, topology: Topology) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig_of(server)}",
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
