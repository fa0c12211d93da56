"""The `helm` component."""

import re
from pathlib import Path

from devenv.concurrency import each
from devenv.environment import inventory, sources
from devenv.environment.apply import MANAGED_BY, Applier, drifted, guard
from devenv.environment.components import manifests
from devenv.environment.helm import chart, render
from devenv.environment.helm.cli import Helm, lent
from devenv.environment.helm.release import OWNER, Release, documents, is_lasting
from devenv.environment.ledger import HELM, HOOK, Claim, Entry, key_of, release_of
from devenv.environment.live import Install
from devenv.environment.prune import forget_unfinished
from devenv.environment.rewrite import Rewriter, options_of
from devenv.environment.stand_in.substitution import substituted
from devenv.errors import Failure, Timeout
from devenv.host.digests import digest
from devenv.kube.apply import take_over
from devenv.kube.objects import Obj, annotations_of, dig, labels_of, name_of
from devenv.kube.resources import CRDS, JOBS, NAMESPACES
from devenv.spec.documents import read_file
from devenv.spec.manifests import objects_in
from devenv.spec.variables import fill_images

SERVER_SIDE = (
    "--server-side=true",
    "--force-conflicts",  # or a field that someone edited in the cluster would fail the upgrade
    # The server refuses unknown fields itself, and takes a second to build its OpenAPI documents.
    "--disable-openapi-validation",
)
TIMED_OUT = re.compile("timed out waiting for the condition|context deadline exceeded")


async def run(install: Install) -> bool:
    await install.environment.tools_found.wait()
    with lent(install.environment.workspace) as helm:
        assert install.component.helm
        store = install.environment.workspace.folder / "charts"
        source, content = await chart.obtain(helm, install.component.helm, store)
        await install.environment.api_answers.wait()
        return await _Installer(install, helm, source).run(content)


