"""Getting a chart onto the disk, with its dependencies, without touching the user's files."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from devenv.environment.components.helm.cli import Helm
from devenv.environment.components.helm.repositories import fetch, with_repositories
from devenv.errors import BadInput
from devenv.host.digests import digest, digest_files
from devenv.spec import documents
from devenv.spec import environment as spec

EXACT_VERSION = r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?"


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
        found += [path for path in _local_dependencies(each) if path not in found]
    return found


async def obtain(helm: Helm, chart: spec.Helm, store: Path) -> tuple[Path, str]:
    """The chart as the user has it or as it is downloaded to `store`, and its digest."""
    path = local_path(chart) or await _download(helm, chart, store)
    return path, digest_files(sources(path))


async def complete(helm: Helm, chart: Path) -> Path:
    """The chart itself or, if it lacks dependencies, a copy that has them."""
    dependencies = _dependencies(chart)
    if all(_is_vendored(chart, dependency) for dependency in dependencies):
        return chart
    # Copies keep their absolute paths below the folder, so that file://../ still leads to them.
    copy_of = {path: helm.folder / "copies" / path.relative_to("/") for path in sources(chart)}
    for path, copy in copy_of.items():
        shutil.copytree(path, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    for path in reversed(copy_of):
        if addresses := [str(each.get("repository") or "") for each in _dependencies(path)]:
            named = [
                re.sub("^(@|alias:)", "", a)
                for a in addresses
                if a.startswith(("http", "@", "alias:"))
            ]
            private, _ = await with_repositories(helm, named)
            build = ("dependency", "build", "--skip-refresh", copy_of[path])
            await fetch(private, *build, addresses=addresses)
    return copy_of[chart]


async def _download(helm: Helm, chart: spec.Helm, store: Path) -> Path:
    kept = store / f"{digest(chart.chart, chart.repo, chart.version)}.tgz"
    if kept.exists() and re.fullmatch(EXACT_VERSION, chart.version or ""):
        return kept
    reference = f"{chart.repo.rstrip('/')}/{chart.chart}" if chart.repo else chart.chart
    if not reference.startswith("oci://") and (chart.repo or "://" not in reference):
        repository, _, name = reference.rpartition("/")
        helm, names = await with_repositories(helm, [repository])
        reference = f"{names[repository]}/{name}"
    (pulled := helm.folder / "pulled").mkdir()
    version = [f"--version={chart.version}"] if chart.version else []
    await fetch(helm, "pull", reference, *version, "--destination", pulled, addresses=[reference])
    store.mkdir(exist_ok=True)
    return next(pulled.iterdir()).replace(kept)


def _dependencies(chart: Path) -> list[dict[str, Any]]:
    """Of a chart's folder: an archive has its own inside."""
    files = [
        file for name in ("Chart.yaml", "requirements.yaml") if (file := chart / name).is_file()
    ]
    return [
        dependency
        for file in files
        for document in documents.parse(file.read_bytes(), documents.shown(file))
        if isinstance(document.value, dict)
        for dependency in document.value.get("dependencies") or []
    ]


def _local_dependencies(chart: Path) -> Iterator[Path]:
    for dependency in _dependencies(chart):
        if (repository := str(dependency.get("repository"))).startswith("file://"):
            path = (chart / repository.removeprefix("file://")).resolve()
            if path.is_dir():
                yield path


def _is_vendored(chart: Path, dependency: dict[str, Any]) -> bool:
    """A packed copy of a chart that is also there by path may be older than it."""
    name, version = dependency.get("name"), str(dependency.get("version"))
    repository = str(dependency.get("repository") or "")
    if repository.startswith("file://") and (chart / repository.removeprefix("file://")).is_dir():
        return False
    archive = f"{name}-{version if re.fullmatch(EXACT_VERSION, version) else '*'}.tgz"
    return not repository or any([*chart.glob(f"charts/{name}/"), *chart.glob(f"charts/{archive}")])
