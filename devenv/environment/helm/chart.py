"""Getting a chart onto the disk, with its dependencies, without touching the user's files."""

import re
import shutil
import tarfile
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from devenv.environment.helm.cli import Helm
from devenv.environment.helm.repositories import pull
from devenv.errors import BadInput
from devenv.host.digests import digest, paths_below
from devenv.host.folders import write_private
from devenv.kube.objects import Obj, dig, to_json
from devenv.spec import documents
from devenv.spec import environment as spec

ABOUT = "Chart.yaml"
EXACT_VERSION = r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?"
Download = Callable[[Helm, spec.Helm, Path], Awaitable[Path]]  # into a store


def local_path(chart: spec.Helm) -> Path | None:
    """Its folder or archive, unless it comes from a repository or registry."""
    if chart.repo or "://" in chart.chart:
        return None
    path = (chart.folder / Path(chart.chart).expanduser()).resolve()
    if path.is_file() or (path / "Chart.yaml").is_file():
        return path
    # Helm reads REPOSITORY/CHART as a path first, and so do we.
    is_reference = re.fullmatch(r"\w[\w.-]*/[\w.-]+", chart.chart) and not path.parent.exists()
    if not is_reference:
        raise BadInput(f"there is no chart at {documents.shown(path)}.", "It needs a Chart.yaml.")
    return None


def sources(chart: Path) -> list[Path]:
    """A local chart, and those that it depends on by path."""
    found = [chart]
    for each in found:
        folders = (_folder_of(each, dependency) for dependency in _dependencies(each))
        found += [path for path in folders if path and path not in found]
    return found


async def obtain(helm: Helm, chart: spec.Helm, store: Path) -> tuple[Path, str]:
    """The chart as the user has it or as it is downloaded to `store`, and its digest."""
    path = local_path(chart) or await _download(helm, chart, store)
    files = [(file.relative_to(top), file) for top in sources(path) for file in files_of(top)]
    return path, digest([(name, digest(file.read_bytes())) for name, file in files])


def files_of(chart: Path) -> list[Path]:
    """Those that Helm reads, by the rules of .helmignore. An archive is its own one file."""
    ignore = chart / ".helmignore"
    lines = ignore.read_text("utf-8-sig", errors="replace").splitlines() if ignore.is_file() else []
    rules = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    rules += ["templates/.?*", ".git/", "__pycache__/"]
    ignored: set[Path] = set()
    for path in (paths := paths_below(chart)):
        parts, is_folder = path.relative_to(chart).parts, path.is_dir()
        if path.parent in ignored or any(_ignores(rule, parts, is_folder) for rule in rules):
            ignored.add(path)
    return [path for path in (chart, *paths) if path not in ignored and path.is_file()]


def _ignores(rule: str, parts: tuple[str, ...], is_folder: bool) -> bool:
    pattern = rule.removeprefix("!").removesuffix("/").replace("[^", "[!")
    wanted, names = pattern.removeprefix("/").split("/"), parts if "/" in pattern else parts[-1:]
    is_match = len(wanted) == len(names) and all(map(fnmatchcase, names, wanted))
    return (is_match and (is_folder or not rule.endswith("/"))) != rule.startswith("!")


async def complete(
    helm: Helm, chart: Path, declared: spec.Helm, values: Obj, download: Download | None = None
) -> Path:
    """The chart itself or, if its `charts/` folder will not do, a copy whose folder does."""
    if not _dependencies(chart):
        return chart
    layers = [layer for file in declared.values_files for layer in _maps_in(file)]
    return await _completed(helm, chart, [*layers, values], download or _download)


def write_empty(folder: Path) -> Path:
    about = {"apiVersion": "v2", "name": folder.name, "version": "0.0.0"}
    return write_private(folder / ABOUT, to_json(about)).parent


def unpack(chart: Path, target: Path) -> Path:
    """A copy, as a folder, that may be changed."""
    if chart.is_dir():
        for file in files_of(chart):
            write_private(target / file.relative_to(chart), file.read_bytes())
        return target
    try:
        with tarfile.open(chart) as archive:
            for member in archive:
                parts = PurePosixPath("/", member.name).parts[2:]
                if (
                    member.isfile()
                    and ".." not in parts
                    and (packed := archive.extractfile(member))
                ):
                    write_private(target.joinpath(*parts), packed.read())
    except (tarfile.TarError, EOFError) as error:
        raise BadInput(f"{documents.shown(chart)} is not a chart archive: {error}") from error
    return target


