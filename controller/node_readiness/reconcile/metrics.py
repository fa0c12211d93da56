"""Prometheus metrics, under upstream's names."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from node_readiness import __version__
from node_readiness.decisions.taints import Decision
from node_readiness.model.node import Node
from node_readiness.model.rule import Rule

# The defaults of Prometheus' Go client, which differ from the Python one's.
EVALUATION_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
BOOTSTRAP_BUCKETS = (1, 5, 10, 30, 60, 120, 300, 600, 1200)
LATENCY_BUCKETS = (0.01, 0.05, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)


class Metrics(Collector):
    def __init__(self, rules: Mapping[str, Rule], nodes: Mapping[str, Node]) -> None:
        self._rules = rules
        self._nodes = nodes
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, ["rule", *labels], "node_readiness", registry=None)

        def histogram(name: str, meaning: str, at: tuple[float, ...], *labels: str) -> Histogram:
            names = ["rule", *labels]
            return Histogram(name, meaning, names, "node_readiness", registry=None, buckets=at)

        self._operations = counter("taint_operations", "Taints added and removed", "operation")
        self._failures = counter("failures", "Node writes that failed", "reason")
        self._mismatches = counter("condition_failures", "Mismatches evaluated", "condition")
        self._bootstraps = counter("bootstrap_completed", "Nodes marked as bootstrapped")
        self._evaluation = histogram(
            "evaluation_duration_seconds", "Time to evaluate a node", EVALUATION_BUCKETS
        )
        self._bootstrap = histogram(
            "bootstrap_duration_seconds", "Node creation to readiness", BOOTSTRAP_BUCKETS
        )
        self._latency = histogram(
            "reconciliation_latency_seconds", "Transition to write", LATENCY_BUCKETS, "operation"
        )
        self._last_sweep = Gauge(
            "node_readiness_rule_last_reconciliation_timestamp_seconds",
            "When the rule's last sweep ended",
            ["rule"],
            registry=None,
        )
        self._by_rule: list[Counter | Gauge | Histogram] = [
            *(self._operations, self._failures, self._mismatches, self._bootstraps),
            *(self._evaluation, self._bootstrap, self._latency, self._last_sweep),
        ]

    def evaluated(self, rule: Rule, node: Node, seconds: float) -> None:
        if self._counts(rule):
            self._evaluation.labels(rule.name).observe(seconds)
            for condition in rule.conditions:
                if not condition.matches(node):
                    self._mismatches.labels(rule.name, condition.type).inc()

    def written(self, node: Node, decision: Decision) -> None:
        operation, rule = _operation(decision)
        if bool(decision.found) != bool(decision.wanted) and self._counts(rule):
            self._operations.labels(rule.name, operation).inc()
            if transition := _last_transition(rule, node):
                seconds = max(0, time.time() - transition)
                self._latency.labels(rule.name, f"{operation}_taint").observe(seconds)
        for rule in filter(self._counts, decision.graduates):
            self._bootstraps.labels(rule.name).inc()
            if node.created >= rule.created and (transition := _last_transition(rule, node)):
                self._bootstrap.labels(rule.name).observe(max(0, transition - _epoch(node.created)))

    def write_failed(self, decision: Decision) -> None:
        operation, rule = _operation(decision)
        if rule.name in self._rules:
            for reason in ("EvaluationError", f"{operation.title()}TaintError"):
                self._failures.labels(rule.name, reason).inc()

    def swept(self, rule: Rule) -> None:
        if self._counts(rule):
            self._last_sweep.labels(rule.name).set_to_current_time()

    def forget(self, rule_name: str) -> None:
        for metric in self._by_rule:
            metric.remove_by_labels({"rule": rule_name})

    def collect(self) -> Iterator[Metric]:
        build = GaugeMetricFamily("node_readiness_build_info", "The version", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield GaugeMetricFamily("node_readiness_rules_total", "Rules", len(self._rules))
        states = GaugeMetricFamily(
            "node_readiness_rule_nodes", "Selected nodes", labels=["rule", "state"]
        )
        for rule in self._rules.values():
            if rule.enforces:
                held = [rule.taint_id in n.taints for n in self._nodes.values() if rule.selects(n)]
                states.add_metric([rule.name, "held"], held.count(True))
                states.add_metric([rule.name, "released"], held.count(False))
        yield states
        for metric in self._by_rule:
            yield from metric.collect()

    def _counts(self, rule: Rule) -> bool:
        """A pass that outlasts its rule must not bring the rule's series back."""
        return not rule.terminating and rule.name in self._rules


def _operation(decision: Decision) -> tuple[str, Rule]:
    return ("add", decision.holders[0]) if decision.wanted else ("remove", decision.releasers[0])


def _last_transition(rule: Rule, node: Node) -> float | None:
    times = [node.transitions[c.type] for c in rule.conditions if c.type in node.transitions]
    return _epoch(max(times)) if times else None


def _epoch(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
