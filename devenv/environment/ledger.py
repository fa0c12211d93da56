"""What devenv has put in a cluster, who wants each thing, and whether devenv made it.

Nothing else writes ownership, and `prune` deletes only what is entered here as created.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from devenv.kube import managed_fields
from devenv.kube.objects import (
    Obj,
    Ref,
    annotations_of,
    group_of,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
)

HELM = "helm"  # the field manager of what Helm writes
HOOK = "helm.sh/hook"
RELEASE = ("helm.sh/v3", "Release")  # a Helm release is entered as though it were an object


@dataclass(eq=False)
class Claim:
    """One holder's wish for an object."""

    holder: str  # a component of manifests, or a Helm release as NAMESPACE/NAME
    manager: str  # the field manager under which it writes
    # A Job is `done` once it need not run again. What has left its holder's files is `dropped`.
    state: Literal["intended", "written", "done", "dropped"] = "intended"
    digest: str = ""  # of what was written
    fields: str | None = None  # their fingerprint, as they were stored
    is_hook: bool = False  # written when Helm sees fit, and so never restored or waited for

    @property
    def is_written(self) -> bool:
        return self.state in ("written", "done")


@dataclass
class Entry:
    api_version: str
    kind: str
    namespace: str
    name: str
    # An intent is saved before the object is made, so that no interruption loses track of one.
    origin: Literal["intended", "created", "adopted"] = "intended"
    uid: str = ""
    claims: list[Claim] = field(default_factory=list)

    @classmethod
    def of(cls, obj: Obj) -> "Entry":
        return cls(obj["apiVersion"], obj["kind"], namespace_of(obj), name_of(obj))

    @property
    def ref(self) -> Ref:
        return Ref(group_of(self.api_version), self.kind, self.namespace, self.name)

    @property
    def key(self) -> str:
        return "/".join(self.ref)

    @property
    def is_release(self) -> bool:
        return (self.api_version, self.kind) == RELEASE

    def current_claims(self, holders: Collection[str]) -> list[Claim]:
        return [c for c in self.claims if c.holder in holders and c.state != "dropped"]

    def stale_claims(self, holders: Collection[str]) -> list[Claim]:
        return [c for c in self.claims if c.holder not in holders or c.state == "dropped"]

    def is_intact(self, claim: Claim, live: Obj | None, overriders: Collection[str] = ()) -> bool:
        """Whether the object is as the claim's holder left it, but for what `overriders` set."""
        excused = [each.manager for each in self.current_claims(overriders)]
        return (
            live is not None
            and claim.is_written
            and self.uid in ("", uid_of(live))
            and not is_terminating(live)
            and (claim.manager != HELM or release_of(live) == claim.holder)
            and not managed_fields.is_edited(live, claim.manager, claim.fields, excused)
        )

    def __str__(self) -> str:
        return str(self.ref)


def key_of(obj: Obj) -> str:
    return Entry.of(obj).key


def release_of(obj: Obj) -> str:
    """`NAMESPACE/NAME` of the Helm release that an object belongs to, or nothing."""
    annotations = annotations_of(obj)
    if name := annotations.get("meta.helm.sh/release-name"):
        return f"{annotations.get('meta.helm.sh/release-namespace')}/{name}"
    return ""


