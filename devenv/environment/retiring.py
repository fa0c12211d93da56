"""Removing what has left the files."""

import shutil
from collections.abc import Callable
from dataclasses import replace

from devenv.environment.components import manifests
from devenv.environment.components.helm import installer as helm
from devenv.environment.components.process import stop_process
from devenv.environment.environment import Environment
from devenv.environment.objects import inventory, pruning
from devenv.environment.state import Record, Tracked
from devenv.errors import DevenvError
from devenv.events import Notice

CURE = "`devenv up --prune-data` deletes it"


async def retire_components(environment: Environment) -> None:
    """Uninstall the components that the file no longer has, and stop processes switched off.

    Manifests and charts that a profile switches off stay installed: they have not left the file.
    """
    plan, records = environment.plan, environment.state.components
    declared = {component.name: component for component in plan.declared}
    enabled = {component.name for component in plan.components}
    releases = {str(helm.release_of(c)): c.name for c in plan.declared if c.helm}
    for name, record in reversed(list(records.items())):
        is_replaced = name not in declared or declared[name].kind != record.kind
        if record.kind == "process" and (is_replaced or name not in enabled):
            await stop_process(environment.workspace, name)
            shutil.rmtree(environment.workspace.process(name).folder, ignore_errors=True)
            del records[name]
        elif (heir := releases.get(record.release, name)) != name and heir not in records:
            records[heir] = records.pop(name)  # the component was renamed, and not its release
        elif is_replaced or (record.release and record.release not in releases):
            await environment.api_answers.wait()
            await _retire(environment, name)


async def prune_leftovers(
    environment: Environment, record: Record, note: Callable[[str], None]
) -> list[Tracked]:
    """Delete those that no component wants and that hold no data, and return them."""
    if not record.leftovers:
        return []
    try:
        unwanted = await _unwanted(environment, record.leftovers)
    except DevenvError:
        note("nothing was pruned, because another component's manifests cannot be read")
        return []
    pruned = await pruning.prune(environment, unwanted)
    record.leftovers = [tracked for tracked, _ in pruned.spared]
    if pruned.deleted:
        more = f" and {len(pruned.deleted) - 5} more" if pruned.deleted[5:] else ""
        note(f"pruned {', '.join(map(str, pruned.deleted[:5]))}{more}")
    for tracked, data in pruned.spared:
        note(f"kept {tracked}, which has left the files but holds {data}; {CURE}")
    return pruned.deleted


async def _retire(environment: Environment, name: str) -> None:
    records = environment.state.components
    record = records[name]

    def note(message: str) -> None:
        environment.emit(Notice(name, message))

    if release := record.release:
        await environment.tools_found.wait()
        if data := await helm.uninstall(environment, record):
            note(f"kept the release {release}, which has left the file, but whose {data}; {CURE}")
            records[f"release {release}"] = records.pop(name)  # the name may get a new release
            return
        note(f"uninstalled the release {release}")
    record.leftovers, record.objects, record.digest = record.leftovers + record.objects, [], ""
    await prune_leftovers(environment, record, note)
    if not record.leftovers:
        del records[name]
    environment.save()


async def _unwanted(environment: Environment, leftovers: list[Tracked]) -> list[Tracked]:
    """An object may have moved to a component that has yet to be installed, so all are read."""
    records = environment.state.components.values()
    wanted = {tracked.key for record in records for tracked in record.objects}
    for component in environment.plan.components:
        if component.helm:
            wanted.add(Tracked("v1", "Namespace", "", component.helm.namespace).key)
        texts = await manifests.read(environment, component) if component.manifests else []
        for tracked in map(inventory.track, await manifests.parse(texts)):
            # Its kind may not be served yet, so it is wanted under both scopes.
            scopes = ("", tracked.namespace or component.namespace or "default")
            wanted.update(replace(tracked, namespace=scope).key for scope in scopes)
    return [tracked for tracked in leftovers if tracked.key not in wanted]
