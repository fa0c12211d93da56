"""What a repository holds."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from devenv.environment.sources import KUSTOMIZATIONS
from devenv.errors import DevenvError
from devenv.events import Emit, Notice
from devenv.host import commands, toolchain
from devenv.host.pins import DEFAULT_HELM, DEFAULT_KUBERNETES
from devenv.host.source_files import source_files
from devenv.kube.objects import Obj, Ref, dig, namespace_of
from devenv.kube.resources import CRDS
from devenv.spec import documents
from devenv.spec.manifests import objects_in

# What is in such a folder is not the operator's installation.
ASIDE = re.compile(
    r"\..*|bin|build|dist|docs?|e2e|examples?|samples?|scenarios|site-packages|testdata|tests?"
    r"|third_party|vendor|venv"
)
PREFERRED_OVERLAYS = ("default", "dev", "development", "local")
PARTS = ("crd", "rbac", "manager")  # of kubebuilder's config/, where nothing puts them together


@dataclass
class Package:
    """Something to install, and the objects in it."""

    paths: list[Path]
    objects: list[Obj]
    release_namespace: str = ""  # if it is a chart


@dataclass
class Survey:
    folder: Path
    packages: list[Package] = field(default_factory=list)
    kind_config: Path | None = None
    dockerfile: Path | None = None
    go_main: Path | None = None
    kopf_script: Path | None = None

    def objects(self, kind: str = "") -> list[Obj]:
        return [o for package in self.packages for o in package.objects if kind in ("", o["kind"])]


async def survey(folder: Path, name: str, emit: Emit) -> Survey:
    everything = sorted(source_files(folder), key=lambda file: len(file.parts))
    files = [f for f in everything if not any(map(ASIDE.fullmatch, _folders(f, folder)))]
    yamls = [file for file in files if file.suffix in (".yaml", ".yml")]
    found = Survey(folder)
    found.dockerfile = next((file for file in files if file.name == "Dockerfile"), None)
    found.kind_config = next(filter(_is_kind_config, everything), None)
    found.kopf_script = next(filter(_has_kopf_handlers, files), None)
    if (folder / "go.mod").exists():
        mains = ("cmd/main.go", "main.go", "cmd/manager/main.go")
        candidates = [*(folder / main for main in mains), *sorted(folder.glob("cmd/*/main.go"))]
        found.go_main = max(filter(Path.is_file, candidates), key=_starts_manager, default=None)

    reader = _Reader(folder, emit)
    if _is_kustomization(default := folder / "config" / "default"):
        found.packages = [await reader.kustomization(default)]
        return found
    charts = _outermost([file.parent for file in yamls if file.name == "Chart.yaml"])
    yamls = [file for file in yamls if not {*charts} & {*file.parents}]
    found.packages = [await reader.chart(c, f"{name}-system") for c in charts if _installs(c)]
    found.packages.sort(key=lambda chart: not any(o["kind"] == CRDS.kind for o in chart.objects))
    if found.packages:  # other manifests are another way to install it, but a chart may lack CRDs
        known = {Ref.of(obj) for obj in found.objects()}
        crds = [
            package
            for package in _plain(yamls)
            if all(o["kind"] == CRDS.kind and Ref.of(o) not in known for o in package.objects)
        ]
        found.packages[:0] = _merged(crds, folder)
    elif overlays := _overlays([file for file in yamls if file.name in KUSTOMIZATIONS]):
        parts = [path for name in PARTS if (path := folder / "config" / name) in overlays]
        chosen = overlays[:1] if overlays[0].name in PREFERRED_OVERLAYS else parts or overlays[:1]
        built = [await reader.kustomization(path) for path in chosen]
        found.packages = [Package(chosen, [obj for each in built for obj in each.objects])]
        if left := [str(path.relative_to(folder)) for path in overlays if path not in chosen]:
            emit(Notice("init", f"left out the kustomizations {', '.join(left)}"))
    else:
        found.packages = _merged(_plain(yamls), folder)
    return found


@dataclass
class _Reader:
    folder: Path
    emit: Emit

    async def kustomization(self, path: Path) -> Package:
        kubectl = await toolchain.find("kubectl", DEFAULT_KUBERNETES, self.emit)
        return Package([path], await self._rendered(path, [kubectl, "kustomize", path]))

    async def chart(self, path: Path, namespace: str) -> Package:
        helm = await toolchain.find("helm", DEFAULT_HELM, self.emit)
        command = [helm, "template", slug(path.name), path, "--include-crds", "-n", namespace]
        objects = await self._rendered(path, command)
        for obj in objects:
            obj["metadata"]["namespace"] = namespace_of(obj) or namespace
        return Package([path], objects, namespace)

    async def _rendered(self, path: Path, command: list[object]) -> list[Obj]:
        try:
            text = await commands.output(command)
            return objects_in(text.encode(), documents.shown(path))
        except DevenvError as error:
            where = path.relative_to(self.folder)
            self.emit(Notice("init", f"{where} has to be mended before `devenv up`: {error}"))
            return []


def slug(text: str) -> str:
    """A name that fits an environment, a component or a release."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:30].strip("-") or "operator"


