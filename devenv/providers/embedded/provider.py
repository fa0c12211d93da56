"""The life of an embedded cluster."""

import shutil
from dataclasses import asdict
from typing import Any

import anyio
from anyio.abc import TaskStatus

from devenv.concurrency import each
from devenv.errors import DevenvError
from devenv.events import Emit, Working
from devenv.host import toolchain
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.kube.objects import Obj, condition
from devenv.providers import kind_config
from devenv.providers.base import CLUSTER, Capabilities, HostAddress, Provider
from devenv.providers.embedded import flags
from devenv.providers.embedded.servers import BINARIES, SERVERS, START_SECONDS, Servers
from devenv.providers.readiness import node_problem, wait_answers, wait_settled
from devenv.providers.topology import Topology
from devenv.spec.cluster import Cluster


class EmbeddedProvider(Provider):
    name = "embedded"
    capabilities = Capabilities(containers=False, shared=False, starts_fast=True)

    def __init__(self, workspace: Workspace, emit: Emit) -> None:
        super().__init__(workspace, emit)
        self._launched = anyio.Event()

    def definition(self, cluster: Cluster) -> dict[str, Any]:
        topology = self._topology(cluster)
        return {
            "kubernetesVersion": cluster.kubernetes_version,
            "nodes": {name: asdict(n) for name, n in topology.named(self.workspace.name).items()},
            "featureGates": topology.feature_gates,
            "runtimeConfig": topology.runtime_config,
        }

    async def start(self, cluster: Cluster, *, task_status: TaskStatus[None]) -> bool:
        if await self._is_healthy():
            self._launched.set()
            task_status.started()
            return False
        topology = self._topology(cluster)
        servers = await self._servers(cluster)
        is_new = not self.folder.exists()
        self.emit(Working(CLUSTER, "starting" if is_new else "resuming"))
        (self.folder / "ready").unlink(missing_ok=True)
        try:
            if not is_new:
                await stop(self.workspace.servers)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            await servers.seed_store()
            await servers.start_api(flags.api_server_of(topology))
            task_status.started()
            await self._start_the_rest(servers, topology)
        except BaseException:
            await (self.destroy() if is_new else stop(self.workspace.servers))
            raise
        (self.folder / "ready").touch()
        return True

    async def wait_launched(self) -> None:
        await self._launched.wait()

    async def destroy(self) -> None:
        await stop(self.workspace.servers)
        for folder in (self.workspace.servers, self.folder):
            shutil.rmtree(folder, ignore_errors=True)

    async def host_address(self) -> HostAddress:
        return HostAddress("127.0.0.1")

    def _topology(self, cluster: Cluster) -> Topology:
        if cluster.kind_config:
            return kind_config.simulated_topology(cluster.kind_config, cluster.kubernetes_version)
        return Topology.of(cluster.nodes)

    async def _servers(self, cluster: Cluster) -> Servers:
        paths = await each(
            lambda binary: toolchain.find(
                binary, "" if binary == "etcd" else cluster.kubernetes_version, self.emit
            ),
            BINARIES,
        )
        binaries = dict(zip(BINARIES, paths, strict=True))
        return Servers(self.workspace, self.folder, binaries, self._launched.set)

    async def _start_the_rest(self, servers: Servers, topology: Topology) -> None:
        kubeconfig = self.workspace.kubeconfig
        nodes = topology.named(self.workspace.name)
        servers.launch_kubelet({name: asdict(node) for name, node in nodes.items()})
        servers.launch("kube-scheduler", flags.scheduler(kubeconfig, topology))
        async with connect(kubeconfig) as client:
            async with servers.watching("etcd", "kube-apiserver"):
                # The controller manager asks the same, but only once a second.
                await wait_answers(client, "/healthz", START_SECONDS)
            servers.launch(
                "kube-controller-manager", flags.controller_manager(kubeconfig, topology)
            )
            async with servers.watching(*SERVERS):
                await wait_settled(client, nodes, START_SECONDS + len(nodes) / 10, _node_problem)

    async def _is_healthy(self) -> bool:
        running = [self.workspace.server(name).is_running() for name in SERVERS]
        if not (all(running) and (self.folder / "ready").exists()):
            return False
        try:
            async with connect(self.workspace.kubeconfig) as client:
                await wait_answers(client, "/readyz", seconds=5)
        except DevenvError:
            return False
        return True


def _node_problem(node: Obj) -> str | None:
    """The simulated kubelet never reports False, so that is the user's doing, and it stays."""
    return None if condition(node, "Ready").get("status") == "False" else node_problem(node)
