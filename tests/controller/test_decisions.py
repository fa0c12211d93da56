"""Properties of the pure functions."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from node_readiness.decisions.policy import Policy
from node_readiness.decisions.status import MAX_ITEMS, Evaluation, Failure, enforcing_status
from node_readiness.decisions.taints import decide
from node_readiness.model.node import HOLD_PREFIX, Node
from node_readiness.model.rule import FINALIZER, Rule
from node_readiness.model.selector import Selector

from tests.controller.harness import a_node, a_rule, requires, taint, taints_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
ETCD_LIMIT = 1536 * 1024

keys, values = st.sampled_from("ab"), st.sampled_from(["x", "y", ""])
expressions = st.fixed_dictionaries(
    {
        "key": keys,
        "operator": st.sampled_from(["In", "NotIn"]),
        "values": st.sets(values, min_size=1),
    }
) | st.fixed_dictionaries({"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])})
selectors = st.fixed_dictionaries(
    {
        "matchLabels": st.dictionaries(keys, values, max_size=1),
        "matchExpressions": st.lists(expressions, max_size=2),
    }
)
specs = st.fixed_dictionaries(
    {
        "conditions": st.sampled_from([[requires("A")], [requires("B")]]),
        "enforcementMode": st.sampled_from(["continuous", "bootstrap-only"]),
        "nodeSelector": st.sampled_from([{}, {"matchLabels": {"pool": "apps"}}]),
        "taint": st.sampled_from([taint("x"), taint("x", value="1"), taint("y")]),
        "dryRun": st.booleans(),
    }
)
statuses = st.sampled_from(["True", "False"])
states = st.fixed_dictionaries(
    {"labels": st.sampled_from([{}, {"pool": "apps"}]), "A": statuses, "B": statuses}
)


def stored(obj, **metadata):
    served = {"uid": obj["metadata"]["name"], "resourceVersion": "1", "creationTimestamp": ""}
    return obj | {"metadata": obj["metadata"] | served | metadata}


def a_stored_rule(name, **spec):
    return Rule.parse(stored(a_rule(name, **spec), finalizers=[FINALIZER]))


def settle(node, rules):
    """Write what is decided, as the API server would. Returns each version of the node."""
    versions = [node]
    for decision in decide(Node.parse(node), rules, Policy()):
        if decision.changes_node:
            patch = decision.patch(Node.parse(node))
            merged = node["metadata"].get("annotations", {}) | patch["metadata"]["annotations"]
            annotations = {key: value for key, value in merged.items() if value}
            node = stored(node, annotations=annotations) | {"spec": patch["spec"]}
            versions.append(node)
    return versions


@seeded
@given(st.lists(specs, max_size=4), st.lists(states, min_size=1, max_size=4))
def test_a_node_settles_at_once_is_never_bare_between_and_is_freed_by_its_records(specs, history):
    rules = [a_stored_rule(f"rule-{index}", **spec) for index, spec in enumerate(specs)]
    node = stored(a_node(taints=[taint("foreign")]))
    for state in history:
        changed = a_node(**state)
        node = stored(node, labels=state["labels"]) | {"status": changed["status"]}
        versions = settle(node, rules)
        node = versions[-1]
        assert settle(node, rules) == [node]
        is_held = [taints_of(version) != {"foreign"} for version in versions]
        assert all(is_held) or not (is_held[0] and is_held[-1])
    assert settle(node, [])[-1]["spec"]["taints"] == [taint("foreign")]


def test_a_taint_stays_for_a_successor_that_has_no_finalizer_yet():
    spec = {"conditions": [requires("A")], "taint": taint("x")}
    held = settle(stored(a_node(A="False")), [a_stored_rule("old", **spec)])[-1]
    assert held["spec"]["taints"] == [taint("x")]
    assert settle(held, [Rule.parse(stored(a_rule("new", **spec)))]) == [held]
    assert settle(held, [])[-1]["spec"]["taints"] == []


@pytest.mark.parametrize("text", ["", "[]", "7", '{"key": "readiness.k8s.io/x"}'])
def test_a_garbled_record_is_no_record(text):
    node = stored(a_node(taints=[taint("x")]), annotations={HOLD_PREFIX + "uid": text})
    assert settle(node, []) == [node]


@seeded
@given(selectors, selectors)
def test_selectors_overlap_exactly_when_some_labels_match_both(first, second):
    first, second = Selector.parse(first), Selector.parse(second)
    every_labelling = [
        {key: value for key, value in zip("ab", pair, strict=True) if value is not None}
        for pair in itertools.product([None, "", "x", "y", "z"], repeat=2)
    ]
    found = any(first.matches(labels) and second.matches(labels) for labels in every_labelling)
    assert first.overlaps(second) == found


@pytest.mark.parametrize(
    "expression",
    [
        {"key": "a", "operator": "Unlike", "values": ["x"]},
        {"key": "a", "operator": "NotIn"},
        {"key": "a", "operator": "DoesNotExist", "values": ["x"]},
        {"key": "a", "operator": "NotIn", "values": ["x y"]},
        {"key": "Example.io/a", "operator": "DoesNotExist"},
        {"key": "a" * 64, "operator": "DoesNotExist"},
    ],
)
def test_a_malformed_selector_selects_nothing_and_overlaps_everything(expression):
    selector = Selector.parse({"matchLabels": {"b": "x"}, "matchExpressions": [expression]})
    assert not selector.matches({"b": "x"})
    assert selector.overlaps(Selector.parse({"matchLabels": {"b": "y"}}))


def outcomes_of(count, name_length, conditions):
    """Every hundredth node is tainted, and the last one has failed."""
    outcomes = {
        f"{index:0{name_length}}": Evaluation(
            "2030-01-01T00:00:00Z", index % 100 == 0, ("Unknown",) * conditions
        )
        for index in range(count)
    }
    return outcomes | {"z": Failure("2030-01-01T00:00:00Z", "refused " * 5000)}


def test_an_ordinary_status_lists_5000_nodes_in_full():
    rule = a_stored_rule("agent", conditions=[requires("example.io/AgentReady")])
    status = enforcing_status(rule, outcomes_of(6000, 12, conditions=1))
    assert len(status["appliedNodes"]) == len(status["nodeEvaluations"]) == MAX_ITEMS


def test_an_oversized_status_fits_etcd_and_keeps_what_matters():
    rule = a_stored_rule("agent", conditions=[requires(f"{n:0316}") for n in range(32)])
    status = enforcing_status(rule, outcomes_of(5000, 63, conditions=32))
    assert len(json.dumps(status, separators=(",", ":"))) < ETCD_LIMIT - 256 * 1024
    assert len(status["failedNodes"][0]["message"]) == 10240
    assert len(status["appliedNodes"]) == 5000
    assert sum(entry["taintStatus"] == "Present" for entry in status["nodeEvaluations"]) == 50
