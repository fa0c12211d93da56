"""One process's requests: each is forwarded or meets a fault, and is written down."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterable, Iterable
from functools import partial

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from devenv.errors import DevenvError
from devenv.kube.objects import Obj
from devenv.kube.proxy import denials, faults, relaying, wire
from devenv.kube.proxy.access import Access
from devenv.kube.proxy.faults import Armed
from devenv.kube.proxy.journal import Writer
from devenv.kube.proxy.requests import WRITES, classify, is_set, resource_of, subject
from devenv.kube.redaction import Remembered

log = logging.getLogger(__name__)

# As a server without the feature says it. client-go then lists.
NO_STREAMED_LISTS = (
    'ListOptions.meta.k8s.io "" is invalid: sendInitialEvents: Forbidden: sendInitialEvents is'
    " forbidden for watch unless the WatchList feature gate is enabled"
)


class Route:
    def __init__(
        self,
        name: str,
        access: Access,
        sender: relaying.Sender,
        journal: Writer,
        secrets: Remembered,
    ) -> None:
        self.name = name
        self.access = access
        self.faults: list[Armed] = []
        self.history: list[Armed] = []  # the healed ones too
        self.crashed = asyncio.Event()  # set while the process awaits its SIGKILL
        self.killed = asyncio.Event()
        self._healed = asyncio.Event()
        self._watches: dict[asyncio.Timeout, Obj] = {}
        self._sender = sender
        self._journal = journal
        self._secrets = secrets
        self._denials = denials.Keeper(access.folder)

    def arm(self, fault: Armed) -> None:
        self.faults.append(fault)
        self.history.append(fault)

    def heal(self) -> None:
        for deadline, request in self._watches.items():
            if faults.lasting(self.faults, request, ("skip",)) and not deadline.expired():
                deadline.reschedule(0)
        self.faults = []
        self._healed.set()
        self._healed = asyncio.Event()

    def note_killed(self) -> None:
        self.crashed.clear()
        self.killed.set()
        self.killed = asyncio.Event()

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        request = classify(self.name, incoming.method, incoming.path, incoming.query)
        try:
            body = await relaying.read_body(incoming)
            if self.crashed.is_set():  # a dead process sends nothing
                return await self._hang_up_once_killed(incoming)
            if request["verb"] == "create" and not request["name"] and isinstance(body, bytes):
                request["name"] = wire.identity(body)[0]
            try:
                return await self._serve(incoming, request, body)
            finally:
                if "time" not in request:
                    self._record(request, 0)
        except (aiohttp.ClientError, OSError, DevenvError) as error:
            # The words of other errors may hold the URL's query.
            is_safe = isinstance(error, DevenvError | aiohttp.ClientConnectorError)
            cause = error if is_safe else type(error).__name__
            log.warning("%s: %s: %s", self.name, subject(request), cause)
            return relaying.hang_up(incoming)  # as the server did

    async def _serve(
        self, incoming: web.BaseRequest, request: Obj, body: relaying.Body
    ) -> web.StreamResponse:
        self._hide(request, [body] if isinstance(body, bytes) else [])
        if fault := faults.strike(self.faults, faults.BEFORE_THE_SERVER, request):
            return self._refuse(request, fault, fault.code, **faults.refusal(fault, request))
        # One that is armed while this request is under way is meant for a later one.
        awaiting = self.faults.copy()
        headers = relaying.forwarded(incoming.headers)
        is_looked_into = request["verb"] == "watch" or _is_secret(request)
        if is_looked_into and "cbor" in headers.get("Accept", ""):
            headers["Accept"] = wire.JSON  # `wire` cannot read CBOR
        for fault in faults.lasting(self.faults, request, ("stale",)):
            if is_set(incoming.query, "sendInitialEvents"):
                return self._refuse(request, fault, 422, NO_STREAMED_LISTS)
            if faults.allows_old_data(request, incoming.query, fault.revision) and (
                old := await self._read_old(incoming, request, headers.copy(), fault)
            ):
                return old
        sending = self._sender.send(self.access, incoming.method, incoming.rel_url, headers, body)
        async with await sending as reply:
            return await self._answer(incoming, request, reply, awaiting)

    async def _answer(
        self,
        incoming: web.BaseRequest,
        request: Obj,
        reply: aiohttp.ClientResponse,
        awaiting: list[Armed],
    ) -> web.StreamResponse:
        is_read = reply.status >= 400 or (request["verb"] in WRITES and reply.status != 101)
        is_read &= request["subresource"] != "proxy" or reply.status == 403
        is_read |= _is_secret(request) and request["verb"] != "watch"
        body = await reply.read() if is_read else b""
        self._hide(request, [body])
        request["code"] = reply.status
        if body and reply.status < 300 and request["verb"] in WRITES:
            name, version = wire.identity(body)
            request["name"] = request["name"] or name  # of a generateName
            request |= {"resourceVersion": version} if version else {}
        denial = denials.explain(request, wire.message(body)) if reply.status == 403 else None
        self._denials.note(request, denial)
        request |= {"denied": True} if denial else {}

        unhealed = filter(self.faults.__contains__, awaiting)
        fault = faults.strike(unhealed, faults.AFTER_THE_SERVER, request)
        if fault and fault.do == "lose-reply":
            return self._refuse(request, fault, 504, "Timeout: devenv lost the reply to it")
        self._record(request, reply.status, fault)
        if fault:
            self.crashed.set()
            return await self._hang_up_once_killed(incoming)
        if is_read:
            headers = relaying.forwarded(reply.headers)
            return web.Response(status=reply.status, headers=headers, body=body)
        if request["verb"] != "watch":
            return await relaying.stream(incoming, reply)
        framing = wire.PREFIXED if reply.content_type == wire.PROTOBUF else wire.LINES
        framing = wire.WEBSOCKET if reply.status == 101 else framing
        healed = (fault for fault in self.history if fault not in self.faults)
        is_expired = any(fault.has_expired(request, incoming.query) for fault in healed)
        if is_expired and not faults.lasting(self.faults, request):
            return await relaying.stream(incoming, reply, lambda _, sink: sink(_expiry(framing)))
        is_listing = is_set(incoming.query, "sendInitialEvents")
        pump = partial(self._pump_events, request, framing, is_listing)
        return await relaying.stream(incoming, reply, pump)

    async def _pump_events(
        self,
        request: Obj,
        framing: wire.Framing,
        is_listing: bool,
        source: AsyncIterable[bytes],
        sink: relaying.Send,
    ) -> None:
        """A streamed list, up to its closing bookmark, is a list: no fault holds that back.

        An event that is held stops the stream, so none overtakes it and none piles up here.
        """
        buffer, deadline = bytearray(), asyncio.timeout(None)
        try:
            async with deadline:
                self._watches[deadline] = request
                async for chunk in source:
                    buffer += chunk
                    frames = framing.take(buffer)
                    self._hide(request, map(wire.event_in, frames))
                    if not (self.faults or is_listing):
                        await sink(b"".join(frames))
                        continue
                    for frame in frames:
                        if is_listing:
                            is_listing = not wire.is_bookmark(frame)
                        elif wire.is_change(frame):
                            await self._withhold(request, frame)
                        await sink(frame)
        except TimeoutError:
            await sink(_expiry(framing))
        finally:
            del self._watches[deadline]

    async def _withhold(self, request: Obj, frame: bytes) -> None:
        """Until `heal`. Raises TimeoutError if the watch is then to expire."""
        is_skipped = False
        while holding := faults.lasting(self.faults, request):
            for fault in holding:
                fault.withhold(request, wire.revision_of(frame))
                is_skipped |= fault.do == "skip"
                if fault.do != "stale" and not fault.fired:
                    fault.fired = 1
                    self._record(request.copy(), request["code"], fault)
            await self._healed.wait()
            if is_skipped:
                raise TimeoutError

    async def _read_old(
        self, incoming: web.BaseRequest, request: Obj, headers: CIMultiDict[str], fault: Armed
    ) -> web.StreamResponse | None:
        """None if that cannot be had: then the read is served as ever."""
        is_get, url = request["verb"] == "get", incoming.rel_url
        if is_get:
            url, headers["Accept"] = url.parent, wire.JSON
        url = url.with_query(faults.old_list(request, incoming.query, fault.revision))
        async with await self._sender.send(self.access, "GET", url, headers) as reply:
            if reply.status != 200:
                fault.obstacle = wire.message(await reply.read())
                return None
            fault.fired += 1
            self._hide(request, [body := await reply.read()])
        if not is_get:
            self._record(request, 200, fault)
            return web.Response(headers=relaying.forwarded(reply.headers), body=body)
        if not (listed := json.loads(body))["items"]:
            missing = f'{request["resource"]} "{request["name"]}" not found'
            return self._refuse(request, fault, 404, missing)
        self._record(request, 200, fault)
        kind = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        return web.json_response(kind | listed["items"][0])

    def _hide(self, request: Obj, bodies: Iterable[bytes]) -> None:
        """The process may print any Secret that passes, and the cluster may not hold it by then."""
        if _is_secret(request):
            self._secrets.add(value for body in bodies for value in wire.secret_values(body))

    def _refuse(
        self, request: Obj, fault: Armed, code: int, message: str, **more: object
    ) -> web.Response:
        self._record(request, code, fault)
        headers = {"Retry-After": "1"} if code == 429 else {}
        return web.json_response(wire.status(code, message) | more, status=code, headers=headers)

    def _record(self, request: Obj, code: int, fault: Armed | None = None) -> None:
        request |= {"code": code, "time": time.time()} | ({"fault": fault.do} if fault else {})
        self._journal.write(request)

    async def _hang_up_once_killed(self, incoming: web.BaseRequest) -> web.Response:
        await self.killed.wait()
        return relaying.hang_up(incoming)


def _is_secret(request: Obj) -> bool:
    return resource_of(request) == "secrets"


def _expiry(framing: wire.Framing) -> bytes:
    return framing.error(wire.status(410, "too old resource version"))
