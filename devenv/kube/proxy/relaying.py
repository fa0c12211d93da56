"""Moving one request to the API server and its reply back, unchanged."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.http import StreamWriter
from multidict import CIMultiDict
from yarl import URL

from devenv.kube.credentials import Credentials
from devenv.kube.proxy.access import Access

HEADER_BYTES = 2**20  # as Go's servers allow
WHOLE_BODY_BYTES = 4 * 2**20  # the API server takes 3 MiB; more is on its way to a pod
# They describe one hop, or a body's form on it.
NOT_FORWARDED = {
    *("connection", "expect", "host", "keep-alive", "proxy-authorization", "te", "trailer"),
    *("accept-encoding", "content-encoding", "content-length", "transfer-encoding"),
}

Body = bytes | AsyncIterator[bytes]
Send = Callable[[bytes], Awaitable[None]]
# Takes what the server sends to the client.
Pump = Callable[[AsyncIterable[bytes], Send], Awaitable[None]]


def runner(handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> web.ServerRunner:
    server = web.Server(
        handle,
        handler_cancellation=True,  # a watch ends with its client
        access_log=None,
        max_line_size=HEADER_BYTES,
        max_field_size=HEADER_BYTES,
    )
    return web.ServerRunner(server, shutdown_timeout=0.01)


def hang_up(incoming: web.BaseRequest) -> web.Response:
    if incoming.transport:
        incoming.transport.abort()
    return web.Response(status=502)  # it is never sent


def forwarded(headers: Mapping[str, str]) -> CIMultiDict[str]:
    kept = CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in NOT_FORWARDED)
    if "Upgrade" in kept:
        kept["Connection"] = "Upgrade"
    return kept


async def read_body(incoming: web.BaseRequest) -> Body:
    if incoming.headers.get("Expect", "").lower() == "100-continue":
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    begun = bytearray()

    async def whole() -> AsyncIterator[bytes]:
        yield bytes(begun)
        async for chunk in incoming.content.iter_any():
            yield chunk

    while chunk := await incoming.content.readany():
        begun += chunk
        if len(begun) > WHOLE_BODY_BYTES:
            return whole()
    return bytes(begun)


class Sender:
    """The connections to the server."""

    def __init__(self) -> None:
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}  # by SOCKS proxy

    async def send(
        self, access: Access, method: str, target: URL, headers: CIMultiDict[str], body: Body = b""
    ) -> aiohttp.ClientResponse:
        if not access.is_own(headers.get("Authorization", "")):
            return await self._send_as(await access.anonymous(), method, target, headers, body)
        del headers["Authorization"]
        login = await access.own()
        reply = await self._send_as(login, method, target, headers, body)
        if reply.status == 401 and isinstance(body, bytes):  # what a plugin issued expires
            reply.release()
            return await self._send_as(await access.own(login), method, target, headers, body)
        return reply

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def _send_as(
        self, login: Credentials, method: str, target: URL, headers: CIMultiDict[str], body: Body
    ) -> aiohttp.ClientResponse:
        if login.socks_proxy not in self._sessions:
            self._sessions[login.socks_proxy] = aiohttp.ClientSession(
                connector=login.connector(),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
                timeout=aiohttp.ClientTimeout(sock_connect=10),
                max_field_size=HEADER_BYTES,
                max_headers=10_000,  # each warning is one
            )
        sent = headers.copy()
        # Whom to impersonate is for the process to say.
        sent.extend(each for each in login.headers if not each[0].startswith("Impersonate-"))
        return await self._sessions[login.socks_proxy].request(
            method,
            URL(login.server + target.raw_path_qs, encoded=True),
            headers=sent,
            data=body or None,
            allow_redirects=False,
            ssl=login.tls,
            server_hostname=login.server_name,
            proxy=login.proxy,
        )


async def copy(source: AsyncIterable[bytes], sink: Send) -> None:
    async for chunk in source:
        await sink(chunk)


async def stream(
    incoming: web.BaseRequest, reply: aiohttp.ClientResponse, pump: Pump = copy
) -> web.StreamResponse:
    """Pass a reply on as it arrives. After an upgrade, bytes go both ways until one end closes."""
    response = web.StreamResponse(status=reply.status, headers=forwarded(reply.headers))
    if reply.status != 101:
        await response.prepare(incoming)
        await pump(reply.content.iter_any(), response.write)
        return response
    assert reply.connection and reply.connection.protocol is not None
    client, server = _Upgraded(incoming.protocol), _Upgraded(reply.connection.protocol)
    reply.connection.protocol.set_parser(server, None)
    incoming.protocol.set_parser(client)  # type: ignore[arg-type]
    response.force_close()
    await response.prepare(incoming)
    await response.write(b"")  # sends the headers
    upward = asyncio.create_task(client.copy_to(server))
    try:
        await pump(server, client.send)
    finally:
        upward.cancel()
    return response


class _Upgraded:
    """A connection that no longer speaks HTTP. It takes the place of aiohttp's WebSocket parser."""

    def __init__(self, protocol: Any) -> None:
        self._received = asyncio.StreamReader()
        self._received.set_transport(protocol.transport)  # which it pauses when it is full
        self.send: Send = StreamWriter(protocol, asyncio.get_running_loop()).write

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._received.read(2**16):
            yield chunk

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._received.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self._received.feed_eof()

    async def copy_to(self, other: "_Upgraded") -> None:
        with suppress(OSError, aiohttp.ClientError):  # the other direction ends too, and reports
            await copy(self, other.send)
