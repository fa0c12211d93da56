"""What the validating webhook has against a rule."""

from collections.abc import Iterable, Iterator

from devenv.kube.objects import Obj
from node_readiness.model.rule import Rule


def violations(submitted: Obj, existing: Iterable[Rule], *, is_new: bool) -> Iterator[str]:
    rule = Rule.parse(submitted)
    if not rule.selector.requirements:
        yield "spec.nodeSelector must not be empty"
    for flaw in rule.selector.flaws:
        yield f"spec.nodeSelector is invalid: {flaw}"
    if is_new and rule.bootstrap_only:
        if rule.any_of:
            yield "spec.conditionPolicy: anyOf cannot be used with bootstrap-only"
        for index, condition in enumerate(submitted["spec"]["conditions"]):
            if "defaultStatus" in condition:
                yield f"spec.conditions[{index}].defaultStatus cannot be used with bootstrap-only"
    for other in existing:
        if _conflict(rule, other):
            yield (
                f"spec.taint conflicts with rule {other.name!r}, "
                f"which also manages {rule.taint_id} and can select the same nodes"
            )


def warnings(rule: Rule) -> Iterator[str]:
    """What the creator of a rule should know."""
    if rule.taint_id.effect != "NoExecute":
        return
    if rule.bootstrap_only:
        yield "NOTE: NoExecute evicts the pods of every selected node that has yet to bootstrap"
    else:
        yield "CAUTION: NoExecute evicts a node's pods whenever a condition fails, however briefly"


def _conflict(rule: Rule, other: Rule) -> bool:
    return (
        rule.name != other.name
        and rule.taint_id == other.taint_id
        and not any(either.dry_run or either.terminating for either in (rule, other))
        and rule.selector.overlaps(other.selector)
    )
