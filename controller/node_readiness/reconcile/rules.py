"""The writes to a rule: its finalizer and its status."""

from node_readiness.decisions.status import dry_run_status, enforcing_status
from node_readiness.model.node import Node
from node_readiness.model.rule import FINALIZER, Rule
from node_readiness.reconcile.ledger import Ledger
from node_readiness.runtime.cache import Cache


async def reconcile_rule(ledger: Ledger, rules: Cache[Rule], nodes: Cache[Node]) -> None:
    rule = rules.items[ledger.rule.name]
    if not rule.has_finalizer:
        await rules.patch(rule, {"metadata": {"finalizers": [*rule.finalizers, FINALIZER]}})
    elif not ledger.is_swept:
        return  # the sweep's last node pass brings the rule back
    elif rule.terminating and not ledger.has_failures:
        others = [finalizer for finalizer in rule.finalizers if finalizer != FINALIZER]
        await rules.patch(rule, {"metadata": {"finalizers": others}})
    else:
        if rule.dry_run and not rule.terminating:
            status = dry_run_status(rule, nodes.items.values())
        else:
            status = enforcing_status(ledger.rule, ledger.outcomes)
        if any(rule.status.get(key) != value for key, value in status.items()):
            await rules.patch(rule, {"status": status}, "status")
