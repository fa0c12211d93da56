"""The `manifests` component."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from devenv.environment import sources
from devenv.environment.apply import Applier, drifted
from devenv.environment.ledger import Entry
from devenv.environment.live import Install, LiveEnvironment
from devenv.environment.rewrite import Rewriter, options_of
from devenv.environment.stand_in.substitution import substituted
from devenv.errors import DevenvError
from devenv.host.digests import digest
from devenv.kube.resources import CRDS, JOBS
from devenv.spec.environment import Component


async def run(install: Install) -> bool:
    environment, component, record = install.environment, install.component, install.record
    namespace = component.namespace or "default"
    texts = await sources.read(component, environment.kubectl, environment.images)
    contents = (text.content for text in texts)
    inputs = digest(*contents, component.namespace, Rewriter.of(install), *options_of(component))
    # Parsing is the slow part: it overlaps the cluster's start, or is skipped if nothing changed.
    objects = (
        None if inputs == record.digest else await sources.parse(component, texts, install.note)
    )
    await environment.api_answers.wait()

    held = [entry for entry, _ in install.ledger.held_by(install.holder)]
    present = [*map(Entry.of, objects or []), *held]
    if component.crd_wait.crds or any(entry.kind == CRDS.kind for entry in present):
        await install.crds.take_snapshot()
    if job := next((entry for entry in present if entry.kind == JOBS.kind), None):
        await install.note_beginning(job.namespace or namespace)
    if objects is None:
        if held and not await drifted(install):
            return False
        objects = await sources.parse(component, texts, install.note)

    objects = await substituted(install, objects, namespace)
    install.working(f"applying {len(objects)} object{'s' * (len(objects) != 1)}")
    record.digest = ""
    applier = Applier(install, namespace)
    await applier.apply(objects)
    install.ledger.settle(install.holder, applier.claims)
    record.digest = inputs
    return applier.changed


async def declared(environment: LiveEnvironment) -> set[str]:
    """The keys of the objects in the components that have yet to claim them. Each is read once."""
    keys: set[str] = set()
    enabled = {component.name for component in environment.plan.components}
    for component in environment.plan.declared:
        if component.manifests and component.name not in environment.installed:
            if component.name not in environment.declared:
                # The files of one that is switched off need not be there.
                with nullcontext() if component.name in enabled else suppress(DevenvError):
                    environment.declared[component.name] = await _keys(environment, component)
            keys |= environment.declared.setdefault(component.name, set())
    return keys


async def _keys(environment: LiveEnvironment, component: Component) -> set[str]:
    objects = await sources.objects_of(component, environment.kubectl, images=environment.images)
    return {
        replace(entry, namespace=scope).key
        for entry in map(Entry.of, objects)
        # Its kind may not be served yet, so it counts under both scopes.
        for scope in ("", entry.namespace or component.namespace or "default")
    }