class _Installer:
    def __init__(self, install: Install, helm: Helm, source: Path) -> None:
        assert install.component.helm
        self._install = install
        self._helm = helm
        self._source = source
        self._spec = install.component.helm
        self._values = fill_images(self._spec.values, install.environment.images)
        self._options = helm.options(self._spec, self._values)
        namespace, name = install.holder.split("/")
        self._release = Release(install.client, install.ledger, namespace, name)
        self._rewriter = Rewriter.of(install)
        self._rendered: list[Obj] = []
        self._inherited: set[str] = set()  # the keys of what the last revision did not write

    async def run(self, content: str) -> bool:
        install, release = self._install, self._release
        install.brought = self._brought
        files = map(read_file, self._spec.values_files)
        inputs = digest(
            *(content, *files, self._values, str(release), self._rewriter, self._crds_above()),
            *options_of(install.component),
        )
        await install.crds.take_snapshot()
        await install.note_beginning(release.namespace)
        claim = await self._claim_release()
        drift = await drifted(install)
        edited = {
            entry.key for entry, its in drift if its.manager == HELM and entry.kind != JOBS.kind
        }
        if claim.digest == self._sealed(inputs):
            self._refuse_rivals()
            is_changed = False
            if any(its.manager != HELM for _, its in drift):
                is_changed = (await self._prepare(await self._complete())).changed
            is_changed |= await self._restore({entry.key for entry, _ in drift})
            return is_changed

        claim.digest = ""
        if release.history:
            await release.enter()
        if status := await forget_unfinished(release):
            install.note(
                f"recovered the release {release}, which an interruption had left {status}"
            )
        is_first = not (release.history or any(install.ledger.held_by(install.holder)))
        ready = await self._complete()
        prepared = await self._prepare(ready)
        claims = await self._upgrade(ready, is_first)
        # Helm 3 patches from its last manifest: it is blind to what it did not write itself.
        if await self._is_helm_3():
            await self._restore(self._inherited | edited)
        install.ledger.settle(install.holder, [*prepared.claims, *claims])
        self._refuse_rivals()
        claim.digest = self._sealed(inputs)
        return True

    def _refuse_rivals(self) -> None:
        """A chart before this one takes what it has, in case that has left this one."""
        for entry, claim in self._install.ledger.held_by(self._install.holder):
            for rival in self._install.rivals(entry):
                if claim.manager == rival.manager == HELM and not rival.is_hook:
                    raise Failure(
                        f"{entry} is also in the release {rival.holder}.",
                        "Take it out of one chart.",
                    )

    def _crds_above(self) -> list[str]:
        """Templates see them in `.Capabilities`."""
        state = self._install.environment.state
        names = (self._install.awaited - {self._install.component.name}) & state.components.keys()
        return sorted(e.name for n in names for e in state.objects_of(n) if e.kind == CRDS.kind)

    def _sealed(self, inputs: str) -> str:
        """The inputs together with the release's revision, which any other Helm command changes."""
        last = self._release.last
        return digest(
            inputs, name_of(last), dig(last, "metadata", "uid"), labels_of(last).get("status")
        )

    async def _claim_release(self) -> Claim:
        install, release = self._install, self._release
        await release.refresh()
        is_known = bool(release.history) and await release.is_known()
        is_guarded = (
            install.environment.provider.capabilities.shared and not install.component.adopt
        )
        if release.history and is_guarded and not is_known:
            raise Failure(
                f"the Helm release {release} exists, and this environment did not install it.",
                "Choose another `release`, or set `adopt: true` to take it over.",
            )
        is_new = None if is_known else not release.history
        return install.ledger.claim_release(release.namespace, release.name, is_new=is_new)

    async def _complete(self) -> Path:
        return await chart.complete(self._helm, self._source, self._spec, self._values)

    async def _prepare(self, ready: Path) -> Applier:
        """Apply the namespace and the chart's `crds/` as manifests are: guarded, and upgraded."""
        install, name = self._install, self._release.namespace
        version = await install.client.version()
        texts = await render.crds(self._helm, ready, [*self._options, f"--kube-version={version}"])
        crds = [
            obj for text in texts for obj in objects_in(text.content, text.origin, install.note)
        ]
        crds = [obj for obj in crds if not sources.is_excluded(install.component, obj)]
        applier = Applier(install, name)
        metadata = {"name": name, "labels": {"name": name}}  # as `--create-namespace` makes it
        await applier.ensure({"apiVersion": "v1", "kind": NAMESPACES.kind, "metadata": metadata})
        await applier.apply(crds)
        names = (name_of(obj) for obj in crds if obj["kind"] == CRDS.kind)
        await install.crds.wait(names, is_changed=applier.changed)
        return applier

    async def _upgrade(self, ready: Path, is_first: bool) -> list[Claim]:
        install, release = self._install, self._release
        install.working(f"installing the release {release}")
        is_guarded = install.environment.provider.capabilities.shared or install.component.adopt
        if is_first and not (is_guarded or self._has_changes_to_make):
            try:
                return await self._run_helm(ready)
            except Failure:
                if release.history:
                    raise
                # It has written nothing, and may have met an object that is moving here.
        reviewed = await self._review(ready)
        staying = set(map(key_of, self._rendered))
        async with release.sparing(lambda key: key not in staying):  # for `prune` to decide
            return await self._run_helm(reviewed)

    @property
    def _has_changes_to_make(self) -> bool:
        return bool(options_of(self._install.component)) or not self._rewriter.is_idle

    async def _review(self, ready: Path) -> Path:
        """Guard and rewrite what the chart renders. Returns the chart to install."""
        install, release = self._install, self._release
        rendering = await render.templates(self._helm, ready, release, self._options)
        parsed = {t: await release.objects_in(t) for texts in rendering.values() for t in texts}
        rendered = [obj for objects in parsed.values() for obj in objects]
        wanted = [obj for obj in rendered if not sources.is_excluded(install.component, obj)]
        wanted = await substituted(install, wanted, release.namespace)
        self._rendered = self._rewriter.rewrite(wanted)
        install.environment.remember_secrets(rendered)

        due = [obj for obj in self._rendered if _is_written_now(obj)]
        live = await inventory.look_up(install.client, map(Entry.of, due))
        guard(install, due, live)
        present = [obj for obj in due if is_lasting(obj) and key_of(obj) in live]
        await self._take_in([live[key_of(obj)] for obj in present])
        for obj in present:  # before Helm marks them as its own
            entry, claim = install.ledger.claim(install.holder, HELM, obj, live[key_of(obj)])
            if not claim.is_written and entry.kind != JOBS.kind:
                self._inherited.add(entry.key)
        install.environment.save()

        if self._rendered == rendered:
            return ready
        after: dict[str, list[Obj]] = {}  # a hook may share its name with an object
        for obj in self._rendered:
            after.setdefault(key_of(obj), []).append(obj)

        def rewritten(text: str) -> list[str]:
            found = [after[key].pop(0) for key in map(key_of, parsed[text]) if after.get(key)]
            return documents(text, parsed[text], found)

        rendering = {
            s: [new for t in texts for new in rewritten(t)] for s, texts in rendering.items()
        }
        added = documents("", [{}], [obj for objects in after.values() for obj in objects])
        return render.chart_of(
            self._helm, ready, rendering | {Path("c/templates/devenv.yaml"): added}
        )

    async def _take_in(self, live: list[Obj]) -> None:
        """Helm refuses what it did not make: the release's namespace, or what is moving here."""
        install, environment = self._install, self._install.environment
        ours = [o for o in live if install.ledger.made(o) and release_of(o) != install.holder]
        if not ours:
            return
        # A chart that is still to come fails in its turn if it wants what it has lost.
        settled = environment.holders - {install.holder, *(c.holder for c in environment.to_come)}
        taken = await manifests.declared(environment) | {
            entry.key
            for holder in settled
            for entry, claim in install.ledger.held_by(holder)
            if claim.manager == HELM or entry.kind != NAMESPACES.kind  # else it need only exist
        }
        entering = [obj for obj in ours if key_of(obj) not in taken]

        async def take(obj: Obj) -> None:
            managers = [claim.manager for claim in install.ledger.entries[key_of(obj)].claims]
            await take_over(install.client, obj, self._marks, HELM, managers)

        await each(take, entering)

    async def _run_helm(self, ready: Path) -> list[Claim]:
        install, release = self._install, self._release
        install.environment.save()
        failure = None
        try:
            await self._helm.run(
                *("upgrade", "--install", release.name, ready, *self._options, "--skip-crds"),
                f"--labels={OWNER}={install.ledger.id}",
                f"--timeout={install.timeout}s",  # for hooks
                "--reset-values",  # with no values, Helm would reuse the last ones
                *(["--take-ownership"] if install.component.adopt else []),
                *([] if await self._is_helm_3() else SERVER_SIDE),
                on_warning=install.note,
            )
        except Failure as error:
            failure = error
        await release.refresh()
        entered = await release.enter() if await release.is_known() else []
        self._rendered += await release.objects()
        self._install.environment.remember_secrets(self._rendered)
        if failure:
            kind = Timeout if TIMED_OUT.search(failure.message) else Failure
            raise kind(failure.message, failure.cure)
        for entry, claim, live in entered:
            install.ledger.confirm(entry, claim, live)
        return [claim for _, claim, _ in entered]

    async def _restore(self, keys: set[str]) -> bool:
        """From the release's own record: to render anew would run hooks and rotate passwords."""
        objects = filter(is_lasting, await self._release.objects()) if keys else []
        applier = Applier(self._install, self._release.namespace, manager=HELM, is_forced=True)
        await applier.apply([_marked(obj, self._marks) for obj in objects if key_of(obj) in keys])
        return applier.changed

    @property
    def _marks(self) -> Obj:
        """What Helm adds to each of a release's objects."""
        annotations = {
            "meta.helm.sh/release-name": self._release.name,
            "meta.helm.sh/release-namespace": self._release.namespace,
        }
        return {"metadata": {"annotations": annotations, "labels": {MANAGED_BY: "Helm"}}}

    async def _is_helm_3(self) -> bool:
        return await self._helm.major_version() < 4

    def _brought(self, crd: Obj) -> bool:
        """By its marks, and never by its timing alone: others may install CRDs meanwhile."""
        if owner := release_of(crd):
            return owner == self._install.holder
        entry = self._install.ledger.entries.get(key_of(crd))  # a hook bears no mark of its release
        is_hook = entry and entry.current_claims([self._install.holder])
        return (
            bool(is_hook) or labels_of(crd).get("app.kubernetes.io/instance") == self._release.name
        )


def _marked(obj: Obj, marks: Obj) -> Obj:
    metadata = obj["metadata"]
    return obj | {
        "metadata": metadata
        | {k: (metadata.get(k) or {}) | v for k, v in marks["metadata"].items()}
    }


def _is_written_now(obj: Obj) -> bool:
    events = annotations_of(obj).get(HOOK)
    return events is None or bool(re.search("(?i)install|upgrade", events))
