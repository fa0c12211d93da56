"""What a node should look like, given the rules."""

import json
from collections import defaultdict
from collections.abc import Collection, Container
from enum import Enum, auto
from typing import NamedTuple

from devenv.kube.objects import Obj
from node_readiness.decisions.policy import Policy
from node_readiness.model.node import HOLD_PREFIX, Hold, Node, TaintId
from node_readiness.model.rule import Rule


class Stance(Enum):
    HOLD = auto()
    RELEASE = auto()
    GRADUATE = auto()  # release, and mark the node as bootstrapped


class Decision(NamedTuple):
    """The fate of one taint on one node. It is written whole, in one patch, or not at all."""

    taint_id: TaintId
    found: Obj | None
    wanted: Obj | None
    annotations: dict[str, str | None]  # those that change; None removes
    holders: list[Rule]
    releasers: list[Rule]
    graduates: list[Rule]  # those of the releasers that mark the node

    @property
    def changes_node(self) -> bool:
        return self.found != self.wanted or bool(self.annotations)

    def patch(self, node: Node) -> Obj:
        taints = node.taints | {self.taint_id: self.wanted}
        return {
            "metadata": {"annotations": self.annotations},
            "spec": {"taints": [taint for taint in taints.values() if taint]},
        }


def decide(
    node: Node, rules: Collection[Rule], policy: Policy, sweeping: Container[str] = ()
) -> list[Decision]:
    """One decision for each taint on which a rule takes a stance.

    Taints that stay come first, so a node that passes from one rule to another is never bare.
    `sweeping` holds the UIDs of the rules that take a fresh look even at a bootstrapped node.
    """
    known = {rule.uid for rule in rules}
    vanished = [Rule.vanished(uid, hold) for uid, hold in node.holds.items() if uid not in known]
    stances: dict[TaintId, list[tuple[Rule, Stance]]] = defaultdict(list)
    for rule in [*sorted(rules, key=lambda rule: (rule.created, rule.name)), *vanished]:
        if stance := _stance(rule, node, policy, rule.uid in sweeping):
            # The taint is the spec's, not the record's: the CRD keeps it from changing.
            stances[rule.taint_id].append((rule, stance))
    decisions = [_settle(node, taint_id, taken, policy) for taint_id, taken in stances.items()]
    # A new rule may hold nothing until it has its finalizer, but its taint must not go meanwhile.
    promised = {rule.taint_id for rule in rules if _is_about_to_hold(rule, node)}
    due = [each for each in decisions if each.wanted or each.taint_id not in promised]
    return sorted(due, key=lambda decision: decision.wanted is None)


def _is_about_to_hold(rule: Rule, node: Node) -> bool:
    is_new = not (rule.has_finalizer or rule.dry_run or rule.terminating)
    return is_new and rule.selects(node) and not rule.is_satisfied_by(node)


def _stance(rule: Rule, node: Node, policy: Policy, is_sweep: bool) -> Stance | None:
    if not policy.answers_for(rule, node):
        return None
    if rule.terminating:
        return Stance.RELEASE if policy.cleans_up(rule, node) else None
    if not rule.enforces:
        return None
    if not rule.selects(node):
        return Stance.RELEASE
    is_satisfied = rule.is_satisfied_by(node)
    if policy.is_bootstrapped(rule, node):
        if not policy.only_passes_heed_marks:
            return Stance.RELEASE if rule.uid in node.holds or (is_sweep and is_satisfied) else None
        if not is_sweep:
            return None
    if not is_satisfied:
        return Stance.HOLD
    is_to_mark = policy.marks_untainted_nodes or rule.taint_id in node.taints
    return Stance.GRADUATE if rule.bootstrap_only and is_to_mark else Stance.RELEASE


def _settle(
    node: Node, taint_id: TaintId, stances: list[tuple[Rule, Stance]], policy: Policy
) -> Decision:
    """The taint stays while any rule holds it. If their values differ, any of them will do."""
    holders = [rule for rule, stance in stances if stance is Stance.HOLD]
    releasers = [rule for rule, stance in stances if stance is not Stance.HOLD]
    graduates = [rule for rule, stance in stances if stance is Stance.GRADUATE]

    found = node.taints.get(taint_id)
    if found and any(policy.is_up_to_date(found, rule.taint) for rule in holders):
        wanted: Obj | None = found
    else:
        wanted = holders[0].taint if holders else None

    annotations: dict[str, str | None] = {}
    for rule in holders:
        if node.holds.get(rule.uid) != (hold := Hold(rule.name, taint_id)):
            annotations[HOLD_PREFIX + rule.uid] = hold.annotation()
    for rule in releasers:
        if rule.uid in node.holds:
            annotations[HOLD_PREFIX + rule.uid] = None
    for rule in graduates:
        mark = json.dumps({"rule-name": rule.name}, separators=(",", ":"))
        annotations[policy.mark_of(rule)] = mark
    return Decision(taint_id, found, wanted, annotations, holders, releasers, graduates)
