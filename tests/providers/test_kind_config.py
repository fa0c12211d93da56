"""Kind files on the embedded provider, and what the kind provider does before it needs Docker."""

import json

import pytest

from devenv.errors import BadInput
from devenv.providers import kind_config
from devenv.providers.kind import configuration, images
from devenv.providers.topology import Node
from devenv.spec.cluster import Cluster

HEADER = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"
ORDINARY = """
featureGates: {MutatingAdmissionPolicy: true}
runtimeConfig: {admissionregistration.k8s.io/v1beta1: true}
containerdConfigPatches: ["[plugins]"]
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs: {service-account-issuer: "https://file.test", authorization-mode: AlwaysDeny}
nodes:
  - role: control-plane
    extraPortMappings: [{containerPort: 80, hostPort: 8080}]
  - role: worker
    labels: {pool: apps, spot: true}
    extraMounts: [{hostPath: /data, containerPath: /data}]
    kubeadmConfigPatches:
      - |
        kind: JoinConfiguration
        nodeRegistration:
          kubeletExtraArgs: {register-with-taints: "example.io/new=yes:NoSchedule"}
"""
TAINT = {"key": "a", "effect": "NoSchedule"}


@pytest.fixture
def write(tmp_path):
    def write(text):
        (file := tmp_path / "kind.yaml").write_text(HEADER + text)
        return file

    return write


@pytest.fixture(autouse=True)
def no_chosen_image(monkeypatch):
    monkeypatch.delenv("DEVENV_NODE_IMAGE", raising=False)


def patch(kind, body):
    return f"kubeadmConfigPatches: ['{{kind: {kind}, {body}}}']"


def test_the_embedded_provider_runs_an_ordinary_kind_file(project):
    project.write("hack/kind.yaml", HEADER + ORDINARY)
    flags = {"apiServer": {"authorization-mode": "Node,RBAC"}}  # a server refuses a mode twice
    project.environment(
        cluster={"provider": "embedded", "kindConfig": "hack/kind.yaml", "extraArgs": flags}
    )
    project.up()
    discovery = json.loads(project.kubectl("get", "--raw", "/.well-known/openid-configuration"))
    assert discovery["issuer"] == "https://file.test"
    worker = project.get("node", "test-worker")
    assert {"pool": "apps", "spot": "true"}.items() <= worker["metadata"]["labels"].items()
    assert worker["spec"]["taints"] == [TAINT | {"key": "example.io/new", "value": "yes"}]
    assert "mutatingadmissionpolicies" in project.kubectl("api-resources")


def test_a_file_without_nodes_has_one(write):
    assert kind_config.simulated_topology(write(""), "1.34").nodes == [Node("control-plane")]


@pytest.mark.parametrize(
    "registration",
    [
        'kubeletExtraArgs: {register-with-taints: "a:NoSchedule"}',
        'kubeletExtraArgs: [{name: register-with-taints, value: "a=:NoSchedule"}]',
        "taints: [{key: a, effect: NoSchedule}]",
    ],
)
def test_a_join_patch_taints_every_node_but_the_first(write, registration):
    joining = patch("JoinConfiguration", f"nodeRegistration: {{{registration}}}")
    file = write(f"{joining}\nnodes: [{{role: worker}}, {{}}, {{role: worker}}]")
    nodes = kind_config.simulated_topology(file, "1.34").nodes
    assert [node.taints for node in nodes] == [[TAINT], [], [TAINT]]


def test_a_patch_for_another_version_of_kubeadm_is_skipped_as_kind_skips_it(write):
    body = "apiVersion: kubeadm.k8s.io/v1beta4, nodeRegistration: {taints: [{key: a, effect: x}]}"
    file = write(f"{patch('JoinConfiguration', body)}\nnodes: [{{}}, {{role: worker}}]")
    assert kind_config.simulated_topology(file, "1.34").nodes[1].taints == []
    assert kind_config.simulated_topology(file, "1.36").nodes[1].taints != []


@pytest.mark.parametrize(
    ("fields", "kind", "is_skipped"),
    [
        ({"kubernetesVersion": "1.35"}, "0.31", False),
        ({"kubernetesVersion": "1.36"}, "0.33", True),
        ({"nodeImage": "mirror.test/node:v1.37.0"}, "0.33", True),
    ],
)
def test_newer_nodes_get_a_newer_kind_and_a_word_on_old_patches(write, fields, kind, is_skipped):
    file = write(patch("ClusterConfiguration", "apiVersion: kubeadm.k8s.io/v1beta3"))
    cluster = Cluster(kindConfig=file, **fields)
    config = configuration.requested(cluster)
    assert configuration.kind_version(cluster) == kind
    assert ("skips a patch" in configuration.skipped_patches(cluster, config)) == is_skipped
    tuning = configuration.completed(config, "/mark")["kubeadmConfigPatches"][0]
    assert "apiVersion" not in tuning


