"""Starting the servers of one control plane, each when the last is ready for it."""

import json
import mmap
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from devenv.concurrency import background
from devenv.errors import Breakage
from devenv.host import locks, ports, toolchain
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import Client, connect
from devenv.kube.resources import NODES, USABLE
from devenv.providers.embedded import flags, kubelet, template
from devenv.providers.embedded.head_start import HeadStart
from devenv.providers.readiness import wait_answers

BINARIES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
SERVERS = (*BINARIES, "kubelet")
CLIENTS = SERVERS[2:]
MANAGER = "kube-controller-manager"
START_SECONDS = 90
PORT_ATTEMPTS = 5


def etcd_version_of(store: Path) -> str:
    """The minor version that an etcd recorded there. Empty if there is no store yet."""
    with (
        suppress(FileNotFoundError, ValueError),
        (store / "member/snap/db").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as database,
    ):
        # The key and its value lie side by side. Pages that were freed may hold older ones.
        return max(each[1] for each in re.finditer(rb"clusterVersion(3\.\d)\.0", database)).decode()
    return ""


def relaunch(workspace: Workspace, folder: Path, name: str) -> None:
    """A server that has been stopped, as it was last launched."""
    _launch(workspace, folder, name, json.loads((folder / f"{name}.command").read_bytes()))


def _launch(workspace: Workspace, folder: Path, name: str, command: list[str]) -> None:
    # The servers would read options from ETCD_* and KUBE_*, and must reach no proxy.
    environ = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    if name == "kube-apiserver":
        environ["GOGC"] = "200"  # a tenth less work for a fifth more memory
    if name == "kubelet":
        # It trusts one authority. aiohttp would spend half its import reading all the others.
        environ = os.environ | {"SSL_CERT_FILE": os.devnull}
    write_private(folder / f"{name}.command", json.dumps(command))
    workspace.server(name).start(command, folder, environ)


def on_node(node: str, path: str) -> str:
    return f"{NODES.path(node, subresource='proxy')}/{path}"


async def wait_kubelet(client: Client, node: str) -> None:
    await wait_answers(client, on_node(node, "healthz"), START_SECONDS)


@dataclass(frozen=True)
class Servers:
    workspace: Workspace
    folder: Path
    binaries: dict[str, Path]
    on_api_launch: Callable[[], None] = lambda: None

    def launch(self, name: str, arguments: Sequence[str]) -> None:
        command = [str(self.binaries[name]), *flags.last_of_each(arguments)]
        _launch(self.workspace, self.folder, name, command)

    def launch_kubelet(self, nodes: object) -> None:
        write_private(self.folder / kubelet.NODES_FILE, json.dumps(nodes))
        command = [sys.executable, "-m", kubelet.__name__, flags.kubeconfig_of("kubelet")]
        _launch(self.workspace, self.folder, "kubelet", command)

    def watching(self, *names: str) -> AbstractAsyncContextManager[object]:
        """A block that fails at once, with the server's last lines, if one of these dies."""
        return background(
            *(partial(self.workspace.server(name).fail_on_exit, Breakage) for name in names)
        )

    async def seed_store(self) -> None:
        """Give a new cluster its store, making the template first if the cache has none."""
        store = self.folder / flags.STORE
        cached = template.locations([self.binaries["etcd"], self.binaries["kube-apiserver"]])
        if store.exists() or any(template.restore(each, store) for each in cached):
            return
        async with locks.hold(cached[-1].parent):
            if not template.restore(cached[-1], store):
                await self._fill_store()
                template.save(store, cached[-1])
                shutil.rmtree(self.workspace.servers)

    async def _fill_store(self) -> None:
        # A token, since the server would store an authority that it was told to trust.
        token = secrets.token_hex()
        tokens = write_private(self.folder / "tokens.csv", f"{token},devenv,devenv,system:masters")
        await self.start_api([f"--token-auth-file={tokens.name}"], health="/readyz")
        async with connect(self.workspace.kubeconfig) as client:
            login = ("Authorization", f"Bearer {token}")
            async with self.watching("etcd", "kube-apiserver"):
                await template.add_first_objects(Client(client.transport.with_headers(login)))
        await stop(self.workspace.server("kube-apiserver").folder)
        await stop(self.workspace.server("etcd").folder, grace_seconds=10)
        tokens.unlink()

    async def start_api(
        self,
        extra_flags: Sequence[str],
        *,
        etcd_flags: Sequence[str] = (),
        health: str = USABLE,
        head_start: HeadStart | None = None,
    ) -> None:
        etcd_version = await toolchain.version_of(self.binaries["etcd"])
        await self._start_etcd([*flags.etcd(etcd_version), *etcd_flags])
        port_file = self.folder / "port"
        # Its last port keeps kubeconfigs valid that the user has loaded elsewhere.
        last = port_file.read_text() if port_file.exists() else ""
        port = int(last) if last.isdecimal() and ports.is_free(int(last)) else ports.free_port()
        for attempts_left in reversed(range(PORT_ATTEMPTS)):
            self._write_kubeconfigs(port)
            if head_start:
                await head_start.hold(port)
            try:
                await self._start_api_server(
                    [*flags.api_server(port, etcd_version), *extra_flags], health
                )
                break
            except Breakage as error:
                if not (attempts_left and "address already in use" in error.message):
                    raise
                port = ports.free_port()
        write_private(port_file, str(port))

    async def _start_etcd(self, arguments: Sequence[str]) -> None:
        socket = self.folder / flags.ETCD_SOCKET
        socket.unlink(missing_ok=True)
        self.launch("etcd", arguments)
        from devenv.providers.embedded import credentials  # slow to import: let etcd boot meanwhile

        credentials.ensure(self.folder / "pki")
        # An API server that finds no socket waits a whole second before it looks again.
        async with self.watching("etcd"):
            with anyio.move_on_after(START_SECONDS):
                while not socket.exists():
                    await anyio.sleep(0.005)

    def _write_kubeconfigs(self, port: int) -> None:
        from devenv.providers.embedded import credentials

        files = {server: self.folder / flags.kubeconfig_of(server) for server in CLIENTS}
        for holder, file in {"admin": self.workspace.kubeconfig, **files}.items():
            text = credentials.kubeconfig(self.folder / "pki", self.workspace.name, port, holder)
            write_private(file, text)

    async def _start_api_server(self, arguments: Sequence[str], health: str) -> None:
        write_private(self.folder / flags.EGRESS_FILE, json.dumps(flags.EGRESS))
        self.launch("kube-apiserver", arguments)
        self.on_api_launch()
        async with (
            self.watching("etcd", "kube-apiserver"),
            connect(self.workspace.kubeconfig) as client,
        ):
            await wait_answers(client, health, START_SECONDS)
