"""Checking files, and the files that they name, with no cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devenv.environment import sources
from devenv.environment.components.helm import chart
from devenv.errors import BadInput
from devenv.events import Emit
from devenv.host import toolchain
from devenv.host.pins import DEFAULT_KUBERNETES
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj
from devenv.providers import kind_config
from devenv.providers.registry import provider_class
from devenv.spec import documents, scenario
from devenv.spec.blueprint import Blueprint, Overrides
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
        self._read: dict[Path, list[Obj] | None] = {}  # variants and components share their files

    async def run(self, path: Path) -> None:
        with self._noting():
            if self._finding.kind == "environment":
                await self._environment(Blueprint.read(path, self._overrides))
            elif self._finding.kind == "scenario":
                for variant in scenario.read(path, self._overrides):
                    await self._scenario(variant)
            elif path.is_dir() or path.name in sources.KUSTOMIZATIONS:
                await self._manifests([str(path)], Path.cwd())
            elif not await self._objects(path):
                raise _no_object([path])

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
        for index, component in enumerate(plan.declared):
            await self._component(component, document, (*blueprint.at, "components", index))

    async def _scenario(self, variant: scenario.Scenario) -> None:
        await self._environment(variant.blueprint("preview", lambda name: 1024))
        script = variant.script(variant.preview.variables)
        for name in scenario.LISTS:
            for index, step in enumerate(getattr(script, name) or []):
                if step.install:
                    await self._component(step.install, variant.document, (name, index, "install"))
                with self._noting(variant.document, (name, index, "apply")):
                    await self._manifests(step.apply or [], step.folder)

    async def _component(self, component: Component, document: Document, at: Location) -> None:
        at = (*at, component.kind)
        with self._noting(document, at):
            await self._manifests(
                component.manifests or [], component.folder, component.excluded_files
            )
            if component.helm and (path := chart.local_path(component.helm)) and path.is_dir():
                for file in filter(Path.exists, (path / "Chart.yaml", path / "values.yaml")):
                    _parse(file)
            if component.image:
                documents.read_file(
                    component.image.dockerfile or component.image.context / "Dockerfile"
                )
        if component.helm:
            for index, file in enumerate(component.helm.values_files):
                with self._noting(document, (*at, "valuesFiles", index)):
                    _parse(file)

    async def _manifests(self, named: list[Any], folder: Path, exclude: Sequence[str] = ()) -> None:
        """URLs are not fetched."""
        expanded = sources.expand(named, folder, exclude)
        for source in expanded:
            if isinstance(source, dict):
                await self._objects(source)  # an error here needs the place of the component
            elif isinstance(source, Path) and source not in self._read:
                self._read[source] = None
                with self._noting():
                    self._read[source] = await self._objects(source)
        if expanded and all(isinstance(s, Path) and self._read[s] == [] for s in expanded):
            raise _no_object(expanded)

    async def _objects(self, source: Any) -> list[Obj]:
        origin, content = await sources.load(
            source, lambda: toolchain.find("kubectl", DEFAULT_KUBERNETES, self._emit)
        )
        objects = objects_in(content, origin, self._finding.warnings.append)
        self._finding.objects += len(objects)
        return objects


def _no_object(paths: Sequence[Path]) -> BadInput:
    return BadInput(
        f"there is no object in {', '.join(map(shown, paths))}.", "Restore the content."
    )


def _parse(file: Path) -> None:
    documents.parse(documents.read_file(file), shown(file))
