"""Tells the log and the cluster's events what was done to a node."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, micro_timestamp
from node_readiness.decisions.taints import Decision
from node_readiness.model.node import Node
from node_readiness.model.rule import Rule

REPORTER = "node-readiness-controller"
MAX_UNSENT = 10_000
# Each reason's action and verb.
REASONS = {
    "TaintAdded": ("AddTaint", "added"),
    "TaintRemoved": ("RemoveTaint", "removed"),
    "TaintAdopted": ("AdoptTaint", "adopted"),
}

log = logging.getLogger(__name__)


class Events:
    """Events are a courtesy: they go one at a time, give way to sweeps, and are not retried."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._instance = f"{REPORTER}-{socket.gethostname()}"[:128]
        self._unsent: asyncio.Queue[Obj] = asyncio.Queue(MAX_UNSENT)

    def written(self, node: Node, decision: Decision) -> None:
        """`node` is as it was before the write."""
        if not decision.found and decision.wanted:
            self._record("TaintAdded", node, decision.holders[0])
        elif decision.found and not decision.wanted:
            self._record("TaintRemoved", node, decision.releasers[0])
        else:
            for rule in decision.holders:
                if rule.uid not in node.holds:
                    self._record("TaintAdopted", node, rule)

    async def send(self, give_way: Callable[[], Awaitable[None]]) -> None:
        while True:
            event = await self._unsent.get()
            await give_way()
            try:
                await self._client.create(event)
            except (ApiError, Unreachable) as error:
                log.warning("cannot record an event: %s", error)

    def _record(self, reason: str, node: Node, rule: Rule) -> None:
        action, verb = REASONS[reason]
        note = f"Rule {rule.name} {verb} taint {rule.taint_id}"
        log.info("node %s: %s", node.name, note)
        event = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            # The events of an object without a namespace belong in `default`.
            "metadata": {"generateName": f"{node.name[:50].rstrip('.')}-", "namespace": "default"},
            "eventTime": micro_timestamp(),
            "type": "Normal",
            "reason": reason,
            "action": action,
            "note": note,
            "regarding": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid},
            "reportingController": REPORTER,
            "reportingInstance": self._instance,
        }
        with suppress(asyncio.QueueFull):
            self._unsent.put_nowait(event)
