import pytest
from hypothesis import given
from hypothesis import strategies as st

from devenv.kube.client import connect
from devenv.kube.discovery import watchable_resources
from devenv.kube.objects import name_of, namespace_of
from devenv.kube.proxy import wire
from devenv.search.record import protobuf

POD = """
apiVersion: v1
kind: Pod
metadata: {name: varied, labels: {empty: ""}}
spec:
  schedulingGates: [{name: example.io/wait}]
  automountServiceAccountToken: false
  securityContext: {runAsUser: 0, supplementalGroups: [1, 2]}
  tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: -1}]
  volumes: [{name: a, emptyDir: {}}, {name: b, configMap: {name: b, optional: false}}]
  containers:
    - name: a
      image: a
      args: ["", "é"]
      resources: {limits: {cpu: 500m}}
      livenessProbe: {httpGet: {port: web}}
      readinessProbe: {tcpSocket: {port: 80}}
"""


def without_empties(value):
    """Go writes a struct in JSON even if it has nothing in it."""
    if isinstance(value, dict):
        inner = {key: without_empties(item) for key, item in value.items()}
        return {k: v for k, v in inner.items() if v not in (None, {}, []) or k == "emptyDir"}
    return [*map(without_empties, value)] if isinstance(value, list) else value


@pytest.mark.anyio
async def test_each_object_of_a_cluster_reads_as_the_server_has_it_in_json(project):
    project.environment(
        {"name": "pod", "manifests": str(project.write("pod.yaml", POD)), "wait": False}
    )
    project.up()
    compared = set()
    async with connect(next(project.home.glob("environments/*/kubeconfig"))) as client:
        for resource in await watchable_resources(client):
            for obj in (await client.items(resource))[:5] if resource.kind != "APIService" else ():
                path = resource.path(name_of(obj), namespace_of(obj))
                read = protobuf.decode(await client.read("GET", path, accept=wire.PROTOBUF))
                if read["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
                    assert without_empties(read) == without_empties(obj)
                    compared.add(resource.kind)
    assert {"ClusterRole", "FlowSchema", "Node", "Pod", "Service"} <= compared


@given(st.binary(max_size=40))
def test_no_body_raises(content):
    body = wire.MAGIC + wire.encode({1: wire.encode({1: "v1", 2: "Pod"}), 2: content})
    assert (protobuf.decode(body) or {"kind": "Pod"})["kind"] == "Pod"


def test_a_field_of_a_later_release_is_not_passed_over():
    content = wire.encode({1: wire.encode({1: "a"}), 99: "new"})
    body = wire.MAGIC + wire.encode({1: wire.encode({1: "v1", 2: "ConfigMap"}), 2: content})
    assert protobuf.decode(body) is None
