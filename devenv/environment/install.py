"""One component from start to finish, and all of them in order."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from devenv.concurrency import each
from devenv.environment import built_images, inventory, proxying, sources
from devenv.environment.apply import Applier, drifted
from devenv.environment.components import helm, image, manifests, process
from devenv.environment.live import AT_WORK, Install, LiveEnvironment
from devenv.environment.prune import Action, Outcome, Wanted, listed, prune, unblock
from devenv.environment.ready import rollout
from devenv.environment.ready.workloads import Rollouts
from devenv.environment.report import ComponentResult
from devenv.environment.stand_in import refusals, takeover
from devenv.environment.state import ComponentRecord
from devenv.errors import DevenvError, Failure
from devenv.events import Finished
from devenv.kube.objects import Obj, Ref, condition, name_of
from devenv.kube.resources import CRDS, JOBS
from devenv.kube.retrying import PASSING
from devenv.providers.base import CLUSTER
from devenv.spec.environment import Component

INSTALLERS: dict[str, Callable[[Install], Awaitable[bool]]] = {
    "manifests": manifests.run,
    "helm": helm.run,
    "image": image.run,
    "process": process.run,
}
STEPS = "scenario-steps"  # the holder of what `apply` steps made


async def install_all(
    environment: LiveEnvironment, skipping: Collection[str] = ()
) -> list[ComponentResult]:
    """Each component starts as soon as all that it needs are ready, or are among the skipped."""
    plan, results = environment.plan, environment.results
    components = [component for component in plan.components if component.name not in skipping]
    finished = {component.name: anyio.Event() for component in components}

    async def install_in_turn(component: Component) -> ComponentResult:
        AT_WORK.set(name := component.name)
        needs = [needed for needed in plan.prerequisites[name] if needed not in skipping]
        for needed in needs:
            await finished[needed].wait()
        if unmet := [needed for needed in needs if not results[needed].lets_dependents_start]:
            results[name] = ComponentResult(name, "blocked", notes=[f"needs {', '.join(unmet)}"])
            _record(environment, component).state = "blocked"
            environment.emit(Finished(name, "blocked", 0, results[name].notes[0]))
        else:
            await install_component(environment, component, results[name])
        finished[name].set()
        return results[name]

    environment.installed -= finished.keys()
    environment.declared.clear()
    environment.pruned.clear()
    results.clear()
    results |= {name: ComponentResult(name) for name in finished}
    if environment.state.planned != (planned := [each.name for each in plan.components]):
        environment.state.planned = planned
        environment.save()
    if any(component.process for component in components):
        proxying.start(environment.workspace)  # it boots while what they need is installed
    await _prune(environment)  # while a departing controller can still honour its finalizers
    await _stop_departed(environment)
    ordered = await each(install_in_turn, components, limit=len(components))
    may_have_interfered = components[1:] and any(each.state != "unchanged" for each in ordered)
    for install in _still_good(environment) if may_have_interfered else []:
        # An earlier component may have written after it, or a later one let its fields go.
        if await drifted(install, only_shared=True):
            install.result.state, install.record.state = "ready", "interrupted"
            await install_component(environment, install.component, install.result)
    await _prune(environment, is_last=True)
    await _forget_departed(environment)
    if may_have_interfered:
        await each(_check_again, _still_good(environment))
    _check_processes(environment)
    await environment.redact([result.error for result in ordered if result.error])
    return ordered


async def install_component(
    environment: LiveEnvironment, component: Component, result: ComponentResult | None = None
) -> ComponentResult:
    """A failure is in the result, and is not raised."""
    began, record = time.monotonic(), _record(environment, component)
    was_ready, record.state = record.state in ("ready", "unchanged"), "interrupted"
    result = environment.results[component.name] = result or ComponentResult(component.name)
    install = Install(environment, component, record, result)
    environment.extra_holders |= {component.holder} - {""}
    try:
        is_changed = await INSTALLERS[component.kind](install)
        environment.installed.add(component.name)
        if was_ready and not is_changed and component.name not in environment.pruned:
            result.state = "unchanged"
        await _prune(environment)
        await takeover.check(install, is_changed)
        held = environment.state.objects_of(component.name)
        crds = [entry.name for entry in held if entry.kind == CRDS.kind] + component.crd_wait.crds
        await install.crds.wait(crds, install.brought, is_changed=result.state != "unchanged")
        await _wait_for_workloads(install, install.note)
    except DevenvError as error:
        error.cure = error.cure or refusals.cure(environment, error.message, component.name)
        result.state, result.error = "failed", error
        await _resolve_intents(install)
    reasons = install.crds.report(result) if environment.api_answers.is_set() else []
    if reasons and not result.error:
        result.state = "unverified"
        for reason in reasons:
            install.note(reason)
    record.state, result.seconds = result.state, time.monotonic() - began
    environment.save()
    environment.emit(Finished(component.name, result.state, result.seconds))
    return result


async def apply_manifests(
    environment: LiveEnvironment, named: list[Any], folder: Path, seconds: float
) -> list[Obj]:
    """As `kubectl apply`: a later call may take fields away, but nothing is pruned.

    Returns the objects as they were sent.
    """
    fields = {"name": STEPS, "manifests": named, "timeout": seconds}
    component = Component.model_validate(fields, context={"folder": folder})
    install = Install(environment, component, ComponentRecord("manifests"), ComponentResult(STEPS))
    environment.extra_holders.add(STEPS)
    objects = await sources.objects_of(
        component, environment.kubectl, install.note, environment.images
    )
    applier = Applier(install, "default", is_forced=True)
    try:
        await applier.apply(objects)
    except Failure:
        await _resolve_intents(install)
        raise
    finally:
        environment.save()
    await install.crds.wait(name_of(obj) for obj in objects if obj["kind"] == CRDS.kind)
    return applier.written


def _record(environment: LiveEnvironment, component: Component) -> ComponentRecord:
    records = environment.state.components
    if component.name not in records or records[component.name].kind != component.kind:
        records[component.name] = ComponentRecord(component.kind)
    records[component.name].release = component.holder if component.helm else ""
    return records[component.name]


async def _resolve_intents(install: Install) -> None:
    """After a failure, so that nobody else's object of such a name is ever taken for ours."""
    ledger = install.ledger
    intents = [
        (entry, claim)
        for entry, claim in ledger.held_by(install.holder)
        if entry.origin == "intended" and claim.state == "intended"
    ]
    with suppress(DevenvError):
        live = await inventory.look_up(install.client, (e for e, _ in intents)) if intents else {}
        for entry, claim in intents:
            ledger.observe(entry, live.get(entry.key))
            ledger.strike(entry, [] if entry.key in live else [claim])


