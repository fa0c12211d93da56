"""The files in a chart's `crds/`, which Helm installs once and never upgrades."""

import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from devenv.environment.components.helm.cli import Helm
from devenv.environment.sources import SUFFIXES, Text
from devenv.errors import BadInput
from devenv.host.digests import paths_below
from devenv.spec.documents import read_file, shown


async def read(helm: Helm, chart: Path, options: Sequence[object]) -> list[Text]:
    """`options` give the values, by which subcharts, and so their CRDs, are switched on."""
    if chart.is_dir() and not any(chart.glob("charts/*")) and not _ignores_crds(chart):
        files = [file for file in paths_below(chart / "crds") if file.suffix.lower() in SUFFIXES]
        return [Text(shown(file), read_file(file)) for file in files]
    # Without templates, all that Helm renders is the CRDs that it would install.
    skeleton = _unpack(chart, helm.folder / "skeleton")
    _remove_templates(skeleton)
    if not any(skeleton.rglob("crds")):
        return []
    rendered = await helm.run("template", skeleton, "--include-crds", *options)
    return [Text(f"the crds/ of {shown(chart)}", rendered.encode())]


def _ignores_crds(chart: Path) -> bool:
    """Whether .helmignore might bear on them. Helm alone knows its rules."""
    ignore = chart / ".helmignore"
    lines = ignore.read_text(errors="replace").splitlines() if ignore.exists() else []
    return any("crd" in line or line.strip().endswith(SUFFIXES) for line in lines)


def _unpack(chart: Path, target: Path) -> Path:
    if chart.is_dir():
        return Path(shutil.copytree(chart, target, ignore=shutil.ignore_patterns(".git")))
    try:
        with tarfile.open(chart) as archive:
            archive.extractall(staging := target.with_name(f"{target.name}.d"), filter="data")
    except tarfile.TarError as error:
        raise BadInput(f"{shown(chart)} is not a chart archive: {error}") from error
    next(staging.iterdir()).rename(target)
    shutil.rmtree(staging)
    return target


def _remove_templates(chart: Path) -> None:
    shutil.rmtree(chart / "templates", ignore_errors=True)
    for archive in list(chart.glob("charts/*.tgz")):
        _unpack(archive, archive.with_suffix(""))
        archive.unlink()
    for subchart in chart.glob("charts/*/"):
        _remove_templates(subchart)
