"""The containers of a kind cluster, and whether devenv made them.

kind labels containers with the cluster's name alone, which anyone may have used. So each node
that devenv makes has a mount at a path with a random part, and Docker can be asked who has it.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devenv.concurrency import each
from devenv.host import docker
from devenv.host.folders import write_private

BALANCER = ("label", "io.x-k8s.kind.role=external-load-balancer")


@dataclass(frozen=True)
class Containers:
    cluster: str
    mark_file: Path

    def new_mark(self) -> str:
        write_private(self.mark_file, mark := f"/kind/devenv-{secrets.token_hex(8)}")
        return mark

    async def named_alike(self) -> set[str]:
        """The ids of all with this cluster's name, whoever made them."""
        return await self._find()

    async def nodes(self) -> set[str]:
        """The ids of the nodes that devenv made."""
        if not self.mark_file.exists():
            return set()
        return await self._find(("volume", self.mark_file.read_text()))

    async def start_stopped(self) -> dict[str, str]:
        """Returns the time at which each one started, by name, on Docker's clock."""
        stopped = await self._find(("status", "exited"), ("status", "created"))

        async def start(container_id: str) -> tuple[str, str]:
            await docker.call(lambda client: client.container.start(container_id))
            container = await docker.call(lambda client: client.container.inspect(container_id))
            return await docker.call(
                lambda _: (container.name, f"{container.state.started_at:%Y-%m-%dT%H:%M:%SZ}")
            )

        return dict(await each(start, stopped))

    async def remove(self) -> None:
        """As `kind delete cluster`, but by id, and with no kubeconfig to edit."""
        if not self.mark_file.exists():
            return
        ours = await self.nodes()
        others = await self.named_alike() - ours
        # A load balancer takes no mounts. It is ours unless it stands before someone else's nodes.
        if others and others == await self._find(BALANCER):
            ours |= others
        if ours:
            await docker.call(
                lambda client: client.container.remove([*ours], force=True, volumes=True)
            )

    async def _find(self, *filters: Any) -> set[str]:
        wanted: Any = [("label", f"io.x-k8s.kind.cluster={self.cluster}"), *filters]
        found = await docker.call(lambda client: client.container.list(all=True, filters=wanted))
        return {container.id for container in found}
