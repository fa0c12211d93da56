"""Installing and upgrading a chart."""

import json
from pathlib import Path

from devenv.environment.apply import Applier
from devenv.environment.components.helm import chart, chart_crds, post_render
from devenv.environment.components.helm.cli import Helm, lent
from devenv.environment.components.helm.release import Release
from devenv.environment.components.helm.review import Review
from devenv.environment.live import Install, Installed
from devenv.environment.objects import inventory
from devenv.environment.rewrite import Rewriter
from devenv.errors import Failure
from devenv.host.digests import digest
from devenv.host.folders import write_private
from devenv.kube.objects import Obj, dig, labels_of, name_of, to_json
from devenv.kube.redaction import Redactor
from devenv.kube.resources import CRDS
from devenv.spec import environment as spec
from devenv.spec.documents import read_file
from devenv.spec.manifests import objects_in
from devenv.spec.variables import fill_images

SERVER_SIDE = (
    "--server-side=true",
    "--force-conflicts",  # or a field that someone edited in the cluster would fail the upgrade
    # The server refuses unknown fields itself, and takes a second to build its OpenAPI documents.
    "--disable-openapi-validation",
)


def release_of(component: spec.Component) -> Release:
    assert component.helm
    return Release(component.helm.namespace, component.helm.release or component.name)


async def run(install: Install) -> Installed:
    await install.environment.tools_found.wait()
    with lent(install.environment.workspace) as helm:
        return await _Installer(install, helm).run()


def _csv(file: Path) -> str:
    """Helm reads this option as a line of CSV."""
    return '"{}"'.format(str(file).replace('"', '""'))


class _Installer:
    def __init__(self, install: Install, helm: Helm) -> None:
        assert install.component.helm
        self._install = install
        self._helm = helm
        self._spec = install.component.helm
        self._release = release_of(install.component)
        self._rewriter = Rewriter.of(install)
        self._hook_crds: set[str] = set()

    async def run(self) -> Installed:
        install, environment, record = (
            self._install,
            self._install.environment,
            self._install.record,
        )
        values = fill_images(self._spec.values, environment.images)
        store = environment.workspace.folder / "charts"
        source, content = await chart.obtain(self._helm, self._spec, store)
        files = map(read_file, self._spec.values_files)
        inputs = digest(content, *files, values, self._release, self._rewriter, self._crds_above())

        await environment.api_answers.wait()
        await install.crds.take_snapshot()
        await self._claim_release()
        if record.digest == await self._sealed(inputs) and await inventory.is_intact(
            install, record.objects
        ):
            return Installed(changed=False, brought=self._brought)

        record.digest = ""
        inline = write_private(self._helm.folder / "values", to_json(values))
        options = [f"--values={_csv(file)}" for file in (*self._spec.values_files, inline)]
        ready = await chart.complete(self._helm, source)
        prepared = await self._prepare(ready, options)
        review = await self._upgrade(ready, options)
        inventory.settle(install, [*prepared.applied, *review.rendered], await self._sealed(inputs))
        return Installed(changed=True, brought=self._brought)

    def _crds_above(self) -> list[str]:
        """Templates see them in `.Capabilities`."""
        records = self._install.environment.state.components
        names = self._install.awaited & records.keys()
        return sorted(t.name for n in names for t in records[n].objects if t.kind == CRDS.kind)

    async def _claim_release(self) -> None:
        install, release = self._install, self._release
        ours = {record.release for record in install.environment.state.components.values()}
        is_guarded = (
            install.environment.provider.capabilities.shared and not install.component.adopt
        )
        if not await release.last_revision(install.client):
            install.environment.state.created[release.key] = ""
        elif is_guarded and str(release) not in ours:
            raise Failure(
                f"the Helm release {release} exists, and this environment did not install it.",
                "Choose another `release`, or set `adopt: true` to take it over.",
            )
        install.record.release = str(release)
        if status := await release.recover(install.client):
            install.note(
                f"recovered the release {release}, which an interruption had left {status}"
            )

    async def _sealed(self, inputs: str) -> str:
        """The inputs together with the release's revision, which any other Helm command changes."""
        last = await self._release.last_revision(self._install.client) or {}
        return digest(
            inputs, name_of(last), dig(last, "metadata", "uid"), labels_of(last).get("status")
        )

    async def _prepare(self, ready: Path, options: list[str]) -> Applier:
        """Apply the namespace and the chart's `crds/` as manifests are: guarded, and upgraded."""
        install = self._install
        version = await install.client.version()
        texts = await chart_crds.read(self._helm, ready, [*options, f"--kube-version={version}"])
        crds = [
            obj for text in texts for obj in objects_in(text.content, text.origin, install.note)
        ]
        name = self._release.namespace
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        applier = Applier(install, name)
        await applier.apply([namespace], lambda objects: objects)
        await applier.apply(crds, self._rewriter.rewrite)
        await install.crds.wait(name_of(obj) for obj in crds if obj["kind"] == CRDS.kind)
        return applier

    async def _upgrade(self, ready: Path, options: list[str]) -> Review:
        install, release = self._install, self._release
        install.working(f"installing the release {release}")
        is_helm_3 = await self._helm.major_version() < 4
        upgrade = [
            *("upgrade", "--install", release.name, ready, *options),
            f"--namespace={release.namespace}",
            f"--timeout={install.timeout}s",  # for hooks
            "--skip-crds",
            "--reset-values",  # with no values, Helm would reuse the last ones
            "--qps=500",
            "--burst-limit=1000",
            "--output=json",
            *(["--take-ownership"] if install.component.adopt else []),
            *([] if is_helm_3 else SERVER_SIDE),
        ]

        async def rehearse() -> bytes:
            told = json.loads(await self._helm.run(*upgrade, "--dry-run=server"))
            parts = [told, *(told.get("hooks") or [])]
            return "\n---\n".join(part.get("manifest", "") for part in parts).encode()

        review = Review(install, release, self._rewriter, rehearse, is_helm_3)
        try:
            told = await post_render.run(self._helm, *upgrade, review=review.of)
        except Failure as error:
            raise Failure(Redactor(review.objects).text(error.message), error.cure) from None
        install.crds.is_outdated = True
        # A CRD that is a hook bears no mark of its release.
        hooks = json.loads(told).get("hooks") or []
        self._hook_crds = {hook["name"] for hook in hooks if hook["kind"] == CRDS.kind}
        await review.confirm()
        return review

    def _brought(self, crd: Obj) -> bool:
        """By its marks, and never by its timing alone: others may install CRDs meanwhile."""
        owner = inventory.release_of(crd)
        instance = labels_of(crd).get("app.kubernetes.io/instance")
        if owner:
            return owner == str(self._release)
        return instance == self._release.name or name_of(crd) in self._hook_crds
