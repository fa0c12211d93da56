"""A Helm release, as the cluster records it.

Helm saves each revision before it writes any of its objects. So that record, and not an intent of
ours, tells what a release has made, however its install ended and whoever upgraded it.
"""

import base64
import gzip
import json
import re
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from devenv.environment import inventory
from devenv.environment.ledger import HELM, HOOK, RELEASE, Claim, Entry, Ledger, key_of, release_of
from devenv.kube.client import Client
from devenv.kube.errors import UnknownKind
from devenv.kube.managed_fields import entries_of
from devenv.kube.objects import Obj, annotations_of, dig, labels_of, name_of, to_json, without
from devenv.kube.resources import SECRETS
from devenv.spec.manifests import objects_in

OWNER = "devenv.io/environment"  # Helm copies a revision's labels to the next
SEPARATOR = re.compile(r"^---[ \t]*\r?\n(?:# Source: .*\n)?", re.MULTILINE)


@dataclass
class Release:
    client: Client
    ledger: Ledger
    namespace: str
    name: str
    history: list[Obj] = field(default_factory=list)  # the metadata of its Secrets, oldest first
    _records: dict[str, Obj] = field(default_factory=dict)
    _parsed: dict[str, list[Obj]] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def entry(self) -> Entry | None:
        return self.ledger.entries.get(Entry(*RELEASE, self.namespace, self.name).key)

    @property
    def last(self) -> Obj:
        return self.history[-1] if self.history else {}

    @property
    def revision(self) -> int:
        return int(labels_of(self.last).get("version", 0))

    async def refresh(self) -> None:
        labels = f"owner=helm,name={self.name}"
        found = await self.client.items(SECRETS, self.namespace, labels=labels, metadata_only=True)
        self.history = sorted(found, key=lambda secret: int(labels_of(secret)["version"]))

    async def is_known(self) -> bool:
        """Whether this is the very release that the ledger has, and not another's namesake."""
        entry, owner = self.entry, labels_of(self.last).get(OWNER)
        if entry is None or entry.uid or owner:
            return bool(entry) and owner == self.ledger.id
        # State of version 1 knows it only by its objects.
        held = self.ledger.held_by(str(self))
        made = [e for e, claim in held if e.origin == "created" and claim.manager == HELM]
        live = await inventory.look_up(self.client, made)
        return {self.ledger.made(live[e.key]) for e in made if e.key in live} == {True}

    async def objects(self) -> list[Obj]:
        """Of its last revision, hooks included."""
        stored = await self._read(self.last) if self.history else {}
        texts = [t for part in (stored, *dig(stored, "hooks", default=[])) for t in _texts(part)]
        return [obj for text in texts for obj in await self.objects_in(text)]

    async def objects_in(self, document: str) -> list[Obj]:
        if document not in self._parsed:
            origin = f"what {self} renders"
            objects = objects_in(f"{document}\n".encode(), origin)
            if any(HOOK in annotations_of(obj) for obj in objects):  # Helm adds no newline to these
                objects = objects_in(document.encode(), origin)
            self._parsed[document] = objects
        try:
            return [
                await inventory.placed(self.client, obj, self.namespace)
                for obj in self._parsed[document]
            ]
        except UnknownKind:  # Helm is about to say so, or a hook to install it
            return self._parsed[document]

    async def enter(self) -> list[tuple[Entry, Claim, Obj | None]]:
        """Put its last revision in the ledger. Returns its lasting objects, with what is there."""
        ours = [each for each in self.history if labels_of(each).get(OWNER) == self.ledger.id]
        objects, entered = [*filter(is_lasting, await self.objects())], []
        live = await inventory.look_up(self.client, map(Entry.of, objects))
        for obj in objects:
            found = live.get(key_of(obj))
            is_made = bool(
                found
                and ours
                and release_of(found) == str(self)
                and _birth(found) >= _birth(ours[0])
            )
            entry, claim = self.ledger.claim(str(self), HELM, obj, found, is_made=is_made)
            claim.is_hook = False
            entered.append((entry, claim, found))
        if self.last in ours:
            await self._enter_hooks()
        return entered

    async def _enter_hooks(self) -> None:
        """A hook bears no mark of its release, so it is known by being made while Helm ran."""
        stored = await self._read(self.last)
        saves = [e.get("time", "") for e in entries_of(self.last) if e["manager"].lower() == HELM]
        is_cut_short = labels_of(self.last)["status"].startswith("pending-")
        for part in (stored, *dig(stored, "hooks", default=[])):
            run = dig(part, "last_run", "started_at")
            for obj in [o for text in _texts(part) for o in await self.objects_in(text)]:
                if is_lasting(obj) or not (run or part is stored):
                    continue
                for live in await self._instances(obj):
                    entry = self.ledger.entries.get(key_of(live))
                    is_entered = entry and any(claim.digest == run for claim in entry.claims)
                    is_then = _birth(self.last) <= _birth(live) and (
                        is_cut_short or _birth(live) <= max(saves, default="")
                    )
                    if is_then and not is_entered:
                        _, claim = self.ledger.claim(str(self), HELM, live, live, is_made=True)
                        claim.is_hook, claim.digest = True, run or ""

    @asynccontextmanager
    async def sparing(self, is_spared: Callable[[str], bool]) -> AsyncIterator[None]:
        """Hide the objects with these keys from Helm, which deletes all that its record lists."""
        deployed = [each for each in self.history if labels_of(each)["status"] == "deployed"]
        manifests = []
        for revision in {name_of(r): r for r in (*deployed[-1:], *self.history[-1:])}.values():
            stored, kept = await self._read(revision), []
            for text in _texts(stored):
                objects = await self.objects_in(text)
                left = [o for o in objects if _is_generated(o) or not is_spared(key_of(o))]
                kept += documents(text, objects, left)
            if kept != _texts(stored):
                manifests.append((revision, stored["manifest"]))
                await self._set_manifest(revision, "".join(f"---\n{text}\n" for text in kept))
        try:
            yield
        finally:
            for revision, manifest in manifests:  # for a rollback
                await self._set_manifest(revision, manifest)

    async def _instances(self, obj: Obj) -> list[Obj]:
        if not _is_generated(obj):
            return [*filter(None, [await inventory.find(self.client, Entry.of(obj))])]
        try:
            resource = await self.client.resource_of(obj)
        except UnknownKind:
            return []
        prefix = obj["metadata"]["generateName"]
        found = await self.client.items(resource, Entry.of(obj).namespace, metadata_only=True)
        return [each for each in found if each["metadata"].get("generateName") == prefix]

    async def _read(self, revision: Obj) -> Obj:
        """As it was at the last `refresh`."""
        version = revision["metadata"]["resourceVersion"]
        if version not in self._records:
            self._records[version] = await self._fetch(revision)
        return self._records[version]

    async def _fetch(self, revision: Obj) -> Obj:
        if (secret := await self.client.get(SECRETS, name_of(revision), self.namespace)) is None:
            return {}
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        stored: Obj = json.loads(gzip.decompress(packed))
        return stored

    async def _set_manifest(self, revision: Obj, manifest: str) -> None:
        if stored := await self._fetch(revision):
            packed = base64.b64encode(gzip.compress(to_json(stored | {"manifest": manifest})))
            patch = {"stringData": {"release": packed.decode()}}
            await self.client.patch(SECRETS, name_of(revision), patch, self.namespace)


def is_lasting(obj: Obj) -> bool:
    """Whether it is the same object from one revision to the next."""
    return HOOK not in annotations_of(obj) and not _is_generated(obj)


def split(stream: str) -> list[str]:
    """The documents in what Helm writes, each as Helm holds it."""
    return [text.removesuffix("\n") for text in SEPARATOR.split(stream) if text]


def documents(text: str, before: list[Obj], after: Collection[Obj]) -> list[str]:
    """What takes a document's place. It keeps its very text unless its objects have changed."""
    if before == list(after):
        return [text]
    return [
        to_json(
            obj | {"metadata": without(obj["metadata"], *["name"] * _is_generated(obj))}
        ).decode()
        for obj in after
    ]


def _texts(part: Obj) -> list[str]:
    return split(part.get("manifest", ""))


def _is_generated(obj: Obj) -> bool:
    """Its name is then one that `objects_in` has made up."""
    prefix = dig(obj, "metadata", "generateName")
    return (
        bool(prefix)
        and re.fullmatch(f"{re.escape(prefix[:55])}[0-9a-f]{{8}}", name_of(obj)) is not None
    )


def _birth(obj: Obj) -> str:
    return str(obj["metadata"]["creationTimestamp"])
