"""One cluster from a kind file, with an image of its own, through its whole life."""

import re
import urllib.request

import pytest

from devenv.host.ports import free_port
from tests.project import Project
from tests.providers.kind.support import BASE_IMAGE, containers, docker, unique_name, workload

pytestmark = pytest.mark.kind

NAME = unique_name()
PORT = free_port()
USERS_KUBECONFIG = f"apiVersion: v1\nkind: Config\ncurrent-context: kind-{NAME}  # mine\n"
KIND_FILE = f"""
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: overridden
featureGates: {{MutatingAdmissionPolicy: true}}
runtimeConfig: {{admissionregistration.k8s.io/v1beta1: true}}
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager: {{extraArgs: {{kube-api-qps: "321"}}}}
nodes:
  - labels: {{ingress-ready: true, node-role.kubernetes.io/edge: ""}}
    extraMounts: [{{hostPath: shared, containerPath: /shared}}]
    extraPortMappings: [{{containerPort: 8000, hostPort: {PORT}, listenAddress: 127.0.0.1}}]
"""
EXTRA_ARGS = {
    "apiServer": {"enable-admission-plugins": "OwnerReferencesPermissionEnforcement"},
    "controllerManager": {"terminated-pod-gc-threshold": 10},
    "scheduler": {"profiling": False},
    "etcd": {"max-txn-ops": 200},
}
IMAGE = {"name": "image", "image": {"name": NAME, "context": "site"}}
SERVER = workload(
    "site",
    f"{NAME}:latest",
    command=["python", "-m", "http.server", "--directory=/site"],
    ports=[{"containerPort": 8000, "hostPort": 8000}],
    readinessProbe={"tcpSocket": {"port": 8000}, "periodSeconds": 1},
)
SERVER["spec"]["strategy"] = {"type": "Recreate"}  # two pods cannot share the port


def declare(project, *more):
    components = (IMAGE, {"name": "site", "manifests": [SERVER]}, *more)
    cluster = {"kindConfig": "hack/kind.yaml", "extraArgs": EXTRA_ARGS}
    project.environment(*components, name=NAME, cluster=cluster)


def states(results):
    return {result["state"] for result in results.values()}


def page():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(f"http://127.0.0.1:{PORT}/", timeout=10).read().decode()


@pytest.fixture(scope="module")
def cluster(shared_project):
    project = shared_project
    project.environ["KUBECONFIG"] = str(project.write("kubeconfig", USERS_KUBECONFIG))
    project.write("hack/kind.yaml", KIND_FILE)
    project.write("shared/note", "from the host")
    project.write("site/Dockerfile", f"FROM {BASE_IMAGE}\nCOPY . /site\n")
    project.write("site/.dockerignore", "*.tmp\n")
    project.write("site/index.html", "first")
    declare(project)
    assert states(project.up()) == {"ready"}
    yield project
    project.run("down")
    assert docker("images", "--quiet", NAME) == ""
    assert containers(NAME) == []
    assert (project.folder / "kubeconfig").read_text() == USERS_KUBECONFIG


def test_all_of_the_kind_file_is_kept(cluster):
    node = f"{NAME}-control-plane"
    assert page() == "first"
    assert docker("exec", node, "cat", "/shared/note") == "from the host"
    labels = cluster.get("node", node)["metadata"]["labels"]
    assert (labels["ingress-ready"], labels["node-role.kubernetes.io/edge"]) == ("true", "")
    assert "mutatingadmissionpolicies" in cluster.kubectl("api-resources")
    manager = docker("exec", node, "cat", "/etc/kubernetes/manifests/kube-controller-manager.yaml")
    assert "--kube-api-qps=321" in manager
    assert "--kube-api-burst=1000" in manager


def test_extra_args_reach_each_server_and_replace_kubeadms_own(cluster):
    manifests = docker(
        "exec", f"{NAME}-control-plane", "sh", "-c", "cat /etc/kubernetes/manifests/*"
    )
    for flags in EXTRA_ARGS.values():
        for name, value in flags.items():
            assert f"--{name}={value}\n".lower() in manifests.lower()
    assert "NodeRestriction" not in manifests


def test_an_image_is_loaded_again_only_when_its_content_changes(cluster):
    before = containers(NAME)
    cluster.write("site/draft.tmp", "ignored")
    assert states(cluster.up()) == {"unchanged"}
    cluster.write("site/index.html", "second")
    assert states(cluster.up()) == {"ready"}
    assert page() == "second"
    assert containers(NAME) == before
    assert len(docker("images", "-q", NAME).split()) == 1


def test_a_failed_build_shows_its_output_and_blocks_what_needs_it(cluster):
    dockerfile = cluster.folder / "site/Dockerfile"
    working = dockerfile.read_text()
    dockerfile.write_text(f"FROM {BASE_IMAGE}\nCOPY absent.txt /\n")
    failed = cluster.run("up", code=1)
    dockerfile.write_text(working)
    assert "absent.txt" in failed.stderr
    assert "site blocked" in failed.stdout


def test_hopeless_pods_fail_the_wait_with_their_reasons(cluster):
    crasher = workload("crasher", NAME, command=["sh", "-c", "echo no licence found; exit 7"])
    absent = workload("absent", "localhost:1/absent:1")
    job = workload("job", NAME, "Job", command=["sh", "-c", "echo no database; exit 4"])
    del job["spec"]["selector"]
    job["apiVersion"], job["spec"]["backoffLimit"] = "batch/v1", 0
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    declare(
        cluster,
        {"name": "job", "manifests": [job], "needs": ["image"]},
        {"name": "crasher", "manifests": [crasher], "needs": ["image"]},
        {"name": "absent", "manifests": [absent], "needs": []},
    )
    told = cluster.run("up", code=1).stderr
    declare(cluster)
    cluster.up()
    assert re.search(r"keeps crashing.*exit code 7.*no licence found", told, re.DOTALL)
    assert re.search(r"exit code 4.*\nno database", told)
    assert "cannot pull its image" in told


def test_a_changed_definition_is_named_and_nothing_is_recreated(cluster):
    before = containers(NAME)
    cluster.write("hack/kind.yaml", KIND_FILE + "  - role: worker\n")
    told = cluster.run("up", code=2).stderr
    cluster.write("hack/kind.yaml", KIND_FILE)
    assert f"{NAME}-worker" in told
    assert "--recreate" in told
    assert containers(NAME) == before


def test_a_cluster_that_another_made_is_neither_adopted_nor_deleted(cluster, project: Project):
    before = containers(NAME)
    project.environment(name=NAME, cluster={"provider": "kind"})
    for options in ([], ["--recreate"]):
        assert "did not make" in project.run("up", *options, code=2).stderr
    project.run("down", "--all")
    assert containers(NAME) == before


def test_a_stopped_cluster_is_restarted_with_its_objects(cluster):
    cluster.kubectl("create", "configmap", "kept")
    before = containers(NAME)
    docker("stop", "-t", "1", *before)
    assert cluster.json("status", code=None)["healthy"] is False
    cluster.up()
    assert containers(NAME) == before
    assert cluster.get("configmap", "kept")


def test_reset_discards_what_was_made_by_hand_and_installs_again(cluster):
    cluster.kubectl("create", "configmap", "made-by-hand")
    assert cluster.json("reset")["replaced"]
    assert cluster.get("configmap", "made-by-hand") is None
    assert page() == (cluster.folder / "site/index.html").read_text()
