"""The configuration that kind is given."""

import json
import os
import re

from devenv.errors import BadInput
from devenv.host.pins import satisfies
from devenv.kube.objects import Obj
from devenv.providers import kind_config
from devenv.providers.topology import Node, Topology
from devenv.spec.cluster import Cluster

# By digest where one is pinned: a tag may be rebuilt for another release of kind.
NODE_IMAGES = {
    "1.37.0": "",
    "1.36.1": "3489c7674813ba5d8b1a9977baea8a6e553784dab7b84759d1014dbd78f7ebd5",
    "1.35.0": "452d707d4862f52530247495d180205e029056831160e22870e37e3f6c1ac31f",
    "1.34.3": "08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48",
    "1.33.7": "d26ef333bdb2cbe9862a0f7c3803ecc7b4303d8cea8e814b481b09949d353040",
    "1.32.11": "5fc52d52a7b9574015299724bd68f183702956aa4a2116ae75a63cb574b35af8",
    "1.31.14": "6f86cf509dbb42767b6e79debc3f2c32e4ee01386f0489b3b2be24b0a55aac2b",
}
RESERVED_LABEL = re.compile(r"([^/]+\.)?(kubernetes|k8s)\.io/")


def requested(cluster: Cluster) -> Obj:
    """What the user asked for, as a kind file in which every node has a role and an image."""
    if cluster.kind_config:
        file = kind_config.read(cluster.kind_config)
        config = file.model_dump(by_alias=True, exclude_defaults=True, exclude={"name"})
    else:
        config = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}
        config["nodes"] = [_entry(node) for node in Topology.of(cluster.nodes).nodes]
    if given := cluster.extra_args.model_dump(by_alias=True, exclude_defaults=True):
        patch: Obj = {server: {"extraArgs": flags} for server, flags in given.items()}
        if "etcd" in patch:
            patch["etcd"] = {"local": patch["etcd"]}
        text = json.dumps({"kind": "ClusterConfiguration", **patch})
        config["kubeadmConfigPatches"] = [*config.get("kubeadmConfigPatches", []), text]
    chosen = os.environ.get("DEVENV_NODE_IMAGE") or cluster.node_image
    for node in config["nodes"]:
        node.setdefault("role", "control-plane")
        node["image"] = chosen or node.get("image") or published_image(cluster.kubernetes_version)
    return config


def kind_version(cluster: Cluster) -> str:
    """conda-forge's, unless the nodes want a kubeadm configuration that it cannot write."""
    is_new = kind_config.kubeadm_api(_kubernetes_of(cluster)) == kind_config.V1BETA4
    return "0.33" if is_new else "0.31"


def skipped_patches(cluster: Cluster, config: Obj) -> str:
    """A warning, if the user has a kubeadm patch that kind will pass over in silence."""
    written = kind_config.kubeadm_api(version := _kubernetes_of(cluster))
    if others := {*re.findall(r"kubeadm\.k8s\.io/v\w+", json.dumps(config))} - {written}:
        return (
            f"kind writes {written} for Kubernetes {version}, and skips a patch for"
            f" {', '.join(sorted(others))}; a patch with no apiVersion applies to any"
        )
    return ""


def node_names(config: Obj, cluster_name: str) -> list[str]:
    return list(Topology([Node(node["role"]) for node in config["nodes"]]).named(cluster_name))


def late_labels(config: Obj, cluster_name: str) -> dict[str, dict[str, str]]:
    """By node, the labels in Kubernetes' own domains, most of which stop a kubelet starting."""
    named = zip(node_names(config, cluster_name), config["nodes"], strict=True)
    return {name: late for name, node in named if (late := _labels(node, are_reserved=True))}


def completed(config: Obj, mark: str) -> Obj:
    """With devenv's mark on each node, and its tuning first, so that the user's patches win."""
    mount = {"hostPath": "/dev/null", "containerPath": mark, "readOnly": True}
    nodes = [
        node
        | {
            "extraMounts": [*node.get("extraMounts", []), mount],
            "labels": _labels(node, are_reserved=False),
        }
        for node in config["nodes"]
    ]
    patches = [_tuning(config), *config.get("kubeadmConfigPatches", [])]
    return config | {"nodes": nodes, "kubeadmConfigPatches": patches}


def published_image(version: str) -> str:
    for published, digest in NODE_IMAGES.items():
        if satisfies(published, version):
            return f"kindest/node:v{published}{digest and '@sha256:'}{digest}"
    raise BadInput(
        f"devenv knows no node image for Kubernetes {version}.",
        f"Use one of {', '.join(NODE_IMAGES)}, or name an image in cluster.nodeImage.",
    )


def _kubernetes_of(cluster: Cluster) -> str:
    """As the node image's tag tells, or else the file."""
    tagged = re.search(r":v(1\.\d+\.\d+)", requested(cluster)["nodes"][0]["image"])
    return tagged[1] if tagged else cluster.kubernetes_version


def _labels(node: Obj, *, are_reserved: bool) -> dict[str, str]:
    labels = node.get("labels", {})
    return {k: v for k, v in labels.items() if bool(RESERVED_LABEL.match(k)) == are_reserved}


def _entry(node: Node) -> Obj:
    entry: Obj = {"role": node.role, "labels": node.labels}
    if node.taints:
        taints = ",".join(f"{t['key']}={t.get('value', '')}:{t['effect']}" for t in node.taints)
        registration = {"kubeletExtraArgs": {"register-with-taints": taints}}
        entry["kubeadmConfigPatches"] = [
            json.dumps({"kind": kind, "nodeRegistration": registration})
            for kind in ("InitConfiguration", "JoinConfiguration")
        ]
    return entry


def _tuning(config: Obj) -> str:
    # At its usual rate the controller manager signs the cluster's details too late for a worker's
    # first attempt to join, and the second comes five seconds later.
    manager = {"kube-api-qps": "500", "kube-api-burst": "1000"}
    # After a restart, a lone control plane would wait for its own former lease to expire.
    is_lone = sum(node["role"] == "control-plane" for node in config["nodes"]) == 1
    election = {"leader-elect": "false"} if is_lone else {}
    # A lone etcd still waits out an election, and the API server then a second before it redials.
    is_etcd_ours = is_lone and "etcd" not in json.dumps(config)  # `local` rules out `external`
    etcd = {"local": {"extraArgs": {"heartbeat-interval": "10", "election-timeout": "50"}}}
    return json.dumps(
        {
            # With no apiVersion, kind turns these maps into the lists that v1beta4 takes.
            "kind": "ClusterConfiguration",
            "controllerManager": {"extraArgs": manager | election},
            "scheduler": {"extraArgs": election},
            **({"etcd": etcd} if is_etcd_ours else {}),
        }
    )
