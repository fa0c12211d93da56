"""What happens between Helm's rendering and its applying: the same as for plain manifests."""

import re

from devenv.concurrency import each
from devenv.environment.components.helm.release import Release
from devenv.environment.job import Job
from devenv.environment.objects import inventory, ownership
from devenv.environment.objects.applying import placed
from devenv.environment.objects.rewriting import Rewriter
from devenv.environment.stand_in.making_way import without_needless
from devenv.environment.state import Tracked
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, annotations_of, name_of, namespace_of, to_json
from devenv.spec.manifests import objects_in

MANAGER = "helm"
HOOK = "helm.sh/hook"
SEPARATOR = re.compile(rb"^---[ \t]*\r?\n", re.MULTILINE)


class Review:
    def __init__(self, job: Job, release: Release, rewriter: Rewriter) -> None:
        self.rendered: list[Tracked] = []
        self.objects: list[Obj] = []  # as Helm applies them, hooks included
        self._drifted: set[str] = set()
        self._job = job
        self._release = release
        self._rewriter = rewriter

    async def of(self, manifest: bytes) -> bytes:
        """Guard, record and rewrite the objects. Documents that need no change keep their text."""
        job = self._job
        texts = SEPARATOR.split(manifest)
        documents = [await self._objects_in(text) for text in texts]
        objects = [obj for document in documents for obj in document]
        objects = await without_needless(job, objects, self._release.namespace)
        lasting = [obj for obj in objects if HOOK not in annotations_of(obj)]
        self.rendered = [inventory.track(obj, MANAGER) for obj in lasting]
        live = await inventory.look_up(job, self.rendered)
        ownership.guard(job, lasting, live)
        inventory.expect(job, self.rendered, live)
        await self._shield_data()
        await self._hand_over(live)
        left = {tracked.key: tracked.signature for tracked in job.record.objects}
        self._drifted = {
            key
            for key in {tracked.key for tracked in self.rendered} & live.keys()
            if inventory.signature(live[key], MANAGER) != left.get(key)
        }

        self.objects = self._rewriter.rewrite(objects)
        rewritten = dict(zip(map(id, objects), self.objects, strict=True))
        output: list[bytes] = []
        for text, document in zip(texts, documents, strict=True):
            after = [rewritten[id(obj)] for obj in document if id(obj) in rewritten]
            output += [text] if after == document else [to_json(obj) for obj in after]
        return b"\n---\n".join(text.removesuffix(b"\n") for text in output) + b"\n"

    async def restore_custom_resources(self) -> None:
        """Helm 3 patches these, and CRDs, from its last manifest, blind to edits in the cluster."""
        drifted = [
            obj
            for obj in self.objects
            if "." in obj["apiVersion"] and inventory.track(obj).key in self._drifted
        ]
        await each(lambda obj: self._job.client.apply(obj, MANAGER), drifted)

    async def confirm(self) -> None:
        """Once Helm has applied them."""
        live = await inventory.look_up(self._job, self.rendered)
        for tracked in self.rendered:
            inventory.confirm(self._job, tracked, live.get(tracked.key))

    async def _objects_in(self, text: bytes) -> list[Obj]:
        objects = objects_in(text, f"what {self._release} renders")
        try:
            return [await placed(self._job.client, obj, self._release.namespace) for obj in objects]
        except UnknownKind:
            return objects  # Helm is about to say so, or a hook to install it

    async def _shield_data(self) -> None:
        """Helm deletes what has left the chart. Whatever can hold data is left to our pruning."""
        record, staying = self._job.record, {tracked.key for tracked in self.rendered}
        if not await self._release.last_revision(self._job.client):
            return
        namespaces = {tracked.namespace for tracked in (*record.objects, *record.leftovers)}
        for holder in await self._release.holders(self._job.client, namespaces):
            if inventory.track(holder).key not in staying:
                await self._mark(holder, annotations=inventory.KEEP)

    async def _hand_over(self, live: dict[str, Obj]) -> None:
        """Helm refuses what it did not make, such as the namespace that we made for the release."""
        environment = self._job.environment
        others = [r for r in environment.state.components.values() if r is not self._job.record]
        taken = {tracked.key for record in others for tracked in record.objects}
        annotations = {
            "meta.helm.sh/release-name": self._release.name,
            "meta.helm.sh/release-namespace": self._release.namespace,
        }
        for obj in filter(None, (live.get(t.key) for t in self.rendered if t.key not in taken)):
            if inventory.was_created(environment, obj) and not inventory.release_of(obj):
                await self._mark(
                    obj, annotations=annotations, labels={ownership.MANAGED_BY: "Helm"}
                )

    async def _mark(self, obj: Obj, **metadata: dict[str, str]) -> None:
        client = self._job.client
        resource = await client.resource_of(obj)
        await client.patch(resource, name_of(obj), {"metadata": metadata}, namespace_of(obj))
