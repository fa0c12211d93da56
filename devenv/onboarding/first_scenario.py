"""The steps of a repository's first scenario."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devenv.kube.built_in import namespace_named
from devenv.kube.objects import Obj, dig, name_of, namespace_of
from devenv.kube.resources import CRDS, DEPLOYMENTS
from devenv.onboarding import samples
from devenv.onboarding.installation import Installation, account_of
from devenv.onboarding.pairing import Pair
from devenv.onboarding.proposal import Proposal
from devenv.onboarding.repository import PRODUCT, Repository
from devenv.onboarding.samples import Sample
from devenv.spec.symptoms import API_VERSION

APPLY = "Apply the sample"
# What a controller writes whether or not it has work.
HOUSEKEEPING = "^(leases|events|.*reviews)$"
NODE_NAMES = ("nodeName", "kubernetes.io/hostname")
GO_WRITES_STATUS = r"\.Status\(\)|(Update|Apply|Patch)Status|\.Status\b[\w.]* = |&\w+\.Status\."
GO_WRITES = r"\.(Apply|Create|CreateOr\w+|Patch|Update)\("


@dataclass
class Script:
    description: str
    steps: list[Obj]
    guesses: list[str] = field(default_factory=list)


def script(
    repository: Repository, installation: Installation, proposal: Proposal, has_containers: bool
) -> Script:
    """Paths are as a file one folder down names them."""
    sample = samples.choose(repository, installation)
    if not sample or not (proposal.operator or (has_containers and proposal.left)):
        return Script("The environment comes up.", _coming_up(installation, proposal))
    kind, origin = sample.subject["kind"], sample.file or "an empty one"
    if sample.is_namespaced and proposal.pairs and _is_confined(installation, proposal.pairs[0]):
        sample = samples.placed(sample, installation.namespace_of(proposal.pairs[0].workload))
    others = [obj for obj in sample.objects if obj is not sample.subject]
    missing = installation.lacks_namespaces(sample.objects if sample.is_namespaced else others)
    applied: list[Any] = [*map(namespace_named, missing)]
    escaped = _escaped(sample.objects)
    objects = _on_node(escaped, proposal.node())
    if sample.file and objects == escaped and sample.objects == repository.objects(sample.file):
        applied.append(str(Path("..", sample.file)))
    else:
        applied += objects
    steps: list[Obj] = [{"name": APPLY, "apply": applied}]
    if not (sign := _sign_of_action(repository, sample, proposal)):
        return Script(
            f"The sample {kind} is accepted.",
            [*steps, {"expect": _pattern(sample.subject, sample.is_namespaced)}],
        )
    guess = f"the operator acts on this {kind} with nothing else set up: {origin}"
    if sign["apiVersion"] != API_VERSION:
        steps.append({"name": "The operator acts on it", "expect": sign})
        return Script(f"The operator acts on the sample {kind}.", steps, [guess])
    quiet = {"name": "The operator has finished starting", "settle": "1s"}
    writes = {"name": "The operator writes something", "expect": sign, "since": APPLY}
    weak = "its next write is for the sample, and not on a timer; check what it should make instead"
    return Script(f"A write follows the sample {kind}.", [quiet, *steps, writes], [guess, weak])


def _sign_of_action(repository: Repository, sample: Sample, proposal: Proposal) -> Obj | None:
    """A project that has just been scaffolded writes nothing yet."""
    is_go = proposal.program and proposal.program.import_path
    sources = repository.named(r"(?!zz_|.*_test\.go).*\.go", PRODUCT) if is_go else []

    def may(pattern: str) -> bool:
        return not is_go or any(repository.find(file, pattern) for file in sources)

    if (status := sample.status()) and may(GO_WRITES_STATUS):
        return _pattern(sample.subject, sample.is_namespaced) | {"status": status}
    if not (proposal.operator and may(GO_WRITES)):
        return None
    request = {"apiVersion": API_VERSION, "kind": "Request", "component": proposal.operator}
    write = {"verb": {"$regex": "^(create|update|patch)$"}, "code": {"$lte": 299}}
    return request | write | {"resource": {"$not": {"$regex": HOUSEKEEPING}}}


def _is_confined(installation: Installation, pair: Pair) -> bool:
    """Whether the operator sees only its own namespace."""
    for variable in pair.container.get("env") or []:
        if str(dig(variable, "name")).startswith("WATCH_NAMESPACE"):
            return bool(dig(variable, "value") or dig(variable, "valueFrom"))
    bindings = installation.objects("ClusterRoleBinding")
    bound = {dig(subject, "name") for each in bindings for subject in each.get("subjects") or []}
    return account_of(pair.workload) not in bound


def _coming_up(installation: Installation, proposal: Proposal) -> list[Obj]:
    # With no replica, a replaced Deployment is Available whatever happens.
    deployments = [each for each in proposal.left if each["kind"] == DEPLOYMENTS.kind]
    conditions = [
        *((_pattern(crd, False), "Established") for crd in installation.objects(CRDS.kind)[:3]),
        *((_pattern(each), "Available") for each in deployments[:3]),
    ] or [({"apiVersion": "v1", "kind": "Node"}, "Ready")]
    return [
        {"expect": pattern | {"status": {"conditions": [{"type": name, "status": "True"}]}}}
        for pattern, name in conditions
    ]


def _pattern(obj: Obj, is_namespaced: bool = True) -> Obj:
    where = {"namespace": namespace_of(obj)} if is_namespaced and namespace_of(obj) else {}
    metadata = {"name": name_of(obj)} | where
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}


def _on_node(value: Any, node: str) -> Any:
    """A sample names a node of its author's cluster, which this one does not have."""
    if isinstance(value, dict):
        return {
            key: node
            if key in NODE_NAMES and item and isinstance(item, str)
            else _on_node(item, node)
            for key, item in value.items()
        }
    return [_on_node(item, node) for item in value] if isinstance(value, list) else value


def _escaped(value: Any) -> Any:
    """So that devenv takes none of it for a variable."""
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_escaped, value)]
    return value.replace("${", "$${") if isinstance(value, str) else value
