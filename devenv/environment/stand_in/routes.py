"""The Services that lead to a stand-in and the calls made to them, followed as they change."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread
from anyio.abc import TaskStatus

from devenv.concurrency import background
from devenv.environment.stand_in import certificates, webhooks
from devenv.environment.stand_in.calls import Call, distinct
from devenv.environment.stand_in.pod import Pod
from devenv.environment.stand_in.record import Record
from devenv.errors import Failure
from devenv.kube import endpoints
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, annotations_of, condition, dig, holds, name_of
from devenv.kube.resources import API_SERVICES, SERVICES
from devenv.kube.watch import Mirror

NUDGE = "devenv.io/checked"
PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 0.4


class Changes:
    """Of several mirrors at once."""

    def __init__(self) -> None:
        self._arrival = anyio.Event()

    async def next(self, seconds: float | None = None) -> bool:
        """Whether there was one, since the last call or within that time."""
        with anyio.move_on_after(seconds):
            await self._arrival.wait()
            self._arrival = anyio.Event()
            return True
        return False

    async def follow(self, mirror: Mirror, *, task_status: TaskStatus[None]) -> None:
        async with mirror:
            await anext(mirror)
            task_status.started()
            async for _ in mirror:
                self._arrival.set()


@asynccontextmanager
async def following(mirrors: Iterable[Mirror]) -> AsyncIterator[Changes]:
    """They are filled on entry, and kept current."""
    changes = Changes()
    async with background() as tasks:
        for mirror in mirrors:
            await tasks.start(changes.follow, mirror)
        yield changes


class Routes:
    def __init__(
        self, client: Client, record: Record, on_error: Callable[[Exception], None] | None = None
    ) -> None:
        self.client, self.record, self._pod = client, record, Pod(record.pod)
        space, ours = record.namespace, endpoints.ON_HOST
        self._services = Mirror(client, SERVICES, space, on_error=on_error)
        self.slices = Mirror(client, endpoints.SLICES, space, labels=ours, on_error=on_error)
        self._callers = {r.kind: Mirror(client, r, on_error=on_error) for r in webhooks.RESOURCES}
        self.mirrors = [self._services, self.slices, *self._callers.values()]

    def services(self) -> dict[str, Obj]:
        selecting = filter(self._pod.is_selected_by, self._services.objects.values())
        return {name_of(service): service for service in selecting}

    def targets(self) -> dict[tuple[str, str], list[int]]:
        """The pod's ports for each port of each Service, by the names of those two."""
        called = {(obj["kind"], service, port) for obj, _, _, service, port in self._clients()}
        by_webhooks = {each[1:] for each in called if each[0] != API_SERVICES.kind}
        if self.record.webhook_port and not by_webhooks:
            by_webhooks = {each[1:] for each in called}
        targets = {}
        for name, service in self.services().items():
            for each in (p for p in service["spec"].get("ports", []) if p["protocol"] == "TCP"):
                port = self._pod.port(each["targetPort"])
                ports = self.record.ports_for(
                    0 if port in self._pod.sidecar_ports else port,
                    serves_webhooks=(name, each["port"]) in by_webhooks,
                )
                if ports:
                    targets[name, each.get("name", "")] = ports
        return targets

    def calls(self) -> list[Call]:
        record, services, targets = self.record, self.services(), self.targets()
        calls = []
        for obj, hook, client, service, port in self._clients():
            spec = services[service]["spec"]
            names = [each.get("name", "") for each in spec.get("ports", []) if each["port"] == port]
            own = self.slices.objects.get((record.namespace, record.slice_name(service)))
            relays = [p["port"] for p in dig(own, "ports", default=[]) if p["name"] in names]
            ports = [each for name in names for each in targets.get((service, name), [])]
            is_down = obj["kind"] == API_SERVICES.kind and not holds(obj, "Available")
            calls.append(
                Call(
                    obj["kind"],
                    name_of(obj),
                    hook,
                    f"{service}.{record.namespace}.svc",
                    (spec.get("clusterIP", ""), port),
                    next(iter(relays), 0),
                    ports if record.is_private else [*map(record.on_host, ports)],
                    None if client.get("insecureSkipTLSVerify") else webhooks.authorities(client),
                    is_down * f"it is not available: {condition(obj, 'Available').get('message')}",
                )
            )
        return calls

    async def problems(self, *, may_overrule: bool) -> list[tuple[Call, str]]:
        """Of the handshakes. Where the process presents devenv's certificate, that is trusted.

        A bundle that someone has put in the place of devenv's stays, unless `may_overrule`.
        """
        authority, calls = certificates.authority(self.record.workspace), self.calls()
        # As they are now, so that one that changes meanwhile is not overwritten.
        callers = {call.caller: self._callers[call.kind].objects["", call.name] for call in calls}
        outcomes: dict[object, str] = {}

        async def handshake(call: Call, trusted: str | None) -> str:
            if (key := (call.relay_port, call.server_name, trusted)) not in outcomes:
                outcomes[key] = await anyio.to_thread.run_sync(call.handshake, trusted)
            return outcomes[key]

        problems = []
        for call in distinct(calls):
            obj = callers[call.caller]
            if call.authorities != "" and not await handshake(call, call.authorities):
                continue
            was_ours = webhooks.ORIGINAL_BUNDLES in annotations_of(obj)
            is_open = (
                may_overrule or not (call.authorities and was_ours) or webhooks.injections(obj)
            )
            is_other = call.authorities not in (None, authority)
            if is_other and is_open and not await handshake(call, authority):
                hooks = [each.hook for each in calls if each.likeness == call.likeness]
                await replace(self.client, webhooks.trusting(obj, hooks, authority))
                problems.append((call, "its caBundle is not yet devenv's"))
            else:
                problems.append((call, await handshake(call, call.authorities)))
        return problems

    def _clients(self) -> Iterator[tuple[Obj, str, Obj, str, int]]:
        services = self.services()
        for obj in (obj for mirror in self._callers.values() for obj in mirror.objects.values()):
            for hook, client in webhooks.clients_of(obj).items():
                namespace, service = webhooks.service_of(client)
                if namespace == self.record.namespace and service in services:
                    yield obj, hook, client, service, client["service"].get("port", 443)


