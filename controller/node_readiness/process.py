"""The running controller: its servers, its caches and, once elected, its reconcilers."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aiohttp import web
from prometheus_client import disable_created_metrics
from prometheus_client.exposition import choose_encoder

from devenv.kube.client import Client
from node_readiness.decisions.reenactments import policy_with
from node_readiness.reconcile.controller import Controller
from node_readiness.runtime.client import FrugalClient
from node_readiness.runtime.credentials import own_namespace
from node_readiness.runtime.election import Election
from node_readiness.runtime.server import Address, load_certificate, serving
from node_readiness.webhook import webhook_routes

# Upstream's, so that its controller and this one never lead at once.
LEASE_NAME = "ba65f13e.readiness.node.x-k8s.io"


@dataclass(frozen=True)
class Settings:
    """One field for each flag."""

    health_probe_bind_address: Address | None
    metrics_bind_address: Address | None
    enable_webhook: bool
    webhook_bind_address: Address | None
    webhook_cert_dir: Path
    leader_elect: bool
    leader_election_namespace: str
    kube_api_qps: float
    kube_api_burst: int
    node_concurrent_reconciles: int
    rule_concurrent_reconciles: int
    reenact: list[str]


async def run(client: Client, settings: Settings) -> None:
    async with AsyncExitStack() as servers:
        # Only reconciling is throttled: a sweep must not hold up the lease or the webhook.
        frugal = FrugalClient(client.transport, settings.kube_api_qps, settings.kube_api_burst)
        controller = Controller(frugal, policy_with(settings.reenact))

        if settings.enable_webhook and (address := settings.webhook_bind_address):
            tls = load_certificate(settings.webhook_cert_dir)
            await servers.enter_async_context(serving(address, webhook_routes(client), tls))
        if address := settings.metrics_bind_address:
            await servers.enter_async_context(serving(address, _metrics_routes(controller)))
        if address := settings.health_probe_bind_address:
            await servers.enter_async_context(serving(address, _probe_routes(controller)))

        reconcile = partial(
            controller.reconcile,
            settings.node_concurrent_reconciles,
            settings.rule_concurrent_reconciles,
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(controller.follow())
            if settings.leader_elect:
                namespace = settings.leader_election_namespace or own_namespace()
                tasks.create_task(Election(client, LEASE_NAME, namespace).lead(reconcile))
            else:
                tasks.create_task(reconcile())


def _probe_routes(controller: Controller) -> list[web.RouteDef]:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(request: web.Request) -> web.Response:
        if not controller.is_ready:
            raise web.HTTPServiceUnavailable(text="nodes and rules are not listed yet")
        return web.Response(text="ok")

    return [web.get("/healthz", health), web.get("/readyz", readiness)]


def _metrics_routes(controller: Controller) -> list[web.RouteDef]:
    disable_created_metrics()  # type: ignore[no-untyped-call]

    async def scrape(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = encode(controller.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": content_type})

    return [web.get("/metrics", scrape)]
