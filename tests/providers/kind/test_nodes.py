import pytest

from devenv.errors import BadInput
from devenv.events import ignore
from devenv.host.workspace import Workspace
from devenv.kube.objects import condition
from devenv.providers.kind.provider import KindProvider
from tests.providers.kind.support import unique_name

pytestmark = [pytest.mark.kind, pytest.mark.anyio]

IMPATIENT = """
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{role: control-plane}, {role: worker}]
kubeadmConfigPatches:
  - "{kind: ClusterConfiguration, controllerManager: {extraArgs: {node-monitor-grace-period: 15s}}}"
"""


async def test_a_worker_stops_and_starts_but_the_only_control_plane_does_not(project):
    name = unique_name()
    project.write("kind.yaml", IMPATIENT)
    project.environment(name=name, cluster={"kindConfig": "kind.yaml"})
    project.up()
    provider = KindProvider(Workspace(project.home / "environments" / name), ignore)

    def readiness():
        return condition(project.get("node", f"{name}-worker"), "Ready")["status"]

    with pytest.raises(BadInput, match="only API server"):
        await provider.stop_node(f"{name}-control-plane")
    with pytest.raises(BadInput, match=f"did you mean '{name}-worker'"):
        await provider.stop_node(f"{name}-workr")
    await provider.stop_node(f"{name}-worker")
    assert readiness() == "Unknown"
    await provider.start_node(f"{name}-worker")
    assert readiness() == "True"
