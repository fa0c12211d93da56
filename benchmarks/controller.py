"""The controller against bare requests to the same API server, in the same run.

python -m benchmarks.controller [--nodes 1000 --nodes 5000] [--changes 500]
"""

import json
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import anyio
import click
import psutil
from node_readiness.model.rule import RULES

from devenv.concurrency import each
from devenv.kube.client import connect
from devenv.kube.objects import Obj, dig, name_of, timestamp
from devenv.kube.resources import EVENTS, NODES
from devenv.kube.watch import Mirror, wait_until
from tests.controller.harness import (
    RELEASE,
    Cluster,
    ControllerProcess,
    a_node,
    a_rule,
    taint,
    taints_of,
)
from tests.controller.plane import control_plane

CONNECTIONS = 8  # as many as the controller has workers
ETCD_LIMIT = 1536 * 1024
DEADLINE = 600


@dataclass
class Run:
    nodes: int
    bare_sweep: float
    sweep: float
    bare_patches: list[float]
    releases: list[float]
    peak_bytes: int
    rule_bytes: int
    stop: float


def realistic_node(index: int) -> Obj:
    """About 4 KB, with the labels, conditions and images that a kubelet reports."""
    name = f"node-{index:05}"
    labels = {f"example.io/label-{n}": f"value-{n}" for n in range(10)}
    pressures = dict.fromkeys(["MemoryPressure", "DiskPressure", "PIDPressure"], "False")
    node = a_node(name, labels | {"pool": "apps", "kubernetes.io/hostname": name}, **pressures)
    node["status"]["conditions"].append({"type": "Ready", "status": "True"})
    for condition in node["status"]["conditions"]:
        condition |= {"lastHeartbeatTime": timestamp(), "reason": "AsExpected", "message": "fine"}
    node["status"]["images"] = [
        {"names": [f"example.io/app-{n}@sha256:{n:064}", f"example.io/app-{n}:1.0"], "sizeBytes": n}
        for n in range(10)
    ]
    return node


async def time_bare_sweep(cluster: Cluster, names: list[str]) -> float:
    """One unconditional patch a node, with nothing watching."""
    started = time.perf_counter()
    await each(lambda name: cluster.set_taints(name, taint("bare")), names, CONNECTIONS)
    return time.perf_counter() - started


async def time_sweep(cluster: Cluster) -> float:
    """From creating a rule until its status shows that every node has been written."""
    started = time.perf_counter()
    await cluster.add(a_rule())
    await wait_until(
        Mirror(cluster.client, RULES),
        lambda rules: dig(rules["", "agent"], "status", "observedGeneration"),
    )
    return time.perf_counter() - started


async def time_bare_patch(cluster: Cluster, name: str) -> float:
    started = time.perf_counter()
    await cluster.client.patch(NODES, name, {"metadata": {"annotations": {"bare": "patch"}}})
    return time.perf_counter() - started


async def time_release(cluster: Cluster, nodes: Mirror, name: str) -> float:
    """From before the condition is sent until a watch shows the taint gone."""
    started = time.perf_counter()
    await cluster.report(name, Agent="True")
    while "agent" in taints_of(nodes.objects["", name]):
        await anext(nodes)
    return time.perf_counter() - started


async def measure(cluster: Cluster, controller: ControllerProcess, count: int, changes: int) -> Run:
    nodes = [realistic_node(index) for index in range(count)]
    names = [name_of(node) for node in nodes]
    await each(cluster.client.create, nodes, CONNECTIONS)
    bare_sweep = await time_bare_sweep(cluster, names)

    controller.start()
    sweep = await time_sweep(cluster)
    # The sweep's events trail it. They are no part of a single change, so let them finish.
    added = Mirror(cluster.client, EVENTS, "default", fields="reason=TaintAdded")
    await wait_until(added, lambda events: len(events) >= count)

    bare_patches, releases = [], []
    async with Mirror(cluster.client, NODES) as mirror:
        await anext(mirror)
        assert all("agent" in taints_of(mirror.objects["", name]) for name in names)
        for name in names[:changes]:  # in turns, so that both meet the same noise
            bare_patches.append(await time_bare_patch(cluster, name))
            releases.append(await time_release(cluster, mirror, name))

    rule = await cluster.client.get(RULES, "agent")
    assert len(dig(rule, "status", "appliedNodes")) == min(count, 5000)
    peak_bytes = peak_memory(controller.process.pid)
    started = time.perf_counter()
    controller.process.terminate()
    controller.process.wait()  # with a time limit, it would poll
    stop = time.perf_counter() - started
    rule_bytes = len(json.dumps(rule, separators=(",", ":")))
    return Run(count, bare_sweep, sweep, bare_patches, releases, peak_bytes, rule_bytes, stop)


def peak_memory(pid: int) -> int:
    """Only Linux keeps a running process's high-water mark. Elsewhere, what it holds now."""
    if sys.platform != "linux":
        return psutil.Process(pid).memory_info().rss
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def run_on_new_cluster(count: int, changes: int) -> Run:
    async def run() -> Run:
        async with connect(plane.kubeconfig) as client:
            with anyio.fail_after(DEADLINE):
                return await measure(Cluster(client), controller, count, changes)

    with tempfile.TemporaryDirectory() as name, control_plane(folder := Path(name)) as plane:
        controller = ControllerProcess(plane.kubeconfig_of(RELEASE), folder / "controller.log")
        try:
            return anyio.run(run)
        finally:
            controller.kill()


def compare(what: str, ours: float, baseline: float, unit: str, goal: float) -> None:
    verdict = "met" if ours <= goal * baseline else "MISSED"
    print(
        f"  {what:<24}{ours:8.1f} {unit:<3} against {baseline:7.1f} {unit:<3}"
        f"{ours / baseline:6.2f}x  (goal {goal:g}x: {verdict})"
    )


def report(run: Run, first: Run) -> None:
    print(f"{run.nodes} nodes")
    compare("taint all", run.sweep, run.bare_sweep, "s", 2)
    ours, bare = (statistics.quantiles(s, n=100) for s in (run.releases, run.bare_patches))
    for what, percentile in (("median", 50), ("99th", 99)):
        at = percentile - 1
        compare(f"release one, {what}", ours[at] * 1000, bare[at] * 1000, "ms", 5)
    compare("rule size, to etcd's", run.rule_bytes / 1024, ETCD_LIMIT / 1024, "KiB", 1)
    print(f"  {'peak memory':<24}{run.peak_bytes / 2**20:8.1f} MiB")
    print(f"  {'SIGTERM to exit':<24}{run.stop * 1000:8.1f} ms")
    if run is not first:
        growth = run.nodes / first.nodes
        compare(f"time, to {first.nodes} nodes", run.sweep, first.sweep, "s", growth)
        memory = run.peak_bytes / 2**20, first.peak_bytes / 2**20
        compare(f"memory, to {first.nodes} nodes", *memory, "MiB", growth)


@click.command(help=__doc__)
@click.option("--nodes", "counts", type=click.IntRange(2), multiple=True, default=[1000, 5000])
@click.option("--changes", type=click.IntRange(2), default=500, help="Single changes to time.")
def main(counts: tuple[int, ...], changes: int) -> None:
    runs: list[Run] = []
    for count in counts:
        runs.append(run_on_new_cluster(count, changes))
        report(runs[-1], runs[0])


if __name__ == "__main__":
    main()
