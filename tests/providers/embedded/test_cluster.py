"""What works on an embedded cluster, what is refused, and what it exposes."""

import ipaddress
import json
import stat
import uuid

import pytest

from tests.project import fetch_tools

USERS_KUBECONFIG = "not even YAML: [\n"
POD = {"containers": [{"name": "c", "image": "example/app"}]}


def workload(kind, name, pod=POD, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"template": template, **selector, **spec},
    }


@pytest.fixture(scope="module")
def cluster(shared_project):
    project = shared_project
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    objects = [
        workload("Deployment", "web", replicas=3),
        workload("DaemonSet", "agent"),
        workload(
            "StatefulSet",
            "db",
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim}],
        ),
        workload("Job", "migrate", POD | {"restartPolicy": "Never"}),
    ]
    nodes = [
        {"role": "control-plane"},
        {"role": "worker", "count": 2, "labels": {"pool": "apps"}},
        {"role": "worker", "taints": ["example.io/new=yes:NoSchedule"]},
    ]
    rule = {"pods": {"metadata": {"labels": {"app": "migrate"}}}, "logs": "migrated"}
    project.environment(
        {"name": "apps", "manifests": objects},
        cluster={"provider": "embedded", "nodes": nodes, "simulate": [rule]},
    )
    fetch_tools()
    project.environ = {
        "KUBECONFIG": str(project.write("users-kubeconfig", USERS_KUBECONFIG)),
        **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), "http://127.0.0.1:9"),  # a dead end
        "NO_PROXY": "",
    }
    assert project.up()["apps"]["state"] == "ready"
    # Kubernetes takes five seconds over it, which pass during the other tests.
    project.kubectl("create", "namespace", "doomed")
    project.kubectl("-n", "doomed", "create", "deployment", "d", "--image=x")
    project.kubectl("delete", "namespace", "doomed", "--wait=false")
    return project


@pytest.fixture
def space(cluster):
    """The option for a namespace of the test's own. What is in `default` is only read."""
    name = uuid.uuid4().hex
    cluster.kubectl("create", "namespace", name)
    cluster.kubectl("-n", name, "wait", "--for=create", "serviceaccount/default")
    return f"--namespace={name}"


def test_nodes_are_named_labelled_and_tainted_as_on_kind(cluster):
    nodes = {node["metadata"]["name"]: node for node in cluster.get("nodes")["items"]}
    assert list(nodes) == ["test-control-plane", "test-worker", "test-worker2", "test-worker3"]
    assert nodes["test-worker2"]["metadata"]["labels"]["pool"] == "apps"
    assert "taints" not in nodes["test-worker2"]["spec"]
    assert "yes" in [taint.get("value") for taint in nodes["test-worker3"]["spec"]["taints"]]
    assert len(cluster.get("leases", "-n", "kube-node-lease")["items"]) == 4


def test_workloads_are_ready_and_say_that_they_are_simulated(cluster):
    assert cluster.get("daemonset", "agent")["status"]["numberReady"] == 2
    assert cluster.get("job", "migrate")["status"]["succeeded"] == 1
    assert cluster.get("pvc", "data-db-0")["status"]["phase"] == "Bound"
    pods = cluster.get("pods")["items"]
    assert all("no container runs" in pod["status"]["message"] for pod in pods)
    assert len({pod["status"]["podIP"] for pod in pods}) == len(pods)


def test_eviction_and_garbage_collection(cluster, space):
    def nodes():
        return {pod["spec"]["nodeName"] for pod in cluster.get(space, "pods")["items"]}

    cluster.kubectl(
        space, "create", "-f-", input=json.dumps(workload("Deployment", "moved", replicas=3))
    )
    cluster.kubectl(space, "rollout", "status", "deployment/moved", "--timeout=60s")
    assert "test-worker" in nodes()
    try:
        cluster.kubectl("drain", "test-worker", "--ignore-daemonsets", "--pod-selector=app=moved")
        cluster.kubectl(space, "rollout", "status", "deployment/moved", "--timeout=60s")
        assert nodes() == {"test-worker2"}
    finally:
        cluster.kubectl("uncordon", "test-worker")
    cluster.kubectl(space, "delete", "deployment", "moved", "--cascade=foreground", "--timeout=60s")
    assert cluster.kubectl(space, "get", "pods", "-oname") == ""


