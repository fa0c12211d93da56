"""The judgements that upstream once got wrong, gathered so that each can be replaced."""

from collections.abc import Callable
from dataclasses import dataclass

from devenv.kube.objects import Obj
from node_readiness.model.node import MARK_PREFIX, Node
from node_readiness.model.rule import Rule


def has_same_value(found: Obj, wanted: Obj) -> bool:
    return bool(found.get("value", "") == wanted.get("value", ""))


def selects_or_holds(rule: Rule, node: Node) -> bool:
    return rule.uid in node.holds or rule.selects(node)


def enforced_or_holds(rule: Rule, node: Node) -> bool:
    return rule.uid in node.holds or not rule.dry_run


def mark_by_uid(rule: Rule) -> str:
    return MARK_PREFIX + rule.uid


@dataclass(frozen=True)
class Policy:
    is_up_to_date: Callable[[Obj, Obj], bool] = has_same_value
    answers_for: Callable[[Rule, Node], bool] = selects_or_holds
    cleans_up: Callable[[Rule, Node], bool] = enforced_or_holds
    mark_of: Callable[[Rule], str] = mark_by_uid
    only_passes_heed_marks: bool = False  # a sweep ignores a mark, and a pass skips its node
    marks_untainted_nodes: bool = True  # and not only those that it releases
    marks_apart: bool = False  # in a second, unconditional patch, whose failure is only logged
    retries_passes: bool = True

    def is_bootstrapped(self, rule: Rule, node: Node) -> bool:
        return rule.bootstrap_only and self.mark_of(rule) in node.marks
