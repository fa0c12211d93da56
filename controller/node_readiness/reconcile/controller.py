"""Turns changes in the cluster into work.

A changed node gets a pass. A changed rule gets a sweep, which is a pass of every node. Passes fill
each rule's ledger, and the ledger decides the rule's status and when its finalizer may go.
"""

import asyncio

from devenv.kube.client import Client
from devenv.kube.resources import NODES
from node_readiness.decisions.policy import Policy
from node_readiness.model.node import Node
from node_readiness.model.rule import RULES, Rule
from node_readiness.reconcile.events import Events
from node_readiness.reconcile.ledger import Ledger
from node_readiness.reconcile.metrics import Metrics
from node_readiness.reconcile.nodes import NodeReconciler
from node_readiness.reconcile.rules import reconcile_rule
from node_readiness.runtime.cache import Cache
from node_readiness.runtime.queue import WorkQueue

# A status grows with the node count, so its batches do too: the cost per second stays the same.
STATUS_BATCH_SECONDS_PER_NODE = 0.002


class Controller:
    def __init__(self, client: Client, policy: Policy) -> None:
        self._nodes = Cache(client, NODES, Node.parse)
        self._rules = Cache(client, RULES, Rule.parse)
        self._node_queue = WorkQueue("node")
        self._rule_queue = WorkQueue("rule")
        self._ledgers: dict[str, Ledger] = {}
        self._events = Events(client)
        self.metrics = Metrics(self._rules.items, self._nodes.items)
        self._node_reconciler = NodeReconciler(self._nodes, policy, self._events, self.metrics)

    @property
    def is_ready(self) -> bool:
        return self._nodes.filled.is_set() and self._rules.filled.is_set()

    async def follow(self) -> None:
        """Keep the caches current. Every replica does, so a new leader starts at once."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nodes.follow())
            tasks.create_task(self._rules.follow())

    async def reconcile(self, node_workers: int, rule_workers: int) -> None:
        # With a cache half filled, a rule would seem gone, or its clean-up done.
        await self._nodes.filled.wait()
        await self._rules.filled.wait()
        self._nodes.on_change = self._node_changed
        self._rules.on_change = self._rule_changed
        for name, rule in self._rules.items.items():
            self._rule_changed(name, None, rule)
        self._pass_all_nodes()  # even with no rule, a node may bear the taint of a vanished one
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._node_queue.serve(self._reconcile_node, node_workers))
            tasks.create_task(self._rule_queue.serve(self._reconcile_rule, rule_workers))
            tasks.create_task(self._events.send(give_way=self._node_queue.wait_for_backlog))

    def _node_changed(self, name: str, before: Node | None, after: Node | None) -> None:
        if not (before and after and before.triggers == after.triggers):
            self._node_queue.add(name)

    def _rule_changed(self, name: str, before: Rule | None, after: Rule | None) -> None:
        if before and after and before.triggers == after.triggers:
            return
        if before and not (after and after.uid == before.uid):
            self.metrics.forget(name)
        if after is None or (after.terminating and not after.has_finalizer):
            self._ledgers.pop(name, None)
            self._pass_all_nodes()
            return
        self._ledgers[name] = Ledger(after, self._nodes.items)
        if not after.has_finalizer:
            self._rule_queue.add(name)
        elif self._nodes.items:
            self._pass_all_nodes()
        else:
            self._end_sweep(after)

    def _end_sweep(self, rule: Rule) -> None:
        self.metrics.swept(rule)
        self._rule_queue.add(rule.name)

    def _pass_all_nodes(self) -> None:
        for name in self._nodes.items:
            self._node_queue.add(name, urgent=False)

    async def _reconcile_node(self, name: str) -> None:
        ledgers = list(self._ledgers.values())
        before = [(ledger.is_swept, ledger.outcomes.get(name)) for ledger in ledgers]
        try:
            await self._node_reconciler.reconcile(name, ledgers)
        finally:
            batch_seconds = STATUS_BATCH_SECONDS_PER_NODE * len(self._nodes.items)
            for ledger, (was_swept, outcome) in zip(ledgers, before, strict=True):
                rule = ledger.rule
                if not ledger.is_swept:
                    continue
                if not was_swept:
                    self._end_sweep(rule)
                elif rule.dry_run or ledger.outcomes.get(name) != outcome:
                    self._rule_queue.add_after(rule.name, batch_seconds)

    async def _reconcile_rule(self, name: str) -> None:
        if ledger := self._ledgers.get(name):
            await reconcile_rule(ledger, self._rules, self._nodes)
