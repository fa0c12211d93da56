"""A cluster for the controller: the embedded provider's etcd and API server, with the chart.

The provider's other servers are left out, so nothing but the test and the controller writes to a
node, and the cluster may be emptied and killed at will.
"""

import json
import subprocess
from contextlib import contextmanager

import anyio
import yaml

from devenv.host import toolchain
from devenv.host.folders import write_private
from devenv.host.pins import DEFAULT_HELM, DEFAULT_KUBERNETES
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.providers.embedded import flags
from devenv.providers.embedded.servers import Servers
from devenv.providers.topology import Topology
from tests.controller.harness import CHART, NAMESPACE, RELEASE

VERSIONS = {
    "etcd": "",
    "kube-apiserver": DEFAULT_KUBERNETES,
    "kubectl": DEFAULT_KUBERNETES,
    "helm": DEFAULT_HELM,
}


class Plane:
    def __init__(self, folder):
        self._workspace = Workspace(folder)
        self._binaries = {
            binary: anyio.run(toolchain.find, binary, version, lambda event: None)
            for binary, version in VERSIONS.items()
        }
        self._servers = Servers(self._workspace, folder, self._binaries)
        self.kubeconfig = self._workspace.kubeconfig

    async def restart(self, *api_server_flags):
        """Kill the servers, if they run, and start them on the same store and port."""
        await self.kill()
        await self._servers.seed_store()
        await self._servers.start_api([*flags.api_server_of(Topology.of(None)), *api_server_flags])

    async def kill(self):
        await stop(self._workspace.servers)

    def run(self, tool, *arguments, check=True):
        command = [self._binaries[tool], *arguments]
        done = subprocess.run(
            command, env=self._workspace.environ(), capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done

    def kubeconfig_of(self, account):
        """A kubeconfig with the rights of one ServiceAccount in the release's namespace."""
        token = self.run("kubectl", "create", "token", account, "-n", NAMESPACE).stdout.strip()
        config = yaml.safe_load(self.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        return write_private(self.kubeconfig.with_name(f"{account}.json"), json.dumps(config))


@contextmanager
def control_plane(folder):
    plane = Plane(folder)
    try:
        anyio.run(plane.restart)
        plane.run("helm", "install", RELEASE, CHART, "-n", NAMESPACE, "--create-namespace")
        yield plane
    finally:
        anyio.run(plane.kill)
