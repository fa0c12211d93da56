"""A way to the API server for the person's clients, which takes note of each write."""

import asyncio
import json
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import aiohttp
import anyio
from aiohttp import web

from devenv.environment.live import LiveEnvironment
from devenv.errors import BadInput, DevenvError
from devenv.kube import proxy
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, Ref, dig, is_terminating, name_of, name_query
from devenv.kube.proxy import relaying, requests, wire
from devenv.kube.proxy.access import Access, server_context
from devenv.kube.resources import Resource
from devenv.kube.schemas import Schema, Schemas
from devenv.search.record import protobuf
from devenv.spec import documents

# They ask a question, or talk to a container, and store nothing.
QUESTIONS = ("authentication.k8s.io", "authorization.k8s.io")
CALLS = ("attach", "exec", "portforward", "proxy")
DENIED_USER = re.compile(r'User "([^"]+)" cannot ')


@dataclass(frozen=True)
class Write:
    """One request that changed an object, or tried to."""

    verb: str  # create, update, delete, or the type of a patch: merge, strategic-merge, json, apply
    resource: Resource
    name: str
    namespace: str = ""
    subresource: str = ""
    sent: Any = None  # as JSON. None if there was no body, or it could not be read.
    before: Obj | None = None
    after: Obj | None = None
    code: int = 200
    refusal: str = ""
    identity: tuple[str, ...] = ()  # kubectl's flags, if it was not sent as the administrator
    client: str = ""  # the same for all that one run of kubectl or Helm sends; else empty
    revision: int = 0  # of the store, just before it
    seconds: float = 0
    schema: Schema = field(default=Schema({}, {}), repr=False)

    @property
    def ref(self) -> Ref:
        return Ref(self.resource.group, self.resource.kind, self.namespace, self.name)

    @property
    def is_refused(self) -> bool:
        return self.code >= 400


@asynccontextmanager
async def opened(
    environment: LiveEnvironment,
    clock: Callable[[], float],
    on_write: Callable[[Write], None],
    on_call: Callable[[str], None],
) -> AsyncIterator[Path]:
    """Gives a kubeconfig. `on_write` hears of a write before its client does."""
    folder = environment.workspace.scratch / "tap"
    access = Access(folder / "route", environment.workspace.kubeconfig, secrets.token_urlsafe())
    tap = _Tap(environment.client, access, clock, on_write, on_call)
    runner = relaying.runner(tap.handle)
    await runner.setup()
    try:
        listening = socket.create_server((proxy.HOST, 0))
        await web.SockSite(runner, listening, ssl_context=server_context(folder)).start()
        access.write_files(listening.getsockname()[1], (folder / proxy.AUTHORITY_FILE).read_bytes())
        yield access.folder / proxy.KUBECONFIG_FILE
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()
            await tap.sender.close()


