"""As much of a SPDY/3.1 server as `exec` takes: accept streams, write to them, and end them."""

import asyncio
import struct
import zlib

CONTROL = 0x8003  # the control bit, and version 3
SYN_STREAM, SYN_REPLY, PING = 1, 2, 6
FIN = 1
CHUNK_BYTES = 32 * 1024

# Headers are compressed with this dictionary, which section 2.6.10.1 of the protocol fixes.
_WORDS = (
    "options|head|post|put|delete|trace|accept|accept-charset|accept-encoding|accept-language|"
    "accept-ranges|age|allow|authorization|cache-control|connection|content-base|content-encoding|"
    "content-language|content-length|content-location|content-md5|content-range|content-type|date|"
    "etag|expect|expires|from|host|if-match|if-modified-since|if-none-match|if-range|"
    "if-unmodified-since|last-modified|location|max-forwards|pragma|proxy-authenticate|"
    "proxy-authorization|range|referer|retry-after|server|te|trailer|transfer-encoding|upgrade|"
    "user-agent|vary|via|warning|www-authenticate|method|get|status|200 OK|version|HTTP/1.1|url|"
    "public|set-cookie|keep-alive|origin"
)
DICTIONARY = b"".join(len(word).to_bytes(4) + word.encode() for word in _WORDS.split("|")) + (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request"
    b"401 Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented"
    b"503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 "
    b"Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,"
    b"application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age="
    b"gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class Connection:
    def __init__(self, reader: asyncio.StreamReader, transport: asyncio.WriteTransport) -> None:
        self._reader = reader
        self._transport = transport
        self._ended: set[int] = set()
        self._inflater = zlib.decompressobj(zdict=DICTIONARY)
        self._deflater = zlib.compressobj(zdict=DICTIONARY)

    async def accept(self) -> tuple[int, dict[str, str]]:
        """The next stream's id and headers. Data is discarded. Raises EOFError at the end."""
        while not (stream := await self._read_frame()):
            pass
        return stream

    async def drain(self, stream: int, quiet_seconds: float) -> None:
        """Read a stream to its end, or until the client has no more to say for now."""
        while stream not in self._ended:
            try:
                await self._read_frame(quiet_seconds)
            except TimeoutError:
                return

    async def _read_frame(self, seconds: float | None = None) -> tuple[int, dict[str, str]] | None:
        header = await asyncio.wait_for(self._reader.readexactly(8), seconds)
        start, kind, flags_and_size = struct.unpack("!HHI", header)
        body = await self._reader.readexactly(flags_and_size & 0xFFFFFF)
        if (start, kind) == (CONTROL, PING):
            self._send_control(PING, body)
        elif (start, kind) == (CONTROL, SYN_STREAM):
            no_headers = self._deflater.compress(bytes(4))
            no_headers += self._deflater.flush(zlib.Z_SYNC_FLUSH)
            self._send_control(SYN_REPLY, body[:4] + no_headers)
            return int.from_bytes(body[:4]), _headers(self._inflater.decompress(body[10:]))
        elif start != CONTROL and flags_and_size >> 24 & FIN:
            self._ended.add(int.from_bytes(header[:4]))
        return None

    def finish(self, stream: int, data: bytes) -> None:
        """Send all that a stream has to say."""
        for offset in range(0, len(data), CHUNK_BYTES):
            chunk = data[offset : offset + CHUNK_BYTES]
            self._transport.write(struct.pack("!II", stream, len(chunk)) + chunk)
        self._transport.write(struct.pack("!II", stream, FIN << 24))

    def _send_control(self, kind: int, body: bytes) -> None:
        self._transport.write(struct.pack("!HHI", CONTROL, kind, len(body)) + body)


def _headers(block: bytes) -> dict[str, str]:
    texts, offset = [], 4  # past their count
    while offset < len(block):
        end = offset + 4 + int.from_bytes(block[offset : offset + 4])
        texts.append(block[offset + 4 : end].decode())
        offset = end
    return dict(zip(texts[::2], texts[1::2], strict=True))
