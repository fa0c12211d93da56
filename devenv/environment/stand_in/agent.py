"""What a node does for a pod, done for one stand-in: `python -m THIS WORKSPACE NAME`.

It keeps the volumes current, and leads the Services that select the pod to the process. It outlives
the process's restarts.
"""

import ipaddress
import logging
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import SocketAttribute, SocketStream, TaskGroup

from devenv.concurrency import task_group
from devenv.environment.stand_in import calls, webhooks
from devenv.environment.stand_in.pod import LOOPBACK, Pod
from devenv.environment.stand_in.record import Record
from devenv.environment.stand_in.routes import Routes, following, replace
from devenv.environment.stand_in.volumes import Volumes
from devenv.errors import DevenvError
from devenv.host.ports import free_port
from devenv.host.streams import splice
from devenv.host.workspace import Workspace
from devenv.kube import endpoints
from devenv.kube.client import Client, connect
from devenv.kube.objects import Obj, dig, name_of, without
from devenv.kube.pods import SOURCES
from devenv.kube.resources import API_SERVICES, SERVICES, Resource
from devenv.kube.watch import Mirror, wait_until

ENDPOINTS = Resource("v1", "Endpoints", "endpoints", True)
FIRST_TO_READ_SLICES = (1, 34)  # of the API servers, when they judge an APIService
# An endpoint may not be on loopback. An API server that is there dials through devenv, by port.
PLACEHOLDER = "198.19.255.254"  # among the simulated nodes' addresses
RETRY_SECONDS = (0.2, 5)


def warn(error: Exception) -> None:
    logging.warning("%s", error)


async def keep_volumes(client: Client, record: Record) -> None:
    volumes = Volumes.of(record)
    mirrors = {
        (kind, name): Mirror(client, SOURCES[kind], record.namespace, name=name, on_error=warn)
        for kind, name in volumes.sources()
    }
    async with following(mirrors.values()) as changes:
        while True:
            found = {key: obj for key, each in mirrors.items() for obj in each.objects.values()}
            await volumes.write(found)
            await changes.next()


class Router:
    def __init__(self, client: Client, record: Record, tasks: TaskGroup) -> None:
        self._client, self._record, self._tasks = client, record, tasks
        self._routes = Routes(client, record, warn)
        self._endpoints = Mirror(client, ENDPOINTS, record.namespace, on_error=warn)
        self._relays: dict[tuple[str, str], int] = {}
        self._address = (
            PLACEHOLDER if ipaddress.ip_address(record.host).is_loopback else record.host
        )

    async def run(self) -> None:
        client, routes, pod = self._client, self._routes, Pod(self._record.pod)
        services = Mirror(client, SERVICES, self._record.namespace, on_error=warn)
        await wait_until(services, lambda found: any(map(pod.is_selected_by, found.values())))
        version = tuple(map(int, (await client.version())[1:].split(".")[:2]))
        older = [self._endpoints] if version < FIRST_TO_READ_SLICES else []
        async with following([*routes.mirrors, *older]) as changes:
            pause = RETRY_SECONDS[0]
            while True:
                try:
                    await self._publish_endpoints()
                    calls.publish(self._record, routes.calls())
                    is_done = not await routes.problems(may_overrule=False)
                except DevenvError as error:
                    warn(error)
                    is_done = False
                has_changed = await changes.next(None if is_done else pause)
                pause = RETRY_SECONDS[0] if has_changed else min(pause * 1.5, RETRY_SECONDS[1])

    async def _publish_endpoints(self) -> None:
        routes = self._routes
        services, targets = routes.services(), routes.targets()
        present = {name_of(each): each for each in routes.slices.objects.values()}
        for name, each in present.items():
            served = endpoints.service_of(each)
            if name == self._record.slice_name(served) and served not in services:
                await self._client.delete(endpoints.SLICES, name, self._record.namespace)
        for name, service in services.items():
            ports = {key[1]: await self._relay(key) for key in targets if key[0] == name}
            wanted = endpoints.slice_for(
                service, self._record.slice_name(name), self._address, ports
            )
            live = present.get(name_of(wanted))
            if any(dig(live, key, default=[]) != wanted[key] for key in ("endpoints", "ports")):
                await self._client.apply(wanted, webhooks.MANAGER)
            await self._mirror_for_older_servers(wanted)

    async def _mirror_for_older_servers(self, wanted: Obj) -> None:
        """Kubernetes' own controller rewrites Endpoints only when a Service or a pod changes."""
        service, space = endpoints.service_of(wanted), self._record.namespace
        live = self._endpoints.objects.get((space, service))
        aggregated = (c for c in self._routes.calls() if c.kind == API_SERVICES.kind)
        if live and not live.get("subsets") and service in (c.service for c in aggregated):
            ports = [port if port["name"] else without(port, "name") for port in wanted["ports"]]
            subset = {"addresses": [{"ip": self._address}], "ports": ports}
            await replace(self._client, live | {"subsets": [subset]})

    async def _relay(self, key: tuple[str, str]) -> int:
        """The port on which calls to that port of that Service arrive."""
        if key not in self._relays:
            port = self._relays[key] = free_port()
            # On loopback too, for the checks: Docker disguises the host's calls to its gateway.
            admitted = [(LOOPBACK, "127.0.0.0/8"), (self._record.host, self._record.relayed_subnet)]
            for host, subnet in (each for each in admitted if all(each)):
                listener = await anyio.create_tcp_listener(local_host=host, local_port=port)
                self._tasks.start_soon(listener.serve, partial(self._pass_on, key, subnet))
        return self._relays[key]

    async def _pass_on(self, key: tuple[str, str], subnet: str, caller: SocketStream) -> None:
        async with caller:
            # Its ports may have changed since this agent began.
            record = self._routes.record = Record.load(self._record.workspace, self._record.name)
            for port in self._routes.targets().get(key, []):
                with suppress(OSError, anyio.TypedAttributeLookupError):
                    source = ipaddress.ip_address(caller.extra(SocketAttribute.remote_address)[0])
                    if source in ipaddress.ip_network(subnet):
                        await splice(caller, await SocketStream.from_socket(record.connect(port)))
                    break


async def serve(record: Record) -> None:
    async with connect(record.workspace.kubeconfig) as client, task_group() as tasks:
        tasks.start_soon(keep_volumes, client, record)
        if record.host:
            tasks.start_soon(Router(client, record, tasks).run)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    anyio.run(serve, Record.load(Workspace(Path(sys.argv[1])), sys.argv[2]))
