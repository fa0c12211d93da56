"""Putting stand-ins in the place of what is in the cluster, and handing it back."""

import json
import shutil
from collections.abc import Callable

import anyio

from devenv.concurrency import each
from devenv.environment.live import Install, LiveEnvironment
from devenv.environment.stand_in import account, certificates, routes, substitution, webhooks
from devenv.environment.stand_in.calls import Call
from devenv.environment.stand_in.pod import selects
from devenv.environment.stand_in.process import find_deployment
from devenv.environment.stand_in.record import Record
from devenv.errors import Failure
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube import endpoints
from devenv.kube.client import Client
from devenv.kube.objects import (
    Obj,
    Ref,
    annotations_of,
    dig,
    label_query,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
)
from devenv.kube.resources import CRDS, DEPLOYMENTS, PODS, SERVICES
from devenv.kube.watch import Mirror, wait_until

REPLICAS = "devenv.io/original-replicas"
REACH_SECONDS = 20  # kube-proxy needs one or two


async def prepare(environment: LiveEnvironment) -> None:
    """Before anything is installed: a record of each stand-in of the plan, and of no other."""
    workspace, client = environment.workspace, environment.client
    processes = {c.name: c.process for c in environment.plan.components if c.process}
    targets = {name: p.stands_in_for for name, p in processes.items() if p.stands_in_for}
    await _migrate(workspace, client)
    for name, record in Record.all(workspace).items():
        if targets.get(name) != record.target:
            await _hand_back(client, record, is_replaced=record.target in targets.values())
    for name, target in targets.items():
        await _record(environment, name, target)


async def hand_back_all(workspace: Workspace, client: Client) -> None:
    """For a cluster that outlives the environment."""
    await _migrate(workspace, client)
    for record in Record.all(workspace).values():
        await _hand_back(client, record)


async def take_place(install: Install, target: str) -> None:
    """Returns once none of that Deployment's pods runs."""
    environment, client = install.environment, install.client
    record = await _record(environment, install.component.name, target)
    deployment = await find_deployment(client, record.target)
    is_foreign = environment.provider.capabilities.shared and not install.ledger.made(deployment)
    if is_foreign and not install.component.adopt:
        raise Failure(
            f"this environment did not create {Ref.of(deployment)}, and others use this cluster.",
            f"`adopt: true` lets {record.name} scale it to 0 and act as its ServiceAccount,"
            " until `devenv down`.",
        )
    if not record.host and (callers := await _webhooks_for(client, deployment)):
        raise Failure(
            f"{', '.join(callers)} must reach this machine, and this {environment.provider.name}"
            " cluster's API server cannot.",
            "Switch the webhooks off, or use --provider embedded, or kind on a Docker engine"
            " that is not rootless.",
        )
    await _displace(install, deployment)


async def check(install: Install, is_changed: bool) -> None:
    """After a component's objects: whatever calls a Service must have someone to answer it."""
    environment, client = install.environment, install.client
    own = environment.state.objects_of(install.component.name)
    kinds = {each.kind for each in own}
    if not kinds & {*webhooks.KINDS, SERVICES.kind, DEPLOYMENTS.kind}:
        return
    if not environment.provider.capabilities.containers:
        # CRDs are large, and one that converts comes with its Service.
        may_convert = is_changed and SERVICES.kind in kinds
        asked = [r for r in webhooks.RESOURCES if r != CRDS or may_convert]
        named = [(r, each.name) for r in asked for each in own if each.kind == r.kind]
        callers = await each(lambda found: client.get(*found), named)
        await substitution.warn_of_unserved(install, [*filter(None, callers)])
    for record in Record.all(environment.workspace).values():
        if is_changed and record.name in install.awaited and record.daemon.is_running():
            calls = await routes.wait_working(client, record, install.timeout, install.working)
            await check_reach(install, calls)


async def check_reach(install: Install, calls: list[Call]) -> None:
    """That the calls work from this machine does not show that the cluster gets here."""
    for address, call in {call.cluster_address: call for call in calls}.items():
        with anyio.move_on_after(REACH_SECONDS) as waiting:
            while not await install.environment.provider.reaches(*address):
                install.working(f"waiting for the cluster to reach {call.server_name}")
                await anyio.sleep(routes.LONGEST_PAUSE_SECONDS)
        if waiting.cancelled_caught:
            raise Failure(
                f"{call.caller} cannot reach this machine on port {call.relay_port}.",
                "Have the host's firewall accept connections from kind's Docker network.",
            )


