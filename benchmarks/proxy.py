"""The controller through the proxy, against the same controller with a direct connection.

python -m benchmarks.proxy [--nodes 1000] [--runs 3]
"""

import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import anyio
import click
import psutil

from benchmarks.controller import CONNECTIONS, DEADLINE, compare, realistic_node, time_sweep
from devenv.concurrency import each
from devenv.environment import proxying
from devenv.host.daemons import MARK
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from tests.controller.harness import RELEASE, Cluster, ControllerProcess
from tests.controller.plane import Plane, control_plane


class Run(NamedTuple):
    seconds: float
    proxy_cpu: float
    other_cpu: float  # of etcd, the API server and the controller


def daemons_in(folder: Path) -> list[psutil.Process]:
    marks = ((p, (p.info["environ"] or {}).get(MARK)) for p in psutil.process_iter(["environ"]))
    return [process for process, mark in marks if mark and Path(mark).is_relative_to(folder)]


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def measure(plane: Plane, workspace: Workspace, nodes: int, is_proxied: bool) -> Run:
    kubeconfig, proxy = plane.kubeconfig_of(RELEASE), workspace.proxy.folder
    controller = ControllerProcess(kubeconfig, workspace.folder / "controller.log")
    try:
        if is_proxied:
            access = await proxying.route(workspace, "controller", kubeconfig)
            controller.kubeconfig = access.kubeconfig
        async with connect(plane.kubeconfig) as client:
            await each(client.create, map(realistic_node, range(nodes)), CONNECTIONS)
            controller.start()
            others = [*daemons_in(workspace.servers), psutil.Process(controller.process.pid)]
            groups = daemons_in(proxy), others
            before = [*map(cpu_seconds, groups)]
            with anyio.fail_after(DEADLINE):
                seconds = await time_sweep(Cluster(client))
            return Run(seconds, *(cpu_seconds(g) - b for g, b in zip(groups, before, strict=True)))
    finally:
        controller.kill()
        await stop(proxy)


def run_on_new_cluster(nodes: int, is_proxied: bool) -> Run:
    with tempfile.TemporaryDirectory() as name, control_plane(folder := Path(name)) as plane:
        return anyio.run(measure, plane, Workspace(folder), nodes, is_proxied)


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(2), default=1000)
@click.option("--runs", type=click.IntRange(1), default=3)
def main(nodes: int, runs: int) -> None:
    # In turns, so that both meet the same noise.
    pairs = [[run_on_new_cluster(nodes, each) for each in (False, True)] for _ in range(runs)]
    direct, proxied = (
        Run(*map(statistics.median, zip(*kind, strict=True))) for kind in zip(*pairs, strict=True)
    )
    print(f"{nodes} nodes, through the proxy against direct; medians of {runs}")
    compare("taint all", proxied.seconds, direct.seconds, "s", 1.5)
    compare(
        "CPU time, all servers", proxied.proxy_cpu + proxied.other_cpu, direct.other_cpu, "s", 1.5
    )
    print(f"  {'of it, the proxy':<24}{proxied.proxy_cpu:8.1f} s")


if __name__ == "__main__":
    main()
