"""Sending a command's outcome by Kubernetes' streaming protocols, over WebSocket or SPDY."""

import asyncio
import base64
import json
from contextlib import suppress
from typing import NamedTuple

import anyio
from aiohttp import web

from devenv.kube.objects import Obj
from devenv.providers.embedded.kubelet import spdy

V4 = "v4.channel.k8s.io"  # the first that tells the exit code
WEBSOCKET_PROTOCOLS = (
    *("v5.channel.k8s.io", V4, "v4.base64.channel.k8s.io"),
    *("channel.k8s.io", "base64.channel.k8s.io"),
)
CHANNELS = {"stdout": 1, "stderr": 2, "error": 3}
QUIET_SECONDS = 1  # after which input that stays open, as a terminal's does, is not waited for
PATIENCE_SECONDS = 30  # for the client to open its streams, and to hang up


class Outcome(NamedTuple):
    stdout: str
    stderr: str
    status: Obj

    @classmethod
    def of_exit(cls, code: int, stdout: str, stderr: str) -> "Outcome":
        failure = {
            "status": "Failure",
            "reason": "NonZeroExitCode",
            "message": f"command terminated with non-zero exit code: exit status {code}",
            "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
        }
        return cls(stdout, stderr, failure if code else {"status": "Success"})

    @classmethod
    def of_error(cls, message: str) -> "Outcome":
        """Of a command that could not be started."""
        return cls("", "", {"status": "Failure", "reason": "InternalError", "message": message})


async def send(request: web.Request, outcome: Outcome) -> web.StreamResponse:
    has_terminal = request.query.get("tty") == "1"
    texts = {}
    if request.query.get("output") == "1":
        texts["stdout"] = outcome.stdout + (outcome.stderr if has_terminal else "")
    if request.query.get("error") == "1" and not has_terminal:
        texts["stderr"] = outcome.stderr
    texts["error"] = json.dumps({"metadata": {}, **outcome.status})
    if request.headers.get("Upgrade", "").lower() == "websocket":
        return await _by_websocket(request, texts, outcome)
    return await _by_spdy(request, texts, (request.query.get("input") == "1") + has_terminal)


async def _by_websocket(
    request: web.Request, texts: dict[str, str], outcome: Outcome
) -> web.StreamResponse:
    socket = web.WebSocketResponse(protocols=WEBSOCKET_PROTOCOLS, compress=False, max_msg_size=0)
    await socket.prepare(request)
    protocol = socket.ws_protocol or ""
    if not protocol.startswith("v"):
        texts["error"] = outcome.status.get("message", "")
    # Clients take an empty message on the first channel for the sign that the command has begun.
    for name, text in [(next(iter(texts)), ""), *(each for each in texts.items() if each[1])]:
        if "base64" in protocol:
            await socket.send_str(f"{CHANNELS[name]}{base64.b64encode(text.encode()).decode()}")
        else:
            await socket.send_bytes(bytes([CHANNELS[name]]) + text.encode())
    await socket.close()
    return socket


async def _by_spdy(request: web.Request, texts: dict[str, str], inputs: int) -> web.StreamResponse:
    offered = ",".join(request.headers.getall("X-Stream-Protocol-Version", ()))
    if V4 not in offered or not (transport := request.transport):
        raise web.HTTPForbidden(text=f"unable to upgrade: the server speaks {V4}")
    # aiohttp upgrades to WebSocket alone, so the connection is taken from it for the while.
    reader, http = asyncio.StreamReader(), transport.get_protocol()
    transport.set_protocol(protocol := asyncio.StreamReaderProtocol(reader))
    protocol.connection_made(transport)
    transport.write(
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
        b"X-Stream-Protocol-Version: %b\r\n\r\n" % V4.encode()
    )
    connection = spdy.Connection(reader, transport)
    with anyio.move_on_after(PATIENCE_SECONDS), suppress(EOFError, OSError):
        streams = [await connection.accept() for _ in range(len(texts) + inputs)]
        # Input that is still on its way would reset the connection, and cut the output short.
        for stream in (each for each, headers in streams if headers["streamtype"] == "stdin"):
            await connection.drain(stream, QUIET_SECONDS)
        for stream, headers in reversed(streams):
            connection.finish(stream, texts.get(headers["streamtype"], "").encode())
        await connection.accept()  # which reads on, until the client hangs up
    transport.abort()
    http.connection_lost(None)
    return web.Response()
