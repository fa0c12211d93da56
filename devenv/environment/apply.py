"""A holder's objects into the cluster, in an order that works: for manifests, charts and steps."""

import itertools
import re
from collections.abc import Iterable
from functools import partial

import anyio

from devenv.concurrency import each
from devenv.environment import inventory
from devenv.environment.ledger import HELM, Claim, Entry, key_of, release_of
from devenv.environment.live import Install
from devenv.environment.prune import discard_edited_job
from devenv.environment.rewrite import Rewriter
from devenv.environment.stand_in import refusals
from devenv.errors import Failure, Timeout
from devenv.host import limits
from devenv.host.digests import digest
from devenv.kube.apply import apply
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.managed_fields import is_edited, managers_of
from devenv.kube.objects import Obj, dig, finalizers_of, group_of, is_terminating, labels_of
from devenv.kube.resources import CRDS
from devenv.kube.retrying import patiently
from devenv.kube.stages import defined_kinds, stage
from devenv.kube.watch import wait_gone

MANAGED_BY = "app.kubernetes.io/managed-by"
CRD_DELETION_SECONDS = 5  # after which the CRD wait says what holds it back
SERVER_FILES = 100  # that it keeps open, besides a connection to etcd for each CRD


def guard(install: Install, desired: Iterable[Obj], live: dict[str, Obj]) -> None:
    """Raises unless the component may write all of these objects."""
    environment, objections = install.environment, []
    is_shared = environment.provider.capabilities.shared
    for obj in [] if install.component.adopt else desired:
        found = live.get(key_of(obj))
        if found is None or install.ledger.made(found) or install.ledger.adopted(found):
            continue
        if is_shared:
            objections.append(f"{Entry.of(obj)} exists, and this environment did not create it.")
        elif obj["kind"] == CRDS.kind and (owner := _other_owner(install, obj, found)):
            objections.append(f"{Entry.of(obj)} belongs to another installation: {owner}.")
    if objections:
        raise Failure(
            "\n".join(objections),
            f"Set `adopt: true` on the component {install.component.name} to take it over.",
        )


def _other_owner(install: Install, desired: Obj, live: Obj) -> str:
    owner, release = labels_of(live).get(MANAGED_BY), release_of(live)
    prefix = install.manager.removesuffix(install.component.name)
    is_ours = release in install.environment.holders or any(
        manager.startswith(prefix) for manager in managers_of(live)
    )
    if is_ours or not owner or (owner == labels_of(desired).get(MANAGED_BY) and not release):
        return ""
    return f"{MANAGED_BY}={owner}" + (f", release {release}" if release else "")


async def drifted(install: Install, *, only_shared: bool = False) -> list[tuple[Entry, Claim]]:
    """Those of its objects that are no longer as it left them."""
    held = [
        (e, c) for e, c in install.ledger.held_by(install.holder) if e.claims[1:] or not only_shared
    ]
    live = await inventory.look_up(install.client, (e for e, _ in held), install.crds.before)
    return [(e, c) for e, c in held if not e.is_intact(c, live.get(e.key), install.overriders)]


