"""One component from start to finish, and all of them in order."""

import time
from collections.abc import Awaitable, Callable, Collection

import anyio

from devenv.concurrency import each
from devenv.environment import leftovers
from devenv.environment.components import image, manifests, process
from devenv.environment.components.helm import installer as helm
from devenv.environment.live import Install, Installed, LiveEnvironment
from devenv.environment.ready import crds, workloads
from devenv.environment.report import ComponentResult
from devenv.environment.stand_in import refusals, takeover
from devenv.environment.state import Record
from devenv.errors import DevenvError
from devenv.events import Finished
from devenv.spec.environment import Component

INSTALLERS: dict[str, Callable[[Install], Awaitable[Installed]]] = {
    "manifests": manifests.run,
    "helm": helm.run,
    "image": image.run,
    "process": process.run,
}
# The post-apply stage, in order. A check raises to fail the component.
CHECKS: list[Callable[[Install, Installed], Awaitable[None]]] = [
    takeover.check,
    crds.check,
    workloads.check,
]


async def install_all(
    environment: LiveEnvironment, skipping: Collection[str] = ()
) -> list[ComponentResult]:
    """Each component starts as soon as all that it needs are ready, or are among the skipped."""
    plan = environment.plan
    components = [component for component in plan.components if component.name not in skipping]
    finished = {component.name: anyio.Event() for component in components}
    results: dict[str, ComponentResult] = {}

    async def install_in_turn(component: Component) -> ComponentResult:
        name = component.name
        needs = [needed for needed in plan.prerequisites[name] if needed not in skipping]
        for needed in needs:
            await finished[needed].wait()
        if unmet := [needed for needed in needs if not results[needed].lets_dependents_start]:
            results[name] = ComponentResult(name, "blocked", notes=[f"needs {', '.join(unmet)}"])
            environment.state.components.setdefault(name, Record(component.kind)).state = "blocked"
            environment.emit(Finished(name, "blocked", 0, results[name].notes[0]))
        else:
            results[name] = await install_component(environment, component)
        finished[name].set()
        return results[name]

    environment.installed -= finished.keys()
    ordered = await each(install_in_turn, components, limit=len(components))
    await leftovers.prune_postponed(environment, results)
    return ordered


async def install_component(environment: LiveEnvironment, component: Component) -> ComponentResult:
    """A failure is in the result, and is not raised."""
    began = time.monotonic()
    record = environment.state.components.setdefault(component.name, Record(component.kind))
    was_ready = record.state in ("ready", "unchanged")
    record.kind, record.state = component.kind, "interrupted"
    install = Install(environment, component, record, result := ComponentResult(component.name))
    try:
        installed = await INSTALLERS[component.kind](install)
        environment.installed.add(component.name)
        is_pruned = await leftovers.prune(environment, result)
        if result.crds.removed:
            install.crds.is_outdated = True
        for check in CHECKS:
            await check(install, installed)
        if was_ready and not (installed.changed or is_pruned):
            result.state = "unchanged"
    except DevenvError as error:
        error.cure = error.cure or refusals.cure(environment, error.message, component.name)
        result.state, result.error = "failed", error
    if environment.api_answers.is_set():
        crds.report(install)
    record.state, result.seconds = result.state, time.monotonic() - began
    environment.save()
    environment.emit(Finished(component.name, result.state, result.seconds))
    return result
