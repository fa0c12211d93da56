"""What happens between Helm's rendering and its applying: the same as for plain manifests."""

import json
import re

from devenv.environment import inventory, ownership, pruning
from devenv.environment.applying import placed
from devenv.environment.components.helm.release import Release
from devenv.environment.job import Job
from devenv.environment.rewriting import Rewriter
from devenv.environment.state import Tracked
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, annotations_of
from devenv.spec.manifests import objects_in

MANAGER = "helm"
HOOK = "helm.sh/hook"
SEPARATOR = re.compile(rb"^---[ \t]*\r?\n", re.MULTILINE)


class Review:
    def __init__(self, job: Job, release: Release, rewriter: Rewriter) -> None:
        self.rendered: list[Tracked] = []
        self._job = job
        self._release = release
        self._rewriter = rewriter

    async def of(self, manifest: bytes) -> bytes:
        """Guard, record and rewrite the objects. Documents that need no change keep their text."""
        job = self._job
        texts = SEPARATOR.split(manifest)
        documents = [await self._objects_in(text) for text in texts]
        objects = [obj for document in documents for obj in document]
        lasting = [obj for obj in objects if HOOK not in annotations_of(obj)]
        self.rendered = [inventory.track(obj, MANAGER) for obj in lasting]
        live = await inventory.look_up(job, self.rendered)
        ownership.guard(job, lasting, live)
        inventory.expect(job, self.rendered, live)
        await self._shield_data()
        job.crds.is_outdated = True

        rewritten = iter(self._rewriter.rewrite(objects))
        output: list[bytes] = []
        for text, document in zip(texts, documents, strict=True):
            after = [next(rewritten) for _ in document]
            output += [text] if after == document else [json.dumps(obj).encode() for obj in after]
        return b"\n---\n".join(text.removesuffix(b"\n") for text in output) + b"\n"

    async def confirm(self) -> None:
        """Once Helm has applied them."""
        self._job.crds.is_outdated = True
        live = await inventory.look_up(self._job, self.rendered)
        for tracked in self.rendered:
            inventory.confirm(self._job, tracked, live.get(tracked.key))

    async def _objects_in(self, text: bytes) -> list[Obj]:
        objects = objects_in(text, f"what {self._release} renders", lambda warning: None)
        try:
            return [await placed(self._job.client, obj, self._release.namespace) for obj in objects]
        except UnknownKind:
            return objects  # Helm is about to say so, or a hook to install it

    async def _shield_data(self) -> None:
        """Helm deletes what has left the chart. Whatever can hold data is left to our pruning."""
        client, staying = self._job.client, {tracked.key for tracked in self.rendered}
        for tracked in self._job.record.objects:
            is_leaving = tracked.manager == MANAGER and tracked.key not in staying
            if (
                is_leaving
                and tracked.kind in pruning.HOLDERS
                and await pruning.find(client, tracked)
            ):
                resource = await client.resource(tracked.api_version, tracked.kind)
                patch = {"metadata": {"annotations": inventory.KEEP}}
                await client.patch(resource, tracked.name, patch, tracked.namespace)
