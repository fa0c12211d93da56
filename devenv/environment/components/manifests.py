"""The `manifests` component."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import anyio.to_thread

from devenv.environment import sources
from devenv.environment.apply import Applier
from devenv.environment.live import Install, Installed, LiveEnvironment
from devenv.environment.objects import inventory
from devenv.environment.rewrite import Rewriter
from devenv.environment.stand_in.making_way import without_needless
from devenv.errors import BadInput
from devenv.host.digests import digest
from devenv.kube.objects import Obj
from devenv.kube.resources import CRDS
from devenv.spec.documents import unheard
from devenv.spec.environment import Component
from devenv.spec.manifests import objects_in
from devenv.spec.variables import fill_images


async def run(install: Install) -> Installed:
    component, record = install.component, install.record
    texts = await read(install.environment, component)
    rewriter = Rewriter.of(install)
    inputs = digest(*(text.content for text in texts), component.namespace, rewriter)
    # Parsing is the slow part: it overlaps the cluster's start, or is skipped if nothing changed.
    objects = None if inputs == record.digest else await parse(texts, install.note)
    await install.environment.api_answers.wait()

    kinds = [obj["kind"] for obj in objects or []] + [tracked.kind for tracked in record.objects]
    if CRDS.kind in kinds or component.crd_wait.crds:
        await install.crds.take_snapshot()
    if objects is None:
        if await inventory.is_intact(install, record.objects):
            return Installed(changed=False)
        objects = await parse(texts, install.note)

    objects = await without_needless(install, objects, component.namespace or "default")
    install.working(f"applying {len(objects)} object{'s' * (len(objects) != 1)}")
    record.digest = ""
    applier = Applier(install, component.namespace or "default")
    await applier.apply(objects, rewriter.rewrite)
    inventory.settle(install, applier.applied, inputs)
    return Installed(applier.changed)


async def declared_keys(environment: LiveEnvironment) -> set[str]:
    """Of the objects in the files of all `manifests` components, installed yet or not."""
    keys: set[str] = set()
    for component in (each for each in environment.plan.components if each.manifests):
        for tracked in map(inventory.track, await parse(await read(environment, component))):
            # Its kind may not be served yet, so it counts under both scopes.
            scopes = ("", tracked.namespace or component.namespace or "default")
            keys.update(replace(tracked, namespace=scope).key for scope in scopes)
    return keys


async def read(environment: LiveEnvironment, component: Component) -> list[sources.Text]:
    async def kubectl() -> Path:
        await environment.tools_found.wait()
        return environment.workspace.bin / "kubectl"

    named = fill_images(component.manifests, environment.images)
    return await sources.read(named, component.folder, kubectl, component.exclude)


async def parse(texts: list[sources.Text], note: Callable[[str], None] = unheard) -> list[Obj]:
    warnings: list[str] = []
    objects = await anyio.to_thread.run_sync(
        lambda: [
            obj for text in texts for obj in objects_in(text.content, text.origin, warnings.append)
        ],
        abandon_on_cancel=True,
    )
    for warning in warnings:
        note(f"{warning}; the last one is used")
    if texts and not objects:  # more likely a generator that failed than a wish to prune it all
        raise BadInput(
            f"there is no object in {', '.join(text.origin for text in texts)}.",
            "Restore the content, or remove the component.",
        )
    return objects
