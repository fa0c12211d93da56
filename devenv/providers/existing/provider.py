"""Using a cluster that someone else made, and that devenv never starts, stops or deletes."""

import json
import shutil
from typing import Any

from anyio.abc import TaskStatus

from devenv.errors import Breakage, DevenvError
from devenv.host.commands import without_logins
from devenv.host.folders import write_private
from devenv.kube.client import connect
from devenv.providers.base import Capabilities, Provider
from devenv.providers.existing import kubeconfig
from devenv.spec.cluster import Cluster

PROBE_SECONDS = 10


class ExistingProvider(Provider):
    name = "existing"
    capabilities = Capabilities(containers=True, shared=True)

    def definition(self, cluster: Cluster) -> dict[str, Any]:
        """With the address: what was installed must not be sought in another cluster."""
        config = kubeconfig.extract(cluster.context)
        return {
            "context": cluster.context,
            "server": config["clusters"][0]["cluster"].get("server"),
        }

    async def start(self, cluster: Cluster, *, task_status: TaskStatus[None]) -> bool:
        write_private(self.workspace.kubeconfig, json.dumps(kubeconfig.extract(cluster.context)))
        try:
            async with connect(self.workspace.kubeconfig) as client:
                await client.read("GET", "/api", seconds=PROBE_SECONDS)
        except DevenvError as error:
            cause = error.message.removeprefix(f"cannot use {self.workspace.kubeconfig}: ")
            raise Breakage(
                f"cannot use the context {cluster.context}: {without_logins(cause)}",
                f"`kubectl --context {cluster.context} get --raw /api` must work.",
            ) from error
        is_new = not self.folder.exists()
        self.folder.mkdir(exist_ok=True)
        task_status.started()
        return is_new

    async def destroy(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
