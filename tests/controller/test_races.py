"""Changes that land in the middle of a sweep. A number is that of upstream's defect.

Throttled, the controller decides on all the nodes at once and then sends the patches one by one.
So what a test changes after the first patch falls between a decision and its write.
"""

import pytest

from devenv.concurrency import each
from devenv.kube.resources import NODES
from tests.controller.harness import (
    a_node,
    a_rule,
    annotations_of,
    evaluations_of,
    taint,
    taints_of,
)

pytestmark = pytest.mark.anyio

NAMES = list("abcd")


@pytest.fixture
def begin_sweep(cluster, controller):
    controller.start("--kube-api-qps=10", "--kube-api-burst=1")

    async def begin(rule, *taints):
        await cluster.add_nodes(*(a_node(name, taints=taints) for name in NAMES))
        await cluster.add(rule)
        await cluster.until(NODES, lambda now: any("agent" in taints_of(n) for n in now.values()))

    return begin


async def test_another_writers_taints_are_neither_lost_nor_brought_back_180(cluster, begin_sweep):
    await begin_sweep(a_rule(), taint("old"))
    await each(lambda name: cluster.set_taints(name, taint("new")), NAMES)
    await cluster.until_taints(**{name: {"agent", "new"} for name in NAMES})


async def test_a_rule_deleted_in_mid_sweep_leaves_no_taint_83(cluster, controller, begin_sweep):
    await begin_sweep(a_rule())
    await cluster.remove("agent")
    with controller.paused():  # so that nothing is repaired later
        assert [await cluster.taints(name) for name in NAMES] == [set()] * len(NAMES)


async def test_nodes_that_turn_good_in_mid_sweep_are_released_and_reported_341_382(
    cluster, begin_sweep
):
    await begin_sweep(a_rule(enforcementMode="bootstrap-only"))
    await each(lambda name: cluster.report(name, Agent="True"), NAMES)

    def all_are_marked(nodes):
        marked = [n for n in nodes.values() if "bootstrap-completed" in str(annotations_of(n))]
        assert not any(map(taints_of, marked))
        return len(marked) == len(NAMES)

    def all_are_reported(status):
        found = [entry["taintStatus"] for entry in evaluations_of(status).values()]
        return found == ["Absent"] * len(NAMES)

    await cluster.until(NODES, all_are_marked)
    await cluster.until_status("agent", all_are_reported)
