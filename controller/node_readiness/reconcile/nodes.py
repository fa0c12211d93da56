"""The node pass: one node, all rules."""

import logging
import time
from collections.abc import Sequence

from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import timestamp, without
from node_readiness.decisions.policy import Policy
from node_readiness.decisions.status import Evaluation, Failure
from node_readiness.decisions.taints import Decision, decide
from node_readiness.model.node import Node
from node_readiness.reconcile.events import Events
from node_readiness.reconcile.ledger import Ledger
from node_readiness.reconcile.metrics import Metrics
from node_readiness.runtime.cache import Cache

log = logging.getLogger(__name__)


class NodeReconciler:
    def __init__(
        self, nodes: Cache[Node], policy: Policy, events: Events, metrics: Metrics
    ) -> None:
        self._nodes = nodes
        self._policy = policy
        self._events = events
        self._metrics = metrics

    async def reconcile(self, name: str, ledgers: Sequence[Ledger]) -> None:
        found = self._nodes.items.get(name)
        if found is None:
            for ledger in ledgers:
                ledger.record(name, None)
            return

        started = time.perf_counter()
        sweeping = {ledger.rule.uid for ledger in ledgers if ledger.awaits(name)}
        node = found
        errors: dict[str, Exception] = {}  # by rule UID
        # A patch for each taint, so that one which the server refuses blocks no other.
        for decision in decide(found, [ledger.rule for ledger in ledgers], self._policy, sweeping):
            try:
                node = await self._write(node, decision)
            except (ApiError, Unreachable) as error:
                self._metrics.write_failed(decision)
                errors |= {rule.uid: error for rule in decision.holders + decision.releasers}

        now, seconds = timestamp(), time.perf_counter() - started
        for ledger in ledgers:
            rule = ledger.rule
            if rule.uid in errors:
                ledger.record(name, Failure(now, str(errors[rule.uid])))
            elif not (rule.enforces and rule.selects(node)):
                ledger.record(name, None)
            elif rule.uid in sweeping or not self._is_frozen(ledger, found):
                ledger.record(name, Evaluation.of(rule, node, now))
                self._metrics.evaluated(rule, node, seconds)
        if errors and self._policy.retries_passes:
            raise next(iter(errors.values()))

    async def _write(self, node: Node, decision: Decision) -> Node:
        if not decision.changes_node:
            return node
        if self._policy.marks_apart and decision.graduates:
            return await self._write_marks_apart(node, decision)
        written = await self._nodes.patch(node, decision.patch(node))
        self._events.written(node, decision)
        self._metrics.written(node, decision)
        return written

    async def _write_marks_apart(self, node: Node, decision: Decision) -> Node:
        """Only a re-enactment does this."""
        marks = {
            key: decision.annotations[key] for key in map(self._policy.mark_of, decision.graduates)
        }
        rest = decision._replace(annotations=without(decision.annotations, *marks), graduates=[])
        node = await self._write(node, rest)
        try:
            return await self._nodes.patch(node, {"metadata": {"annotations": marks}}, locked=False)
        except (ApiError, Unreachable) as error:
            log.warning("cannot mark %s as bootstrapped: %s", node.name, error)
            return node

    def _is_frozen(self, ledger: Ledger, node: Node) -> bool:
        """Between sweeps, the status shows a bootstrapped node as it was when released."""
        entry = ledger.outcomes.get(node.name)
        is_released = isinstance(entry, Evaluation) and not entry.is_tainted
        return is_released and self._policy.is_bootstrapped(ledger.rule, node)
