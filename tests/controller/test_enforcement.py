"""What the running controller does to nodes. A number is that of upstream's defect."""

import anyio
import pytest
from node_readiness.model.rule import FINALIZER, RULES

from devenv.kube.resources import NODES
from devenv.kube.watch import Mirror
from tests.controller.harness import (
    DEADLINE,
    a_node,
    a_rule,
    annotations_of,
    evaluations_of,
    requires,
    taint,
    taints_of,
)

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("running")]

TAINT = "readiness.k8s.io/agent:NoSchedule"
BOOTSTRAP = a_rule(enforcementMode="bootstrap-only")


async def test_a_continuous_rule_follows_the_condition(cluster):
    await cluster.add_nodes(a_node(), a_node("other", labels={}))
    rule = await cluster.enforce(a_rule(taint=taint("agent", value="pending")))
    assert rule["metadata"]["finalizers"] == [FINALIZER]
    assert await cluster.taints() == {"agent=pending"}
    assert await cluster.taints("other") == set()

    await cluster.report("one", Agent="True")
    await cluster.until_taints(one=set())
    assert annotations_of(await cluster.node()) == {}
    await cluster.report("one", Agent="False")
    await cluster.until_taints(one={"agent=pending"})


async def test_policies_and_default_statuses(cluster):
    await cluster.add_nodes(
        a_node("silent"), a_node("half", A="True"), a_node("unsure", A="True", B="Unknown")
    )
    both = [requires("A"), requires("B")]
    await cluster.enforce(a_rule("all", conditions=both))
    await cluster.enforce(a_rule("any", conditions=both, conditionPolicy="anyOf"))
    await cluster.enforce(a_rule("lenient", conditions=[requires("B", default="True")]))
    assert await cluster.taints("silent") == {"all", "any"}
    assert await cluster.taints("half") == {"all"}
    assert await cluster.taints("unsure") == {"all", "lenient"}


async def test_a_taint_that_someone_removes_or_alters_is_restored(cluster):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule())
    await cluster.set_taints("one")
    await cluster.until_taints(one={"agent"})
    await cluster.set_taints("one", taint("agent", value="other"))
    await cluster.until_taints(one={"agent"})
    await cluster.edit("agent", taint={"value": "pending"})
    assert await cluster.taints() == {"agent=pending"}


async def test_a_shared_taint_stays_while_either_rule_wants_it(cluster):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule("a", conditions=[requires("A")], taint=taint("x", value="a")))
    await cluster.enforce(a_rule("b", conditions=[requires("B")], taint=taint("x", value="b")))
    assert await cluster.taints() == {"x=a"}
    await cluster.report("one", A="True")
    await cluster.until_taints(one={"x=b"})
    await cluster.report("one", B="True")
    events = await cluster.events("one", last="TaintRemoved")
    assert [event["reason"] for event in events] == ["TaintAdded", "TaintAdopted", "TaintRemoved"]


async def test_a_bootstrap_rule_untaints_and_marks_in_one_write_207_223(cluster):
    name = "a-name-that-is-too-long-to-be-part-of-an-annotation-key"
    await cluster.add_nodes(a_node())
    rule = await cluster.enforce(BOOTSTRAP | {"metadata": {"name": name}})
    mark = f"bootstrap-completed-{rule['metadata']['uid']}"

    async with Mirror(cluster.client, NODES) as mirror:
        await anext(mirror)
        await cluster.report("one", Agent="True")
        with anyio.fail_after(DEADLINE):
            async for [(_, node)] in mirror:
                if mark in annotations_of(node) or not taints_of(node):
                    break
    assert (taints_of(node), annotations_of(node)) == (set(), {mark: f'{{"rule-name":"{name}"}}'})


async def test_a_bootstrapped_node_is_left_alone_until_a_sweep(cluster):
    await cluster.add_nodes(a_node(Agent="True"))
    frozen = (await cluster.enforce(BOOTSTRAP))["status"]
    await cluster.report("one", Agent="False")
    assert taints_of(await cluster.passed()) == set()
    assert (await cluster.swept("agent"))["status"] == frozen

    await cluster.report("one", Agent="True")
    await cluster.set_taints("one", taint("agent"))
    assert taints_of(await cluster.passed()) == {"agent"}
    await cluster.edit("agent", dryRun=False)
    assert await cluster.taints() == set()