@pytest.mark.parametrize(
    "settings",
    [
        "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\nsnapshotter = 'native'",
        "version = 4\n[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'native'",
    ],
)
def test_images_are_unpacked_for_the_snapshotter_of_any_containerd(settings):
    assert images.snapshotter(settings) == "native"


def test_the_servers_flags_are_those_of_the_first_control_plane(write):
    def setting(value):
        flags = f'[{{name: quota_backend_bytes, value: "{value}"}}]'
        return patch("ClusterConfiguration", f"etcd: {{local: {{extraArgs: {flags}}}}}")

    file = write(f"{setting(1)}\nnodes:\n- {setting(2)}\n- {setting(3)}")
    topology = kind_config.simulated_topology(file, "1.36")
    assert topology.extra_args == {"etcd": {"quota-backend-bytes": "2"}}


def test_a_nodes_own_patch_wins(write):
    def labelling(label):
        flags = f"nodeRegistration: {{kubeletExtraArgs: {{node-labels: {label}}}}}"
        return patch("InitConfiguration", flags)

    file = write(f"{labelling('from=cluster')}\nnodes:\n- {labelling('from=node')}")
    assert kind_config.simulated_topology(file, "1.34").nodes[0].labels == {"from": "node"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("networking: {ipFamily: ipv6}", "networking.ipFamily"),
        ("networking: {disableDefaultCNI: true}", "networking.disableDefaultCNI"),
        ("nodes: [{image: 'kindest/node:v1.31.14'}]", "kindest/node:v1.31.14"),
        ("kubeadmConfigPatchesJSON6902: [{kind: ClusterConfiguration}]", "JSON6902"),
        (patch("KubeletConfiguration", "maxPods: 5"), "KubeletConfiguration.maxPods"),
        (
            patch("ClusterConfiguration", "apiServer: {extraArgs: {audit-log-path: /var/log/a}}"),
            "apiServer.extraArgs.audit-log-path",
        ),
        (patch("InitConfiguration", "nodeRegistration: {taints: []}"), "nodeRegistration.taints"),
        (
            patch(
                "InitConfiguration",
                "nodeRegistration: {kubeletExtraArgs: {register-with-taints: oops}}",
            ),
            "'oops'",
        ),
        ("networking: {disableDefaultCni: true}", "kind.yaml:3.*did you mean 'disableDefaultCNI'"),
        ("nodes: [{labels: {team: a b}}]", "kind.yaml:3.*'a b' will not do"),
        ("nodes: [{labels: {a b: team}}]", "kind.yaml:3.*'a b' will not do"),
        ("nodes: [{role: worker}]", "role: control-plane"),
        ("nodes:\n- lables: {}", "kind.yaml:4.*did you mean 'labels'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(write, text, named):
    with pytest.raises(BadInput, match=named):
        kind_config.simulated_topology(write(text), "1.34")


def test_the_node_image_follows_the_version_unless_one_is_named(write, monkeypatch):
    def chosen(**fields):
        file = write("nodes: [{image: from-kind-file}, {role: worker}]")
        config = configuration.requested(Cluster(kindConfig=file, **fields))
        return [node["image"].partition("@sha256:")[0] for node in config["nodes"]]

    assert chosen(kubernetesVersion="1.31") == ["from-kind-file", "kindest/node:v1.31.14"]
    assert chosen(nodeImage="from-file") == ["from-file"] * 2
    with pytest.raises(BadInput, match=r"no node image for Kubernetes 1\.30\."):
        chosen(kubernetesVersion="1.30")
    monkeypatch.setenv("DEVENV_NODE_IMAGE", "from-variable")
    assert chosen(nodeImage="from-file") == ["from-variable"] * 2


def test_extra_args_become_the_last_kubeadm_patch(write):
    flags = {"apiServer": {"--event-ttl": "5m"}, "etcd": {"quota-backend-bytes": "9"}}
    cluster = Cluster(kindConfig=write(patch("ClusterConfiguration", "a: b")), extraArgs=flags)
    _, last = configuration.requested(cluster)["kubeadmConfigPatches"]
    assert json.loads(last) == {
        "kind": "ClusterConfiguration",
        "apiServer": {"extraArgs": {"event-ttl": "5m"}},
        "etcd": {"local": {"extraArgs": {"quota-backend-bytes": "9"}}},
    }


def test_without_docker_the_error_offers_embedded_and_its_limits(project):
    project.environ["PATH"] = str(project.folder)
    project.environment(cluster={})
    told = project.run("up", code=3).stderr
    assert all(words in told for words in ("Docker", "--provider embedded", "no container runs"))
    assert not any(project.home.glob("environments/*"))
