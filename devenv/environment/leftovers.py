"""Deciding when the objects that have left a component may be pruned."""

from devenv.environment.components import manifests
from devenv.environment.live import LiveEnvironment
from devenv.environment.objects import pruning
from devenv.environment.objects.staging import INTERCEPTORS
from devenv.environment.report import ComponentResult
from devenv.environment.state import Tracked
from devenv.errors import DevenvError
from devenv.kube.resources import CRDS

CURE = "`devenv up --prune-data` deletes it"
# These could stand in a successor's way, and lose nothing if a chart makes them anew.
URGENT = {CRDS.kind, "Ingress", "LimitRange", "ResourceQuota", "Service"}
URGENT |= {*INTERCEPTORS, "ValidatingAdmissionPolicyBinding"}


async def prune(environment: LiveEnvironment, result: ComponentResult) -> bool:
    """Delete those that no component wants and that hold no data. Says whether there were any.

    Most wait for the last chart, into which they may have moved.
    """
    record = environment.state.components[result.name]
    environment.postponed.discard(result.name)
    if not record.leftovers:
        return False
    try:
        unwanted = await _unwanted(environment, record.leftovers)
    except DevenvError:
        environment.note(
            result, "nothing was pruned, because another component's manifests cannot be read"
        )
        return False
    if environment.awaits_a_chart:
        pruned = await pruning.prune(environment, [t for t in unwanted if t.kind in URGENT])
        record.leftovers = [tracked for tracked in unwanted if tracked not in pruned.deleted]
        environment.postponed.add(result.name)
    else:
        pruned = await pruning.prune(environment, unwanted)
        record.leftovers = [tracked for tracked, _ in pruned.spared]
        for tracked, data in pruned.spared:
            environment.note(
                result, f"kept {tracked}, which has left the files but holds {data}; {CURE}"
            )
    if deleted := pruned.deleted:
        environment.note(result, f"pruned {_listed(deleted)}")
        result.crds.removed += sorted(each.name for each in deleted if each.kind == CRDS.kind)
    return bool(deleted)


async def prune_postponed(
    environment: LiveEnvironment, results: dict[str, ComponentResult]
) -> None:
    """Once every component has had its turn."""
    records = environment.state.components
    declared = {component.name for component in environment.plan.declared}
    for name in sorted(environment.postponed & records.keys()):
        result = results.get(name, ComponentResult(name))
        if not result.lets_dependents_start:
            continue
        if await prune(environment, result) and result.state == "unchanged":
            result.state = "ready"
        if environment.awaits_a_chart and (left := records[name].leftovers):
            environment.note(result, f"kept {_listed(left)} until every chart is installed")
        if name not in declared and not records[name].leftovers:
            del records[name]
        environment.save()


def _listed(objects: list[Tracked]) -> str:
    more = f" and {len(objects) - 5} more" if objects[5:] else ""
    return ", ".join(map(str, objects[:5])) + more


async def _unwanted(environment: LiveEnvironment, leftovers: list[Tracked]) -> list[Tracked]:
    """An object may have moved to a component that has yet to be installed, so all are read."""
    records = environment.state.components.values()
    wanted = {tracked.key for record in records for tracked in record.objects}
    charts = filter(None, (component.helm for component in environment.plan.components))
    wanted |= {Tracked("v1", "Namespace", "", chart.namespace).key for chart in charts}
    wanted |= await manifests.declared_keys(environment)
    return [tracked for tracked in leftovers if tracked.key not in wanted]
