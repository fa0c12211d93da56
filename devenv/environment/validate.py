"""Checking files, and the files that they name, with no cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devenv.environment import sources
from devenv.environment.helm import chart
from devenv.environment.helm.preview import Incomplete, is_predictable, preview
from devenv.environment.preflight import refusals
from devenv.errors import BadInput, Failure
from devenv.events import Emit
from devenv.host import toolchain
from devenv.host.pins import DEFAULT_KUBERNETES
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj
from devenv.providers import kind_config
from devenv.providers.registry import provider_class
from devenv.spec import documents, scenario
from devenv.spec.blueprint import Blueprint, Overrides
from devenv.spec.cluster import Cluster
from devenv.spec.documents import Document, Location, shown
from devenv.spec.environment import Component
from devenv.spec.formats import OWN, Format, files_below, format_of
from devenv.spec.manifests import objects_in


@dataclass
class Finding:
    file: str
    kind: Format
    objects: int = 0  # in the manifests that it is, or names
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def validate(paths: Sequence[Path], overrides: Overrides, emit: Emit) -> list[Finding]:
    """A folder stands for devenv's own files in it or, if it has none, for its manifests."""
    findings = []
    for file in dict.fromkeys(meant for path in paths for meant in _files_meant(path.resolve())):
        findings.append(finding := Finding(shown(file), format_of(file)))
        await _Check(finding, overrides, emit).run(file)
    return findings


def _files_meant(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "devenv.yaml").is_file():
        return [path / "devenv.yaml", *files_below(path / "scenarios", *OWN)]
    return files_below(path, *OWN) or [path]


class _Check:
    def __init__(self, finding: Finding, overrides: Overrides, emit: Emit) -> None:
        self._finding = finding
        self._overrides = overrides
        self._emit = emit
        # Variants and components often share their files. None if one cannot be read.
        self._read: dict[tuple[Any, ...], list[Obj] | None] = {}

    async def run(self, path: Path) -> None:
        with self._noting():
            if self._finding.kind == "environment":
                await self._environment(Blueprint.read(path, self._overrides))
            elif self._finding.kind == "scenario":
                for variant in scenario.read(path, self._overrides):
                    await self._scenario(variant)
            elif path.exists():
                await self._manifests([str(path)], Path.cwd())
            else:
                documents.read_file(path)  # which says why not

    @contextmanager
    def _noting(self, document: Document | None = None, at: Location = ()) -> Iterator[None]:
        """Record an error, with the place that named the file at fault, and go on."""
        try:
            yield
        except BadInput as error:
            told = f"{error.message} {error.cure}".strip()
            told = f"{document.place(at)}: {told}" if document else told
            if told not in self._finding.errors:
                self._finding.errors.append(told)

    async def _environment(self, blueprint: Blueprint) -> None:
        plan, document = blueprint.preview(), blueprint.document
        if plan.cluster.kind_config:
            with self._noting(document, (*blueprint.at, "cluster", "kindConfig")):
                kind_config.read(plan.cluster.kind_config)
        if plan.cluster.provider != "existing":  # whose kubeconfig belongs to the machine
            provider = provider_class(plan.cluster.provider)(Workspace.named("preview"), self._emit)
            with self._noting(document, (*blueprint.at, "cluster", "kindConfig")):
                provider.definition(plan.cluster)
        places = {c.name: (*blueprint.at, "components", n) for n, c in enumerate(plan.declared)}
        contents = {
            each.name: await self._component(each, plan.cluster, document, places[each.name])
            for each in plan.declared
        }
        for component, refusal in refusals(plan, contents):
            with self._noting(document, places[component.name]):
                raise refusal

    async def _scenario(self, variant: scenario.Scenario) -> None:
        await self._environment(variant.blueprint("preview", lambda name: 1024))
        script = variant.script(variant.preview.variables)
        for name in scenario.LISTS:
            for index, step in enumerate(getattr(script, name) or []):
                if step.install:
                    await self._component(
                        step.install,
                        variant.preview.cluster,
                        variant.document,
                        (name, index, "install"),
                    )
                with self._noting(variant.document, (name, index, "apply")):
                    await self._manifests(step.apply or [], step.folder)

    async def _component(
        self, component: Component, cluster: Cluster, document: Document, at: Location
    ) -> list[Obj] | None:
        """What it installs, if that can be told."""
        at, objects = (*at, component.kind), None
        with self._noting(document, at):
            if component.manifests:
                files, flags = component.excluded_files, component.kustomize_flags
                objects = await self._manifests(component.manifests, component.folder, files, flags)
            elif component.helm:
                objects = await self._chart(component, cluster, document, at)
            elif image := component.image:
                documents.read_file(image.dockerfile or image.context / "Dockerfile")
                objects = []
        return objects and [obj for obj in objects if not sources.is_excluded(component, obj)]

    async def _chart(
        self, component: Component, cluster: Cluster, document: Document, at: Location
    ) -> list[Obj] | None:
        declared = component.helm
        assert declared
        known = len(self._finding.errors)
        for index, file in enumerate(declared.values_files):
            with self._noting(document, (*at, "valuesFiles", index)):
                _parse(file)
        if not (path := chart.local_path(declared)) or not path.is_dir():
            return None
        for file in filter(Path.exists, (path / "Chart.yaml", path / "values.yaml")):
            _parse(file)
        if self._finding.errors[known:] or not is_predictable(path):
            return None
        declared = declared.but(release=declared.release or component.name)
        if (key := (path, repr(declared))) not in self._read:
            self._read[key] = None
            try:
                seen = await preview(path, declared, cluster, self._emit)
            except Incomplete:
                return None
            except Failure as error:
                raise BadInput(error.message) from error
            self._read[key] = None if seen.left_out else seen.objects
        return self._read[key]

    async def _manifests(
        self, named: list[Any], folder: Path, exclude: Sequence[str] = (), flags: Sequence[str] = ()
    ) -> list[Obj] | None:
        """None if some are unknown. URLs are not fetched."""
        expanded = sources.expand(named, folder, exclude)
        found: list[list[Obj] | None] = []
        for source in expanded:
            if isinstance(source, Path):
                if (key := (source, *flags)) not in self._read:
                    self._read[key] = None
                    with self._noting():
                        self._read[key] = await self._objects(source, flags)
                found.append(self._read[key])
            else:  # an error in an object written in place needs the place of the component
                found.append(await self._objects(source) if isinstance(source, dict) else None)
        if found and all(objects == [] for objects in found):
            raise sources.no_object(
                [shown(e) if isinstance(e, Path) else "a list" for e in expanded]
            )
        return None if None in found else [obj for objects in found for obj in objects or []]

    async def _objects(self, source: Any, flags: Sequence[str] = ()) -> list[Obj]:
        origin, content = await sources.load(
            source, lambda: toolchain.find("kubectl", DEFAULT_KUBERNETES, self._emit), flags
        )
        objects = objects_in(content, origin, self._finding.warnings.append)
        self._finding.objects += len(objects)
        return objects


def _parse(file: Path) -> None:
    documents.parse(documents.read_file(file), shown(file))
