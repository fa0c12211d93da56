"""The life of an embedded cluster."""

import json
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskStatus

from devenv.concurrency import each, task_group
from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Emit, Working
from devenv.host import frozen, locks, toolchain
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import Client, connect
from devenv.kube.objects import Obj, condition, name_of
from devenv.kube.resources import NODES, USABLE
from devenv.providers import kind_config
from devenv.providers.base import (
    CLUSTER,
    Capabilities,
    Checkpoint,
    Difference,
    HostAddress,
    InDoubt,
    Provider,
)
from devenv.providers.embedded import controllers, flags, kubelet
from devenv.providers.embedded.head_start import HeadStart
from devenv.providers.embedded.kubelet.script import Simulation
from devenv.providers.embedded.servers import (
    BINARIES,
    MANAGER,
    SERVERS,
    START_SECONDS,
    Servers,
    etcd_version_of,
    on_node,
    wait_kubelet,
)
from devenv.providers.readiness import node_problem, wait_answers, wait_settled
from devenv.providers.topology import Topology
from devenv.spec.cluster import Cluster
from devenv.spec.problems import suggestion
from devenv.spec.simulation import Rule

if TYPE_CHECKING:
    from devenv.providers.embedded.rewind import Rewinder

# Raise it when servers that an older devenv left running will no longer do. They are restarted.
REVISION = 4
REWIND_SECONDS = 30


