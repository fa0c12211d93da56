"""The ways in which a repository might install its operator, the likeliest first."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from devenv.environment.sources import KUSTOMIZATIONS
from devenv.kube import built_in
from devenv.kube.objects import Obj, Ref, dig, name_of, namespace_of
from devenv.kube.resources import CRDS
from devenv.onboarding.repository import (
    OPERATOR_WORDS,
    PRODUCT,
    YAML,
    Repository,
    remoteness,
    words,
)

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
PARTS = ("crd", "rbac", "manager")  # of kubebuilder's config/, where nothing puts them together
DEFAULT = Path("config", "default")
USUAL = words("default dev development local install base bundle all cluster")
# A name with one of these is an alternative to the ordinary installation.
UNUSUAL = words(
    "agent aks alpha aws azure community cw dashboard debug demo e2e eks example fake gke ha legacy"
    " marketplace minimal namespaced ocp old olm openshift prod production redhat sample test ui"
)
KO, CHART, OVERLAY, PLAIN, BASE = range(5)


@dataclass
class Package:
    """A chart, or kustomizations, or files."""

    form: int
    paths: list[Path]
    objects: list[Obj] = field(default_factory=list)  # once it is rendered
    problem: str = ""  # why it cannot be
    is_self_contained: bool = True  # or else `up` has to download parts of it
    settings: Obj = field(default_factory=dict)  # what it took: a chart's values, or more keys

    def of_kind(self, *kinds: str) -> list[Obj]:
        return [obj for obj in self.objects if obj["kind"] in kinds]

    @property
    def place(self) -> Path:
        folders = [path.parent for path in self.paths] if self.form in (KO, PLAIN) else self.paths
        return Path(os.path.commonpath(folders))

    def __str__(self) -> str:
        return str(self.place if self.paths[1:] else self.paths[0])


class Packages:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        charts = [file.parent for file in repository.named(r"Chart\.yaml")]
        self._charts = [chart for chart in charts if not {*charts} & {*chart.parents}]
        files = repository.named("|".join(map(re.escape, KUSTOMIZATIONS)))
        self._kustomizations = {file.parent: repository.mapping(file) for file in files}
        patches = {
            Path(os.path.normpath(folder / path))
            for folder, kustomization in self._kustomizations.items()
            for key, listed in kustomization.items()
            if key.startswith("patches") and isinstance(listed, list)
            for path in (dig(each, "path", default=each) for each in listed)
            if isinstance(path, str)
        }
        self._plain = [
            file
            for file in repository.named(YAML)
            if not ({*self._charts} & {*file.parents} or file in patches or file in files)
        ]

    def with_workloads(self) -> list[Package]:
        return self._ranked([*self._built(*WORKLOADS), *self._parts(), *self._plain_sets()])

    def with_crds(self) -> list[Package]:
        """Those that may hold nothing else."""
        folders: dict[Path, list[Path]] = {}
        for file in self._plain:
            if self._repository.mentions(file, CRDS.kind):
                folders.setdefault(file.parent, []).append(file)
        plain = [Package(PLAIN, files) for files in folders.values()]
        busy = [package.paths for package in self._built(*WORKLOADS)]
        return self._ranked([*(p for p in self._built(CRDS.kind) if p.paths not in busy), *plain])

    def of_anything(self) -> list[Package]:
        plain = [file for file in self._plain if remoteness(file.parent) == PRODUCT]
        built = (p for p in self._built(r"\w+") if remoteness(p.paths[0]) == PRODUCT)
        return self._ranked([*built, *([Package(PLAIN, plain)] if plain else [])])

    def consistent(self, files: list[Path]) -> list[Path]:
        """Of files that define the same object, the likeliest. Samples are no installation."""
        repository = self._repository

        def preference(file: Path) -> tuple[int, ...]:
            return (
                _oddness(repository, file),
                not repository.mentions(file, *WORKLOADS),
                "subresources:" not in repository.text(file),
                len(words(file.stem)),
                -len(repository.text(file)),
            )

        chosen: list[Path] = []
        taken: dict[tuple[str, str], set[str]] = {}  # the namespaces of each kind and name

        def is_taken(obj: Obj) -> bool:
            namespaces = taken.get((obj["kind"], name_of(obj)), set())
            return bool(namespaces & {"", namespace_of(obj)} if namespace_of(obj) else namespaces)

        for file in sorted(files, key=preference):
            objects = repository.objects(file)
            defined = [obj for obj in objects if obj["kind"] != "Namespace"]
            is_usable = all(map(_is_whole, objects)) and any(map(_is_built_in, objects))
            is_odd = chosen and preference(file)[0] > preference(chosen[0])[0]
            if is_usable and not is_odd and not any(map(is_taken, defined)):
                if {CRDS.kind, "ServiceAccount", "Deployment"} <= {o["kind"] for o in objects}:
                    return [file]  # all in one
                chosen.append(file)
                for obj in defined:
                    taken.setdefault((obj["kind"], name_of(obj)), set()).add(namespace_of(obj))
        return sorted(chosen)

    def _built(self, *kinds: str) -> Iterator[Package]:
        """The charts and kustomizations that may hold one of these kinds."""
        repository = self._repository
        for chart in self._charts:
            files = (f for f in repository.files if chart in f.parents and f.name != "values.yaml")
            is_library = repository.find(chart / "Chart.yaml", r"^type:\W*library")
            if not is_library and any(repository.mentions(file, *kinds) for file in files):
                yield Package(CHART, [chart])
        used = {path for folder in self._kustomizations for path in self._references(folder)}
        for folder, kustomization in self._kustomizations.items():
            reached = [folder]
            for path in reached:
                reached += [each for each in self._references(path) if each not in reached]
            if kustomization.get("kind") != "Component" and any(
                repository.mentions(path, *kinds) for path in reached
            ):
                yield Package(
                    BASE if folder in used and folder.name != "default" else OVERLAY, [folder]
                )

    def _references(self, folder: Path) -> list[Path]:
        kustomization = self._kustomizations.get(folder, {})
        lists = (kustomization.get(key) for key in ("resources", "bases", "components"))
        named = (each for listed in lists if isinstance(listed, list) for each in listed)
        return [Path(os.path.normpath(folder / str(each))) for each in named]

    def _parts(self) -> Iterator[Package]:
        parts = [path for name in PARTS if (path := Path("config", name)) in self._kustomizations]
        if Path("config", "manager") in parts and DEFAULT not in self._kustomizations:
            yield Package(OVERLAY, parts)

    def _plain_sets(self) -> Iterator[Package]:
        """Each workload's file with those around it: first the whole tree, then its own folder."""
        repository = self._repository
        anchors = [file for file in self._plain if repository.mentions(file, *WORKLOADS)]
        tops = [Path(*file.parent.parts[:1]) for file in anchors]
        tops = [top for top in tops if top.parts and remoteness(top) == PRODUCT]
        for folder in dict.fromkeys([*tops, *(file.parent for file in anchors)]):
            files = [
                file
                for file in self._plain
                if (folder in file.parents if folder.parts else file.parent == folder)
                and remoteness(file.parent) == remoteness(folder)
            ]
            own = [file for file in files if file in anchors]
            uses_ko = any("ko://" in repository.text(file) for file in own)
            is_kustomized = any(folder in each.parents for each in self._kustomizations)
            if own:
                yield Package(KO if uses_ko and not is_kustomized else PLAIN, files)

    def _ranked(self, packages: list[Package]) -> list[Package]:
        repository = self._repository

        def rank(package: Package) -> tuple[float, ...]:
            place = package.place
            return (
                remoteness(place),
                place != DEFAULT,
                _oddness(repository, place),
                place.parts[1:] != DEFAULT.parts,
                package.form,
                not words(place.name) & OPERATOR_WORDS,
                not words(place.name) & USUAL,
                -repository.likeness(place.name),
                len(place.parts),
            )

        return sorted(packages, key=rank)


def _oddness(repository: Repository, path: Path) -> int:
    return len(words(path) & UNUSUAL - words(repository.names))


def _is_built_in(obj: Obj) -> bool:
    return obj["apiVersion"] in built_in.API_VERSIONS


def _is_whole(obj: Obj) -> bool:
    """Unlike a patch, or the input of a generator."""
    if obj["kind"] == CRDS.kind:
        return bool(dig(obj, "spec", "names")) and "'$ref': '" not in str(obj)
    if obj["kind"] in WORKLOADS and Ref.of(obj).group == "apps":
        return bool(dig(obj, "spec", "selector"))
    return True
