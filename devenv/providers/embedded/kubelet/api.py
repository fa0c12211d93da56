"""What a node serves to the API server: its containers' logs, and commands in them."""

import asyncio
import json
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web

from devenv.providers.embedded.kubelet import API_SOCKET, RELOAD_PATH, remote_command
from devenv.providers.embedded.kubelet.lifecycle import Container, Run
from devenv.providers.embedded.kubelet.obstacles import Obstacle
from devenv.providers.embedded.kubelet.pods import Pods, Worker
from devenv.providers.embedded.kubelet.remote_command import Outcome

SIMULATED = "the pod is simulated on the embedded provider"
PODS = web.AppKey("pods", Pods)


@asynccontextmanager
async def serving(pods: Pods, reload: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    async def reloaded(request: web.Request) -> web.Response:
        await asyncio.shield(reload())
        return web.Response()

    app = web.Application()
    app[PODS] = pods
    app.router.add_get("/healthz", _healthy)
    app.router.add_post(f"/{RELOAD_PATH}", reloaded)
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", _logs)
    app.router.add_route("*", "/exec/{namespace}/{pod}/{container}", _exec)
    app.router.add_route("*", "/{other:.*}", _refuse)
    # The API server does not check a node's certificate, with kubeadm's settings either.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("pki/server.crt", "pki/server.key")
    # A whole command is in the URL, and one who follows a log leaves by hanging up.
    runner = web.AppRunner(app, access_log=None, max_line_size=2**20, handler_cancellation=True)
    await runner.setup()
    try:
        await web.UnixSite(runner, API_SOCKET, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


async def _healthy(request: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _refuse(request: web.Request) -> web.Response:
    raise web.HTTPBadRequest(text=f"{SIMULATED}, and only has logs and exec; use --provider kind")


def _find(request: web.Request) -> tuple[Worker, Container]:
    key = request.match_info["namespace"], request.match_info["pod"]
    if not (worker := request.app[PODS].worker(key)):
        raise web.HTTPNotFound(text=f'pod "{key[1]}" does not exist')
    if worker.node.is_stopped:
        raise web.HTTPInternalServerError(text=f"the node {worker.node.name} is stopped")
    for container in worker.life.containers:
        if container.spec["name"] == request.match_info["container"]:
            return worker, container
    raise web.HTTPBadRequest(text=f"{SIMULATED}, and starts no ephemeral container")


async def _exec(request: web.Request) -> web.StreamResponse:
    worker, container = _find(request)
    if not container.is_running:
        raise web.HTTPInternalServerError(text=f'container not found ("{container.spec["name"]}")')
    command = " ".join(request.query.getall("command", ()))
    if answer := container.script.answer(command):
        outcome = Outcome.of_exit(answer["code"], answer["stdout"], answer["stderr"])
        return await remote_command.send(request, outcome)
    cure = "Script it with a `simulate` rule that has exec: [{command: REGEX, stdout: TEXT}]"
    # Its arguments, which may hold a password, are told to the caller alone.
    program = json.dumps(request.query.get("command", ""))
    stored = f"{SIMULATED}, and no rule answers a call of {program}. {cure}"
    logging.warning("%s: %s", request.match_info["pod"], stored)
    await request.app[PODS].warn(worker, container, Obstacle("UnscriptedCommand", stored))
    told = f"{SIMULATED}, and no rule answers the command {json.dumps(command)}. {cure}"
    return await remote_command.send(request, Outcome.of_error(told))


async def _logs(request: web.Request) -> web.StreamResponse:
    worker, container = _find(request)
    query = request.query
    subject = f'container "{container.spec["name"]}" in pod "{request.match_info["pod"]}"'
    run = container.run
    if query.get("previous") == "true":
        if not (run := run if container.waiting else container.previous):
            raise web.HTTPBadRequest(text=f"previous terminated {subject} not found")
    elif not run:
        reason = container.waiting and container.waiting.reason
        raise web.HTTPBadRequest(text=f"{subject} is waiting to start: {reason}")
    if run.printed is None and container.script.logs is None:
        raise web.HTTPBadRequest(
            text=f"{SIMULATED}, and has no log. Script one with a `simulate` rule that has `logs`"
        )
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    await response.prepare(request)
    sent = max(0, len(run.log) - int(query.get("tailLines", len(run.log))))
    room = int(query.get("limitBytes", 2**63))
    while True:
        advanced, is_last = worker.advanced, run.ended or worker.life.is_over
        text, sent = _lines(run, sent, query)[:room], len(run.log)
        await response.write(text)
        room -= len(text)
        if is_last or not room or query.get("follow") != "true":
            return response
        await advanced.wait()


def _lines(run: Run, first: int, query: Mapping[str, str]) -> bytes:
    since = time.time() - int(query["sinceSeconds"]) if "sinceSeconds" in query else 0
    if "sinceTime" in query:
        since = datetime.fromisoformat(query["sinceTime"]).timestamp()
    prefix = "%Y-%m-%dT%H:%M:%S.%f000Z " if query.get("timestamps") == "true" else ""
    return "".join(
        f"{datetime.fromtimestamp(printed, UTC).strftime(prefix)}{line}\n"
        for printed, line in run.log[first:]
        if printed >= since
    ).encode()
