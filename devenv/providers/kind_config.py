"""An ordinary kind file, and what of it a cluster without containers can honour."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from devenv.errors import BadInput
from devenv.host.pins import numbers, satisfies
from devenv.kube.objects import Obj, dig, without
from devenv.providers.topology import Node, Topology, parse_taint
from devenv.spec import documents
from devenv.spec.cluster import flag_name
from devenv.spec.fields import Data, Labels, Model, Text
from devenv.spec.problems import Problems, suggestion

# With these values, or none, a cluster's network is the one that the embedded provider simulates.
PLAIN_NETWORK = {
    "apiServerAddress": "127.0.0.1",
    "apiServerPort": 0,
    "disableDefaultCNI": False,
    "ipFamily": "ipv4",
    "podSubnet": "10.244.0.0/16",
    "serviceSubnet": "10.96.0.0/16",
}
NETWORK_KEYS = (*PLAIN_NETWORK, "dnsSearch", "kubeProxyMode")
V1BETA3, V1BETA4 = "kubeadm.k8s.io/v1beta3", "kubeadm.k8s.io/v1beta4"
KUBELET_API = "kubelet.config.k8s.io/v1beta1"
SERVER_FLAG = re.compile(
    r"ClusterConfiguration\.(apiServer|controllerManager|scheduler|etcd)(?:\.local)?"
    r"\.extraArgs\.([\w-]+)"
)


class _Patched(Model):
    kubeadm_config_patches: list[str] = Field(default_factory=list)
    kubeadm_json_patches: list[Data] = Field(
        default_factory=list, alias="kubeadmConfigPatchesJSON6902"
    )


class KindNode(_Patched):
    role: Literal["control-plane", "worker"] = "control-plane"
    image: str | None = None
    labels: Labels = Field(default_factory=dict)
    extra_mounts: list[Data] = Field(default_factory=list)
    extra_port_mappings: list[Data] = Field(default_factory=list)


class KindConfig(_Patched):
    api_version: Literal["kind.x-k8s.io/v1alpha4"]
    kind: Literal["Cluster"]
    name: str | None = None
    nodes: list[KindNode] = Field(default_factory=list)
    networking: Data = Field(default_factory=dict)
    feature_gates: dict[str, bool] = Field(default_factory=dict)
    runtime_config: dict[str, Text] = Field(default_factory=dict)
    containerd_config_patches: list[str] = Field(default_factory=list)
    containerd_json_patches: list[str] = Field(
        default_factory=list, alias="containerdConfigPatchesJSON6902"
    )


def read(file: Path) -> KindConfig:
    """With kind's default of one node filled in."""
    source = documents.shown(file)
    document = documents.parse_own(documents.read_file(file), source)
    config = Problems(document, file.parent).validate(KindConfig, document.value)
    for key in config.networking.keys() - {*NETWORK_KEYS}:
        place = document.place(("networking", key))
        raise BadInput(f"{place}: networking.{key}: unknown key; {suggestion(key, NETWORK_KEYS)}")
    if config.nodes and all(node.role == "worker" for node in config.nodes):
        raise BadInput(f"{document.place(('nodes',))}: nodes needs one with `role: control-plane`")
    return config.but(nodes=config.nodes or [KindNode()])


def kubeadm_api(kubernetes_version: str) -> str:
    """The one that kind writes. It skips a patch for any other."""
    return V1BETA4 if numbers(kubernetes_version) >= (1, 36) else V1BETA3


