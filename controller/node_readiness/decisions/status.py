"""What a rule's status should say. None stands for a field to remove, as in a merge patch."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from devenv.kube.objects import Obj
from node_readiness.model.node import Node
from node_readiness.model.rule import Rule

MAX_ITEMS = 5000
MAX_MESSAGE = 10240
# etcd takes 1.5 MiB an object. The rest is left to the rule's spec and annotations.
MAX_BYTES = 1_280_000

_compact = json.JSONEncoder(separators=(",", ":")).encode


class Evaluation(NamedTuple):
    time: str
    is_tainted: bool
    statuses: tuple[str, ...]  # in the order of the rule's conditions

    @classmethod
    def of(cls, rule: Rule, node: Node, time: str) -> "Evaluation":
        # The API server lets a node report any text, which the rule's schema would refuse.
        reported = (node.conditions.get(condition.type) for condition in rule.conditions)
        statuses = tuple(s if s == "True" or s == "False" else "Unknown" for s in reported)
        return cls(time, rule.taint_id in node.taints, statuses)


class Failure(NamedTuple):
    time: str
    message: str


Outcome = Evaluation | Failure


def enforcing_status(rule: Rule, outcomes: Mapping[str, Outcome]) -> Obj:
    """Where not everything fits, failures come first, then names, then the tainted nodes."""
    by_name = sorted(outcomes.items())
    failures = [(name, found) for name, found in by_name if isinstance(found, Failure)]
    evaluations = [(name, found) for name, found in by_name if isinstance(found, Evaluation)]
    tainted_first = sorted(evaluations, key=lambda entry: not entry[1].is_tainted)
    lists: dict[str, Iterable[Any]] = {
        "failedNodes": (_failed_node(*entry) for entry in failures),
        "appliedNodes": (name for name, _ in evaluations),
        "nodeEvaluations": (_node_evaluation(rule, *entry) for entry in tainted_first),
    }
    status: Obj = {"observedGeneration": rule.generation, "dryRunResults": None}
    room = MAX_BYTES
    for key, entries in lists.items():
        kept, room = _fit(entries, room)
        status[key] = kept or None
    return status


def dry_run_status(rule: Rule, nodes: Iterable[Node]) -> Obj:
    selected = [node for node in nodes if rule.selects(node)]
    states = [(rule.is_satisfied_by(node), rule.taint_id in node.taints) for node in selected]
    to_add, to_remove = states.count((False, False)), states.count((True, True))
    risky = sum(any(c.type not in node.conditions for c in rule.conditions) for node in selected)
    findings = [
        to_add and f"would add {to_add} taints",
        to_remove and f"would remove {to_remove} taints",
        risky and f"{risky} nodes have missing conditions",
    ]
    return {
        "observedGeneration": rule.generation,
        "dryRunResults": {
            "affectedNodes": len(selected),
            "taintsToAdd": to_add,
            "taintsToRemove": to_remove,
            "riskyOperations": risky,
            "summary": ", ".join(text for text in findings if text) or "No changes needed",
        },
    }


def _fit(entries: Iterable[Any], room: int) -> tuple[list[Any], int]:
    """The first entries that fit into so many bytes, and the bytes left."""
    kept = []
    for entry in islice(entries, MAX_ITEMS):
        if (size := len(_compact(entry)) + 1) > room:
            break
        kept.append(entry)
        room -= size
    return kept, room


def _failed_node(name: str, failure: Failure) -> Obj:
    return {
        "nodeName": name,
        "lastEvaluationTime": failure.time,
        "reason": "EvaluationError",
        "message": failure.message[:MAX_MESSAGE] or "the API server gave no reason",
    }


def _node_evaluation(rule: Rule, name: str, evaluation: Evaluation) -> Obj:
    return {
        "nodeName": name,
        "taintStatus": "Present" if evaluation.is_tainted else "Absent",
        "lastEvaluationTime": evaluation.time,
        "conditionResults": [
            {
                "type": condition.type,
                "currentStatus": status,
                "requiredStatus": condition.required,
                "defaultStatus": condition.default,
            }
            for condition, status in zip(rule.conditions, evaluation.statuses, strict=True)
        ],
    }
