"""Starting an environment's proxy, and calling its control API."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import aiohttp
import anyio

from devenv import __version__
from devenv.errors import Breakage
from devenv.host import locks
from devenv.host.daemons import Daemon
from devenv.host.digests import digest, digest_files
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube import proxy
from devenv.kube.objects import Obj

ANSWER_SECONDS = 30
CURE = "`devenv up` starts it again."


@dataclass(frozen=True)
class Access:
    """What a process needs to reach the API server through the proxy."""

    host: str
    port: int
    authority: Path
    kubeconfig: Path


def start(workspace: Workspace) -> None:
    """Unless it runs. It returns at once, so that the proxy boots while the cluster does."""
    if not (server := workspace.proxy).is_running():
        (server.folder / proxy.CONTROL_FILE).unlink(missing_ok=True)
        command = [sys.executable, "-m", proxy.__name__, server.folder]
        server.start(command, server.folder, workspace.environ())
        server.remember(_version())


@cache
def _version() -> str:
    """Of the proxy's code, which in a checkout changes under the same number."""
    return digest(__version__, digest_files([Path(proxy.__file__).parent]))


async def _start_this_version(workspace: Workspace) -> None:
    """Another's proxy may have another API. The new one keeps its ports and credentials."""
    server = workspace.proxy
    async with locks.hold(workspace.folder / "proxy-lock"):  # processes start side by side
        if server.is_running() and server.inputs != _version():
            await stop(server.folder)
        start(workspace)


async def route(workspace: Workspace, component: str, upstream: Path) -> Access:
    """Lead a process to the server of a kubeconfig, as its user. The result stays the same."""
    await _start_this_version(workspace)
    opened = await request(workspace, "PUT", component, {"upstream": str(upstream.absolute())})
    folder = proxy.route_folder(workspace.proxy.folder, component)
    files = folder / proxy.AUTHORITY_FILE, folder / proxy.KUBECONFIG_FILE
    return Access(proxy.HOST, opened["port"], *files)


async def close_route(workspace: Workspace, component: str) -> None:
    if proxy.route_folder(workspace.proxy.folder, component).exists():
        await _start_this_version(workspace)
        await request(workspace, "DELETE", component)


async def request(workspace: Workspace, method: str, path: str, body: Obj | None = None) -> Obj:
    """One of those that `devenv.kube.proxy.__main__` lists."""
    async with requesting(workspace, method, path, body) as answer:
        return dict(await answer.json())


@asynccontextmanager
async def requesting(
    workspace: Workspace, method: str, path: str, body: Obj | None = None
) -> AsyncIterator[aiohttp.ClientResponse]:
    server = workspace.proxy
    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
            with anyio.fail_after(ANSWER_SECONDS):
                control = await _control(server)
                url = f"http://{proxy.HOST}:{control['port']}/routes/{path}"
                headers = {"Authorization": control["token"]}
                answer = await session.request(method, url, json=body, headers=headers)
            async with answer:
                if not answer.ok:
                    refusal = f"{await answer.text()}\n{server.tail()}".strip()
                    raise Breakage(f"the proxy refused {method} {path}: {refusal}", CURE)
                yield answer
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Breakage(f"the proxy does not answer. Its log is {server.log}.", CURE) from error


async def _control(server: Daemon) -> Obj:
    file = server.folder / proxy.CONTROL_FILE
    while server.is_running():
        if file.exists():
            return dict(json.loads(file.read_text()))
        await anyio.sleep(0.01)  # it boots, and has nothing to wait on yet
    raise Breakage(server.exit_report(), CURE)
