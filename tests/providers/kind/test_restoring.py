"""A cluster from `nodes`, and its return to the state in which it was made."""

from pathlib import Path

import pytest

from devenv.kube.client import connect
from devenv.providers.kind import restoring
from tests.providers.kind.support import PAUSE_IMAGE, docker, unique_name, workload

pytestmark = [pytest.mark.kind, pytest.mark.anyio]

NAME = unique_name()
WORKER = f"{NAME}-worker"
LABELS = {"pool": "apps", "node-role.kubernetes.io/apps": ""}
TAINTS = [
    {"key": "example.io/new", "value": "yes", "effect": "NoSchedule"},
    {"key": "example.io/bare", "effect": "PreferNoSchedule"},
]
WIDGETS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.io}
spec:
  group: example.io
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""
MESS = """
apiVersion: v1
kind: Namespace
metadata: {name: mess, finalizers: [example.io/nobody]}
---
apiVersion: example.io/v1
kind: Widget
metadata: {name: stuck, namespace: mess, finalizers: [example.io/nobody]}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader, namespace: kube-system}
---
apiVersion: v1
kind: Event
metadata: {name: stale, namespace: default}
involvedObject: {kind: Node, name: any}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: unanswered}
webhooks:
  - name: unanswered.example.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: mess, name: absent}}
    rules: [{apiGroups: [example.io], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
"""


@pytest.fixture(scope="module")
def cluster(shared_project):
    taints = ["example.io/new=yes:NoSchedule", "example.io/bare:PreferNoSchedule"]
    nodes = [{"role": "control-plane"}, {"role": "worker", "labels": LABELS, "taints": taints}]
    shared_project.environment(name=NAME, cluster={"nodes": nodes})
    shared_project.up()
    return shared_project


@pytest.fixture
async def client(cluster):
    async with connect(Path(cluster.run("kubeconfig").stdout.strip())) as client:
        yield client


def conditions(node):
    return {each["type"]: each["status"] for each in node["status"]["conditions"]}


def workload_containers():
    """Those of `workload` that run, as the nodes' runtimes see it."""
    found, label = set(), 'labels."io.kubernetes.container.name"==main'
    for node in (WORKER, f"{NAME}-control-plane"):
        ctr = ("exec", node, "ctr", "--namespace=k8s.io")
        tasks = docker(*ctr, "tasks", "list").splitlines()
        running = {line.split()[0] for line in tasks if "RUNNING" in line}
        found |= running & set(docker(*ctr, "containers", "list", "-q", label).split())
    return found


async def test_nodes_are_ready_with_their_labels_and_taints(cluster):
    worker = cluster.get("node", WORKER)
    assert LABELS.items() <= worker["metadata"]["labels"].items()
    assert worker["spec"]["taints"] == TAINTS
    assert [conditions(node)["Ready"] for node in cluster.get("nodes")["items"]] == ["True"] * 2
    assert cluster.get("serviceaccount", "default")


async def test_all_that_a_scenario_may_leave_is_undone(cluster, client):
    baseline = await restoring.record(client)
    before = cluster.get("node", WORKER)
    cluster.kubectl("apply", "-f-", input=WIDGETS)
    cluster.kubectl("wait", "--for=condition=Established", "crd/widgets.example.io")
    cluster.kubectl("apply", "-f-", input=MESS)
    cluster.kubectl("apply", "-nmess", "-f", cluster.write("a.yaml", workload("a", PAUSE_IMAGE)))
    cluster.kubectl("rollout", "status", "-nmess", "deployment/a")
    cluster.kubectl("taint", "node", WORKER, "example.io/new-", "example.io/late:NoExecute")
    cluster.kubectl("label", "node", WORKER, "pool-", "late=yes")
    cluster.kubectl("annotate", "node", WORKER, "late=yes")
    cluster.kubectl("cordon", WORKER)
    late = '{"status": {"conditions": [{"type": "example.io/Late", "status": "True"}]}}'
    cluster.kubectl("patch", "node", WORKER, "--subresource=status", "-p", late)

    assert workload_containers()

    assert await restoring.restore(client, baseline) == []

    assert not workload_containers()
    after = cluster.get("node", WORKER)
    assert (after["spec"], conditions(after)) == (before["spec"], conditions(before))
    for key in ("labels", "annotations"):
        assert after["metadata"][key] == before["metadata"][key]
    assert cluster.get("namespace/mess", "event/stale", "crd/widgets.example.io") is None
    assert cluster.get("lease/leader", "-nkube-system") is None
    # Nothing was left in the store, to come back with its namespace or its CRD.
    cluster.kubectl("apply", "-f-", input=WIDGETS)
    cluster.kubectl("wait", "--for=condition=Established", "crd/widgets.example.io")
    assert "mess" not in cluster.kubectl("get", "widgets,all,configmaps,serviceaccounts", "-A")


async def test_what_cannot_be_undone_is_reported(cluster, client):
    baseline = await restoring.record(client)
    cluster.kubectl("delete", "storageclass", "standard")
    remaining = await restoring.restore(client, baseline)
    assert [(str(c.ref), c.change) for c in remaining] == [("StorageClass standard", "removed")]
