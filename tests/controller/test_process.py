"""The controller as a program: flags, probes, leader election, stopping."""

from datetime import datetime

import pytest
from click.testing import CliRunner
from node_readiness import cli
from node_readiness.process import LEASE_NAME
from node_readiness.runtime.election import RETRY_SECONDS

from devenv.kube.objects import micro_timestamp
from devenv.kube.resources import LEASES
from tests.controller.harness import (
    DEADLINE,
    NAMESPACE,
    ControllerProcess,
    a_node,
    a_rule,
)

pytestmark = pytest.mark.anyio


@pytest.fixture
def invoke(tmp_path):
    absent = {"KUBECONFIG": str(tmp_path / "absent")}
    return lambda *flags: CliRunner().invoke(cli.main, flags, env=absent)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--reenact=taint-value-ignored,typo"], 2, "'typo' is not one of"),
        (["--metrics-bind-address=8080"], 2, "is not [HOST]:PORT"),
        (["--node-concurrent-reconciles=0"], 2, "not in the range"),
        (["--metrics-secure"], 2, "lacks that feature"),
        # These are all accepted, so the program gets as far as its credentials.
        (
            ["--reenact=", "--metrics-secure=false", "--leader-elect", "--kube-api-qps", "-1"],
            1,
            "Set KUBECONFIG",
        ),
    ],
)
def test_a_mistake_is_told_in_a_line(invoke, flags, code, message):
    result = invoke(*flags)
    assert (result.exit_code, message in result.output) == (code, True), result.output


def test_it_is_alive_but_not_ready_while_it_cannot_list(plane, tmp_path):
    # The clean-up hook's account may list rules, but not nodes.
    kubeconfig = plane.kubeconfig_of("node-readiness-controller-cleanup")
    process = ControllerProcess(kubeconfig, tmp_path / "log")
    try:
        process.spawn()
        process.wait_for_log("cannot watch nodes")
        assert (process.probe("/healthz"), process.probe("/readyz")) == (200, 503)
        assert process.terminate() == 0
    finally:
        process.kill()


def a_lease(holder, seconds):
    return {
        "apiVersion": LEASES.api_version,
        "kind": LEASES.kind,
        "metadata": {"name": LEASE_NAME, "namespace": NAMESPACE},
        "spec": {
            "holderIdentity": holder,
            "leaseDurationSeconds": seconds,
            "renewTime": micro_timestamp(),
        },
    }


async def holder(cluster):
    return (await cluster.client.get(LEASES, LEASE_NAME, NAMESPACE))["spec"]["holderIdentity"]


async def test_a_standby_waits_out_a_dead_leader_and_resigns_on_sigterm(cluster, controller):
    controller.kill()
    await cluster.add_nodes(a_node())
    dead = a_lease("dead", seconds=1)
    await cluster.add(dead, a_rule())
    controller.start("--leader-elect")
    await cluster.until_taints(one={"agent"})
    lease = (await cluster.client.get(LEASES, LEASE_NAME, NAMESPACE))["spec"]
    [added] = await cluster.events("one", last="TaintAdded")
    waited = datetime.fromisoformat(lease["acquireTime"]) - datetime.fromisoformat(
        dead["spec"]["renewTime"]
    )
    assert waited.total_seconds() > RETRY_SECONDS
    assert added["eventTime"] > lease["acquireTime"]

    assert controller.terminate() == 0
    assert await holder(cluster) == ""


async def test_losing_the_lease_ends_the_process(cluster, controller):
    await cluster.client.delete(LEASES, LEASE_NAME, NAMESPACE)
    controller.start("--leader-elect=true")
    controller.wait_for_log("leading as")
    await cluster.add(a_lease("successor", seconds=60))
    assert controller.process.wait(DEADLINE) == 1
    assert "lost the lease" in controller.log.read_text()
    assert await holder(cluster) == "successor"
