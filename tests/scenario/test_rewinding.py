"""Pristine is a promise, whatever the last user of a cluster did."""

import json
import signal
import sys

import pytest

from devenv import api
from tests.scenario.writing import IDLER, NODE, config_map, scenario
from tests.watcher import watching


def deployment(name):
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "x"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def crd(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.example.io"},
        "spec": {
            "group": "example.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def custom(kind, **metadata):
    return {"apiVersion": "example.io/v1", "kind": kind, "metadata": {"name": "one", **metadata}}


def pod_of(name, **status):
    metadata = {"labels": {"app": name}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}


READY = {"conditions": [{"type": "Ready", "status": "True"}]}
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "base"},
    "spec": {"selector": {"app": "next"}, "ports": [{"port": 80}]},
}
SERVED = {
    "apiVersion": "discovery.k8s.io/v1",
    "kind": "EndpointSlice",
    "endpoints": [{"targetRef": {"kind": "Pod"}, "conditions": {"ready": True}}],
}
MANIFESTS = [crd("Widget"), deployment("base"), SERVICE, config_map("c", a="1")]
BASE = {"name": "base", "manifests": MANIFESTS}
ENVIRONMENT = {"cluster": {"provider": "embedded"}, "components": [BASE, IDLER]}
DEAD_WEBHOOK = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": {"name": "dead"},
    "webhooks": [
        {
            "name": "dead.example.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "nobody"}},
            "rules": [
                dict.fromkeys(("apiGroups", "apiVersions", "resources", "operations"), ("*",))
            ],
        }
    ],
}
DEAD_WEBHOOK = json.loads(json.dumps(DEAD_WEBHOOK))
KINDS = [
    *(("v1", kind) for kind in ("Node", "Namespace", "Pod", "ConfigMap", "Secret", "Service")),
    ("v1", "ResourceQuota"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("example.io/v1", "Widget"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
]


def contents(env):
    objects = [obj for kind in KINDS for obj in env.objects(*kind)]
    for obj in objects:
        del obj["metadata"]["resourceVersion"]
    return objects


def leave_finalizers(env):
    env.apply(custom("Widget", finalizers=["example.io/never"]))
    env.run("kubectl create ns gone; kubectl delete --wait=false ns/gone widget/one")


def leave_a_kind(env):
    env.apply(crd("Gadget"), custom("Gadget"))


def leave_a_webhook(env):
    env.apply(DEAD_WEBHOOK)


def remove_what_was_installed(env):
    env.run("kubectl delete deployment/base crd/widgets.example.io cm/c")


def remove_and_stop_nodes(env):
    env.stop(f"node/{env.name}-worker")
    env.run(f"kubectl delete node {env.name}-control-plane")


def crash_the_pods(env):
    env.simulate({"pods": {}, "exitCode": 1})


def leave_controllers_busy(env):
    env.run("kubectl scale deployment/base --replicas=30; kubectl set env deployment/base A=b")


def edit_the_kubeconfig(env):
    env.run("kubectl config set-context --current --namespace=elsewhere")


def stop_the_process(env):
    env.fault({"component": "idler", "when": {"verb": "get"}, "do": "refuse", "optional": True})
    env.stop("idler")


@pytest.fixture(scope="module")
def pool(shared_project):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEVENV_HOME", str(shared_project.home))
        with api.pool() as pool:
            yield pool
    assert shared_project.processes() == []


@pytest.mark.parametrize(
    "soil",
    [
        leave_finalizers,
        leave_a_kind,
        leave_a_webhook,
        remove_what_was_installed,
        remove_and_stop_nodes,
        crash_the_pods,
        leave_controllers_busy,
        edit_the_kubeconfig,
        stop_the_process,
    ],
)
def test_the_next_user_finds_the_same_objects_and_a_cluster_that_works(pool, soil):
    with api.temporary(ENVIRONMENT, pool=pool) as env:
        before = contents(env)
        soil(env)
    with api.temporary(ENVIRONMENT, pool=pool) as env:
        assert contents(env) == before  # their UIDs too, so it is the same cluster
        env.apply(deployment("next"))
        env.expect(pod_of("next", **READY))
        env.run("kubectl get configmap c")
        assert contents(env)[:2] == before[:2]
        env.expect(pod_of("base", **READY), count=1)


def test_what_the_api_server_may_remember_takes_a_new_cluster(pool):
    with api.temporary(ENVIRONMENT, pool=pool) as env:
        first = env.get("v1", "ConfigMap", "c")
        env.run("kubectl create quota none --hard=pods=0")
    told = []
    with api.temporary(ENVIRONMENT, pool=pool, on_event=told.append) as env:
        assert env.get("v1", "ConfigMap", "c")["metadata"]["uid"] != first["metadata"]["uid"]
        assert env.objects("v1", "ResourceQuota") == []
    assert "may remember" in str(told)


def test_deleting_an_owner_of_a_new_kind_collects_what_it_owns_at_once(pool):
    with api.temporary(ENVIRONMENT, pool=pool) as env:
        env.apply(crd("Gadget"))
        for kind in ("Widget", "Gadget"):
            env.apply(custom(kind))
            uid = env.get("example.io/v1", kind, "one")["metadata"]["uid"]
            owner = {"apiVersion": "example.io/v1", "kind": kind, "name": "one", "uid": uid}
            env.apply(
                config_map("owned") | {"metadata": {"name": "owned", "ownerReferences": [owner]}}
            )
            env.delete(custom(kind))
            env.expect(config_map("owned"), count=0, within=15)


def test_a_service_finds_its_pods_each_time(pool):
    for _ in range(3):
        with api.temporary(ENVIRONMENT, pool=pool) as env:
            env.apply(deployment("next"))
            env.expect(SERVED, within=15)


def test_what_was_left_terminating_is_collected_with_its_owner(pool):
    with api.temporary(ENVIRONMENT, pool=pool) as env:
        env.run("""kubectl patch cm c -p '{"metadata": {"finalizers": ["example.io/never"]}}'""")
        env.run("kubectl delete --wait=false cm c")
    with api.temporary(ENVIRONMENT, pool=pool) as env:
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
        env.run(f"kubectl patch cm c -p '{json.dumps({'metadata': {'ownerReferences': [owner]}})}'")
        env.expect(config_map("c"), count=0, within=15)


def test_an_installed_pod_forgets_its_log_and_its_warnings(pool):
    for text in ("first", "second"):
        with api.temporary(ENVIRONMENT, pool=pool) as env:
            env.simulate({"pods": {}, "logs": text})
            env.run(f'test "$(kubectl logs deployment/base)" = {text}')
    for _ in range(2):
        with api.temporary(ENVIRONMENT, pool=pool) as env:
            env.run("! kubectl exec deployment/base -- date")
            env.expect({"apiVersion": "v1", "kind": "Event", "reason": "UnscriptedCommand"})


def test_a_checkpoint_holds_more_than_etcd_sends_at_once(pool):
    large = [config_map(f"large-{n}", a="x" * 900_000) for n in range(5)]
    uids = set()
    for _ in range(2):
        components = [{"name": "large", "manifests": large}]
        with api.temporary(ENVIRONMENT | {"components": components}, pool=pool) as env:
            uids.add(env.get("v1", "ConfigMap", "large-4")["metadata"]["uid"])
            env.run("kubectl delete configmap large-4")
    assert len(uids) == 1


def test_installed_components_are_reused_only_while_their_files_agree(pool, shared_project):
    def value_and_uid():
        components = [{"name": "file", "manifests": [str(shared_project.folder / "c.yaml")]}]
        with api.temporary(ENVIRONMENT | {"components": components}, pool=pool) as env:
            found = env.get("v1", "ConfigMap", "c")
            return found["data"]["a"], found["metadata"]["uid"]

    shared_project.write("c.yaml", config_map("c", a="2"))
    assert value_and_uid() == value_and_uid()
    shared_project.write("c.yaml", config_map("c", a="3"))
    assert value_and_uid()[0] == "3"


def test_run_watch_keeps_its_cluster_builds_once_a_change_and_leaves_nothing(project):
    build = ["sh", "-c", "echo >> builds; cp source.py built.py"]
    process = {
        "build": build,
        "watch": ["source.py"],
        "command": [sys.executable, "-u", "built.py"],
    }
    operator = {"name": "operator", "process": process | {"ready": {"log": "ready"}}}
    project.write("source.py", "import signal; print('ready'); signal.pause()")
    steps = [{"run": "echo $KUBECONFIG >> clusters"}, {"expect": NODE}]
    project.write("s.yaml", scenario("s", *steps, components=[operator]))
    with watching(project, "s.yaml", "--repeat=2", command="run") as watcher:
        project.write("s.yaml", "kind: [")
        watcher.until("s.yaml:")
        project.write("s.yaml", scenario("renamed", *steps, components=[operator]))
        assert "renamed run-2" in watcher.until("Watching for changes")
        project.write("source.py", "import signal; print('ready again'); signal.pause()")
        assert "2 as expected" in watcher.until("Watching for changes")
        watcher.process.send_signal(signal.SIGINT)
        watcher.process.wait()
    assert (project.folder / "builds").read_text() == "\n\n"
    assert len({*(project.folder / "clusters").read_text().split()}) == 1
    assert project.processes() == []
