"""`python -m devenv.providers.embedded.kubelet KUBECONFIG`, in the provider's folder."""

import json
import logging
import sys
from functools import partial
from pathlib import Path

import anyio

from devenv.concurrency import each, task_group
from devenv.errors import DevenvError
from devenv.host import locks
from devenv.kube.client import Client, connect
from devenv.kube.objects import Obj, name_of, namespace_of
from devenv.kube.resources import CLAIMS, NAMESPACES, NODES, VOLUMES
from devenv.providers.embedded.kubelet import (
    GATE,
    NODES_FILE,
    SIMULATION_FILE,
    api,
    egress,
    services,
    volumes,
)
from devenv.providers.embedded.kubelet.loop import Loop
from devenv.providers.embedded.kubelet.nodes import Nodes
from devenv.providers.embedded.kubelet.pods import Pods
from devenv.providers.embedded.kubelet.script import Simulation


async def simulate(kubeconfig: Path) -> None:
    async def reload() -> None:
        simulation = Simulation.read(Path(SIMULATION_FILE))
        if pods.simulation.added and not simulation.added:  # a rewind
            pods.clear_logs()
        pods.simulation = simulation
        stopped = set(simulation.stopped_nodes)
        switched = [n for n in nodes.by_name.values() if n.is_stopped != (n.name in stopped)]
        for node in switched:
            node.is_stopped = not node.is_stopped
            if not node.is_stopped:
                pods.lose_containers(node)
            if stored := await client.get(NODES, node.name):  # the loop's copy may lag
                await nodes.reconcile(stored)
        await pods.loop.reconcile_all()

    async with locks.hold(Path(GATE)):
        pass
    async with connect(kubeconfig) as connected, task_group() as tasks:
        # The API server takes the name of a field's manager from this.
        client = Client(connected.transport.with_headers(("User-Agent", "kubelet")))
        nodes = Nodes(client, json.loads(Path(NODES_FILE).read_bytes()))
        pods = Pods(client, nodes.by_name, tasks)
        await reload()
        await tasks.start(egress.serve, client)
        await pods.start()
        endpoints = services.api_server_endpoints(nodes.control_plane.address)
        await each(partial(_ensure, client), [volumes.STORAGE_CLASS, *endpoints])
        await nodes.register()
        await tasks.start(Loop(client, NODES, nodes.reconcile).run)
        for resource, reconcile in (
            (CLAIMS, volumes.serve),
            (VOLUMES, volumes.reclaim),
            (NAMESPACES, services.release_namespace),
        ):
            await tasks.start(Loop(client, resource, partial(reconcile, client)).run)
        async with api.serving(pods, reload):
            logging.info("simulating %d nodes; no container runs", len(nodes.by_name))
            await nodes.renew_leases_forever()


async def _ensure(client: Client, obj: Obj) -> None:
    """What is there is not written again: the user may have edited it, or a webhook be down."""
    stored = await client.get(await client.resource_of(obj), name_of(obj), namespace_of(obj))
    if not stored or obj.keys() - stored.keys():
        await client.apply(obj, "kubelet")


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
try:
    anyio.run(simulate, Path(sys.argv[1]))
except DevenvError as error:  # such as a node that the API server refuses
    sys.exit(str(error))