async def _wait_for_workloads(install: Install, note: Callable[[str], None]) -> None:
    environment, ledger = install.environment, install.ledger
    held = [
        p
        for p in ledger.held_by(install.holder)
        if rollout.is_workload(p[0].api_version, p[0].kind)
    ]
    workloads = [entry for entry, _ in held]
    jobs = {entry.key: claim for entry, claim in held if entry.kind == JOBS.kind}
    if not install.component.wait:
        for claim in jobs.values():
            ledger.complete(claim)
        return
    # Until the nodes are Ready, a DaemonSet wants no pod and so looks complete.
    if any(entry.kind == "DaemonSet" for entry in workloads):
        await environment.cluster_ready.wait()
    done = {key for key, claim in jobs.items() if claim.state == "done"}
    on_late = partial(_help_along, install)
    rollouts = Rollouts(
        install.client, install.timeout, install.working, note, on_late, install.began_at, done
    )
    try:
        await rollouts.wait(workloads)
    finally:
        for key in rollouts.completed:
            ledger.complete(jobs[key])


async def _help_along(install: Install, workload: Obj) -> None:
    refusal = condition(workload, "ReplicaFailure").get("message", "")
    if cure := refusals.cure(install.environment, refusal, install.component.name):
        raise Failure(f"{Ref.of(workload)} gets no pods: {refusal}", cure)
    for pod in await unblock(install.client, workload):
        install.note(f"deleted the pod {name_of(pod)}, which kept its update from rolling out")


def _still_good(environment: LiveEnvironment) -> Iterator[Install]:
    for component in environment.in_order:
        if (result := environment.results.get(component.name)) and result.lets_dependents_start:
            yield Install(environment, component, _record(environment, component), result)


