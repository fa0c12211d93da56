"""What the node passes have found for a rule."""

from collections.abc import Iterable

from node_readiness.decisions.status import Failure, Outcome
from node_readiness.model.rule import Rule


class Ledger:
    """Each sweep opens a new one, so a pass that began under an older spec counts for nothing."""

    def __init__(self, rule: Rule, nodes: Iterable[str]) -> None:
        self.rule = rule
        self.outcomes: dict[str, Outcome] = {}
        self._unswept = set(nodes)

    @property
    def is_swept(self) -> bool:
        return not self._unswept

    @property
    def has_failures(self) -> bool:
        return any(isinstance(outcome, Failure) for outcome in self.outcomes.values())

    def awaits(self, node: str) -> bool:
        return node in self._unswept or isinstance(self.outcomes.get(node), Failure)

    def record(self, node: str, outcome: Outcome | None) -> None:
        """None stands for a node that is gone, or is none of the rule's business."""
        self._unswept.discard(node)
        if outcome is None:
            self.outcomes.pop(node, None)
        else:
            self.outcomes[node] = outcome
