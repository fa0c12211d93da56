"""Where the API server's calls to pods, Services and nodes arrive, to be refused at once."""

from contextlib import suppress

import anyio
from anyio.abc import ByteStream, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream

from devenv.providers.embedded.kubelet import EGRESS_SOCKET

# The API server quotes the status line in its own error, where the user sees it.
REFUSAL = (
    b"HTTP/1.1 503 the pod is simulated on the embedded provider, so nothing answers:"
    b" run its program as a process with standsInFor, or use --provider kind\r\n"
    b"Content-Length: 0\r\n\r\n"
)


async def refuse_forever(*, task_status: TaskStatus[None]) -> None:
    async with await anyio.create_unix_listener(EGRESS_SOCKET) as listener:
        task_status.started()
        await listener.serve(_refuse)


async def _refuse(stream: ByteStream) -> None:
    async with stream:
        with suppress(anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound):
            await BufferedByteReceiveStream(stream).receive_until(b"\r\n\r\n", 65536)
            await stream.send(REFUSAL)
