"""Pods that cannot start, and pods that rules script, on a real control plane."""

import json

import anyio
import pytest
from kubernetes import client, config, stream

from devenv.errors import BadInput

STATE = "containerStatuses[0].state"


def pod(name, container=None, metadata=None, **spec):
    containers = [{"name": "c", "image": "app", **(container or {})}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"containers": containers, **spec},
    }


def warnings(cluster, name):
    events = cluster.get("events", f"--field-selector=involvedObject.name={name},type=Warning")
    return [f"{event['reason']}: {event['message']}" for event in events["items"]]


def test_a_pod_waits_for_each_object_and_key_that_it_needs(running):
    key = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "late", "key": "token"}}}
    container = {"env": [key], "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    running.create(pod("needy", container, volumes=[{"name": "v", "configMap": {"name": "late"}}]))
    status = running.wait("pod/needy", f"{STATE}.waiting.reason", "ContainerCreating")
    assert "podIP" not in status
    assert warnings(running, "needy") == [
        'FailedMount: MountVolume.SetUp failed for volume "v" : configmap "late" not found'
    ]
    running.run("create", "configmap", "late")
    running.wait("pod/needy", f"{STATE}.waiting.message", 'secret "late" not found')
    running.run("create", "secret", "generic", "late")
    message = "couldn't find key token in Secret default/late"
    running.wait("pod/needy", f"{STATE}.waiting.message", message)
    running.run("patch", "secret", "late", "-p", '{"stringData": {"token": "x"}}')
    running.run("wait", "pod/needy", "--for=condition=Ready")


def test_an_invalid_image_never_starts_until_it_is_mended(running):
    running.create(pod("typo", {"image": "app:<no value>"}))
    running.wait("pod/typo", f"{STATE}.waiting.reason", "InvalidImageName")
    running.run("set", "image", "pod/typo", "c=app:1")
    running.wait("pod/typo", "containerStatuses[0].image", "docker.io/library/app:1")


def test_a_rule_reaches_a_running_pod_and_the_last_one_wins(running):
    running.create(pod("moody"))
    running.run("wait", "pod/moody", "--for=condition=Ready")
    running.simulate("moody", ready=False)
    running.run("wait", "pod/moody", "--for=condition=Ready=False", "--timeout=0")
    running.simulate("moody", exitCode=3)
    told = running.get("pod/moody")["status"]["containerStatuses"][0]
    assert told["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    assert told["lastState"]["terminated"]["exitCode"] == 3
    running.simulate("moody")
    running.run("wait", "pod/moody", "--for=condition=Ready", "--timeout=0")


def test_a_status_that_someone_else_wrote_stays(running):
    running.create(pod("edited"))
    running.run("wait", "pod/edited", "--for=condition=Ready")
    patch = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    running.run("patch", "pod/edited", "--subresource=status", "-p", json.dumps(patch))
    running.simulate("another", ready=False)  # which has the kubelet look at every pod
    running.run("wait", "pod/edited", "--for=condition=Ready=False", "--timeout=0")


def test_a_pod_that_the_node_controller_gave_up_on_is_ready_again(running):
    running.create(pod("missed"))
    running.run("wait", "pod/missed", "--for=condition=Ready")
    patch = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    as_controller = ("--subresource=status", "--field-manager=kube-controller-manager")
    running.run("patch", "pod/missed", *as_controller, "-p", json.dumps(patch))
    running.run("wait", "pod/missed", "--for=condition=Ready")


def test_a_pod_lingers_until_its_rule_lets_it_go(running):
    running.simulate("slow", stopsAfter="1h")
    running.create(pod("slow", terminationGracePeriodSeconds=3600))
    running.wait("pod/slow", "phase", "Running")
    running.run("delete", "pod/slow", "--wait=false")
    running.simulate("slow", stopsAfter="30m")
    assert running.get("pod/slow")["status"]["phase"] == "Running"
    running.simulate("slow", stopsAfter="200ms")
    running.run("wait", "pod/slow", "--for=delete")


def test_logs_are_followed_to_the_containers_end(running):
    running.simulate("talker", logs="one\ntwo\n")
    running.create(pod("talker", restartPolicy="Never"))
    running.wait("pod/talker", "phase", "Running")
    assert running.run("logs", "talker", "--limit-bytes=2").stdout == "on"
    assert "not found" in running.run("logs", "talker", "--previous", code=1).stderr
    with running.start("logs", "talker", "--follow", "--tail=1") as follower:
        assert follower.stdout.readline() == "two\n"
        running.simulate("talker", logs="bye", exitCode=0)
        assert follower.stdout.read() == "bye\n"
    assert running.run("logs", "talker", "--timestamps").stdout.endswith("Z bye\n")


@pytest.fixture(scope="module")
def database(running):
    running.simulate("db", exec=[{"command": "^dump", "stdout": "é" * 100_000}])
    running.simulate("db", exec=[{"command": "ping -h", "stdout": "o", "stderr": "e", "code": 4}])
    running.create(pod("db"))
    running.wait("pod/db", "phase", "Running")
    return running


@pytest.mark.parametrize("websockets", ["true", "false"])
def test_kubectl_runs_commands(database, websockets):
    def run(*arguments, **options):
        return database.run("exec", "db", *arguments, **options, **protocol)

    protocol = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets}
    assert run("-i", "--", "dump", input="x" * 500_000).stdout == "é" * 100_000
    failed = run("--", "ping", "-h", "x" * 20_000, code=4)
    assert (failed.stdout, failed.stderr) == ("o", "ecommand terminated with exit code 4\n")
    error = run("--", "login", "hunter2", code=1).stderr
    assert 'no rule answers the command "login hunter2"' in error
    assert "`simulate`" in error
    (stored,) = warnings(database, "db")
    assert '"login"' in stored
    assert "hunter2" not in stored


def test_a_client_whose_websocket_reaches_the_node_runs_commands(database):
    with config.new_client_from_config(str(database.workspace.kubeconfig)) as api:
        call = client.CoreV1Api(api).connect_get_namespaced_pod_exec
        options = {"command": ["ping", "-h"], "stdout": True, "stderr": True}
        socket = stream.stream(call, "db", "default", **options, _preload_content=False)
        socket.run_forever(timeout=60)
    assert (socket.read_stdout(), socket.read_stderr(), socket.returncode) == ("o", "e", 4)


def test_a_node_stops_and_its_containers_restart_with_it(running):
    node = "test-control-plane"
    running.create(pod("resident", nodeName=node))
    running.run("wait", "pod/resident", "--for=condition=Ready")
    anyio.run(running.provider.stop_node, node)
    running.run("wait", f"node/{node}", "--for=condition=Ready=Unknown", "--timeout=0")
    running.run("wait", "pod/resident", "--for=condition=Ready=False", "--timeout=0")
    running.create(pod("newcomer", nodeName=node))
    assert "is stopped" in running.run("logs", "resident", code=1).stderr
    assert "startTime" not in running.get("pod/newcomer")["status"]
    anyio.run(running.provider.start_node, node)
    ready = ("pod/resident", "pod/newcomer", f"node/{node}")
    running.run("wait", *ready, "--for=condition=Ready", "--timeout=0")
    assert running.get("pod/resident")["status"]["containerStatuses"][0]["restartCount"] == 1
    with pytest.raises(BadInput, match="did you mean 'test-worker'"):
        anyio.run(running.provider.stop_node, "test-wroker")


def test_a_change_of_the_files_rules_needs_no_new_cluster(running):
    running.create(pod("declared", metadata={"labels": {"app": "declared"}}))
    running.run("wait", "pod/declared", "--for=condition=Ready")
    servers = set(running.project.processes())
    rule = {"pods": {"metadata": {"labels": {"app": "declared"}}}, "ready": False}
    running.project.environment(cluster={"provider": "embedded", "simulate": [rule]})
    running.project.up()
    running.run("wait", "pod/declared", "--for=condition=Ready=False", "--timeout=0")
    assert set(running.project.processes()) == servers


def test_a_claim_expands(running):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    running.create(claim | {"spec": spec}, pod("keeper", volumes=volumes))
    running.wait("pvc/data", "phase", "Bound")
    running.run("patch", "pvc/data", "-p", '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}')
    running.wait("pvc/data", "capacity.storage", "2Gi")
    assert running.get("pv")["items"][0]["spec"]["capacity"] == {"storage": "2Gi"}


def test_the_api_of_a_simulated_pod_holds_up_no_namespace(running):
    running.create(pod("stats", metadata={"labels": {"app": "stats"}}))
    running.run("expose", "pod/stats", "--port=443")
    spec = {"group": "stats.example.io", "version": "v1", "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"name": "stats", "namespace": "default"}}
    name = "v1.stats.example.io"
    api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    running.create(api | {"metadata": {"name": name}, "spec": spec})
    running.wait(f"apiservice/{name}", "conditions[0].reason", "FailedDiscoveryCheck")
    running.run("create", "namespace", "scratch")
    running.run("delete", "namespace", "scratch", "--timeout=60s")
    running.run("delete", f"apiservice/{name}")
