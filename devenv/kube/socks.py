"""Connections through a SOCKS proxy, which aiohttp cannot make by itself."""

from typing import Any

import aiohttp
import aiohttp_socks

FAILURES = (
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyTimeoutError,
    OSError,
    EOFError,
)


class Connector(aiohttp_socks.ProxyConnector):
    """Its failures are aiohttp's own, which callers expect."""

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        try:
            return await super().connect(*arguments, **options)
        except FAILURES as error:
            raise aiohttp.ClientConnectionError(f"through the SOCKS proxy: {error}") from error


def connector(url: str) -> aiohttp.TCPConnector:
    """As in kubectl, it is the proxy that looks up the server's name."""
    return Connector.from_url(url.replace("socks5h:", "socks5:", 1), rdns=True, limit=0)
