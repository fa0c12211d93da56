"""Where the API server's calls to pods, Services and nodes arrive.

A node's API is the simulated kubelet's. A Service with a stand-in's endpoint leads to loopback.
Any other call is for a simulated pod, and is refused at once.
"""

import ipaddress
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import ByteStream, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream

from devenv.errors import DevenvError
from devenv.host.streams import BROKEN, splice
from devenv.kube import endpoints
from devenv.kube.client import Client
from devenv.kube.objects import dig, namespace_of
from devenv.kube.resources import SERVICES
from devenv.providers.embedded.kubelet import API_PORT, API_SOCKET, EGRESS_SOCKET
from devenv.providers.embedded.kubelet.nodes import ADDRESSES

# The API server quotes the status line in its own error, where the user sees it.
REFUSAL = (
    b"HTTP/1.1 503 the pod is simulated on the embedded provider, so nothing answers:"
    b" run its program as a process with standsInFor, give its component `unserved: skip`,"
    b" or use --provider kind\r\nContent-Length: 0\r\n\r\n"
)
ACCEPTANCE = b"HTTP/1.1 200 OK\r\n\r\n"


async def serve(client: Client, *, task_status: TaskStatus[None]) -> None:
    async with await anyio.create_unix_listener(EGRESS_SOCKET) as listener:
        task_status.started()
        await listener.serve(partial(_tunnel, client))


async def _tunnel(client: Client, caller: ByteStream) -> None:
    async with caller:
        with suppress(*BROKEN, anyio.IncompleteRead, anyio.DelimiterNotFound, DevenvError):
            head = await BufferedByteReceiveStream(caller).receive_until(b"\r\n\r\n", 65536)
            host, _, port = head.split()[1].decode().rpartition(":")  # CONNECT HOST:PORT
            if not (callee := await _dial(client, host, port)):
                await caller.send(REFUSAL)
                return
            async with callee:
                await caller.send(ACCEPTANCE)
                await splice(caller, callee)


async def _dial(client: Client, host: str, port: str) -> ByteStream | None:
    with suppress(ValueError):
        if port == str(API_PORT) and ipaddress.ip_address(host) in ADDRESSES:
            return await anyio.connect_unix(API_SOCKET)
    for each in await client.items(endpoints.SLICES, labels=endpoints.ON_HOST):
        service = await client.get(SERVICES, endpoints.service_of(each), namespace_of(each))
        if service and dig(service, "spec", "clusterIP") == host:
            names = [p.get("name", "") for p in service["spec"]["ports"] if str(p["port"]) == port]
            for target in (p for p in each.get("ports") or [] if p["name"] in names):
                return await anyio.connect_tcp("127.0.0.1", target["port"])
    return None
