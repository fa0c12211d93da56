"""`python -m devenv.providers.embedded.kubelet KUBECONFIG`, in the provider's folder."""

import json
import logging
import sys
from pathlib import Path

import anyio

from devenv.concurrency import task_group
from devenv.errors import DevenvError
from devenv.kube.client import connect
from devenv.kube.resources import CLAIMS, NODES, PODS, VOLUMES
from devenv.providers.embedded.kubelet import NODES_FILE, egress, volumes
from devenv.providers.embedded.kubelet.loop import reconcile_forever
from devenv.providers.embedded.kubelet.nodes import Nodes
from devenv.providers.embedded.kubelet.pods import Pods


async def simulate(kubeconfig: Path) -> None:
    declared = json.loads(Path(NODES_FILE).read_bytes())
    async with connect(kubeconfig) as client, task_group() as tasks:
        await tasks.start(egress.refuse_forever)
        await client.apply(volumes.STORAGE_CLASS, "kubelet")
        nodes = await Nodes.register(client, declared)
        pods = await Pods.resume(client, nodes.addresses)
        tasks.start_soon(nodes.renew_leases_forever)
        tasks.start_soon(reconcile_forever, client, NODES, nodes.revive)
        tasks.start_soon(reconcile_forever, client, PODS, pods.advance)
        tasks.start_soon(reconcile_forever, client, CLAIMS, lambda c: volumes.provision(client, c))
        tasks.start_soon(reconcile_forever, client, VOLUMES, lambda v: volumes.reclaim(client, v))
        logging.info("simulating %d nodes; no container runs", len(declared))


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
try:
    anyio.run(simulate, Path(sys.argv[1]))
except DevenvError as error:  # such as a node that the API server refuses
    sys.exit(str(error))
