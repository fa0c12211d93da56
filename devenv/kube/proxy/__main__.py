"""`python -m devenv.kube.proxy FOLDER`: serve the routes, and take orders.

PUT    /routes/NAME           open or refresh a route to {"upstream": KUBECONFIG}; gives its port
DELETE /routes/NAME           close it
GET    /routes/NAME/crashes   a line for each crash; when its reader goes, so do the faults
DELETE /routes/NAME/crashes   the process has been killed
POST   /routes/NAME/faults    arm a fault
DELETE /routes/NAME/faults    heal
GET    /routes/NAME/faults    how each has fared, healed or not
"""

import asyncio
import hmac
import json
import logging
import secrets
import shutil
import socket
import sys
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from devenv.host import ports
from devenv.host.folders import write_private
from devenv.kube.proxy import AUTHORITY_FILE, CONTROL_FILE, HOST, relaying, route_folder
from devenv.kube.proxy.access import Access, server_context
from devenv.kube.proxy.faults import Armed
from devenv.kube.proxy.journal import Writer
from devenv.kube.proxy.route import Route
from devenv.kube.redaction import Remembered

ROUTE_FILE = "route.json"


class Listener(NamedTuple):
    route: Route
    port: int
    runner: web.ServerRunner


class Proxy:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._token = secrets.token_urlsafe()
        self._tls = server_context(folder)
        self._journal = Writer(folder)
        self._secrets = Remembered(folder.parent)
        self._sender = relaying.Sender()
        self._listeners: dict[str, Listener] = {}

    async def serve(self) -> None:
        # After a restart, the processes that still run find it where it was.
        for file in self._folder.glob(f"routes/*/{ROUTE_FILE}"):
            stored = json.loads(file.read_text())
            access = Access(file.parent, Path(stored["upstream"]), stored["secret"])
            await self._listen(file.parent.name, access, stored["port"])
        orders = web.Application(middlewares=[self._authenticate])
        orders.router.add_put("/routes/{name}", self._open)
        orders.router.add_delete("/routes/{name}", self._close)
        orders.router.add_get("/routes/{name}/crashes", self._tell_crashes)
        orders.router.add_delete("/routes/{name}/crashes", self._note_killed)
        orders.router.add_post("/routes/{name}/faults", self._arm)
        orders.router.add_delete("/routes/{name}/faults", self._heal)
        orders.router.add_get("/routes/{name}/faults", self._report)
        runner = web.AppRunner(orders, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, HOST, 0).start()
        control = {"port": runner.addresses[0][1], "token": self._token}
        write_private(self._folder / CONTROL_FILE, json.dumps(control))
        await asyncio.Event().wait()

    @web.middleware
    async def _authenticate(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._token.encode()):
            raise web.HTTPUnauthorized
        return await handler(request)

    async def _listen(self, name: str, access: Access, port: int = 0) -> None:
        route = Route(name, access, self._sender, self._journal, self._secrets)
        runner = relaying.runner(route.handle)
        await runner.setup()
        port = port if port and ports.is_free(port) else ports.free_port()
        listening = socket.create_server((HOST, port))
        self._listeners[name] = Listener(route, port, runner)
        await web.SockSite(runner, listening, ssl_context=self._tls, backlog=1024).start()

    async def _open(self, order: web.Request) -> web.Response:
        name, upstream = order.match_info["name"], (await order.json())["upstream"]
        folder, known = route_folder(self._folder, name), self._listeners.get(name)
        secret = known.route.access.secret if known else secrets.token_urlsafe()
        access = Access(folder, Path(upstream), secret)
        if not known:
            await self._listen(name, access)
        route, port, _ = self._listeners[name]
        access.write_files(port, (self._folder / AUTHORITY_FILE).read_bytes())
        route.access = access
        stored = {"upstream": upstream, "secret": secret, "port": port}
        write_private(folder / ROUTE_FILE, json.dumps(stored))
        return web.json_response({"port": port})

    async def _close(self, order: web.Request) -> web.Response:
        if listener := self._listeners.pop(order.match_info["name"], None):
            await listener.runner.cleanup()
            shutil.rmtree(listener.route.access.folder, ignore_errors=True)
        return web.json_response({})

    def _route(self, order: web.Request) -> Route:
        if not (listener := self._listeners.get(order.match_info["name"])):
            raise web.HTTPNotFound(text="it has no route to that process")
        return listener.route

    async def _tell_crashes(self, order: web.Request) -> web.StreamResponse:
        route, lines = self._route(order), web.StreamResponse()
        route.history.clear()
        try:
            await lines.prepare(order)
            while True:
                await route.crashed.wait()
                killed = route.killed
                await lines.write(b"crash\n")
                await killed.wait()
        finally:
            route.heal()
            route.history.clear()
            route.note_killed()

    async def _note_killed(self, order: web.Request) -> web.Response:
        self._route(order).note_killed()
        return web.json_response({})

    async def _arm(self, order: web.Request) -> web.Response:
        self._route(order).arm(Armed(**await order.json()))
        return web.json_response({})

    async def _heal(self, order: web.Request) -> web.Response:
        self._route(order).heal()
        return web.json_response({})

    async def _report(self, order: web.Request) -> web.Response:
        route = self._route(order)
        armed = [*map(asdict, route.history)]
        return web.json_response({"faults": armed, "crashed": route.crashed.is_set()})


def _quotes_no_request(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def main(folder: Path) -> None:
    await Proxy(folder).serve()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("aiohttp.server").addFilter(_quotes_no_request)
    asyncio.run(main(Path(sys.argv[1])))
