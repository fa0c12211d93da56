"""When a cluster is ready."""

from collections.abc import Callable, Collection

import anyio

from devenv.errors import Breakage
from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, condition, dig, holds, name_of
from devenv.kube.resources import NODES, SERVICE_ACCOUNTS
from devenv.kube.watch import Mirror, wait_until

# The node controller lifts these once it has seen that the node is Ready.
STARTUP_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


async def wait_answers(client: Client, path: str, seconds: float) -> None:
    """Until a health endpoint succeeds. A server that is starting offers nothing to watch."""
    last_seen = "no answer"
    with anyio.move_on_after(seconds):
        while True:
            try:
                await client.read("GET", path)
                return
            except (ApiError, Unreachable) as error:
                failing = [line for line in error.message.splitlines() if line.startswith("[-]")]
                last_seen = "; ".join(failing) or error.message
            await anyio.sleep(0.01)
    raise Breakage(f"the API server was not ready after {seconds:g} s. Last seen: {last_seen}")


def node_problem(node: Obj) -> str | None:
    if not holds(node, "Ready"):
        return f"is not Ready: {condition(node, 'Ready').get('message', 'it has no status yet')}"
    taints = [taint["key"] for taint in dig(node, "spec", "taints", default=[])]
    return next((f"still has the taint {key}" for key in taints if key in STARTUP_TAINTS), None)


async def wait_settled(
    client: Client,
    node_names: Collection[str],
    seconds: float,
    problem: Callable[[Obj], str | None] = node_problem,
) -> None:
    """Until every node is Ready and the default ServiceAccount exists."""
    waiting = dict.fromkeys(node_names, "has not registered")
    with anyio.move_on_after(seconds):
        async with Mirror(client, NODES, on_error=_ignore) as nodes:
            async for changes in nodes:
                for change in changes:
                    name = name_of(change.latest)
                    waiting.pop(name, None)
                    if name in node_names and (found := problem(change.latest)):
                        waiting[name] = found
                if not waiting:
                    break
        account = Mirror(client, SERVICE_ACCOUNTS, "default", name="default", on_error=_ignore)
        await wait_until(account, bool)
        return
    seen = [f"node {name} {found}" for name, found in waiting.items()][:5]
    last_seen = "; ".join(seen) or "the default ServiceAccount does not exist"
    raise Breakage(f"the cluster was not ready after {seconds:g} s. Last seen: {last_seen}")


def _ignore(error: Exception) -> None:
    """A control plane that is starting may drop a watch."""
