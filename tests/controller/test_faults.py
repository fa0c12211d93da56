"""Whatever happens to the controller or the API server, no taint ends up stranded or missing."""

import random
from contextlib import suppress
from itertools import cycle, product

import pytest
from node_readiness.model.rule import RULES

from devenv.kube.errors import ApiError
from devenv.kube.objects import is_terminating, labels_of
from devenv.kube.resources import NODES
from tests.controller.harness import (
    NotYet,
    a_node,
    a_rule,
    annotations_of,
    polled,
    requires,
    taint,
    taints_of,
)

pytestmark = pytest.mark.anyio

NODE_NAMES = list("abcdef")
RULE_NAMES = ["r1", "r2", "r3", "r4"]
POOLS = ["apps", "apps", "batch"]


async def change_something(cluster, dice):
    node, name = dice.choice(NODE_NAMES), dice.choice(RULE_NAMES)
    rule = a_rule(
        name,
        conditions=[requires(kind) for kind in dice.sample("AB", dice.randint(1, 2))],
        conditionPolicy=dice.choice(["allOf", "anyOf"]),
        enforcementMode=dice.choice(["continuous", "continuous", "bootstrap-only"]),
        nodeSelector={"matchLabels": {"pool": dice.choice(POOLS)}},
        taint=taint(dice.choice("xy")),  # fewer taints than rules, so that some are shared
    )
    match dice.choice(["report", "report", "label", "label", "create", "create", "delete"]):
        case "report":
            await cluster.report(node, **{dice.choice("AB"): dice.choice(["True", "False"])})
        case "label":
            await cluster.label(node, pool=dice.choice([*POOLS, None]))
        case "create":
            with suppress(ApiError):  # the name is in use, by a rule that cannot be changed
                await cluster.add(rule)
        case "delete":
            await cluster.client.delete(RULES, name)


def expected(node, rules):
    """The taints and the number of records, worked out with none of the controller's code."""
    good = {c["type"] for c in node["status"].get("conditions", []) if c["status"] == "True"}
    holders = [
        rule["spec"]
        for rule in rules
        if rule["spec"]["nodeSelector"]["matchLabels"]["pool"] == labels_of(node).get("pool")
        and f"bootstrap-completed-{rule['metadata']['uid']}" not in annotations_of(node)
        and not {"allOf": all, "anyOf": any}[rule["spec"]["conditionPolicy"]](
            condition["type"] in good for condition in rule["spec"]["conditions"]
        )
    ]
    return {"foreign", *(spec["taint"]["key"].split("/")[1] for spec in holders)}, len(holders)


def actual(node):
    return taints_of(node), sum(key.startswith("taint-held-by-") for key in annotations_of(node))


async def converged(cluster):
    rules = await cluster.until(RULES, lambda now: not any(map(is_terminating, now.values())))
    await cluster.until(
        NODES, lambda now: all(actual(n) == expected(n, rules.values()) for n in now.values())
    )
    return rules


@pytest.mark.parametrize("seed", range(3))
async def test_random_changes_and_kills_converge(cluster, running, seed):
    dice = random.Random(seed)

    async def shake():
        for _ in range(dice.randint(5, 15)):
            await change_something(cluster, dice)

    for name, (a, b) in zip(NODE_NAMES, cycle(product(["True", "False"], repeat=2))):
        await cluster.add_nodes(a_node(name, taints=[taint("foreign")], A=a, B=b))
    for turn in range(8):
        await shake()
        if turn % 4 == 2:
            running.kill()  # with the last changes half handled
            await shake()
            running.start()
        rules = await converged(cluster)

    for name in rules:
        await cluster.remove(name)
    for name in NODE_NAMES:
        assert actual(await cluster.node(name)) == ({"foreign"}, 0)


async def test_a_rule_that_was_forced_out_during_an_outage_is_cleaned_up_after(cluster, running):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule())
    running.kill()
    await cluster.client.patch(RULES, "agent", {"metadata": {"finalizers": None}})
    await cluster.remove("agent")
    running.start()
    await cluster.until_taints(one=set())


@polled
async def until_forgotten(cluster, version):
    exactly = {"resourceVersion": version, "resourceVersionMatch": "Exact"}
    try:
        await cluster.client.read("GET", NODES.path(), params=exactly)
    except ApiError as error:
        if error.status == 410:
            return
    raise NotYet(f"version {version} is still served")


async def test_it_relists_after_a_410_and_outlives_a_killed_api_server(cluster, plane, running):
    await cluster.add_nodes(a_node("recovers"), a_node("fails", Agent="True"), a_node("leaves"))
    await cluster.enforce(a_rule())

    with running.paused():
        await plane.restart("--etcd-compaction-interval=100ms")
        await cluster.report("fails", Agent="False")
        await cluster.client.delete(NODES, "leaves")
        missed = await cluster.add(a_rule("new"))
        await until_forgotten(cluster, missed["metadata"]["resourceVersion"])
    await cluster.until_taints(recovers={"agent", "new"}, fails={"agent", "new"})
    await cluster.until_status("agent", lambda s: s["appliedNodes"] == ["fails", "recovers"])

    await plane.restart()
    await cluster.report("recovers", Agent="True")
    await cluster.until_taints(recovers=set())
