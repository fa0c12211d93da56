"""Removing the components that have left the file."""

import shutil
from functools import partial

from devenv.environment import leftovers
from devenv.environment.components.helm import installer as helm
from devenv.environment.components.helm import removal
from devenv.environment.components.process import stop_process
from devenv.environment.leftovers import CURE
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import ComponentResult
from devenv.environment.state import KEPT, Record
from devenv.errors import DevenvError


async def retire_components(environment: LiveEnvironment) -> None:
    """Uninstall the components that the file no longer has, and stop processes switched off.

    Manifests and charts that a profile switches off stay installed: they have not left the file.
    """
    plan, records = environment.plan, environment.state.components
    declared = {component.name: component for component in plan.declared}
    enabled = {component.name for component in plan.components}
    # Of several that share a release, as profiles may, the one that is switched on counts.
    releases = {
        str(helm.release_of(c)): c.name for c in (*plan.declared, *plan.components) if c.helm
    }
    for name, record in reversed(list(records.items())):
        is_replaced = name not in declared or declared[name].kind != record.kind
        if record.kind == "process" and (is_replaced or name not in enabled):
            await stop_process(environment.workspace, name)
            shutil.rmtree(environment.workspace.process(name).folder, ignore_errors=True)
            del records[name]
        elif (heir := releases.get(record.release, name)) != name:
            _bequeath(records, name, heir)
        elif is_replaced or (record.release and record.release not in releases):
            await environment.api_answers.wait()
            await _retire(environment, name)


def _bequeath(records: dict[str, Record], name: str, heir: str) -> None:
    """The release is now another component's, as after a renaming."""
    record = records.pop(name)
    if (own := records.setdefault(heir, record)) is not record:
        own.leftovers += [*record.leftovers, *record.objects]


async def retire_kept(environment: LiveEnvironment) -> None:
    """Once the charts have had their turn to take over what a kept release holds."""
    for name, record in list(environment.state.components.items()):
        if record.state == KEPT and record.release and not environment.awaits_a_chart:
            await environment.api_answers.wait()
            await _retire(environment, name, is_last_word=True)


async def _retire(environment: LiveEnvironment, name: str, *, is_last_word: bool = False) -> None:
    records, result = environment.state.components, ComponentResult(name)
    record, note = records[name], partial(environment.note, result)
    if release := record.release:
        if not removal.is_own(environment, record):
            note(f"kept the release {release}, which has left the file but was adopted")
            del records[name]
            return
        if why := await _remove_release(environment, record, is_last_word):
            record.state = KEPT
            records[f"release {release}"] = records.pop(name)  # the name may get a new release
            if is_last_word:
                note(f"kept the release {release}, which has left the file, but {why}")
            return
        note(f"uninstalled the release {release}")
    record.leftovers += [*record.objects, *record.hooks]
    record.objects, record.hooks, record.digest = [], [], ""
    await leftovers.prune(environment, result)
    if not record.leftovers:
        del records[name]
    environment.save()


async def _remove_release(environment: LiveEnvironment, record: Record, is_last_word: bool) -> str:
    """Says why not, if it has to stay."""
    try:
        has_moved = await removal.has_moved(environment, record)
    except DevenvError:
        return "may have moved to manifests that cannot be read"
    may_destroy = is_last_word and environment.prune_data
    if not (has_moved or may_destroy) and (
        data := await removal.data_at_stake(environment, record)
    ):
        return f"whose {data}; {CURE}"
    await removal.remove(environment, record, with_objects=not has_moved)
    return ""