@dataclass
class Ledger:
    # Labels our Helm releases, which have no UID to tell them from a namesake.
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    entries: dict[str, Entry] = field(default_factory=dict)

    def made(self, live: Obj) -> bool:
        """Whether devenv created this very object."""
        if (entry := self.entries.get(key_of(live))) is None:
            return False
        if entry.origin == "intended":  # someone else may have made it since
            return not managed_fields.entries_of(live) or _bears_marks(entry, live)
        return entry.origin == "created" and entry.uid == uid_of(live)

    def adopted(self, live: Obj) -> bool:
        """Whether devenv has written to this very object, which another created."""
        entry = self.entries.get(key_of(live))
        is_same = entry and entry.origin == "adopted" and entry.uid in ("", uid_of(live))
        return bool(entry and is_same and _bears_marks(entry, live))

    def held_by(self, holder: str) -> Iterator[tuple[Entry, Claim]]:
        """The objects that it keeps in place."""
        for entry in self.entries.values():
            for claim in entry.current_claims([holder]):
                if not (claim.is_hook or entry.is_release):
                    yield entry, claim

    def claim(
        self, holder: str, manager: str, obj: Obj, live: Obj | None, *, is_made: bool = False
    ) -> tuple[Entry, Claim]:
        """Enter a wish for an object, and what is there now. `is_made` vouches for a new one."""
        entry = self.entries.setdefault(key_of(obj), replace(Entry.of(obj), origin="adopted"))
        entry.api_version = obj["apiVersion"]
        self.observe(entry, live, is_made=is_made)
        return entry, self._claim(entry, holder, manager)

    def observe(self, entry: Entry, live: Obj | None, *, is_made: bool = False) -> None:
        uid = uid_of(live)
        if entry.uid not in ("", uid):  # what its holders wrote has gone
            for claim in (claim for claim in entry.claims if claim.state == "written"):
                claim.state = "intended"
        if live is None:
            entry.origin = "intended"
        elif uid != entry.uid:
            entry.origin = "created" if is_made or self.made(live) else "adopted"
        entry.uid = uid

    def claim_release(self, namespace: str, name: str, *, is_new: bool | None) -> Claim:
        """`is_new` is None for a release that is entered already, and false for an adoption."""
        entry = Entry(*RELEASE, namespace, name)
        entry = self.entries.setdefault(entry.key, entry)
        if is_new is not None:
            entry.origin, entry.uid = "created" if is_new else "adopted", self.id
        return self._claim(entry, f"{namespace}/{name}", HELM)

    def confirm(self, entry: Entry, claim: Claim, stored: Obj | None, digest: str = "") -> None:
        """The claim's holder has just written the object, which may have expired since."""
        if stored and entry.origin == "intended":
            entry.origin, entry.uid = "created", uid_of(stored)
        claim.state, claim.digest = "written", digest
        claim.fields = managed_fields.fingerprint(stored or {}, claim.manager)

    def complete(self, claim: Claim) -> None:
        """Its Job is not to run again when it expires."""
        claim.state = "done" if claim.is_written else claim.state

    def unsettle(self, holder: str) -> None:
        """What it last wrote is no longer known."""
        for _, claim in self.held_by(holder):
            claim.state = "intended" if claim.manager == HELM else claim.state

    def recall(self, entries: Iterable[Entry]) -> None:
        """What an earlier environment of this name created, and left at `down`."""
        self.entries |= {entry.key: replace(entry, claims=[]) for entry in entries}

    def settle(self, holder: str, claims: Iterable[Claim]) -> None:
        """These are now all that the holder wants."""
        kept = set(claims)
        for _, claim in list(self.held_by(holder)):
            if claim not in kept:
                claim.state = "dropped"

    def strike(self, entry: Entry, claims: Collection[Claim], *, remember: bool = False) -> None:
        """An entry goes with its last claim, unless it is to be known if it is claimed again."""
        entry.claims = [claim for claim in entry.claims if claim not in claims]
        if not (entry.claims or remember):
            self.entries.pop(entry.key, None)

    def _claim(self, entry: Entry, holder: str, manager: str) -> Claim:
        for claim in entry.claims:
            if (claim.holder, claim.manager) == (holder, manager):
                claim.state = "intended" if claim.state == "dropped" else claim.state
                return claim
        entry.claims.append(claim := Claim(holder, manager))
        return claim


def _bears_marks(entry: Entry, live: Obj) -> bool:
    """Whether one of its holders has written it."""
    managers = managed_fields.managers_of(live) - {HELM}
    return any(
        claim.manager in managers
        or claim.holder == release_of(live)
        or (claim.is_hook and HOOK in annotations_of(live))
        for claim in entry.claims
    )
