"""What a new cluster is sure to refuse of a plan. All is pure."""

from collections.abc import Iterator, Mapping

from devenv.errors import BadInput
from devenv.kube import built_in
from devenv.kube.objects import Obj, group_of, name_of, namespace_of
from devenv.kube.resources import DEPLOYMENTS
from devenv.spec.blueprint import Plan
from devenv.spec.environment import Component
from devenv.spec.ordering import ancestors
from devenv.spec.problems import suggestion

SUPPLIED_GROUP = "cert-manager.io"
WORKLOADS = {"CronJob", "DaemonSet", "Deployment", "Job", "Pod", "StatefulSet"}
NAMESPACED = WORKLOADS | {"ConfigMap", "Role", "RoleBinding", "Secret", "Service", "ServiceAccount"}
KINDS_OWN_NAMESPACES = {"local-path-storage"}


def refusals(
    plan: Plan, contents: Mapping[str, list[Obj] | None]
) -> Iterator[tuple[Component, BadInput]]:
    """`contents` has the objects of each component, or None where they cannot be told."""
    if plan.cluster.provider == "existing":
        return
    for component in plan.components:
        own, earlier = contents[component.name], _earlier(plan, component, contents)
        if earlier is None:
            continue
        if component.process and (target := component.process.stands_in_for):
            deployments = [obj for obj in earlier if obj["kind"] == DEPLOYMENTS.kind]
            present = {f"{namespace_of(obj)}/{name_of(obj)}" for obj in deployments}
            if target not in present:
                problem = f"nothing before it installs the Deployment {target}"
                yield (
                    component,
                    BadInput(f"standsInFor: {problem}; {suggestion(target, present or ['none'])}"),
                )
        elif own and not component.crd_wait.crds:
            yield from ((component, each) for each in _unplaceable(plan, component, own, earlier))


def _earlier(
    plan: Plan, component: Component, contents: Mapping[str, list[Obj] | None]
) -> list[Obj] | None:
    """All that may be there when it starts. None if a program may have added to that."""
    objects = []
    for other in plan.components:
        if component.name in ancestors(plan.prerequisites, [other.name]):
            continue
        if (
            other.process
            and component.process
            and other.name not in ancestors(plan.prerequisites, [component.name])
        ):
            continue  # they start together, so neither can count on the other
        if (its := contents[other.name]) is None or _has_containers(plan, its):
            return None
        namespace = other.helm.namespace if other.helm else other.namespace or "default"
        objects += [
            o | {"metadata": o["metadata"] | {"namespace": namespace_of(o) or namespace}}
            for o in its
        ]
        objects += [built_in.namespace_named(namespace)] if other.helm else []
    return objects


def _has_containers(plan: Plan, objects: list[Obj]) -> bool:
    return plan.cluster.provider == "kind" and any(obj["kind"] in WORKLOADS for obj in objects)


def _unplaceable(
    plan: Plan, component: Component, own: list[Obj], earlier: list[Obj]
) -> Iterator[BadInput]:
    if component.helm and _has_containers(plan, own):
        return  # a hook may add what it needs
    unknown = built_in.of_unknown_kinds(own, [*own, *earlier])
    for api_version, kind in sorted({(obj["apiVersion"], obj["kind"]) for obj in unknown}):
        group = group_of(api_version)
        if group != SUPPLIED_GROUP and not built_in.may_be_served(api_version):
            yield BadInput(
                f"the cluster will not serve {kind} of {api_version}.",
                "Install its CRD in this component or in one that it needs, or add"
                f" `exclude: [{{kind: {kind}}}]`.",
            )
    made = [built_in.namespace_named(component.helm.namespace)] if component.helm else []
    # The server ignores the namespace of a cluster-wide object.
    surely_namespaced = [
        {"metadata": {"namespace": namespace_of(obj) or component.namespace}}
        for obj in own
        if obj["kind"] in NAMESPACED and obj["apiVersion"] in built_in.API_VERSIONS
    ]
    for name in built_in.missing_namespaces(surely_namespaced, [*own, *earlier, *made]):
        if name not in KINDS_OWN_NAMESPACES:
            yield BadInput(f"nothing makes the namespace {name}.", "Add it to the manifests.")