async def test_a_recreated_bootstrap_rule_starts_afresh_247(cluster):
    await cluster.add_nodes(a_node(Agent="True"))
    await cluster.enforce(BOOTSTRAP)
    await cluster.remove("agent")
    assert len(annotations_of(await cluster.node())) == 1  # the mark remains
    await cluster.report("one", Agent="False")
    await cluster.enforce(BOOTSTRAP)
    await cluster.until_taints(one={"agent"})


async def test_swapping_one_empty_label_for_another_is_noticed_348(cluster):
    await cluster.add_nodes(a_node(labels={"old": ""}))
    await cluster.enforce(a_rule(nodeSelector={"matchLabels": {"new": ""}}))
    await cluster.label("one", old=None, new="")
    await cluster.until_taints(one={"agent"})


async def test_a_node_that_leaves_is_released_unless_another_rule_wants_it_235_347(cluster):
    await cluster.add_nodes(a_node(), a_node("two"))
    await cluster.enforce(a_rule())
    batch = {"matchLabels": {"pool": "batch"}}
    await cluster.enforce(a_rule("batch", nodeSelector=batch, taint=taint("agent")))
    await cluster.label("one", pool=None)
    await cluster.label("two", pool="batch")
    await cluster.until_taints(one=set())
    assert taints_of(await cluster.passed("two")) == {"agent"}
    await cluster.remove("agent")
    assert await cluster.taints("two") == {"agent"}


async def test_deletion_cleans_up_first_and_spares_other_finalizers(cluster):
    await cluster.add_nodes(a_node(taints=[taint("foreign")]))
    await cluster.enforce(a_rule() | {"metadata": {"name": "agent", "finalizers": ["a.io/b"]}})
    await cluster.client.delete(RULES, "agent")
    await cluster.until(RULES, lambda now: now["agent"]["metadata"]["finalizers"] == ["a.io/b"])
    node = await cluster.node()
    assert (taints_of(node), annotations_of(node)) == ({"foreign"}, {})

    await cluster.set_taints("one", taint("agent"))  # no longer the rule's business
    assert taints_of(await cluster.passed()) == {"agent"}


async def test_deleting_a_rule_that_only_ever_ran_dry_touches_nothing_374(cluster):
    await cluster.add_nodes(a_node(taints=[taint("agent")]))
    await cluster.enforce(a_rule(dryRun=True))
    await cluster.remove("agent")
    assert await cluster.taints() == {"agent"}


async def test_dry_run_switched_off_enforces_and_switched_on_freezes(cluster):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule(dryRun=True))
    assert await cluster.taints() == set()

    status = (await cluster.edit("agent", dryRun=False))["status"]
    assert "dryRunResults" not in status
    assert await cluster.taints() == {"agent"}

    await cluster.edit("agent", dryRun=True)
    await cluster.report("one", Agent="True")
    status = await cluster.until_status("agent", lambda s: s["dryRunResults"]["taintsToRemove"])
    assert evaluations_of(status)["one"]["taintStatus"] == "Present"
    assert await cluster.taints() == {"agent"}

    await cluster.remove("agent")
    assert await cluster.taints() == set()


async def test_events_tell_each_change_once_350_383(cluster):
    await cluster.enforce(a_rule())
    await cluster.add_nodes(a_node(), a_node("born-tainted", taints=[taint("agent")]))
    for name in ("one", "born-tainted"):
        await cluster.report(name, Agent="False")
        await cluster.passed(name)
    await cluster.remove("agent")

    events = await cluster.events("one", last="TaintRemoved")
    assert [(e["type"], e["reason"], e["action"], e["message"]) for e in events] == [
        ("Normal", "TaintAdded", "AddTaint", "Rule agent added taint " + TAINT),
        ("Normal", "TaintRemoved", "RemoveTaint", "Rule agent removed taint " + TAINT),
    ]
    events = await cluster.events("born-tainted", last="TaintRemoved")
    assert [event["action"] for event in events] == ["AdoptTaint", "RemoveTaint"]