def simulated_topology(file: Path, kubernetes_version: str) -> Topology:
    """Refuses settings that would change a result. Those only containers notice are passed over."""
    config, source = read(file), documents.shown(file)
    refused = [
        f"networking.{key}"
        for key, plain in PLAIN_NETWORK.items()
        if (config.networking.get(key) or plain) != plain
    ]
    if any(part.kubeadm_json_patches for part in (config, *config.nodes)):
        refused.append("kubeadmConfigPatchesJSON6902")
    first = next(node for node in config.nodes if node.role == "control-plane")
    nodes, extra_args = [], {}
    for node in config.nodes:
        version = re.search(r"kindest/node:v(\d+\.\d+)\.", node.image or "")
        if version and not satisfies(kubernetes_version, version[1]):
            refused.append(f"image {node.image}, as kubernetesVersion is {kubernetes_version}")
        settings = _kubeadm_settings(config, node, node is first, source, kubernetes_version)
        try:
            nodes.append(_registered(node, settings))
        except (ValueError, TypeError, KeyError) as error:
            raise BadInput(f"{source}: a kubeadm patch has a bad taint or label: {error}") from None
        server_flags = _server_flags(settings)
        if node is first:  # the others join with its ClusterConfiguration
            extra_args = server_flags
        refused += [f"kubeadmConfigPatches: {path}" for path in settings]
    if refused:
        raise BadInput(
            "\n  ".join(
                [f"{source}: the embedded provider cannot honour", *dict.fromkeys(refused)]
            ),
            "Use --provider kind, or a kind file without these.",
        )
    return Topology(nodes, config.feature_gates, config.runtime_config, extra_args)


def _kubeadm_settings(
    config: KindConfig, node: KindNode, is_first: bool, source: str, kubernetes_version: str
) -> Obj:
    """What the patches set for a node, by dotted path. As in kind, the node's own come last."""
    registration = "InitConfiguration" if is_first else "JoinConfiguration"
    patched = (kubeadm_api(kubernetes_version), KUBELET_API)
    settings: Obj = {}
    for text in (*config.kubeadm_config_patches, *node.kubeadm_config_patches):
        origin = f"{source}, kubeadmConfigPatches"
        for patch in documents.parse(text.encode(), origin):
            if not (kind := dig(patch.value, "kind")):
                raise BadInput(f"{origin}: a patch has no `kind`; add it")
            if dig(patch.value, "apiVersion") not in (None, *patched):
                continue
            body = without(patch.value, "apiVersion", "kind", "metadata")
            if kind == registration:
                settings.update(_leaves(body))
            elif kind in ("ClusterConfiguration", "KubeletConfiguration"):
                settings.update(_leaves({kind: body}))
    return settings


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and path.endswith("xtraArgs"):  # kubeadm's v1beta4 form
        value = {dig(argument, "name"): dig(argument, "value") for argument in value}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}".lstrip("."))
    elif value is not None:
        yield path, value


def _server_flags(settings: Obj) -> dict[str, dict[str, str]]:
    """Takes them from `settings`, except those that name a path: it is one inside the node."""
    taken: dict[str, dict[str, str]] = {}
    for flag in filter(None, map(SERVER_FLAG.fullmatch, list(settings))):
        if not str(settings[flag[0]]).startswith("/"):
            taken.setdefault(flag[1], {})[flag_name(flag[2])] = str(settings.pop(flag[0]))
    return taken


def _registered(node: KindNode, settings: Obj) -> Node:
    """The node as its kubelet would register it. Takes from `settings` those that it honours."""
    labels, taints = node.labels, []
    if node.role == "worker":  # on a control plane this list would replace kubeadm's own taint
        taints = settings.pop("nodeRegistration.taints", [])
    flags = "nodeRegistration.kubeletExtraArgs"
    if (listed := settings.pop(f"{flags}.register-with-taints", None)) is not None:
        taints = [parse_taint(taint.strip()) for taint in str(listed).split(",") if taint]
    if (listed := settings.pop(f"{flags}.node-labels", None)) is not None:
        pairs = (pair.strip().partition("=") for pair in str(listed).split(",") if pair)
        labels = {key: value for key, _, value in pairs}  # it replaces the flag that kind wrote
    return Node(node.role, labels, [{"key": t["key"], "effect": t["effect"]} | t for t in taints])
