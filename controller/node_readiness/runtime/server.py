"""Serving HTTP."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web


class Address(NamedTuple):
    host: str | None  # None is every interface
    port: int


@asynccontextmanager
async def serving(
    address: Address, routes: list[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    application = web.Application(client_max_size=8 << 20)  # a review holds an object twice
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, *address, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def load_certificate(folder: Path) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    except OSError as error:
        raise OSError(f"cannot load tls.crt and tls.key from {folder}: {error}") from error
    return tls
