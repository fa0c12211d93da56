"""The life of a kind cluster."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskStatus

from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Emit, Notice, Working
from devenv.host import toolchain
from devenv.host.folders import write_private
from devenv.host.pins import satisfies
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.kube.objects import Obj, condition, dig, name_of
from devenv.kube.resources import NODES
from devenv.providers.base import CLUSTER, Capabilities, HostAddress, Provider
from devenv.providers.kind import configuration, gateway, images
from devenv.providers.kind.cli import Kind
from devenv.providers.kind.containers import Containers
from devenv.providers.kind.creation import BOOTING, JOINING, Creation
from devenv.providers.readiness import node_problem, wait_answers, wait_settled
from devenv.spec.cluster import Cluster

READY_SECONDS = 180
RECREATE = "`devenv up --recreate` replaces the cluster, and all that is in it."
WITHOUT_DOCKER = (
    "The kind provider needs a running Docker engine. Without one, `--provider embedded` gives a"
    " real API server, controller manager and scheduler, but its pods are simulated: no container"
    " runs and no image is built."
)
INOTIFY_LIMIT = Path("/proc/sys/fs/inotify/max_user_instances")
INOTIFY_PER_NODE = 50  # the usual limit of 128 runs out at about three nodes


class KindProvider(Provider):
    name = "kind"
    capabilities = Capabilities(containers=True, shared=False)

    def __init__(self, workspace: Workspace, emit: Emit) -> None:
        super().__init__(workspace, emit)
        self._containers = Containers(workspace.name, self.folder / "mark")
        self._creation = Creation(self.folder / "create", lambda step: emit(Working(CLUSTER, step)))
        self._created = self.folder / "created"  # exists once the cluster has been whole
        self._nodes_run = anyio.Event()
        self._host_address: HostAddress | None = None

    def definition(self, cluster: Cluster) -> dict[str, Any]:
        config = configuration.requested(cluster)
        names = configuration.node_names(config, self.workspace.name)
        return config | {"nodes": dict(zip(names, config["nodes"], strict=True))}

    async def start(self, cluster: Cluster, *, task_status: TaskStatus[None]) -> bool:
        config = configuration.requested(cluster)
        try:
            ours, named_alike = await self._containers.nodes(), await self._containers.named_alike()
        except Breakage as error:
            raise Breakage(f"cannot use Docker: {error.message}", WITHOUT_DOCKER) from error
        if ours and self._created.exists():
            if len(ours) < len(config["nodes"]):
                raise Breakage("some of the cluster's node containers have been removed.", RECREATE)
            return await self._resume(config, task_status)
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

    async def host_address(self) -> HostAddress:
        if not self._host_address:
            self._host_address = await gateway.host_address(min(await self._containers.nodes()))
        return self._host_address

    async def load_image(self, reference: str) -> bool:
        if self._created.exists() and not await self._nodes_lacking(reference):
            return False
        self.workspace.scratch.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.workspace.scratch) as folder:
            archive = await images.save(reference, Path(folder), self.workspace)  # while nodes boot
            await self._nodes_run.wait()
            await (await self._kind()).run("load", "image-archive", archive)
        return True

    async def _nodes_lacking(self, reference: str) -> list[str]:
        await self._nodes_run.wait()
        return await images.lacking(reference, await self._containers.nodes())

    async def _create(self, cluster: Cluster, config: Obj, task_status: TaskStatus[None]) -> None:
        kind = await self._kind()
        self._warn_of_inotify(len(config["nodes"]))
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

    async def _resume(self, config: Obj, task_status: TaskStatus[None]) -> bool:
        if restarted := await self._containers.start_stopped():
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

        def problem(node: Obj) -> str | None:
            reported = condition(node, "Ready").get("lastHeartbeatTime", "")
            if reported < restarted.get(name_of(node), ""):
                return "has not reported since it was restarted"
            return node_problem(node) if has_network else None

        names = configuration.node_names(config, self.workspace.name)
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
        return Kind(await toolchain.find("kind", "", self.emit), self.workspace)

    def _warn_of_inotify(self, nodes: int) -> None:
        needed = nodes * INOTIFY_PER_NODE
        if INOTIFY_LIMIT.exists() and (limit := int(INOTIFY_LIMIT.read_text())) < needed:
            warning = (
                f"{nodes} nodes may use up this host's {limit} inotify instances, and fail with"
                " `too many open files`; raise the limit with"
                f" `sudo sysctl fs.inotify.max_user_instances={max(needed, 512)}`"
            )
            self.emit(Notice(CLUSTER, warning))