class EmbeddedProvider(Provider):
    name = "embedded"
    capabilities = Capabilities(
        containers=False,
        shared=False,
        starts_fast=True,
        simulates=True,
        stops_nodes=True,
        rewinds_components=True,
    )

    def __init__(self, workspace: Workspace, emit: Emit) -> None:
        super().__init__(workspace, emit)
        self._launched = anyio.Event()

    def definition(self, cluster: Cluster) -> dict[str, Any]:
        topology = self._topology(cluster)
        flags.check_extra(topology)
        return {
            "kubernetesVersion": cluster.kubernetes_version,
            "nodes": {name: asdict(n) for name, n in topology.named(self.workspace.name).items()},
            "featureGates": topology.feature_gates,
            "runtimeConfig": topology.runtime_config,
            **({"etcdVersion": cluster.etcd_version} if cluster.etcd_version else {}),
        }

    async def start(self, cluster: Cluster, *, task_status: TaskStatus[None]) -> bool:
        rules = json.loads(json.dumps([rule.model_dump() for rule in cluster.simulate]))
        topology = self._topology(cluster)
        settings = json.dumps([REVISION, topology.extra_args])  # those that a restart can change
        if await self._is_healthy(settings):
            self._launched.set()
            is_changed = await self._change_simulation(declared=rules, stopped_nodes=[])
            task_status.started()
            return is_changed
        servers = await self._servers(cluster)
        is_new = not self.folder.exists()
        self.emit(Working(CLUSTER, "starting" if is_new else "resuming"))
        (self.folder / "ready").unlink(missing_ok=True)
        try:
            if not is_new:
                await stop(self.workspace.servers)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self._store(replace(self._simulation, declared=rules, stopped_nodes=[]))
            await servers.seed_store()
            await self._start_servers(servers, topology, task_status)
            if not (is_new and flags.suits_template(topology)):
                await self._wait_hooks(servers)
        except BaseException:
            await (self.destroy() if is_new else stop(self.workspace.servers))
            raise
        (self.folder / "ready").write_text(settings)
        return True

    async def wait_launched(self) -> None:
        await self._launched.wait()

    async def destroy(self) -> None:
        await stop(self.workspace.servers)
        for folder in (self.workspace.servers, self.folder):
            shutil.rmtree(folder, ignore_errors=True)

    async def checkpoint(self, *, at_rest: bool) -> Checkpoint:
        async with self._rewinder() as rewinder:
            if at_rest:
                await rewinder.rest()
            values = await rewinder.store.contents()
        return {"revision": rewinder.store.revision, "values": values, "nodes": self._node_names}

    async def rewind(self, checkpoint: Checkpoint) -> list[Difference]:
        from devenv.providers.embedded import rewind

        frozen.resume(self.workspace.servers)
        for name in (name for name in SERVERS if not self.workspace.server(name).is_running()):
            raise InDoubt(f"{name} has stopped")
        ready, store = self.folder / "ready", rewind.Checkpoint(**checkpoint)
        if not ready.exists():
            raise InDoubt("an earlier command was interrupted")
        unfinished = ready.with_name("rewinding")
        ready.rename(unfinished)  # after an interruption, the next `up` restarts the servers
        with anyio.move_on_after(REWIND_SECONDS) as attempt:
            await self._change_simulation(added=[], stopped_nodes=[])
            async with self._rewinder() as rewinder:
                undone = await rewinder.rewind(store)
        if attempt.cancelled_caught:
            raise InDoubt(f"its rewind did not end in {REWIND_SECONDS} s")
        checkpoint.update(vars(store))
        unfinished.rename(ready)
        return [each._replace(what=rewind.object_at(each.what)) for each in undone]

    async def learn_kinds(self, client: Client, *, wait: bool) -> None:
        await controllers.learn_kinds(self.workspace, self.folder, client, wait=wait)

    @asynccontextmanager
    async def _rewinder(self) -> AsyncIterator["Rewinder"]:
        from devenv.providers.embedded import rewind, store  # slow to import

        async with store.opened(self.folder) as opened, connect(self.workspace.kubeconfig) as api:
            yield rewind.Rewinder(self.workspace, self.folder, opened, api)

    async def host_address(self) -> HostAddress:
        return HostAddress("127.0.0.1")

    async def simulate(self, rules: Sequence[Rule]) -> None:
        added = [rule.model_dump() for rule in rules]
        await self._change_simulation(added=[*self._simulation.added, *added])

    async def stop_node(self, name: str) -> None:
        self._check_node(name)
        await self._change_simulation(stopped_nodes=sorted({*self._simulation.stopped_nodes, name}))

    async def start_node(self, name: str) -> None:
        self._check_node(name)
        others = [node for node in self._simulation.stopped_nodes if node != name]
        await self._change_simulation(stopped_nodes=others)

    @property
    def _simulation(self) -> Simulation:
        return Simulation.read(self.folder / kubelet.SIMULATION_FILE)

    @property
    def _node_names(self) -> list[str]:
        return list(json.loads((self.folder / kubelet.NODES_FILE).read_bytes()))

    def _check_node(self, name: str) -> None:
        if name not in (names := self._node_names):
            raise BadInput(f"there is no node {name!r}; {suggestion(name, names)}")

    def _store(self, simulation: Simulation) -> None:
        write_private(self.folder / kubelet.SIMULATION_FILE, json.dumps(asdict(simulation)))

    async def _change_simulation(self, **changes: Any) -> bool:
        """Returns once the kubelet has acted on them: False if they change nothing."""
        if (changed := replace(self._simulation, **changes)) == self._simulation:
            return False
        self._store(changed)
        async with connect(self.workspace.kubeconfig) as client:
            present = set(map(name_of, await client.items(NODES, metadata_only=True)))
            # Every node leads to the one simulated kubelet.
            if not (node := next(filter(present.__contains__, self._node_names), None)):
                raise Breakage("every node has been deleted.", "`devenv up --recreate` mends that.")
            await client.read("POST", on_node(node, kubelet.RELOAD_PATH))
        return True

    def _topology(self, cluster: Cluster) -> Topology:
        if cluster.kind_config:
            topology = kind_config.simulated_topology(
                cluster.kind_config, cluster.kubernetes_version
            )
        else:
            topology = Topology.of(cluster.nodes)
        given = cluster.extra_args.model_dump(by_alias=True)
        merged = {server: topology.extra_args.get(server, {}) | given[server] for server in given}
        return replace(topology, extra_args=merged)

    async def _servers(self, cluster: Cluster) -> Servers:
        versions = dict.fromkeys(BINARIES, cluster.kubernetes_version)
        versions["etcd"] = self._etcd_version(cluster)
        paths = await each(lambda name: toolchain.find(name, versions[name], self.emit), BINARIES)
        binaries = dict(zip(BINARIES, paths, strict=True))
        return Servers(self.workspace, self.folder, binaries, self._launched.set)

    def _etcd_version(self, cluster: Cluster) -> str:
        """A store keeps its minor version: another etcd refuses it, or changes it for good."""
        chosen = cluster.etcd_version or etcd_version_of(self.folder / flags.STORE)
        return chosen or toolchain.etcd_for(cluster.kubernetes_version)

    async def _start_servers(
        self, servers: Servers, topology: Topology, task_status: TaskStatus[None]
    ) -> None:
        launch_manager = partial(servers.launch, MANAGER, flags.controller_manager(topology))
        nodes = topology.named(self.workspace.name)

        async def launch_kubelet() -> None:
            await self.wait_launched()
            servers.launch_kubelet({name: asdict(node) for name, node in nodes.items()})

        with HeadStart(
            self.workspace.server(MANAGER), launch_manager, self.folder / "pki"
        ) as early:
            async with locks.hold(self.folder / kubelet.GATE), task_group() as tasks:
                tasks.start_soon(launch_kubelet)
                await servers.start_api(
                    flags.api_server_of(topology),
                    etcd_flags=flags.extra(topology, "etcd"),
                    head_start=early,
                )
            is_manager_running = await early.release()
        task_status.started()
        servers.launch("kube-scheduler", flags.scheduler(topology))
        async with connect(self.workspace.kubeconfig) as client:
            if not is_manager_running:
                async with servers.watching("etcd", "kube-apiserver"):
                    await wait_answers(client, "/healthz", START_SECONDS)
                launch_manager()
            async with servers.watching(*SERVERS):
                await wait_settled(client, nodes, START_SECONDS + len(nodes) / 10, _node_problem)
                # The nodes of a resumed cluster look Ready before their kubelet is back.
                await wait_kubelet(client, next(iter(nodes)))

    async def _wait_hooks(self, servers: Servers) -> None:
        """They mend the built-in roles, and add those that a feature gate calls for."""
        async with servers.watching(*SERVERS), connect(self.workspace.kubeconfig) as client:
            await wait_answers(client, "/readyz", START_SECONDS)

    async def _is_healthy(self, settings: str) -> bool:
        running = [self.workspace.server(name).is_running() for name in SERVERS]
        ready = self.folder / "ready"
        if not (all(running) and ready.exists() and ready.read_text() == settings):
            return False
        frozen.resume(self.workspace.servers)
        try:
            async with connect(self.workspace.kubeconfig) as client:
                await wait_answers(client, USABLE, seconds=5)
        except DevenvError:
            return False
        return True


def _node_problem(node: Obj) -> str | None:
    """The simulated kubelet never reports False, so that is the user's doing, and it stays."""
    return None if condition(node, "Ready").get("status") == "False" else node_problem(node)
