"""Putting stand-ins in the place of what is already in the cluster, and handing it back.

What devenv installs mostly arrives rewritten. This is for the rest: objects that others installed,
and webhooks that were applied before anything showed which Service they meant.
"""

import anyio
import tenacity

from devenv.concurrency import each
from devenv.environment.live import Install, Installed, LiveEnvironment
from devenv.environment.stand_in import webhooks
from devenv.environment.stand_in.route import Route, endpoints_of
from devenv.errors import Failure
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, Ref, annotations_of, dig, label_query, name_of, namespace_of
from devenv.kube.resources import DEPLOYMENTS, PODS, SERVICES
from devenv.kube.watch import Mirror, wait_until
from devenv.spec.environment import Component

REPLICAS = "devenv.io/original-replicas"


async def prepare(environment: LiveEnvironment) -> None:
    """Before anything is installed: a route for each stand-in of the plan, and for no other."""
    planned = {
        c.name: c for c in environment.plan.components if c.process and c.process.stands_in_for
    }
    targets = {name: c.process.stands_in_for for name, c in planned.items() if c.process}
    routes = Route.all(environment.workspace)
    if gone := [route for name, route in routes.items() if targets.get(name) != route.target]:
        await _point_webhooks(environment, [r for r in routes.values() if r not in gone])
        for route in gone:
            await _hand_back(environment.client, route)
    for component in planned.values():
        await lay_route(environment, component)


async def hand_back_all(workspace: Workspace, client: Client) -> None:
    """For a cluster that outlives the environment, and so never had its webhooks redirected."""
    for route in Route.all(workspace).values():
        await _hand_back(client, route)


async def lay_route(environment: LiveEnvironment, component: Component) -> Route:
    process = component.process
    assert process and process.stands_in_for
    address = await environment.provider.host_address()
    route = Route.of(environment.workspace, component.name, process.stands_in_for)
    route.lay(address, process.webhook_port)
    return route


async def check(install: Install, installed: Installed) -> None:
    """A new Service or Deployment may show that earlier webhooks are a stand-in's."""
    kinds = {e.kind for e in install.environment.state.objects_of(install.component.name)}
    if installed.changed and kinds & {SERVICES.kind, DEPLOYMENTS.kind}:
        await redirect_webhooks(install)


async def redirect_webhooks(install: Install, process: str = "") -> list[str]:
    """For all stand-ins. Returns the objects that have a webhook for this one to answer."""
    workspace, client = install.environment.workspace, install.client
    earlier = Route.all(workspace)
    facts = {}
    for name, route in earlier.items():
        namespace, deployment = route.target.split("/")
        found = await client.get(DEPLOYMENTS, deployment, namespace)
        facts[name] = [*filter(None, [found]), *await client.items(SERVICES, namespace)]
    routes = Route.all(workspace)  # other components have been at work meanwhile
    for name in facts:
        routes[name].services = []
        routes[name].learn(facts[name])
    if not any(route.services for route in (*earlier.values(), *routes.values())):
        return []
    objects = await _point_webhooks(install.environment, list(routes.values()))
    return [str(Ref.of(obj)) for obj in objects if process and routes[process].serves(obj)]


async def displace(install: Install, deployment: Obj) -> None:
    """Scale a Deployment to nothing, and wait for its pods to go."""
    name, namespace, client = name_of(deployment), namespace_of(deployment), install.client
    if replicas := deployment["spec"]["replicas"]:
        await _scale(client, deployment, 0, str(replicas))
        install.note(f"scaled {Ref.of(deployment)} to 0, until this stand-in is removed")

    def is_running(pod: Obj) -> bool:
        owners = dig(pod, "metadata", "ownerReferences", default=[])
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


async def _hand_back(client: Client, route: Route) -> None:
    namespace, name = route.target.split("/")
    deployment = await client.get(DEPLOYMENTS, name, namespace)
    if deployment and (replicas := annotations_of(deployment).get(REPLICAS)):
        await _scale(client, deployment, deployment["spec"]["replicas"] or int(replicas), None)
    route.remove()


async def _scale(client: Client, deployment: Obj, replicas: int, original: str | None) -> None:
    patch = {"metadata": {"annotations": {REPLICAS: original}}, "spec": {"replicas": replicas}}
    await client.patch(DEPLOYMENTS, name_of(deployment), patch, namespace_of(deployment))


@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda e: isinstance(e, ApiError) and e.status == 409),
    stop=tenacity.stop_after_attempt(10),
    reraise=True,
)
async def _point_webhooks(environment: LiveEnvironment, routes: list[Route]) -> list[Obj]:
    client, endpoints = environment.client, endpoints_of(routes)
    objects = [obj for listed in await each(client.items, webhooks.RESOURCES) for obj in listed]
    if environment.provider.capabilities.shared:
        return objects
    for obj in objects:
        if (wanted := webhooks.redirected(obj, endpoints)) != obj:
            await client.replace(wanted)
    return objects
