"""The life of a kind cluster."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskStatus

from devenv.concurrency import each
from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Emit, Notice, Working
from devenv.host import commands, toolchain
from devenv.host.engine import qualified
from devenv.host.folders import write_private
from devenv.host.pins import satisfies
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.kube.objects import Obj, condition, dig, holds, name_of
from devenv.kube.resources import NODES
from devenv.providers.base import (
    CLUSTER,
    Capabilities,
    Checkpoint,
    Difference,
    HostAddress,
    InDoubt,
    Provider,
)
from devenv.providers.kind import configuration, gateway, images
from devenv.providers.kind.cli import Kind
from devenv.providers.kind.containers import Container, Containers
from devenv.providers.kind.creation import BOOTING, JOINING, Creation
from devenv.providers.readiness import node_problem, wait_answers, wait_settled
from devenv.spec.cluster import Cluster
from devenv.spec.problems import suggestion

READY_SECONDS = 180
RECREATE = "`devenv up --recreate` replaces the cluster, and all that is in it."
WITHOUT_DOCKER = (
    "The kind provider needs Docker or Podman. Without either, `--provider embedded` gives a"
    " real API server, controller manager and scheduler, but its pods are simulated: no container"
    " runs and no image is built."
)
INOTIFY_LIMIT = Path("/proc/sys/fs/inotify/max_user_instances")
INOTIFY_PER_NODE = 50  # the usual limit of 128 runs out at about three nodes


class KindProvider(Provider):
    name = "kind"
    capabilities = Capabilities(containers=True, shared=False, stops_nodes=True)

    def __init__(self, workspace: Workspace, emit: Emit) -> None:
        super().__init__(workspace, emit)
        self._containers = Containers(workspace, self.folder / "mark")
        self._creation = Creation(self.folder / "create", lambda step: emit(Working(CLUSTER, step)))
        self._created = self.folder / "created"  # exists once the cluster has been whole
        self._nodes_run = anyio.Event()
        self._host_address: HostAddress | None = None
        self._kind_version = ""

    def definition(self, cluster: Cluster) -> dict[str, Any]:
        config = configuration.requested(cluster)
        names = configuration.node_names(config, self.workspace.name)
        return config | {"nodes": dict(zip(names, config["nodes"], strict=True))}

    async def start(self, cluster: Cluster, *, task_status: TaskStatus[None]) -> bool:
        config = configuration.requested(cluster)
        self._kind_version = configuration.kind_version(cluster)
        try:
            named_alike = await self._containers.named_alike()
        except Breakage as error:
            engine = self._containers.engine.program.title()
            raise Breakage(f"cannot use {engine}: {error.message}", WITHOUT_DOCKER) from error
        if (ours := self._containers.marked(named_alike)) and self._created.exists():
            if len(ours) < len(config["nodes"]):
                raise Breakage("some of the cluster's node containers have been removed.", RECREATE)
            return await self._resume(config, named_alike, task_status)
        if self.folder.exists():
            was = "has been removed" if self._created.exists() else "was left half made"
            self.emit(Notice(CLUSTER, f"the cluster {was}; making a new one"))
            await self.destroy()
            named_alike = await self._containers.named_alike()
        if named_alike:
            raise BadInput(
                f"there is a kind cluster called {self.workspace.name} that this environment did"
                " not make.",
                "Choose another --name, or use that cluster with"
                f" `--provider existing --context kind-{self.workspace.name}`.",
            )
        await self._create(cluster, config, task_status)
        return True

    async def destroy(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._creation.abort()
            await self._containers.remove()
            shutil.rmtree(self.folder, ignore_errors=True)

    async def checkpoint(self, *, at_rest: bool) -> Checkpoint:
        from devenv.providers.kind import restoring  # slow to import

        async with connect(self.workspace.kubeconfig) as client:
            return {"baseline": await restoring.record(client)}

    async def rewind(self, checkpoint: Checkpoint) -> list[Difference]:
        from devenv.providers.kind import restoring

        async with connect(self.workspace.kubeconfig) as client:
            for node in await client.items(NODES):
                if not holds(node, "Ready"):
                    raise InDoubt(f"the node {name_of(node)} is not Ready")
            if left := await restoring.restore(client, checkpoint["baseline"]):
                raise InDoubt(", ".join(f"{each.ref} {each.change}" for each in left[:5]))
        return []

    async def host_address(self) -> HostAddress | None:
        if not self._host_address:
            first, *_ = await self._containers.nodes()
            self._host_address = await gateway.host_address(self._containers.engine, first.id)
        return self._host_address

    async def reaches(self, host: str, port: int) -> bool:
        node = f"{self.workspace.name}-control-plane"
        return await gateway.reaches(self._containers.engine, node, host, port)

    async def load_image(self, reference: str) -> bool:
        engine = self._containers.engine
        if self._created.exists() and not await self._nodes_lacking(reference):
            return False
        self.workspace.scratch.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.workspace.scratch) as folder:
            archive = Path(folder, "image.tar")
            save = [engine.program, "save", f"--output={archive}", qualified(reference)]
            # This goes on while the nodes boot.
            await commands.output(save, environ=self.workspace.task_environ(), error=Breakage)
            await each(partial(images.load, engine, archive), await self._nodes_lacking(reference))
        return True

    async def stop_node(self, name: str) -> None:
        node, others = await self._node(name)
        if not any(other.is_running and other.role == "control-plane" for other in others):
            raise BadInput(
                f"{name} runs the only API server, so nothing could go on without it.",
                "Stop a worker, or give the cluster three control planes.",
            )
        await self._containers.engine.output("stop", "-t", "0", node.id)
        # Kubernetes notices once the node's lease has been silent for most of a minute.
        await self._wait_nodes([name], lambda n: "is still Ready" if holds(n, "Ready") else None)

    async def start_node(self, name: str) -> None:
        node, _ = await self._node(name)
        await self._wait_nodes(
            [name], partial(_problem, await self._containers.start([node]), True)
        )

    async def _node(self, name: str) -> tuple[Container, list[Container]]:
        """And the others."""
        nodes = {node.name: node for node in await self._containers.nodes()}
        if name not in nodes:
            raise BadInput(f"there is no node {name!r}; {suggestion(name, nodes)}")
        return nodes.pop(name), [*nodes.values()]

    async def _nodes_lacking(self, reference: str) -> list[Container]:
        await self._nodes_run.wait()
        running = [node for node in await self._containers.nodes() if node.is_running]
        return await images.lacking(self._containers.engine, reference, running)

    async def _create(self, cluster: Cluster, config: Obj, task_status: TaskStatus[None]) -> None:
        kind = await self._kind()
        self._warn_of_inotify(len(config["nodes"]))
        if skipped := configuration.skipped_patches(cluster, config):
            self.emit(Notice(CLUSTER, skipped))
        try:
            marked = configuration.completed(config, self._containers.new_mark())
            self._creation.begin(kind, marked, cluster.folder)
            await self._creation.reach(BOOTING)
            self._nodes_run.set()
            # Any earlier, and a component's webhook could refuse what kind itself installs.
            await self._creation.reach(JOINING)
            await self._write_kubeconfig()
            task_status.started()
            await self._creation.reach(None)
            await self._wait_ready(config, {})
            await self._finish(cluster, config)
            self._created.touch()
        except DevenvError as error:
            saved = await self._creation.save_logs(kind)
            cure = f"The cluster was rolled back. Its logs are in {saved}"
            raise (BadInput if isinstance(error, BadInput) else Breakage)(
                error.message, cure
            ) from error
        finally:
            if not self._created.exists():
                with suppress(Breakage):  # what remains is for `down`; the first error says more
                    await self.destroy()

    async def _resume(
        self, config: Obj, containers: list[Container], task_status: TaskStatus[None]
    ) -> bool:
        if restarted := await self._containers.start(containers):
            self.emit(Working(CLUSTER, "resuming"))
        if restarted or not self.workspace.kubeconfig.exists():
            await self._write_kubeconfig()
        try:
            async with connect(self.workspace.kubeconfig) as client:
                await wait_answers(client, "/readyz", READY_SECONDS)
            await self._wait_ready(config, restarted)
        except Breakage as error:
            raise Breakage(error.message, RECREATE) from error
        self._nodes_run.set()
        task_status.started()
        return bool(restarted)

    async def _wait_ready(self, config: Obj, restarted: dict[str, str]) -> None:
        # Without a network plugin, which a component may bring, no node can be Ready.
        has_network = not dig(config, "networking", "disableDefaultCNI")
        names = configuration.node_names(config, self.workspace.name)
        await self._wait_nodes(names, partial(_problem, restarted, has_network))

    async def _wait_nodes(self, names: list[str], problem: Callable[[Obj], str | None]) -> None:
        async with connect(self.workspace.kubeconfig) as client:
            await wait_settled(client, names, READY_SECONDS, problem)

    async def _finish(self, cluster: Cluster, config: Obj) -> None:
        async with connect(self.workspace.kubeconfig) as client:
            for name, labels in configuration.late_labels(config, self.workspace.name).items():
                await client.patch(NODES, name, {"metadata": {"labels": labels}})
            version = (await client.version()).lstrip("v")
        if not satisfies(version, cluster.kubernetes_version):
            differs = f"the node image has Kubernetes {version}, not {cluster.kubernetes_version}"
            self.emit(Notice(CLUSTER, differs))

    async def _write_kubeconfig(self) -> None:
        write_private(
            self.workspace.kubeconfig, await (await self._kind()).run("get", "kubeconfig")
        )

    async def _kind(self) -> Kind:
        return Kind(await toolchain.find("kind", self._kind_version, self.emit), self.workspace)

    def _warn_of_inotify(self, nodes: int) -> None:
        needed = nodes * INOTIFY_PER_NODE
        if INOTIFY_LIMIT.exists() and (limit := int(INOTIFY_LIMIT.read_text())) < needed:
            warning = (
                f"{nodes} nodes may use up this host's {limit} inotify instances, and fail with"
                " `too many open files`; raise the limit with"
                f" `sudo sysctl fs.inotify.max_user_instances={max(needed, 512)}`"
            )
            self.emit(Notice(CLUSTER, warning))


def _problem(restarted: dict[str, str], must_be_ready: bool, node: Obj) -> str | None:
    if condition(node, "Ready").get("lastHeartbeatTime", "") < restarted.get(name_of(node), ""):
        return "has not reported since it was restarted"
    return node_problem(node) if must_be_ready else None