def test_a_readiness_gate_is_honoured(cluster, space):
    spec = POD | {"readinessGates": [{"conditionType": "example.io/open"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "gated"}, "spec": spec}
    cluster.kubectl(space, "apply", "-f-", input=json.dumps(pod))
    cluster.kubectl(space, "wait", "pod/gated", "--for=condition=Ready=False")
    patch = {"status": {"conditions": [{"type": "example.io/open", "status": "True"}]}}
    cluster.kubectl(space, "patch", "pod/gated", "--subresource=status", "-p", json.dumps(patch))
    cluster.kubectl(space, "wait", "pod/gated", "--for=condition=Ready")


def test_a_node_that_was_given_up_on_returns_but_one_marked_not_ready_stays(cluster):
    def mark(node, status, reason):
        patch = {"status": {"conditions": [{"type": "Ready", "status": status, "reason": reason}]}}
        cluster.kubectl("patch", node, "--subresource=status", "-p", json.dumps(patch))

    try:
        mark("node/test-worker3", "False", "Test")
        mark("node/test-control-plane", "Unknown", "NodeStatusUnknown")
        cluster.kubectl("wait", "node/test-control-plane", "--for=condition=Ready")
        cluster.kubectl("wait", "node/test-worker3", "--for=condition=Ready=False", "--timeout=0")
    finally:
        mark("node/test-worker3", "True", "KubeletReady")


def test_calls_into_a_pod_fail_at_once_and_say_why(cluster):
    for command in (["logs", "db-0"], ["exec", "db-0", "--", "true"]):
        assert (
            "the pod is simulated" in cluster.run("exec", "--", "kubectl", *command, code=1).stderr
        )


@pytest.mark.parametrize("query", ["", "&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"])
def test_watches_that_controllers_use(cluster, query):
    events = cluster.kubectl("get", "--raw", f"/api/v1/nodes?watch=true&timeoutSeconds=1{query}")
    assert [json.loads(line)["type"] for line in events.splitlines()][:4] == ["ADDED"] * 4


def test_aggregated_apis_are_told_how_to_know_the_api_server(cluster):
    data = cluster.get("-nkube-system", "configmap", "extension-apiserver-authentication")["data"]
    assert data["requestheader-allowed-names"] == '["front-proxy-client"]'
    assert data["requestheader-client-ca-file"] != data["client-ca-file"]


def test_each_component_acts_in_its_own_name(cluster):
    """A policy that lets each kind of write through only for the one who makes it under kubeadm."""
    writers = {
        "pods": "request.userInfo.username == 'system:serviceaccount:kube-system:job-controller'",
        "pods/binding": "request.userInfo.username == 'system:kube-scheduler'",
        "pods/status": "request.userInfo.username == 'system:node:' + object.spec.nodeName",
    }
    api = {"apiVersion": "admissionregistration.k8s.io/v1"}
    objects = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict"}}]
    for resource, expression in writers.items():
        name = {"metadata": {"name": resource.replace("/", "-")}}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}
        match = {
            "resourceRules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "strict"}},
        }
        policy = {"matchConstraints": match, "validations": [{"expression": expression}]}
        binding = {"policyName": name["metadata"]["name"], "validationActions": ["Deny"]}
        objects += [
            api | name | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
            api | name | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
        ]
    cluster.kubectl("create", "-f-", input="\n".join(map(json.dumps, objects)))
    probe = ["exec", "--", "kubectl", "-nstrict", "run", "p", "--image=x", "--dry-run=server"]
    # Nothing that can be watched tells when a policy is in force.
    assert any("denied request" in cluster.run(*probe, code=None).stderr for _ in range(50))
    cluster.kubectl("-nstrict", "create", "job", "j", "--image=x")
    cluster.kubectl("-nstrict", "wait", "job/j", "--for=condition=Complete")


def test_a_node_may_not_give_itself_a_role(cluster):
    as_node = ["--as=system:node:test-worker", "--as-group=system:nodes"]
    label = ["label", "node/test-worker", "node-role.kubernetes.io/boss="]
    error = cluster.run("exec", "--", "kubectl", *as_node, *label, code=1).stderr
    assert "is not allowed to modify labels" in error


def test_rbac_is_on(cluster):
    assert cluster.kubectl("auth", "can-i", "list", "pods", "--as=someone", code=1) == "no\n"


def test_only_the_api_server_listens_and_only_on_loopback(cluster):
    listening = [
        (process.name(), connection.laddr.ip)
        for process in cluster.processes()
        for connection in process.net_connections()
        if not connection.raddr
    ]
    assert listening == [("kube-apiserver", "127.0.0.1")]
    peers = [c.raddr.ip for p in cluster.processes() for c in p.net_connections() if c.raddr]
    assert all(ipaddress.ip_address(peer).is_loopback for peer in peers)


def test_keys_are_private_and_the_users_kubeconfig_is_untouched(cluster):
    folder = cluster.home / "environments/test"
    assert cluster.run("kubeconfig").stdout == f"{folder / 'kubeconfig'}\n"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for file in (folder / "kubeconfig", *folder.rglob("*.key")):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert (cluster.folder / "users-kubeconfig").read_text() == USERS_KUBECONFIG


def test_exec_passes_input_output_and_the_exit_code_through(cluster):
    finished = cluster.run(
        "exec", "--", "sh", "-c", "cat; helm version --short; exit 7", input="in ", code=7
    )
    assert finished.stdout.startswith("in v4.")
    cluster.run("exec", "--", "no-such-program", code=127)


def test_logs_of_servers_and_of_simulated_pods(cluster):
    assert "simulating 4 nodes" in cluster.run("logs", "kubelet").stdout
    logs = cluster.json("logs", "apps")["logs"]
    first_lines = {source.partition("-")[0]: lines[0] for source, lines in logs.items()}
    assert first_lines["migrate"] == "migrated"
    assert "simulated" in first_lines["db"]
    assert "did you mean 'apps'" in cluster.run("logs", "app", code=2).stderr


def test_a_changed_definition_needs_recreate(cluster):
    error = cluster.json("up", "--kubernetes-version", "1.31", code=2)["error"]
    assert 'kubernetesVersion: "1.34" -> "1.31"' in error
    assert "--recreate" in error
    assert cluster.get("pod", "db-0")


def test_a_namespace_is_deleted_with_its_contents(cluster):
    cluster.kubectl("wait", "--for=delete", "namespace/doomed", "--timeout=60s")
    assert cluster.get("namespace", "doomed") is None
