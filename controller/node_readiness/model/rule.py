"""A NodeReadinessRule, with its defaults filled in."""

from dataclasses import dataclass, field
from functools import cached_property

from devenv.kube.objects import Obj, is_terminating
from devenv.kube.resources import Resource
from node_readiness.model.node import Hold, Node, TaintId
from node_readiness.model.selector import Selector

RULES = Resource(
    "readiness.node.x-k8s.io/v1alpha1", "NodeReadinessRule", "nodereadinessrules", False
)
FINALIZER = "readiness.node.x-k8s.io/cleanup-taints"


@dataclass(frozen=True)
class Condition:
    type: str
    required: str
    default: str

    def matches(self, node: Node) -> bool:
        return node.conditions.get(self.type, self.default) == self.required


@dataclass(frozen=True)
class Rule:
    name: str
    uid: str
    taint: Obj
    selector: Selector
    conditions: tuple[Condition, ...] = ()
    any_of: bool = False
    bootstrap_only: bool = False
    dry_run: bool = False
    terminating: bool = False
    finalizers: tuple[str, ...] = ()
    generation: int = 0
    created: str = ""
    version: str = ""
    status: Obj = field(default_factory=dict)

    @classmethod
    def parse(cls, rule: Obj) -> "Rule":
        """Also takes a rule under admission, which lacks some of its metadata."""
        metadata, spec = rule["metadata"], rule["spec"]
        return cls(
            name=metadata.get("name", ""),
            uid=metadata.get("uid", ""),
            taint=spec["taint"],
            selector=Selector.parse(spec["nodeSelector"]),
            conditions=tuple(
                Condition(c["type"], c["requiredStatus"], c.get("defaultStatus", "Unknown"))
                for c in spec["conditions"]
            ),
            any_of=spec.get("conditionPolicy") == "anyOf",
            bootstrap_only=spec["enforcementMode"] == "bootstrap-only",
            dry_run=spec.get("dryRun", False),
            terminating=is_terminating(rule),
            finalizers=tuple(metadata.get("finalizers", ())),
            generation=metadata.get("generation", 0),
            created=metadata.get("creationTimestamp", ""),
            version=metadata.get("resourceVersion", ""),
            status=rule.get("status", {}),
        )

    @classmethod
    def vanished(cls, uid: str, hold: Hold) -> "Rule":
        """What a node's record tells of a rule that went without cleaning up."""
        no_node = Selector((), flaws=("the rule is gone",))
        return cls(hold.rule_name, uid, hold.taint_id._asdict(), no_node, terminating=True)

    @cached_property
    def taint_id(self) -> TaintId:
        return TaintId.of(self.taint)

    @property
    def has_finalizer(self) -> bool:
        return FINALIZER in self.finalizers

    @property
    def enforces(self) -> bool:
        """No taint is added before the finalizer guarantees its removal."""
        return self.has_finalizer and not self.dry_run and not self.terminating

    @property
    def triggers(self) -> object:
        """What calls for a new sweep when it changes."""
        return self.uid, self.generation, self.has_finalizer, self.terminating

    def selects(self, node: Node) -> bool:
        return self.selector.matches(node.labels)

    def is_satisfied_by(self, node: Node) -> bool:
        enough = any if self.any_of else all
        return enough(condition.matches(node) for condition in self.conditions)
