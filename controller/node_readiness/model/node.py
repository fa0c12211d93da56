"""As much of a Node as the controller reads."""

import json
from typing import NamedTuple

from devenv.kube.objects import Obj, annotations_of, dig, labels_of

# Each is followed by a rule's UID.
HOLD_PREFIX = "readiness.k8s.io/taint-held-by-"
MARK_PREFIX = "readiness.k8s.io/bootstrap-completed-"


class TaintId(NamedTuple):
    """A node has at most one taint with a given key and effect."""

    key: str
    effect: str

    @classmethod
    def of(cls, taint: Obj) -> "TaintId":
        return cls(taint["key"], taint["effect"])

    def __str__(self) -> str:
        return f"{self.key}:{self.effect}"


class Hold(NamedTuple):
    """The record, on a node, that a rule holds a taint there. It can outlive the rule."""

    rule_name: str
    taint_id: TaintId

    @classmethod
    def parse(cls, annotation: str) -> "Hold | None":
        try:
            fields = json.loads(annotation)
            return cls(str(fields["rule-name"]), TaintId(str(fields["key"]), str(fields["effect"])))
        except (ValueError, KeyError, TypeError):  # anyone can write an annotation
            return None

    def annotation(self) -> str:
        return json.dumps({"rule-name": self.rule_name, **self.taint_id._asdict()})


class Node(NamedTuple):
    name: str
    uid: str
    version: str
    created: str
    labels: dict[str, str]
    taints: dict[TaintId, Obj]
    conditions: dict[str, str]  # status by type
    transitions: dict[str, str]  # time by type
    holds: dict[str, Hold]  # by rule UID
    marks: frozenset[str]  # annotation keys

    @classmethod
    def parse(cls, node: Obj) -> "Node":
        metadata, annotations = node["metadata"], annotations_of(node)
        conditions = dig(node, "status", "conditions", default=[])
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            created=metadata["creationTimestamp"],
            labels=labels_of(node),
            taints={TaintId.of(taint): taint for taint in dig(node, "spec", "taints", default=[])},
            conditions={found["type"]: found["status"] for found in conditions},
            transitions={
                found["type"]: time
                for found in conditions
                if (time := found.get("lastTransitionTime"))
            },
            holds={
                key.removeprefix(HOLD_PREFIX): hold
                for key, value in annotations.items()
                if key.startswith(HOLD_PREFIX) and (hold := Hold.parse(value))
            },
            marks=frozenset(key for key in annotations if key.startswith(MARK_PREFIX)),
        )

    @property
    def triggers(self) -> object:
        """What calls for a new pass when it changes. A heartbeat does not."""
        return self.uid, self.labels, self.taints, self.conditions, self.holds