class Applier:
    def __init__(
        self, install: Install, namespace: str, *, manager: str = "", is_forced: bool = False
    ) -> None:
        """Unless it `is_forced`, it does not write an object that is as it was left."""
        self.claims: list[Claim] = []
        self.written: list[Obj] = []
        self.changed = False
        self._install = install
        self._namespace = namespace
        self._manager = manager or install.manager
        self._is_forced = is_forced
        self._rewriter = Rewriter.of(install)

    async def apply(self, objects: list[Obj]) -> None:
        """Custom resources go last, once their CRDs can serve them."""
        install, own_crds = self._install, defined_kinds(objects)
        install.environment.remember_secrets(objects)
        is_local = not install.environment.provider.capabilities.containers
        if (
            is_local
            and own_crds
            and not limits.has_room_for(needed := len(own_crds) + SERVER_FILES)
        ):
            install.note(
                f"the API server needs {needed} open files for these CRDs, and may stop answering;"
                " raise the hard limit (`ulimit -Hn`), and run `devenv up --recreate`"
            )
        served: list[Obj] = []
        of_own_crds: list[Obj] = []
        of_later_crds: list[Obj] = []
        for (api_version, kind), alike in itertools.groupby(sorted(objects, key=_type), key=_type):
            if (group_of(api_version), kind) in own_crds:
                of_own_crds += alike
            elif await self._is_served(api_version, kind):
                served += alike
            else:
                of_later_crds += alike
        await self._apply_served(served)
        # In this order, because a custom resource may be what makes a controller add a CRD.
        for crds, waiting in (
            (own_crds.values(), of_own_crds),
            (install.component.crd_wait.crds, of_later_crds),
        ):
            if waiting:
                await install.crds.wait(crds, is_changed=self.changed)
                await self._apply_served(waiting)

    async def ensure(self, obj: Obj) -> None:
        """Create the object if there is none of its name."""
        live = await inventory.look_up(self._install.client, [Entry.of(obj)])
        bare = obj | {"metadata": {"name": obj["metadata"]["name"]}}
        await self._write_all([bare if live else obj], live, is_existence_enough=True)

    async def _is_served(self, api_version: str, kind: str) -> bool:
        try:
            return bool(await self._install.client.resource(api_version, kind))
        except UnknownKind:
            return False

    async def _apply_served(self, objects: list[Obj]) -> None:
        install, by_key = self._install, {}
        for obj in self._rewriter.rewrite([await self._placed(obj) for obj in objects]):
            if key_of(obj) in by_key:
                install.note(f"{Entry.of(obj)} is defined twice; the last one is used")
            by_key[key_of(obj)] = obj
        crds = None if self._is_forced or self.changed else install.crds.before
        live = await inventory.look_up(install.client, map(Entry.of, by_key.values()), crds)
        await self._write_all(list(by_key.values()), live)

    async def _placed(self, obj: Obj) -> Obj:
        try:
            return await inventory.placed(self._install.client, obj, self._namespace)
        except UnknownKind as error:
            error.message = f"{Entry.of(obj)}: {error.message}"
            error.cure = error.cure or (
                "Install its CRD in this component or in one that it needs. If a controller makes"
                " the CRD, name it in crdWait.crds. To go without the object, give the component"
                f" `exclude: [{{kind: {obj['kind']}}}]`."
            )
            raise

    async def _write_all(
        self, objects: list[Obj], live: dict[str, Obj], *, is_existence_enough: bool = False
    ) -> None:
        install, due = self._install, []
        guard(install, (obj for obj in objects if not _is_bare(obj)), live)
        for obj in sorted(objects, key=lambda obj: stage(obj["kind"])):
            found, content = live.get(key_of(obj)), digest(obj)
            entry, claim = install.ledger.claim(install.holder, self._manager, obj, found)
            self.claims.append(claim)
            is_same = claim.digest in ("", content)
            has_run = any(c.state == "done" and c.digest in ("", content) for c in entry.claims)
            if found is None and has_run and _expires(obj):
                install.ledger.confirm(entry, claim, None, content)
                install.ledger.complete(claim)
                continue
            if (
                is_same
                and not self._is_forced
                and entry.is_intact(claim, found, install.overriders)
            ):
                continue
            asks_for_nothing = _is_bare(obj) and (
                is_existence_enough or claim.manager not in managers_of(found or {})
            )
            if found and asks_for_nothing and not is_terminating(found):
                install.ledger.confirm(entry, claim, found, content)
            else:
                due.append((entry, claim, obj, found))
        if due:
            install.environment.save()
        for _, group in itertools.groupby(due, key=lambda write: stage(write[0].kind)):
            await each(lambda write: self._write(*write), group)

    async def _write(self, entry: Entry, claim: Claim, obj: Obj, live: Obj | None) -> None:
        install = self._install
        if live and is_terminating(live):
            if not await self._outlast(entry, live):
                return
            live = None
        write = partial(
            apply,
            *(install.client, obj, claim.manager, live),
            earlier=claim.fields or "",
            predecessors=[other.manager for other in entry.claims],
            is_restoring=(claim.manager == HELM or not self._is_forced)
            and claim.digest in ("", digest(obj)),
            is_strict=not install.component.helm,  # Helm 3 lets unknown fields pass
        )
        try:
            stored = await patiently(
                write,
                install.timeout,
                lambda reason: install.working(f"retrying {entry}: {reason}"),
                is_hopeless=lambda reason: refusals.cure(
                    install.environment, reason, install.component.name
                ),
            )
        except ApiError as error:
            if error.reason == "AlreadyExists":  # someone has made it since we looked
                self.changed = True
                await self._apply_served([obj])
                return
            if live and await discard_edited_job(install.client, install.ledger, live, error):
                install.note(f"replaced {entry}, which has changed")
                await self._outlast(entry, live)
                await self._write(entry, claim, obj, None)
                return
            is_immutable = error.status == 422 and re.search("is immutable|Forbidden: ", str(error))
            cure = "Delete the object, and `devenv up` will create it anew."
            raise Failure(
                f"{entry}: {error.message}", cure if live and is_immutable else ""
            ) from error
        install.ledger.confirm(entry, claim, stored, digest(obj))
        for rival in install.rivals(entry):
            is_overridden = rival.is_written and is_edited(stored, rival.manager, rival.fields)
            if is_overridden and rival.holder not in install.overriders:
                install.note(f"{entry} is also in {rival.holder}, whose values it overrides")
        self.written.append(obj)
        self.changed |= _version(stored) != _version(live)

    async def _outlast(self, entry: Entry, live: Obj) -> bool:
        """Wait for an object that is being deleted to go, since applying would not save it."""
        install, is_crd = self._install, entry.kind == CRDS.kind
        install.working(f"waiting for {entry} to finish being deleted")
        self.changed = True
        resource = await install.client.resource_of(live)
        with anyio.move_on_after(CRD_DELETION_SECONDS if is_crd else install.timeout):
            await wait_gone(install.client, resource, entry.name, entry.namespace)
            install.ledger.observe(entry, None)
            install.environment.save()
            return True
        if not is_crd:
            finalizers = ", ".join(finalizers_of(live)) or "its contents"
            raise Timeout(f"{entry} is being deleted, and is held back by {finalizers}.")
        return False


def _is_bare(obj: Obj) -> bool:
    """Whether it asks only that the object exist, as a plain Namespace does."""
    said = {key for key, value in (obj | obj["metadata"]).items() if value not in (None, {})}
    return said <= {"apiVersion", "kind", "metadata", "name", "namespace"}


def _expires(job: Obj) -> bool:
    return dig(job, "spec", "ttlSecondsAfterFinished") is not None


def _version(obj: Obj | None) -> str | None:
    return obj["metadata"]["resourceVersion"] if obj else None


def _type(obj: Obj) -> tuple[str, str]:
    return obj["apiVersion"], obj["kind"]