async def wait_working(
    client: Client, record: Record, seconds: float, working: Callable[[str], None]
) -> list[Call]:
    """Until every call to the stand-in would get through. Returns those calls."""
    services = await client.items(SERVICES, record.namespace) if record.host else []
    if not any(map(Pod(record.pod).is_selected_by, services)):
        return []
    routes, pause, problems = Routes(client, record), PAUSE_SECONDS, []
    with anyio.move_on_after(seconds):
        async with following(routes.mirrors):
            while True:
                if not (problems := await routes.problems(may_overrule=True)):
                    problems = [(c, c.unavailable) for c in routes.calls() if c.unavailable]
                    for call, _ in problems:
                        await _nudge(client, call)
                if not problems:
                    return routes.calls()
                if pause == LONGEST_PAUSE_SECONDS:
                    working(f"waiting for {problems[0][0].caller}: {problems[0][1]}")
                # Nothing announces that a process listens. It may log each failed handshake.
                await anyio.sleep(pause)
                pause = min(pause * 1.2, LONGEST_PAUSE_SECONDS)
    callers: dict[str, list[str]] = {}
    for call, why in problems:
        callers.setdefault(why, []).append(call.caller)
    told = "; ".join(f"{', '.join(alike)}: {why}" for why, alike in callers.items())
    raise Failure(
        f"{record.name} did not serve the API server's calls within {seconds:g} s. {told}.",
        "If it listens on another port, set webhookPort to that. It has to present the"
        " certificate in its volume or in $DEVENV_WEBHOOK_CERT_DIR, or publish its own caBundle.",
    )


async def replace(client: Client, obj: Obj) -> bool:
    """False if someone else was first."""
    path = (await client.resource_of(obj)).path(name_of(obj), dig(obj, "metadata", "namespace"))
    try:
        await client.request("PUT", path, params={"fieldManager": webhooks.MANAGER}, body=obj)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True


async def _nudge(client: Client, call: Call) -> None:
    """The aggregator backs off for up to 30 s, but looks again when an APIService changes."""
    for value in ("now", None):
        patch = {"metadata": {"annotations": {NUDGE: value}}}
        await client.patch(API_SERVICES, call.name, patch)
