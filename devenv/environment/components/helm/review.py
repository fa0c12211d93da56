"""What happens between Helm's rendering and its applying: the same as for plain manifests."""

import re
from collections.abc import Awaitable, Callable

from devenv.concurrency import each
from devenv.environment.apply import placed
from devenv.environment.components.helm import handover, hooks, newlines
from devenv.environment.components.helm.handover import MANAGER
from devenv.environment.components.helm.release import Release
from devenv.environment.live import Install
from devenv.environment.objects import inventory, ownership
from devenv.environment.rewrite import Rewriter
from devenv.environment.stand_in.making_way import without_needless
from devenv.environment.state import Tracked
from devenv.errors import Failure
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, annotations_of, to_json
from devenv.spec.manifests import objects_in

NOTHING = b"# The chart renders no object."  # Helm 4 takes no output for a failure
SEPARATOR = re.compile(rb"^---[ \t]*\r?\n", re.MULTILINE)


class Review:
    def __init__(
        self,
        install: Install,
        release: Release,
        rewriter: Rewriter,
        rehearse: Callable[[], Awaitable[bytes]],
        is_helm_3: bool,
    ) -> None:
        """`rehearse` renders the chart, hooks included, as Helm would with no post-renderer."""
        self.rendered: list[Tracked] = []
        self.objects: list[Obj] = []  # as Helm applies them, hooks included
        self._drifted: set[str] = set()
        self._install = install
        self._release = release
        self._rewriter = rewriter
        self._rehearse = rehearse
        self._is_helm_3 = is_helm_3
        self._plain: dict[str, Obj] | None = None

    async def of(self, manifest: bytes) -> bytes:
        """Guard, record and rewrite the objects. Documents that need no change keep their text."""
        install = self._install
        texts = SEPARATOR.split(manifest)
        documents = [await self._objects_in(text) for text in texts]
        objects = [obj for document in documents for obj in document]
        objects = await without_needless(install, objects, self._release.namespace)
        lasting = [obj for obj in objects if inventory.HOOK not in annotations_of(obj)]
        self.rendered = [inventory.track(obj, MANAGER) for obj in lasting]
        live = await inventory.look_up(install, self.rendered)
        ownership.guard(install, lasting, live)
        inventory.expect(install, self.rendered, live)
        keys = {tracked.key for tracked in self.rendered}
        await handover.let_go(install, self._release, keys)
        await handover.take_in(install, self._release, [live[key] for key in keys & live.keys()])
        if install.environment.provider.capabilities.shared:
            # Helm 3 shows a post-renderer no hooks.
            everything = [*(await self._rehearsed()).values()] if self._is_helm_3 else objects
            await hooks.claim(install, everything)
        left = {tracked.key: tracked.signature for tracked in install.record.objects}
        self._drifted = {
            key
            for key in keys & live.keys()
            if inventory.signature(live[key], MANAGER) != left.get(key)
        }

        if not self._is_helm_3 and any(map(newlines.may_be_lost, texts)):
            self.objects = self._rewriter.rewrite(await self._with_newlines(objects))
        else:
            self.objects = self._rewriter.rewrite(objects)
        rewritten = dict(zip(map(id, objects), self.objects, strict=True))
        output: list[bytes] = []
        for text, document in zip(texts, documents, strict=True):
            after = [rewritten[id(obj)] for obj in document if id(obj) in rewritten]
            output += [text] if after == document else [to_json(obj) for obj in after]
        stream = b"\n---\n".join(text.removesuffix(b"\n") for text in output)
        return (stream if self.objects else NOTHING) + b"\n"

    async def _restore_custom_resources(self) -> None:
        """Helm 3 patches these, and CRDs, from its last manifest, blind to edits in the cluster."""
        drifted = [
            obj
            for obj in self.objects
            if "." in obj["apiVersion"] and inventory.track(obj).key in self._drifted
        ]
        await each(lambda obj: self._install.client.apply(obj, MANAGER), drifted)

    async def confirm(self) -> None:
        """Once Helm has applied them."""
        if self._is_helm_3:
            await self._restore_custom_resources()
        await hooks.forget_gone(self._install)
        live = await inventory.look_up(self._install, self.rendered)
        for tracked in self.rendered:
            inventory.confirm(self._install, tracked, live.get(tracked.key))

    async def _objects_in(self, text: bytes) -> list[Obj]:
        objects = objects_in(text, f"what {self._release} renders")
        try:
            return [
                await placed(self._install.client, obj, self._release.namespace) for obj in objects
            ]
        except UnknownKind:
            return objects  # Helm is about to say so, or a hook to install it

    async def _with_newlines(self, objects: list[Obj]) -> list[Obj]:
        try:
            plain = await self._rehearsed()
        except Failure:
            self._install.note("a `|` block that ends a document may lose its final newline")
            return objects
        return [newlines.restored(obj, plain.get(inventory.track(obj).key)) for obj in objects]

    async def _rehearsed(self) -> dict[str, Obj]:
        if self._plain is None:
            objects = await self._objects_in(await self._rehearse())
            self._plain = {inventory.track(obj).key: obj for obj in objects}
        return self._plain
