"""What the running controller reports. A number is that of upstream's defect."""

import pytest
from node_readiness import __version__

from devenv.kube.resources import NODES
from tests.controller.harness import a_node, a_rule, evaluations_of, requires, taint

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("running")]

# A rule may hold this value, but a node may not: every write of the taint is refused.
UNWRITABLE = a_rule("bad", taint=taint("bad", value="not a label value"))


async def test_an_evaluation_shows_what_the_node_reports(cluster):
    await cluster.add_nodes(a_node(A="False", C="Maybe"))
    conditions = [requires("A"), requires("B", default="True"), requires("C", "False")]
    status = (await cluster.enforce(a_rule(conditions=conditions)))["status"]
    assert status["nodeEvaluations"][0].pop("lastEvaluationTime")
    results = [
        {"currentStatus": current, "defaultStatus": "Unknown"} | condition
        for condition, current in zip(conditions, ["False", "Unknown", "Unknown"], strict=True)
    ]
    assert status == {
        "observedGeneration": 1,
        "appliedNodes": ["one"],
        "nodeEvaluations": [
            {"nodeName": "one", "taintStatus": "Present", "conditionResults": results}
        ],
    }


async def test_the_status_follows_nodes_that_come_and_go_338(cluster):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule())
    await cluster.add_nodes(a_node("two"))
    await cluster.client.delete(NODES, "one")
    status = await cluster.until_status("agent", lambda s: s.get("appliedNodes") == ["two"])
    assert list(evaluations_of(status)) == ["two"]
    await cluster.label("two", pool=None)
    await cluster.until_status("agent", lambda status: status == {"observedGeneration": 1})


async def test_a_dry_run_counts_and_recounts_54(cluster):
    await cluster.add_nodes(
        a_node("silent"),
        a_node("failing", Agent="False"),
        a_node("recovered", taints=[taint("agent")], Agent="True"),
        a_node("other", labels={}),
    )
    assert (await cluster.enforce(a_rule(dryRun=True)))["status"]["dryRunResults"] == {
        "affectedNodes": 3,
        "taintsToAdd": 2,
        "taintsToRemove": 1,
        "riskyOperations": 1,
        "summary": "would add 2 taints, would remove 1 taints, 1 nodes have missing conditions",
    }
    await cluster.report("silent", Agent="True")
    await cluster.report("failing", Agent="True")
    await cluster.set_taints("recovered")
    calm = {"taintsToAdd": 0, "taintsToRemove": 0, "riskyOperations": 0}
    calm |= {"affectedNodes": 3, "summary": "No changes needed"}
    await cluster.until_status("agent", lambda status: status["dryRunResults"] == calm)


async def test_a_failed_write_is_listed_once_and_blocks_no_other_rule_215_218(cluster, running):
    await cluster.add_nodes(a_node())
    status = (await cluster.enforce(UNWRITABLE))["status"]
    [failure] = status.pop("failedNodes")
    assert status == {"observedGeneration": 1}
    assert (failure["nodeName"], failure["reason"]) == ("one", "EvaluationError")
    assert "not a label value" in failure["message"]
    assert running.samples("bad")["failures_total AddTaintError"] >= 1

    await cluster.enforce(a_rule())
    await cluster.add_nodes(a_node("late"))
    await cluster.until_taints(one={"agent"}, late={"agent"})
    await cluster.until_status("bad", lambda status: len(status["failedNodes"]) == 2)

    await cluster.report("one", Agent="True")
    status = await cluster.until_status("bad", lambda s: s.get("appliedNodes") == ["one"])
    assert [failure["nodeName"] for failure in status["failedNodes"]] == ["late"]


async def test_metrics_count_the_work_and_go_with_the_rule(cluster, running):
    await cluster.enforce(a_rule("boot", enforcementMode="bootstrap-only"))
    await cluster.add_nodes(a_node(Agent="False"), a_node("two", Agent="False"))
    await cluster.until_taints(one={"boot"}, two={"boot"})
    await cluster.report("one", Agent="True")
    await cluster.passed()

    samples = running.samples("boot")
    expected = {
        "taint_operations_total add": 2,
        "taint_operations_total remove": 1,
        "reconciliation_latency_seconds_count add_taint": 2,
        "reconciliation_latency_seconds_count remove_taint": 1,
        "bootstrap_completed_total": 1,
        "bootstrap_duration_seconds_bucket 60.0": 1,
        "rule_nodes held": 1,
        "rule_nodes released": 1,
    }
    assert {name: samples.get(name) for name in expected} == expected
    assert samples["condition_failures_total Agent"] >= 2
    assert samples["evaluation_duration_seconds_count"] >= 3
    assert samples["rule_last_reconciliation_timestamp_seconds"] > 0
    assert running.samples(None)[f"build_info {__version__}"] == 1

    await cluster.remove("boot")
    await cluster.passed()
    assert running.samples("boot") == {}
    assert running.samples(None)["rules_total"] == 2  # the two that `passed` added
