"""Defects of kubernetes-sigs/node-readiness-controller, which `--reenact` brings back."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from node_readiness.decisions.policy import Policy
from node_readiness.model.node import MARK_PREFIX
from node_readiness.model.rule import Rule

DEFECTS: dict[str, Callable[[Policy], Policy]] = {
    # Upstream #164: a taint with the right key and effect passes, whatever its value.
    "taint-value-ignored": lambda sound: replace(sound, is_up_to_date=lambda found, wanted: True),
    # Upstream #235: a rule forgets a node that leaves its selector.
    "relabel-strands-taint": lambda sound: replace(sound, answers_for=Rule.selects),
    # Upstream #374: a deleted rule removes taints that it never held.
    "dry-run-delete-strips": lambda sound: replace(sound, cleans_up=lambda rule, node: True),
    # Upstream #247: marks go by name, so a namesake's sweep taints a node that its passes skip.
    "stale-bootstrap-marks": lambda sound: replace(
        sound, mark_of=lambda rule: MARK_PREFIX + rule.name, only_passes_heed_marks=True
    ),
    # Upstream #207: the mark follows the release, and nothing makes up for one that is lost.
    "bootstrap-mark-lost": lambda sound: replace(
        sound, marks_apart=True, marks_untainted_nodes=False
    ),
    # Upstream #382: the mark is written whatever has become of the node.
    "tainted-and-marked": lambda sound: replace(
        sound, marks_apart=True, only_passes_heed_marks=True
    ),
    # Upstream #222: a node pass reports success although its write failed.
    "failed-write-not-retried": lambda sound: replace(sound, retries_passes=False),
}


def policy_with(defects: Iterable[str]) -> Policy:
    policy = Policy()
    for name in defects:
        policy = DEFECTS[name](policy)
    return policy
