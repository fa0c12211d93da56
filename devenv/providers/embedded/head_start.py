"""Starting the controller manager along with the API server, and not a second after it.

The manager begins by asking for /healthz, which fails until two hooks have slept for a second,
although the store holds all that they would make (see `template`). So it is started first, its one
question is accepted on the API server's port, and answered once the API is usable.
"""

import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import anyio
import anyio.to_thread

from devenv.host.daemons import Daemon
from devenv.host.stopping import stop

ASKING_SECONDS = 3
HOLDING_SECONDS = 25  # the manager gives a request 32
HEALTHY = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"


class HeadStart:
    def __init__(self, manager: Daemon, launch: Callable[[], None], pki: Path) -> None:
        self._manager = manager
        self._launch = launch
        self._pki = pki
        self._held: ssl.SSLSocket | None = None
        self._launched: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._drop()

    async def hold(self, port: int) -> None:
        """Returns with the port free again. Only the first port that is tried gets a head start."""
        self._drop()
        if self._launched is None:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)) as listener:
                self._launched = time.monotonic()
                self._launch()
                self._held = await anyio.to_thread.run_sync(self._accept, listener)

    async def release(self) -> bool:
        """Let the manager go on. If anything went otherwise than planned, stop it and say so."""
        if self._held and self._launched and time.monotonic() < self._launched + HOLDING_SECONDS:
            with suppress(OSError):
                request = self._held.recv(4096)
                if request.startswith(b"GET /healthz") and b"kube-controller-manager/" in request:
                    self._held.sendall(HEALTHY)
                    return True
        await stop(self._manager.folder)
        return False

    def _accept(self, listener: socket.socket) -> ssl.SSLSocket:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._pki / "server.crt", self._pki / "server.key")
        listener.settimeout(ASKING_SECONDS)
        caller, _ = listener.accept()
        caller.settimeout(ASKING_SECONDS)
        return tls.wrap_socket(caller, server_side=True)

    def _drop(self) -> None:
        if self._held:
            self._held.close()
        self._held = None
