"""The containers of a kind cluster, and whether devenv made them.

kind labels containers with the cluster's name alone, which anyone may have used. So each node
that devenv makes has a mount at a path with a random part.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from devenv.host.engine import Engine
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj, dig, timestamp


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    role: str
    is_running: bool
    mounts: dict[str, Obj]  # by their paths inside

    @classmethod
    def inspected(cls, found: Obj) -> "Container":
        role = dig(found, "Config", "Labels", "io.x-k8s.kind.role", default="")
        mounts = {mount["Destination"]: mount for mount in found.get("Mounts") or []}
        return cls(found["Id"], found["Name"].lstrip("/"), role, found["State"]["Running"], mounts)


@dataclass(frozen=True)
class Containers:
    workspace: Workspace
    mark_file: Path

    @property
    def engine(self) -> Engine:
        return Engine.of(self.workspace)

    def new_mark(self) -> str:
        write_private(self.mark_file, mark := f"/kind/devenv-{secrets.token_hex(8)}")
        return mark

    async def named_alike(self) -> list[Container]:
        """All with this cluster's name, whoever made them."""
        label = f"--filter=label=io.x-k8s.kind.cluster={self.workspace.name}"
        ids = (await self.engine.output("ps", "--all", "--quiet", label)).split()
        found = map(Container.inspected, await self.engine.inspect("container", *ids))
        return sorted(found, key=lambda container: container.name)

    def marked(self, containers: list[Container]) -> list[Container]:
        mark = self.mark_file.read_text() if self.mark_file.exists() else None
        return [container for container in containers if mark in container.mounts]

    async def nodes(self) -> list[Container]:
        """Those that devenv made. The first is a control plane."""
        return self.marked(await self.named_alike())

    async def start(self, containers: list[Container]) -> dict[str, str]:
        """Those that are stopped. Returns when each started, by name, on the engine's clock."""
        if not (ids := [container.id for container in containers if not container.is_running]):
            return {}
        await self.engine.output("start", *ids)
        return {
            Container.inspected(found).name: timestamp(
                datetime.fromisoformat(found["State"]["StartedAt"])
            )
            for found in await self.engine.inspect("container", *ids)
        }

    async def remove(self) -> None:
        """As `kind delete cluster`, but by id, and with no kubeconfig to edit."""
        if not self.mark_file.exists():
            return
        ours = self.marked(named_alike := await self.named_alike())
        # A load balancer takes no mounts. It is ours unless it stands before someone else's nodes.
        if all(each in ours or each.role == "external-load-balancer" for each in named_alike):
            ours = named_alike
        if not ours:
            return
        if self.engine.program == "podman":  # whose `rm --force` first waits ten seconds
            await self.engine.run("stop", "-t", "0", *(each.id for each in ours))
        await self.engine.output("rm", "--force", "--volumes", *(each.id for each in ours))
        volumes = [name for each in ours if (name := dig(each.mounts, "/var", "Name"))]
        if volumes and self.engine.program == "podman":  # there kind makes them separately
            await self.engine.output("volume", "rm", "--force", *volumes)