async def _completed(
    helm: Helm, chart: Path, layers: list[Obj], download: Download, above: int = 0
) -> Path:
    """`layers` are the values that override the chart's own, the last one first of all."""
    if above > len(sources(chart)) + 10:
        raise BadInput(f"the dependencies of {documents.shown(chart)} lead in a circle.")
    layers = [*_maps_in(chart / "values.yaml"), *layers]
    dependencies, unfit = _dependencies(chart), await _unfit(helm, chart)
    lacking = [d for d in dependencies if _folder_of(chart, d) or d.get("name") in unfit]
    if not lacking:
        return chart
    copy = unpack(chart, Path(tempfile.mkdtemp(dir=helm.folder)))
    fetched = set()
    for dependency in lacking:
        name, repository = str(dependency["name"]), str(dependency.get("repository") or "")
        if folder := _folder_of(chart, dependency):  # a packed copy may be older than it
            own = [dig(layer, dependency.get("alias") or name, default={}) for layer in layers]
            own += [{key: layer.get(key) for key in ("global", "tags")} for layer in layers]
            source = await _completed(helm, folder, own, download, above + 1)
        elif not _is_switched_on(dependency, layers):
            continue
        elif repository and not repository.startswith("file://"):
            repo = re.sub("^(@|alias:)", "", repository)
            version = _locked(chart).get(name) or str(dependency.get("version") or "")
            store = helm.workspace.folder / "charts"
            source = await download(helm, spec.Helm(chart=name, repo=repo, version=version), store)
        else:
            raise BadInput(f"{documents.shown(chart)} lacks its dependency {name} in charts/.")
        if name not in fetched:  # it may be there twice, in two versions
            for stale in _vendored(copy, name):
                shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        fetched.add(name)
        about = _maps_in(unpack(source, staged := Path(tempfile.mkdtemp(dir=helm.folder))) / ABOUT)
        if not (place := copy / "charts" / f"{name}-{about[0].get('version')}").exists():
            place.parent.mkdir(exist_ok=True)
            staged.rename(place)
    for name in {str(dependency["name"]) for dependency in lacking} - fetched:
        if not _vendored(copy, name):  # Helm wants even one that is switched off to be there
            write_empty(copy / "charts" / name)
    return copy


async def _unfit(helm: Helm, chart: Path) -> set[str]:
    """The dependencies that `charts/` lacks in a version that the chart and its lock accept."""
    remote = [each for each in _dependencies(chart) if not _folder_of(chart, each)]
    if all((chart / f"charts/{d.get('name')}-{d.get('version')}.tgz").exists() for d in remote):
        return set()
    table = await helm.run("dependency", "list", chart, "--max-col-width=1000")
    rows = [[cell.strip() for cell in line.split("\t")] for line in table.splitlines()[1:]]
    unfit = {row[0] for row in rows if row[-1] in ("missing", "wrong version")}
    return unfit | {
        name
        for name, version in _locked(chart).items()
        if (archives := [path.name for path in _vendored(chart, name) if path.is_file()])
        and f"{name}-{version}.tgz" not in archives
    }


def _is_switched_on(dependency: Obj, layers: list[Obj]) -> bool:
    """By Helm's rule: the first condition that is set, else any tag, unless all set are off."""

    def setting(*path: str) -> bool | None:
        given = [value for layer in layers if (value := dig(layer, *path)) is not None]
        return given[-1] if given and isinstance(given[-1], bool) else None

    paths = str(dependency.get("condition") or "").split(",")
    for value in (setting(*path.strip().split(".")) for path in paths):
        if value is not None:
            return value
    tags = {setting("tags", str(tag)) for tag in dependency.get("tags") or []}
    return True in tags or False not in tags


async def _download(helm: Helm, chart: spec.Helm, store: Path) -> Path:
    kept = store / f"{digest(chart.chart, chart.repo, chart.version)}.tgz"
    if kept.exists() and re.fullmatch(EXACT_VERSION, chart.version or ""):
        return kept
    store.mkdir(exist_ok=True)
    return (await pull(helm, chart)).replace(kept)


def _maps_in(file: Path) -> list[Obj]:
    found = documents.parse(file.read_bytes(), documents.shown(file)) if file.is_file() else []
    return [document.value for document in found if isinstance(document.value, dict)]


def _dependencies(chart: Path, files: tuple[str, ...] = (ABOUT, "requirements.yaml")) -> list[Obj]:
    """Of a chart's folder: an archive has its own inside."""
    listed = (about.get("dependencies") for name in files for about in _maps_in(chart / name))
    return [each for some in listed if isinstance(some, list) for each in some if dig(each, "name")]


def _locked(chart: Path) -> dict[str, str]:
    """The version of each dependency that has one alone in the lock file."""
    locked = _dependencies(chart, ("Chart.lock", "requirements.lock"))
    names = Counter(each["name"] for each in locked)
    return {each["name"]: str(each.get("version")) for each in locked if names[each["name"]] == 1}


def _folder_of(chart: Path, dependency: Obj) -> Path | None:
    repository = str(dependency.get("repository"))
    path = (chart / repository.removeprefix("file://")).resolve()
    return path if repository.startswith("file://") and path.is_dir() else None


def _vendored(chart: Path, name: str) -> list[Path]:
    named = re.compile(rf"{re.escape(name)}(-{EXACT_VERSION})?")
    return [p for p in chart.glob("charts/*") if named.fullmatch(p.name.removesuffix(".tgz"))]
