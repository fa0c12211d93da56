"""From what the server answered about a field to what kind of field it is."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Verdict = Literal["mutable", "immutable", "frozen", "leaky", "clearable", "unknown"]


class Trial(NamedTuple):
    """`refused` is said only of an update whose result the server accepts as a new object."""

    outcome: Literal["allowed", "refused", "required", "defaulted", "unknown"]
    detail: str = ""  # why it was refused or, beside `allowed`, why another value was


@dataclass(frozen=True)
class Findings:
    field: str
    set: Trial
    modify: Trial
    clear: Trial
    leak: str = ""  # the first of two updates that, between them, gave it another value
    removal: str = ""  # an update that took it away

    def to_json(self) -> dict[str, Any]:
        verdict, reason = classify(self)
        trials = {"set": self.set, "modify": self.modify, "clear": self.clear}
        return {
            "field": self.field,
            "verdict": verdict,
            "reason": reason,
            **{name: trial.outcome for name, trial in trials.items()},
            "details": {name: trial.detail for name, trial in trials.items() if trial.detail},
        }


def classify(found: Findings) -> tuple[Verdict, str]:
    """The verdict, and what the three outcomes do not say about it."""
    if found.modify.outcome == "allowed":
        return "mutable", "but not to every valid value" if found.modify.detail else ""
    if found.modify.outcome != "refused":
        return "unknown", found.modify.detail
    if found.leak:
        return "leaky", f"{found.leak}, then set another value"
    if found.removal:
        return "clearable", f"one can {found.removal}, but then set no other value"
    return "frozen" if found.set.outcome == "refused" else "immutable", ""
