"""Every deletion of what a component has put in the cluster, at `up` and at `down` alike.

What has lost a claim is deleted, kept or handed over. `decide` is pure; `prune` gathers its facts
from the cluster, and carries its decisions out. Three things go although they are still wanted,
to be made anew: see `discard_edited_job`, `unblock` and `forget_unfinished`.
"""

import itertools
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import anyio

from devenv.concurrency import each
from devenv.environment import inventory
from devenv.environment.helm.cli import lent
from devenv.environment.helm.release import Release
from devenv.environment.ledger import HELM, Claim, Entry, Ledger, key_of, release_of
from devenv.environment.ready.diagnosis import pods_of
from devenv.errors import Failure
from devenv.host.workspace import Workspace
from devenv.kube.apply import withdraw
from devenv.kube.client import Client
from devenv.kube.dependents import Dependents
from devenv.kube.errors import ApiError
from devenv.kube.managed_fields import is_edited, managers_of
from devenv.kube.objects import (
    Obj,
    annotations_of,
    dig,
    finalizers_of,
    holds,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from devenv.kube.resources import CLAIMS, CRDS
from devenv.kube.stages import INTERCEPTORS, STAGES, stage
from devenv.kube.watch import wait_gone

KEEP = "helm.sh/resource-policy"
# These could stand in a successor's way, and lose nothing if a chart makes them anew.
IN_THE_WAY = {CRDS.kind, "Ingress", "LimitRange", "ResourceQuota", "Service"}
IN_THE_WAY |= {*INTERCEPTORS, "ValidatingAdmissionPolicyBinding"}
CRD_DELETION_SECONDS = 10
FINALIZER_SECONDS = 30
Tell = Callable[[str], None]


@dataclass(frozen=True)
class Wanted:
    """By default nothing is, as at `down`."""

    holders: Set[str] = frozenset()  # whose claims stand
    declared: Set[str] = frozenset()  # the keys of objects that are about to be claimed
    is_complete: bool = True  # false while a chart is to come: only its install shows what it has
    data: bool = True  # false with --prune-data
    volumes: bool = True  # false for a scenario's, whose data is of no use to anyone
    whole_releases: bool = False  # a release with data stays whole, and so keeps working
    hooks: bool = False  # delete hooks may run. One can delete anything, other people's objects too


@dataclass(frozen=True)
class Facts:
    live: Obj
    is_ours: bool
    dependents: list[Obj] = field(default_factory=list)  # of value, and deleted along with it
    data: str = ""  # what else it holds, in words


class Action(Enum):
    DELETE = auto()  # of a release: its records alone
    UNINSTALL = auto()
    HAND_OVER = auto()  # another holder has it now
    SPARE = auto()  # until --prune-data
    KEEP = auto()  # until what it holds may go
    LEAVE = auto()  # for good
    FORGET = auto()  # it has gone, or is not ours
    WAIT = auto()


class Decision(NamedTuple):
    action: Action
    why: str = ""
    staying: frozenset[str] = frozenset()  # the keys that an uninstall must spare


class Outcome(NamedTuple):
    entry: Entry
    holder: str  # the last to want it
    decision: Decision

    @property
    def is_going(self) -> bool:
        return self.decision.action in (Action.DELETE, Action.UNINSTALL)

    @property
    def is_final(self) -> bool:
        return self.decision.action not in (Action.SPARE, Action.KEEP, Action.WAIT)

    @property
    def why_kept(self) -> str:
        what = f"the release {self.holder}" if self.entry.is_release else self.entry
        return self.decision.why and f"kept {what}, which {self.decision.why}"


def decide(
    entries: Mapping[str, Entry], facts: Mapping[str, Facts | None], wanted: Wanted
) -> dict[str, Decision]:
    """For each key of `facts`, where None says that there is no such object any more."""
    claimed = {key for key, entry in entries.items() if entry.current_claims(wanted.holders)}
    needed, due = claimed | wanted.declared, [entries[key] for key in facts]
    fates: dict[str, Decision] = {}
    for entry in sorted((e for e in due if not e.is_release), key=_order):
        fates[entry.key] = _of_object(entry, facts[entry.key], wanted, needed, fates)
    decisions = {
        key: fate if wanted.is_complete or _is_urgent(entries[key], fate) else Decision(Action.WAIT)
        for key, fate in fates.items()
    }
    for release in (e for e in due if e.is_release):
        holder = f"{release.namespace}/{release.name}"
        members = {e.key: e.current_claims([holder]) for e in due if e.current_claims([holder])}
        del members[release.key]
        rendered = {
            key: (entries[key], fates[key])
            for key, claims in members.items()
            if any(claim.manager == HELM and not claim.is_hook for claim in claims)
        }
        decision = _of_release(facts[release.key], rendered.values(), wanted)
        decisions[release.key] = decision
        if facts[release.key]:  # its objects go after it, or stay with it
            follows = Action.FORGET if decision.action == Action.FORGET else Action.WAIT
            is_clearing = decision == Decision(Action.WAIT)  # it will go, once the charts are in
            decisions |= {
                key: Decision(follows)
                for key in members
                if not (
                    is_clearing
                    and decisions[key].action == Action.DELETE
                    and entries[key].kind != CRDS.kind
                )
            }
    for key in fates:  # nothing goes before what it would take along
        inside = [key_of(obj) for obj in found.dependents] if (found := facts[key]) else []
        is_early = any(
            k in fates and fates[k].action == Action.DELETE != decisions[k].action for k in inside
        )
        if is_early and decisions[key].action == Action.DELETE:
            decisions[key] = Decision(Action.WAIT)
    return decisions


def _of_object(
    entry: Entry,
    facts: Facts | None,
    wanted: Wanted,
    needed: Set[str],
    earlier: Mapping[str, Decision],
) -> Decision:
    if facts is None:
        return Decision(Action.WAIT if entry.key in wanted.declared else Action.FORGET)
    if entry.key in needed:
        # Only once an heir has all its fields, since those of the departing holder go.
        is_written = any(
            claim.is_written and not is_edited(facts.live, claim.manager, claim.fields)
            for claim in entry.current_claims(wanted.holders)
        )
        return Decision(Action.HAND_OVER if is_written else Action.WAIT)
    if not facts.is_ours:
        return Decision(Action.FORGET)
    if _is_marked_to_keep(facts.live):
        return Decision(Action.LEAVE, f"is annotated {KEEP}: keep")
    if precious := [o for o in facts.dependents if key_of(o) in needed or _is_marked_to_keep(o)]:
        return Decision(Action.KEEP, f"holds {listed([*map(Entry.of, precious)], 3)}")
    lost = [
        Entry.of(obj)
        for obj in facts.dependents
        if key_of(obj) not in earlier or earlier[key_of(obj)].action != Action.DELETE
    ]
    data = facts.data if wanted.volumes or entry.kind != CLAIMS.kind else ""
    if (lost or data) and (wanted.data or not wanted.is_complete):
        return Decision(Action.SPARE, f"holds {data or listed(lost, 3)}")
    return Decision(Action.DELETE)


def _of_release(
    facts: Facts | None, objects: Collection[tuple[Entry, Decision]], wanted: Wanted
) -> Decision:
    if facts is None:
        return Decision(Action.FORGET)
    if not facts.is_ours:
        return Decision(Action.FORGET, "this environment did not install")
    if any(fate.action in (Action.HAND_OVER, Action.WAIT) for _, fate in objects):
        return Decision(Action.DELETE)  # its hooks could destroy what has moved
    for entry, fate in objects:
        if wanted.whole_releases and fate.action in (Action.SPARE, Action.KEEP):
            action = fate.action if wanted.is_complete else Action.WAIT
            return Decision(action, f"has {entry}, which {fate.why}")
    if not wanted.is_complete:  # its objects may be moving into a chart
        return Decision(Action.WAIT)
    staying = frozenset(entry.key for entry, fate in objects if fate.action != Action.DELETE)
    return Decision(Action.UNINSTALL if wanted.hooks else Action.DELETE, staying=staying)


def _is_urgent(entry: Entry, fate: Decision) -> bool:
    return fate.action == Action.FORGET or (
        fate.action == Action.DELETE and entry.kind in IN_THE_WAY
    )


def _is_marked_to_keep(obj: Obj) -> bool:
    return annotations_of(obj).get(KEEP, "").strip().lower() == "keep"


def _order(entry: Entry) -> int:
    """The reverse of the order of applying: custom resources first, their CRDs last."""
    return -stage(entry.kind)


def listed(entries: list[Entry], most: int = 5) -> str:
    more = f" and {len(entries) - most} more" if entries[most:] else ""
    return ", ".join(map(str, entries[:most])) + more


async def prune(
    client: Client, workspace: Workspace, ledger: Ledger, wanted: Wanted, on_held: Tell
) -> list[Outcome]:
    """`on_held` hears of finalizers that hold custom resources whose controller is to go next."""
    outcomes = await _Pruner(client, workspace, ledger, wanted, on_held).run()
    if any(each.entry.is_release and each.is_going for each in outcomes):
        settled = [each for each in outcomes if each.is_final]
        return [*settled, *await prune(client, workspace, ledger, wanted, on_held)]
    return outcomes


async def discard_edited_job(client: Client, ledger: Ledger, live: Obj, refusal: ApiError) -> bool:
    """A Job cannot be edited, and one that was edited in the files is meant to run again."""
    if live["kind"] == "Job" and "field is immutable" in refusal.message and ledger.made(live):
        await _delete(client, live)
        return True
    return False


async def unblock(client: Client, workload: Obj) -> list[Obj]:
    """A StatefulSet waits for ever for an old pod that is broken, even when the fix is here."""
    strategy, status = dig(workload, "spec", "updateStrategy"), workload.get("status", {})
    is_rolling = (
        workload["kind"] == "StatefulSet"
        and status.get("observedGeneration") == workload["metadata"]["generation"]
        and strategy["type"] == "RollingUpdate"
        and not dig(strategy, "rollingUpdate", "partition")
    )
    blocking = [
        pod
        for pod in (await pods_of(client, workload) if is_rolling else [])
        if labels_of(pod).get("controller-revision-hash") != status.get("updateRevision")
        and not (holds(pod, "Ready") or is_terminating(pod))
    ]
    for pod in blocking:
        await _delete(client, pod)
    return blocking


async def forget_unfinished(release: Release) -> str | None:
    """Delete the record of a revision that an interruption left, and say how it was left.

    The next install adopts whatever that revision had made, so no object is deleted.
    """
    status = labels_of(release.last).get("status", "")
    is_unfinished = status.startswith("pending-") or status == "uninstalling"
    # After a failed first install Helm would upgrade, and skip the install hooks.
    if is_unfinished or (status, release.revision) == ("failed", 1):
        release.ledger.unsettle(str(release))
        await _delete(release.client, release.history.pop())
    return status if is_unfinished else None


async def _delete(client: Client, live: Obj) -> None:
    """This very object, and never one that has taken its name."""
    place = await client.resource_of(live), name_of(live), namespace_of(live)
    try:
        await client.delete(*place, uid=uid_of(live))
    except ApiError as error:
        error.message = f"cannot delete {Entry.of(live)}: {error.message}"
        raise


@dataclass
class _Pruner:
    client: Client
    workspace: Workspace
    ledger: Ledger
    wanted: Wanted
    on_held: Tell
    releases: dict[str, Release] = field(default_factory=dict)
    facts: dict[str, Facts | None] = field(default_factory=dict)

    async def run(self) -> list[Outcome]:
        await self._gather()
        outcomes = [
            Outcome(entry, self._stale(entry)[-1].holder, decision)
            for key, decision in decide(self.ledger.entries, self.facts, self.wanted).items()
            for entry in [self.ledger.entries[key]]
        ]
        outcomes.sort(key=lambda outcome: _order(outcome.entry))
        deletions = [each.entry for each in outcomes if each.decision.action == Action.DELETE]
        for order, group in itertools.groupby(outcomes, key=lambda outcome: _order(outcome.entry)):
            alike = list(group)
            await each(self._carry_out, alike)
            if order == -len(STAGES) and any(_order(entry) > order for entry in deletions):
                await self._await_finalizers([e for e in deletions if _order(e) == order])
            for entry, _, decision in (outcome for outcome in alike if outcome.is_final):
                is_left = decision.action == Action.LEAVE
                self.ledger.strike(entry, self._stale(entry), remember=is_left)
        return outcomes

    def _stale(self, entry: Entry) -> list[Claim]:
        return entry.stale_claims(self.wanted.holders)

    def _is_needed(self, key: str) -> bool:
        entry = self.ledger.entries.get(key)
        return key in self.wanted.declared or bool(
            entry and entry.current_claims(self.wanted.holders)
        )

    async def _gather(self) -> None:
        ledger = self.ledger
        for entry in [e for e in ledger.entries.values() if e.is_release and self._stale(e)]:
            release = self.releases[entry.key] = Release(
                self.client, ledger, entry.namespace, entry.name
            )
            await release.refresh()
            if is_known := bool(release.history) and await release.is_known():
                await release.enter()  # it may have been interrupted, or upgraded by hand
            is_ours = is_known and entry.origin == "created"
            self.facts[entry.key] = Facts(release.last, is_ours) if release.history else None
        departing = {str(release) for release in self.releases.values()}
        due = [
            entry
            for entry in ledger.entries.values()
            if self._stale(entry) and not entry.is_release
            if self.wanted.is_complete
            or entry.kind in IN_THE_WAY
            or entry.current_claims(departing)
        ]
        live = await inventory.look_up(self.client, due)
        dependents = Dependents(
            self.client,
            {entry.namespace for entry in ledger.entries.values()} - {""},
            lambda obj: _is_marked_to_keep(obj) or self._is_needed(key_of(obj)),
        )

        async def learn(entry: Entry) -> None:
            if (found := live.get(entry.key)) is None:
                self.facts[entry.key] = None
                return
            holders = {claim.holder for claim in entry.claims}
            is_taken = HELM in managers_of(found) and release_of(found) not in {"", *holders}
            facts = Facts(found, ledger.made(found) and not is_taken)
            if facts.is_ours and not entry.current_claims(self.wanted.holders):
                held, data = await dependents.of(found)
                own = [r for r in self.releases.values() if entry.current_claims([str(r)])]
                records = {key_of(revision) for release in own for revision in release.history}
                held = [obj for obj in held if key_of(obj) not in records]
                facts = replace(facts, dependents=held, data=data)
            self.facts[entry.key] = facts

        await each(learn, due)

    async def _carry_out(self, outcome: Outcome) -> None:
        entry, _, decision = outcome
        facts, release = self.facts[entry.key], self.releases.get(entry.key)
        if release and decision.action == Action.UNINSTALL:
            async with release.sparing(decision.staying.__contains__):
                with lent(self.workspace) as helm:
                    command = ["uninstall", release.name, f"--namespace={release.namespace}"]
                    try:
                        await helm.run(*command)
                    except Failure as error:
                        error.cure = f"To skip its hooks: helm {' '.join(command)} --no-hooks"
                        raise
        elif release and decision.action == Action.DELETE:
            for revision in release.history:
                await _delete(self.client, revision)
        elif facts and decision.action == Action.DELETE:
            await _delete(self.client, facts.live)
            if entry.kind == CRDS.kind:  # until it has gone, no other CRD can have its names
                with anyio.move_on_after(CRD_DELETION_SECONDS):
                    await wait_gone(self.client, CRDS, entry.name)
        elif facts and decision.action == Action.HAND_OVER:
            heirs = {claim.manager for claim in entry.current_claims(self.wanted.holders)}
            for manager in {claim.manager for claim in self._stale(entry)} - heirs:
                await withdraw(self.client, facts.live, manager)

    async def _await_finalizers(self, deleted: list[Entry]) -> None:
        """While the controllers that honour them still run."""
        held = {
            entry.key: facts.live
            for entry in deleted
            if (facts := self.facts[entry.key]) and finalizers_of(facts.live)
        }

        async def wait(obj: Obj) -> None:
            entry = Entry.of(obj)
            resource = await self.client.resource_of(obj)
            await wait_gone(self.client, resource, entry.name, entry.namespace)
            del held[entry.key]

        with anyio.move_on_after(FINALIZER_SECONDS):
            await each(wait, list(held.values()))
        if lines := [
            f"{Entry.of(obj)} is held back by {', '.join(finalizers_of(obj))}."
            for obj in held.values()
        ]:
            self.on_held("\n".join(lines[:10]))
