"""Starting the servers of one control plane, each when the last is ready for it."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from devenv.concurrency import background
from devenv.errors import Breakage
from devenv.host import locks, ports
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.providers.embedded import flags, kubelet, template
from devenv.providers.readiness import wait_answers

BINARIES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
SERVERS = (*BINARIES, "kubelet")
START_SECONDS = 90
PORT_ATTEMPTS = 5
# Ready but for the two hooks whose objects the store already holds: see `template`.
USABLE = (
    "/readyz?exclude=poststarthook/rbac/bootstrap-roles"
    "&exclude=poststarthook/scheduling/bootstrap-system-priority-classes"
)


@dataclass(frozen=True)
class Servers:
    workspace: Workspace
    folder: Path
    binaries: dict[str, Path]
    on_api_launch: Callable[[], None] = lambda: None

    def launch(self, name: str, arguments: Sequence[object]) -> None:
        # The servers would read options from ETCD_* and KUBE_*, and must reach no proxy.
        environ = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
        if name == "kube-apiserver":
            environ["GOGC"] = "200"  # a tenth less work for a fifth more memory
        self.workspace.server(name).start([self.binaries[name], *arguments], self.folder, environ)

    def launch_kubelet(self, nodes: object) -> None:
        write_private(self.folder / kubelet.NODES_FILE, json.dumps(nodes))
        command = [sys.executable, "-m", kubelet.__name__, self.workspace.kubeconfig]
        # It trusts one authority. aiohttp would spend half its import reading all the others.
        environ = os.environ | {"SSL_CERT_FILE": os.devnull}
        self.workspace.server("kubelet").start(command, self.folder, environ)

    def watching(self, *names: str) -> AbstractAsyncContextManager[object]:
        """A block that fails at once, with the server's last lines, if one of these dies."""
        return background(
            *(partial(self.workspace.server(name).fail_on_exit, Breakage) for name in names)
        )

    async def seed_store(self) -> None:
        """Give a new cluster its store, making the template first if the cache has none."""
        store = self.folder / flags.STORE
        cached = template.location([self.binaries["etcd"], self.binaries["kube-apiserver"]])
        if store.exists() or template.restore(cached, store):
            return
        async with locks.hold(cached.parent):
            if not template.restore(cached, store):
                await self.start_api([], "/readyz")
                await stop(self.workspace.server("kube-apiserver").folder)
                await stop(self.workspace.server("etcd").folder, grace_seconds=10)
                template.save(store, cached)
                shutil.rmtree(self.workspace.servers)

    async def start_api(self, extra_flags: Sequence[str], health: str = USABLE) -> None:
        await self._start_etcd()
        port_file = self.folder / "port"
        # Its last port keeps kubeconfigs valid that the user has loaded elsewhere.
        last = port_file.read_text() if port_file.exists() else ""
        port = int(last) if last.isdecimal() and ports.is_free(int(last)) else ports.free_port()
        for attempts_left in reversed(range(PORT_ATTEMPTS)):
            try:
                await self._start_api_server(port, extra_flags, health)
                break
            except Breakage as error:
                if not (attempts_left and "address already in use" in error.message):
                    raise
                port = ports.free_port()
        write_private(port_file, str(port))

    async def _start_etcd(self) -> None:
        socket = self.folder / flags.ETCD_SOCKET
        socket.unlink(missing_ok=True)
        self.launch("etcd", flags.etcd())
        from devenv.providers.embedded import credentials  # slow to import: let etcd boot meanwhile

        credentials.ensure(self.folder / "pki")
        # An API server that finds no socket waits a whole second before it looks again.
        async with self.watching("etcd"):
            with anyio.move_on_after(START_SECONDS):
                while not socket.exists():
                    await anyio.sleep(0.005)

    async def _start_api_server(self, port: int, extra_flags: Sequence[str], health: str) -> None:
        from devenv.providers.embedded import credentials

        write_private(self.folder / flags.EGRESS_FILE, json.dumps(flags.EGRESS))
        self.launch("kube-apiserver", [*flags.api_server(port), *extra_flags])
        self.on_api_launch()
        kubeconfig = credentials.kubeconfig(self.folder / "pki", self.workspace.name, port)
        write_private(self.workspace.kubeconfig, kubeconfig)
        async with (
            self.watching("etcd", "kube-apiserver"),
            connect(self.workspace.kubeconfig) as client,
        ):
            await wait_answers(client, health, START_SECONDS)
