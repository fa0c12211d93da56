"""A cluster's nodes, named as kind names them."""

import re
from collections import Counter
from dataclasses import dataclass, field

from devenv.spec.cluster import TAINT, NodeGroup


@dataclass(frozen=True)
class Node:
    role: str
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Topology:
    nodes: list[Node]
    feature_gates: dict[str, bool] = field(default_factory=dict)
    runtime_config: dict[str, str] = field(default_factory=dict)
    extra_args: dict[str, dict[str, str]] = field(default_factory=dict)  # by kubeadm's server names

    @classmethod
    def of(cls, groups: list[NodeGroup] | None) -> "Topology":
        if groups is None:
            return cls([Node("control-plane"), Node("worker")])
        return cls(
            [
                Node(group.role, group.labels, [parse_taint(taint) for taint in group.taints])
                for group in groups
                for _ in range(group.count)
            ]
        )

    def named(self, cluster_name: str) -> dict[str, Node]:
        """`NAME-worker`, `NAME-worker2`, and so on for each role."""
        seen: Counter[str] = Counter()
        named = {}
        for node in self.nodes:
            seen[node.role] += 1
            number = seen[node.role] if seen[node.role] > 1 else ""
            named[f"{cluster_name}-{node.role}{number}"] = node
        return named


def parse_taint(text: str) -> dict[str, str]:
    """From `KEY[=VALUE]:EFFECT`."""
    if not (match := re.fullmatch(TAINT, text)):
        raise ValueError(f"{text!r} is not KEY[=VALUE]:EFFECT")
    fields = zip(("key", "value", "effect"), match.groups(), strict=True)
    return {name: value for name, value in fields if value}
