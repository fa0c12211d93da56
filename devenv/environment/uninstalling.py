"""Taking what an environment created out of a cluster that stays."""

from collections.abc import Collection
from dataclasses import replace

import anyio

from devenv.concurrency import each
from devenv.environment.components.helm import removal
from devenv.environment.components.helm.release import Release
from devenv.environment.live import LiveEnvironment
from devenv.environment.objects import inventory, pruning
from devenv.environment.objects.staging import STAGES, stage
from devenv.environment.stand_in.takeover import hand_back_all
from devenv.environment.state import Record, State, Tracked
from devenv.errors import Breakage, Failure
from devenv.events import Notice, Working
from devenv.kube.client import Client, connect
from devenv.kube.errors import ApiError
from devenv.kube.objects import dig
from devenv.kube.resources import CRDS, NAMESPACES
from devenv.kube.watch import wait_gone
from devenv.providers.base import CLUSTER, Provider
from devenv.spec.blueprint import Plan
from devenv.spec.cluster import Cluster
from devenv.spec.environment import CrdWait
from devenv.spec.variables import Variables

FINALIZER_SECONDS = 30
SHAREABLE = (CRDS.kind, NAMESPACES.kind)


async def uninstall(provider: Provider, state: State) -> None:
    """The state is not saved, so after a failure the next attempt starts from the same list."""
    workspace, emit = provider.workspace, provider.emit
    no_plan = Plan(Cluster(), CrdWait(), [], [], {}, Variables({}, lambda name: 0))
    environment = LiveEnvironment(workspace, state, no_plan, provider, emit)
    emit(Working(CLUSTER, "removing what this environment created"))
    try:
        async with connect(workspace.kubeconfig) as environment.client:
            try:
                await _uninstall(environment)
            finally:  # the stand-ins are about to stop either way
                await hand_back_all(workspace, environment.client)
    except (Breakage, ApiError) as error:
        raise Breakage(
            f"cannot remove what {workspace.name} created: {error.message}",
            f"Try again when you can use the cluster. If it is gone, delete {workspace.folder}",
        ) from error


async def _uninstall(environment: LiveEnvironment) -> None:
    client, records = environment.client, environment.state.components.values()
    releases = [r.release for r in records if r.release and _is_own_release(environment, r)]
    removable = [record for record in records if record.release in ("", *releases)]
    tracked = {t.key: t for r in removable for t in (*r.hooks, *r.leftovers, *r.objects)}
    ours = [each for key, each in tracked.items() if key in environment.state.created]
    # Claims go with their data. Only what can hold other people's objects is looked into first.
    thorough = replace(environment, prune_data=True)
    thorough.client = client

    # Custom resources, while the controllers that honour their finalizers still run.
    custom = await pruning.prune(thorough, [t for t in ours if stage(t.kind) == len(STAGES)])
    await _wait_gone(client, custom.deleted)
    await pruning.prune(thorough, [t for t in ours if t.kind not in SHAREABLE])
    await each(lambda release: Release.parse(release).forget(client), releases)
    for holder, held in (await pruning.prune(environment, ours)).spared:
        environment.emit(Notice(CLUSTER, f"kept {holder}, which holds {held}"))


def _is_own_release(environment: LiveEnvironment, record: Record) -> bool:
    if not (is_own := removal.is_own(environment, record)):
        environment.emit(Notice(CLUSTER, f"kept the release {record.release}, which was adopted"))
    return is_own


async def _wait_gone(client: Client, deleted: Collection[Tracked]) -> None:
    async def wait(tracked: Tracked) -> None:
        resource = await client.resource(tracked.api_version, tracked.kind)
        await wait_gone(client, resource, tracked.name, tracked.namespace)

    with anyio.move_on_after(FINALIZER_SECONDS):
        await each(wait, deleted)
        return
    held = [
        f"{tracked} is held back by {', '.join(finalizers)}."
        for tracked in deleted
        if (finalizers := dig(await inventory.find(client, tracked), "metadata", "finalizers"))
    ]
    if held:
        raise Failure(
            "\n".join(held[:10]),
            "Start its controller, or remove the finalizer, and run `devenv down` again.",
        )
