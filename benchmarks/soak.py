"""Whether memory and the store stay flat: over 1,000 rewinds, and under churn.

`python -m benchmarks.soak [REWINDS [MINUTES]]`
"""

import itertools
import os
import sys
import time

import anyio

from benchmarks import inputs
from benchmarks.embedded import resident_megabytes
from benchmarks.measuring import report, scratch_project
from devenv import api
from devenv.host.workspace import Workspace
from devenv.kube.client import connect

EMBEDDED = {"cluster": {"provider": "embedded"}}
RUNNING = {"apiVersion": "v1", "kind": "Pod", "status": {"phase": "Running"}}
SAMPLES = 5
WRITES_A_SECOND = 50


def size(project):
    [store] = project.home.glob("environments/*/embedded/store/member/snap/db")
    [etcd] = (each for each in project.processes() if each.name() == "etcd")
    return (
        f"{resident_megabytes(project):.0f} MB, of which etcd {etcd.memory_info().rss / 1e6:.0f};"
        f" the store {store.stat().st_size / 1e6:.1f} MB"
    )


def rewinds(project, count):
    notices = []
    with api.pool() as pool:
        for turn in range(1, count + 1):
            with api.temporary(EMBEDDED, pool=pool, on_event=notices.append) as env:
                env.apply(inputs.deployment("web", 3), inputs.config_map("c"))
                env.expect(RUNNING, count=3)
            if turn % (count // SAMPLES) == 0:
                report(f"after {turn} rewinds", size(project))
    report("clusters replaced", str(sum("replaced" in str(each) for each in notices)))


async def churn(project, minutes):
    project.environment()
    project.run("up")
    began, turns = time.monotonic(), itertools.count()
    async with connect(Workspace.named("test").kubeconfig) as client:
        for sample in range(1, SAMPLES + 1):
            while time.monotonic() < began + 60 * minutes * sample / SAMPLES:
                written = {"data": {"value": os.urandom(2000).hex()}}
                await client.apply(inputs.config_map("c") | written, "soak")
                if (turn := next(turns)) % WRITES_A_SECOND == 0:  # pods come and go, with events
                    await client.apply(inputs.deployment("web", 5 * (turn % 100 == 0)), "soak")
                await anyio.sleep(1 / WRITES_A_SECOND)
            report(f"after {minutes * sample / SAMPLES:g} minutes of churn", size(project))


def main(count=1000, minutes=30):
    with scratch_project() as project:
        os.environ["DEVENV_HOME"] = str(project.home)
        if count:
            rewinds(project, count)
        if minutes:
            anyio.run(churn, project, minutes)


main(*map(int, sys.argv[1:]))
