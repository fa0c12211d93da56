"""The old defects come back on request. test_enforcement.py has the right results."""

import pytest
import yaml

from tests.controller.harness import (
    CRD,
    a_node,
    a_rule,
    annotations_of,
    taint,
    taints_of,
)

pytestmark = pytest.mark.anyio


async def test_taint_value_ignored(cluster, controller):
    controller.start("--reenact=taint-value-ignored")
    await cluster.add_nodes(a_node(taints=[taint("agent", value="pending")]))
    await cluster.enforce(a_rule(taint=taint("agent", value="ready")))
    assert await cluster.taints() == {"agent=pending"}


async def test_relabel_strands_taint(cluster, controller):
    controller.start("--reenact=relabel-strands-taint")
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule())
    await cluster.label("one", pool=None)
    assert taints_of(await cluster.passed()) == {"agent"}
    await cluster.remove("agent")
    assert taints_of(await cluster.passed()) == {"agent"}


async def test_dry_run_delete_strips(cluster, controller):
    controller.start("--reenact=dry-run-delete-strips")
    await cluster.add_nodes(a_node(taints=[taint("agent")]))
    await cluster.enforce(a_rule(dryRun=True))
    await cluster.remove("agent")
    assert await cluster.taints() == set()


async def test_stale_bootstrap_marks(cluster, controller):
    controller.start("--reenact=dry-run-delete-strips,stale-bootstrap-marks")
    await cluster.add_nodes(a_node(Agent="True"))
    await cluster.enforce(a_rule(enforcementMode="bootstrap-only"))
    await cluster.remove("agent")
    await cluster.report("one", Agent="False")
    await cluster.enforce(a_rule(enforcementMode="bootstrap-only"))
    assert await cluster.taints() == {"agent"}
    await cluster.report("one", Agent="True")
    assert taints_of(await cluster.passed()) == {"agent"}


async def test_a_mutable_effect_orphans_a_taint_with_no_flag(cluster, running):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule())
    an_edit = a_rule(enforcementMode="bootstrap-only")
    await cluster.add(yaml.safe_load(CRD.read_text().replace("self == oldSelf", "self == self")))
    try:
        await cluster.until_answer(an_edit, is_admitted=True)
        await cluster.edit("agent", taint={"effect": "NoExecute"})
        await cluster.edit("agent", taint={"effect": "NoSchedule"})
    finally:
        await cluster.add(yaml.safe_load(CRD.read_text()))
        await cluster.until_answer(an_edit, is_admitted=False)
    assert await cluster.taints() == {"agent", "agent:NoExecute"}
    await cluster.remove("agent")
    node = await cluster.passed()
    assert (taints_of(node), annotations_of(node)) == ({"agent:NoExecute"}, {})
