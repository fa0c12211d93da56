"""Asking whether a process is ready."""

import http.client
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
import psutil

from devenv.environment.stand_in.pod import Pod
from devenv.errors import Failure
from devenv.host.daemons import Daemon
from devenv.host.stopping import marked
from devenv.kube.matching import search
from devenv.kube.objects import Obj
from devenv.spec.environment import Ready

HTTP_SECONDS = 5
PAUSE_SECONDS = 0.02
IDLE_SECONDS = 0.2
IDLE_SHARE = 0.1  # of one processor
Connect = Callable[[int], socket.socket]  # to a port of the process


@dataclass(frozen=True)
class Probe:
    port: int = 0  # the process's own; none if the URL is on another host
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    log: str = ""

    @classmethod
    def of(cls, ready: Ready) -> "Probe":
        if not ready.http:
            return cls(ready.tcp or 0, log=ready.log or "")
        url = urlsplit(ready.http)
        is_local = url.hostname in ("127.0.0.1", "localhost")
        return cls(url.port or 0 if is_local else 0, ready.http)

    @classmethod
    def of_pod(cls, pod: Pod) -> "Probe | None":
        way: Obj = next(filter(None, map(pod.probe.get, ("httpGet", "tcpSocket", "grpc"))), {})
        if not (port := pod.port(way.get("port"))):
            return None
        if "httpGet" not in pod.probe:
            return cls(port)
        url = f"{way['scheme'].lower()}://127.0.0.1:{port}/{way.get('path', '').removeprefix('/')}"
        return cls(port, url, {each["name"]: each["value"] for each in way.get("httpHeaders", [])})

    async def problem(self, daemon: Daemon, connect: Connect) -> str | None:
        """Why it is not ready, or None if it is."""
        if self.log:
            is_logged = search(self.log, daemon.latest_output(), by_line=True) is not None
            return None if is_logged else f"its output does not match {self.log!r}"
        try:
            return await anyio.to_thread.run_sync(self._ask, connect, abandon_on_cancel=True)
        except (OSError, http.client.HTTPException):
            return (
                f"{self.url} does not answer"
                if self.url
                else f"nothing listens on port {self.port}"
            )

    def _ask(self, connect: Connect) -> str | None:
        """As a kubelet's probe: 200 to 399 succeed, and certificates are not checked."""
        if not self.url:
            connect(self.port).close()
            return None
        url = urlsplit(self.url)
        port = url.port or (443 if url.scheme == "https" else 80)
        with closing(http.client.HTTPConnection(url.hostname or "", port, HTTP_SECONDS)) as server:
            try:
                server.sock = connect(self.port) if self.port else None
            except ConnectionRefusedError:
                if url.hostname != "localhost":  # which may be ::1
                    raise
            if not server.sock:
                server.connect()
            server.sock.settimeout(HTTP_SECONDS)
            if url.scheme == "https":
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
                server.sock = context.wrap_socket(server.sock, server_hostname=url.hostname)
            server.request("GET", url._replace(scheme="", netloc="").geturl(), headers=self.headers)
            status = server.getresponse().status
        return None if status < 400 else f"{self.url} answers {status}"


async def wait_ready(daemon: Daemon, probe: Probe, connect: Connect, seconds: float) -> None:
    last_seen: str | None = "its probe got no answer"
    with anyio.move_on_after(seconds):
        while last_seen := await probe.problem(daemon, connect):
            await anyio.sleep(PAUSE_SECONDS)
    if last_seen:
        raise Failure(f"{daemon.name} was not ready after {seconds:g} s: {last_seen}.")


async def wait_started(daemon: Daemon, has_called: Callable[[], bool], seconds: float) -> None:
    """With no probe: until it idles or calls the API server. Till then it may be compiling."""
    with anyio.move_on_after(seconds):
        while True:
            began, (before, _) = time.monotonic(), _work_of(daemon)
            await anyio.sleep(IDLE_SECONDS)
            after, wants_more = _work_of(daemon)
            is_busy = wants_more or abs(after - before) > IDLE_SHARE * (time.monotonic() - began)
            if has_called() or not is_busy:
                return


def _work_of(daemon: Daemon) -> tuple[float, bool]:
    """The processor time of all its processes, and whether one is waiting for more."""
    seconds, wants_more = 0.0, False
    for process in marked([daemon.folder]):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
            wants_more |= process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
    return seconds, wants_more