def _plain(files: list[Path]) -> list[Package]:
    """One for each file of objects, other than samples of the repository's own kinds."""
    packages = []
    for file in files:
        try:
            objects = objects_in(documents.read_file(file), str(file))
        except DevenvError:
            continue  # YAML of some other sort
        is_template = "{{" in json.dumps([obj["metadata"] for obj in objects])
        packages += [Package([file], objects)] if objects and not is_template else []
    crds = [obj for each in packages for obj in each.objects if obj["kind"] == CRDS.kind]
    foreign = {"devenv", "kind.x-k8s.io", "kustomize.config.k8s.io", "skaffold"}
    groups = foreign | {dig(crd, "spec", "group") for crd in crds}
    return [each for each in packages if {Ref.of(obj).group for obj in each.objects} - groups]


def _merged(packages: list[Package], top: Path) -> list[Package]:
    """One package, which names a folder wherever it takes every manifest in it."""
    files = {file for package in packages for file in package.paths}

    def widest(path: Path) -> Path:
        around = {f for f in source_files(path.parent) if f.suffix in (".yaml", ".yml", ".json")}
        return widest(path.parent) if path.parent != top and around <= files else path

    objects = [obj for package in packages for obj in package.objects]
    return [Package(sorted(set(map(widest, files))), objects)] if packages else []


def _overlays(kustomizations: list[Path]) -> list[Path]:
    """The folders that no other kustomization builds on, the likeliest first."""
    used = {
        (file.parent / word).resolve()
        for file in kustomizations
        for word in re.findall(r"[\w./-]{2,200}", file.read_text(errors="replace"))
    }
    unused = [file.parent for file in kustomizations if file.parent not in used]
    return sorted(unused, key=lambda folder: folder.name not in PREFERRED_OVERLAYS)


def _folders(file: Path, top: Path) -> tuple[str, ...]:
    return file.relative_to(top).parts[:-1]


def _outermost(folders: list[Path]) -> list[Path]:
    return [folder for folder in folders if not {*folders} & {*folder.parents}]


def _is_kustomization(folder: Path) -> bool:
    return any((folder / name).is_file() for name in KUSTOMIZATIONS)


def _installs(chart: Path) -> bool:
    return not _mentions(chart / "Chart.yaml", r"^type:\W*library")


def _is_kind_config(file: Path) -> bool:
    return file.suffix in (".yaml", ".yml") and _mentions(file, r"^apiVersion:\W*kind\.x-k8s\.io/")


def _starts_manager(main: Path) -> bool:
    return _mentions(main, r"NewManager\(") or main.parent.name in ("operator", "controller")


def _has_kopf_handlers(file: Path) -> bool:
    return file.suffix == ".py" and _mentions(file, r"^@kopf\.")


def _mentions(file: Path, pattern: str) -> bool:
    return bool(re.search(pattern, file.read_text(errors="replace"), re.MULTILINE))