async def _check_again(install: Install) -> None:
    """Another component may have broken its workloads since."""
    try:
        await _wait_for_workloads(install, lambda said_before: None)
    except Failure as error:
        _fail(install.environment, install.result, error)


def _check_processes(environment: LiveEnvironment) -> None:
    for name, result in environment.results.items():
        daemon = environment.workspace.process(name)
        is_there = daemon.is_running() or daemon.is_substituted()
        if result.lets_dependents_start and daemon.folder.exists() and not is_there:
            _fail(environment, result, Failure(daemon.exit_report()))


def _fail(environment: LiveEnvironment, result: ComponentResult, error: DevenvError) -> None:
    result.state, result.error = "failed", error
    environment.state.components[result.name].state = result.state
    environment.emit(Finished(result.name, result.state, result.seconds))


async def _stop_departed(environment: LiveEnvironment) -> None:
    """The processes that have left the file, or that a profile has switched off."""
    records, workspace = environment.state.components, environment.workspace
    planned = {component.name for component in environment.plan.components if component.process}
    for name in [n for n, record in records.items() if record.kind == "process"]:
        if name not in planned:
            await process.remove(workspace, name)
            del records[name]


async def _forget_departed(environment: LiveEnvironment) -> None:
    """The ledger remembers whatever is left of them."""
    state, declared = environment.state, {component.name for component in environment.plan.declared}
    await built_images.prune(environment.workspace, state, declared)
    state.components = {name: each for name, each in state.components.items() if name in declared}


async def _prune(environment: LiveEnvironment, *, is_last: bool = False) -> None:
    """Before, between and after the installs: each of them shows more of what is wanted."""
    ledger, holders = environment.state.ledger, environment.holders
    if not any(entry.stale_claims(holders) for entry in ledger.entries.values()):
        return
    note = partial(environment.note, ComponentResult(CLUSTER))
    await environment.api_answers.wait()
    async with environment.pruning:
        try:
            declared = await manifests.declared(environment)
        except DevenvError:
            if is_last:
                note("nothing was pruned, because a component's manifests cannot be read")
            return
        wanted = Wanted(
            holders,
            declared,
            is_complete=not any(component.helm for component in environment.to_come),
            data=not environment.prune_data,
            whole_releases=True,
            hooks=not environment.provider.capabilities.shared,
        )
        try:
            outcomes = await prune(environment.client, environment.workspace, ledger, wanted, note)
        except Failure as error:
            if not PASSING.search(error.message):
                raise
            if is_last:  # until then, what serves the webhook may be yet to start
                note(f"pruning waits for the next `devenv up`: {error.message}")
            return
        finally:
            environment.save()
    _tell(environment, outcomes, is_last)


def _tell(environment: LiveEnvironment, outcomes: list[Outcome], is_last: bool) -> None:
    names = {r.release or name: name for name, r in environment.state.components.items()}
    by_holder = defaultdict(list)
    for outcome in outcomes:
        by_holder[outcome.holder].append(outcome)
    for holder, own in by_holder.items():
        name = names.get(holder, holder.rpartition("/")[2])
        result = environment.results.get(name) or ComponentResult(name)
        note = partial(environment.note, result)
        going = [o.entry for o in own if o.is_going]
        if any(entry.is_release for entry in going):
            note(f"uninstalled the release {holder}")
        if objects := [entry for entry in going if not entry.is_release]:
            note(f"pruned {listed(objects)}")
            result.crds.removed += sorted(e.name for e in objects if e.kind == CRDS.kind)
            environment.pruned.add(name)
            result.state = "ready" if result.state == "unchanged" else result.state
        for outcome in own:
            if outcome.why_kept and (is_last or outcome.is_final):
                is_data = outcome.decision.action == Action.SPARE
                note(outcome.why_kept + "; `devenv up --prune-data` deletes it" * is_data)
        waiting = [o.entry for o in own if o.decision.action == Action.WAIT]
        if is_last and waiting and any(c.helm for c in environment.to_come):
            if any(entry.is_release for entry in waiting):
                cure = "if it is in the way, uninstall it with Helm"
                note(f"kept the release {holder} until every chart is installed; {cure}")
            else:
                note(f"kept {listed(waiting)} until every chart is installed")