async def _record(environment: LiveEnvironment, name: str, target: str) -> Record:
    host, subnet = await environment.provider.host_address() or ("", "")
    record = Record(environment.workspace, name, target)
    record.update(target=target, host=host, relayed_subnet=subnet)
    return record


async def _webhooks_for(client: Client, deployment: Obj) -> list[str]:
    namespace, labels = namespace_of(deployment), labels_of(deployment["spec"]["template"])
    services = await client.items(SERVICES, namespace)
    own = {(namespace, name_of(each)) for each in services if selects(each, labels)}
    callers = await _callers(client) if own else []
    return [str(Ref.of(o)) for o in callers if webhooks.without_calls(o, own.__contains__) is not o]


async def _displace(install: Install, deployment: Obj) -> None:
    name, namespace, client = name_of(deployment), namespace_of(deployment), install.client
    if replicas := deployment["spec"]["replicas"]:
        await _scale(client, deployment, 0, str(replicas))
        install.note(f"scaled {Ref.of(deployment)} to 0, until this stand-in is removed")

    def is_running(pod: Obj) -> bool:
        owners = owners_of(pod)
        is_over = dig(pod, "status", "phase") in ("Failed", "Succeeded")
        return not is_over and any(owner["name"].rpartition("-")[0] == name for owner in owners)

    def are_gone(pods: dict[tuple[str, str], Obj]) -> bool:
        if remain := any(map(is_running, pods.values())):
            install.working(f"waiting for the pods of {Ref.of(deployment)} to end")
        return not remain

    labels = label_query(dig(deployment, "spec", "selector", "matchLabels", default={}))
    with anyio.move_on_after(install.timeout):
        return await wait_until(Mirror(client, PODS, namespace, labels=labels), are_gone)
    raise Failure(
        f"{Ref.of(deployment)} still has pods after {install.timeout:g} s.",
        "Stop whatever scales it up again, or remove the finalizer that holds its pods.",
    )


async def _hand_back(client: Client, record: Record, *, is_replaced: bool = False) -> None:
    namespace = record.namespace
    await stop(record.agent.folder)
    await stop(record.daemon.folder, grace_seconds=record.daemon.STOP_SECONDS)
    if record.pod:  # else it never ran
        await account.revoke_tokens(client, record)
    services = set()
    if record.host:
        for own in await client.items(endpoints.SLICES, namespace, labels=endpoints.ON_HOST):
            if name_of(own) == record.slice_name(service := endpoints.service_of(own)):
                services.add((namespace, service))
    if services:
        authority = certificates.authority(record.workspace)
        await _rewrite(client, lambda obj: webhooks.distrusting(obj, services, authority))
    for _, service in services:
        await client.delete(endpoints.SLICES, record.slice_name(service), namespace)
    deployment = (
        None if is_replaced else await client.get(DEPLOYMENTS, record.deployment, namespace)
    )
    if deployment and (replicas := annotations_of(deployment).get(REPLICAS)):
        await _scale(client, deployment, deployment["spec"]["replicas"] or int(replicas), None)
    record.remove()


async def _migrate(workspace: Workspace, client: Client) -> None:
    """From 0.1, which kept a route.json, and pointed webhooks at a URL where it could."""
    for file in sorted(workspace.stand_ins.glob("*/route.json")):
        route = json.loads(file.read_bytes())
        if route["host"]:
            await _rewrite(client, webhooks.migrated)
        Record(workspace, file.parent.name, route["target"]).update()
        shutil.rmtree(file.parent / "certificates", ignore_errors=True)
        file.unlink()


async def _scale(client: Client, deployment: Obj, replicas: int, original: str | None) -> None:
    patch = {"metadata": {"annotations": {REPLICAS: original}}, "spec": {"replicas": replicas}}
    await client.patch(DEPLOYMENTS, name_of(deployment), patch, namespace_of(deployment))


async def _callers(client: Client) -> list[Obj]:
    listings = await each(lambda kind: client.items(kind, none_if=403), webhooks.RESOURCES)
    return [obj for listed in listings for obj in listed]


async def _rewrite(client: Client, change: Callable[[Obj], Obj]) -> None:
    while changed := [new for obj in await _callers(client) if (new := change(obj)) != obj]:
        if all([await routes.replace(client, obj) for obj in changed]):
            return