@dataclass
class _Tap:
    client: Client
    access: Access
    clock: Callable[[], float]
    on_write: Callable[[Write], None]
    on_call: Callable[[str], None]

    def __post_init__(self) -> None:
        self.sender, self._schemas = relaying.Sender(), Schemas(self.client)

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        request = requests.classify("", incoming.method, incoming.path, incoming.query)
        try:
            body = await relaying.read_body(incoming)
            if request["subresource"] in CALLS:
                self.on_call(request["subresource"])
            elif _is_write(request) and isinstance(body, bytes):
                # The server acts on it even if its client has gone meanwhile.
                return await asyncio.shield(self._write(incoming, request, body))
            async with await self._send(incoming, body) as reply:
                return await relaying.stream(incoming, reply)
        except (aiohttp.ClientError, OSError, DevenvError):
            return relaying.hang_up(incoming)

    async def _send(self, incoming: web.BaseRequest, body: relaying.Body) -> aiohttp.ClientResponse:
        headers = relaying.forwarded(incoming.headers)
        return await self.sender.send(self.access, incoming.method, incoming.rel_url, headers, body)

    async def _write(self, incoming: web.BaseRequest, request: Obj, body: bytes) -> web.Response:
        planned = await self._foreseen(incoming, request, _read(body))
        async with await self._send(incoming, body) as reply:
            answer = await reply.read()
        for write in planned:
            if reply.status >= 400:
                refusal = wire.message(answer) or str(reply.reason)
                identity = _identity(incoming, refusal)
                self.on_write(replace(write, code=reply.status, refusal=refusal, identity=identity))
            else:
                self.on_write(await self._completed(write, answer))
        headers = relaying.forwarded(reply.headers)
        return web.Response(status=reply.status, headers=headers, body=answer)

    async def _foreseen(self, incoming: web.BaseRequest, request: Obj, sent: Any) -> list[Write]:
        """One for each object that the request is about, with that object as it is now."""
        api_version = f"{request['group']}/{request['version']}".lstrip("/")
        served: list[Resource] = []
        with suppress(ApiError):
            served = await self.client.served(api_version)
        resource = next((each for each in served if each.plural == request["resource"]), None)
        if not resource or dig(sent, "dryRun") or dig(sent, "deleteOptions", "dryRun"):
            return []
        verb, query = request["verb"].removesuffix("collection"), incoming.query
        if verb == "patch":
            verb = incoming.content_type.removeprefix("application/").partition("-patch")[0]
        elif verb == "delete":
            sent = {key: query[key] for key in query} | (sent if isinstance(sent, dict) else {})
        agent = incoming.headers.get("User-Agent", "").lower()
        write = Write(
            *(verb, resource, request["name"] or name_of(sent), request["namespace"]),
            *(request["subresource"], sent),
            client=incoming.headers.get("Kubectl-Session", "helm" * agent.startswith("helm")),
            revision=int(await self.client.revision()),
            seconds=self.clock(),
        )
        if verb in ("update", "json", "apply"):
            write = replace(write, schema=await self._schemas.of(resource))
        if request["verb"] != "deletecollection":
            return [replace(write, before=await self._stored(write) if write.name else None)]
        labels, fields = (query.get(f"{each}Selector", "") for each in ("label", "field"))
        found = await self.client.items(
            resource, write.namespace, labels=labels, fields=fields, none_if=400
        )
        return [replace(write, name=name_of(obj), before=obj, client="collection") for obj in found]

    async def _completed(self, write: Write, answer: bytes) -> Write:
        """With the object just before and just after, so that nobody's change lies between."""
        if write.verb == "delete" or (write.verb == "create" and write.subresource):
            return write
        name, version = wire.identity(answer)
        write, after = replace(write, name=write.name or name), _read(answer)
        before, was = write.before, dig(write.before, "metadata", "resourceVersion")
        # Not a table, or its metadata. Protobuf has no empty maps, which would seem removed.
        is_whole = dig(after, "kind") == write.resource.kind and not answer.startswith(wire.MAGIC)
        # What loses its last finalizer is never stored so.
        if not (is_whole or write.subresource == "scale" or (after and is_terminating(after))):
            after = await self._stored(write, version) or await self._stored(write)
        is_next = version.isdigit() and int(version) <= write.revision + 1
        if before and version.isdigit() and version != was and not is_next:
            before = await self._stored(write, str(int(version) - 1)) or before
        return replace(write, before=before, after=after)

    async def _stored(self, write: Write, version: str = "") -> Obj | None:
        resource = write.resource
        with suppress(ApiError):
            if not version:
                return await self.client.get(resource, write.name, write.namespace)
            exact = {"resourceVersion": version, "resourceVersionMatch": "Exact"}
            params = exact | {"fieldSelector": name_query(write.name)}
            listed = await self.client.request(
                "GET", resource.path(namespace=write.namespace), params=params
            )
            for obj in listed.get("items") or []:
                return {"apiVersion": resource.api_version, "kind": resource.kind, **obj}
        return None


def _is_write(request: Obj) -> bool:
    is_question = request["group"] in QUESTIONS or request["subresource"] == "token"
    is_kept = request["resource"] and not (is_question or request.get("dryRun"))
    return bool(is_kept) and request["verb"] in requests.WRITES


def _read(body: bytes) -> Any:
    if body.startswith(wire.MAGIC):
        return protobuf.decode(body)
    with suppress(ValueError, RecursionError):
        return json.loads(body)
    with suppress(BadInput, IndexError):
        return documents.parse(body, "a request")[0].value
    return None


def _identity(incoming: web.BaseRequest, refusal: str) -> tuple[str, ...]:
    """A client with a token of its own shows who it is only in the refusal."""
    users = incoming.headers.getall("Impersonate-User", DENIED_USER.findall(refusal))[:1]
    groups = incoming.headers.getall("Impersonate-Group", [])
    return (*(f"--as={user}" for user in users), *(f"--as-group={group}" for group in groups))
