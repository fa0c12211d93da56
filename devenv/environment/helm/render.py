"""Seeing what a chart holds before Helm installs it, and having Helm install something else.

A post-renderer would do neither faithfully: Helm 3 shows it no hooks, and Helm 4 reads and writes
all the YAML again on the way, which changes block scalars and breaks anchors.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from devenv.environment.helm.chart import files_of, unpack
from devenv.environment.helm.cli import Helm
from devenv.environment.helm.release import Release, split
from devenv.environment.sources import SUFFIXES, Text
from devenv.host.digests import paths_below
from devenv.host.folders import write_private
from devenv.kube.objects import labels_of
from devenv.spec.documents import read_file, shown

# Helm renders the deepest templates first, and all of them share one `.Release`.
FIRST_TEMPLATE = Path("templates", *"z" * 32, "revision.yaml")
Rendering = dict[Path, list[str]]  # the documents that each template gives


async def crds(helm: Helm, chart: Path, options: Sequence[object]) -> list[Text]:
    """The files in `crds/`. `options` give the values, by which subcharts are switched on."""
    if chart.is_dir() and not any(chart.glob("charts/*")):
        files = [file for file in files_of(chart) if file.is_relative_to(chart / "crds")]
        return [
            Text(shown(file), read_file(file)) for file in files if file.suffix.lower() in SUFFIXES
        ]
    # Without templates, all that Helm renders is the CRDs that it would install.
    if not any((skeleton := _skeleton(helm, chart)).rglob("crds")):
        return []
    rendered = await helm.run("template", skeleton, "--include-crds", *options)
    return [Text(f"the crds/ of {shown(chart)}", rendered.encode())]


async def templates(
    helm: Helm, chart: Path, release: Release, options: Sequence[object]
) -> Rendering:
    """As the release's next revision would have them, with the cluster's answers to `lookup`."""
    if release.history:  # `helm template` has no option for the revision
        chart = unpack(chart, helm.folder / "numbered")
        number = f'{{{{ $_ := set .Release "Revision" {release.revision + 1} }}}}'
        write_private(chart / FIRST_TEMPLATE, number)
    status = labels_of(release.last).get("status", "uninstalled")
    (folder := helm.folder / "rendered").mkdir()
    await helm.run(
        *("template", release.name, chart, *options, "--dry-run=server", "--skip-crds"),
        *(["--is-upgrade"] if status != "uninstalled" else []),
        *(["--validate"] if await helm.major_version() < 4 else []),  # for its capabilities
        "--disable-openapi-validation",
        f"--output-dir={folder}",  # then Helm does not ask whether it could install them
    )
    files = filter(Path.is_file, paths_below(folder))
    return {file.relative_to(folder): split(file.read_bytes().decode()) for file in files}


def chart_of(helm: Helm, chart: Path, rendering: Rendering) -> Path:
    """A chart with the same name and values, whose templates are these very documents."""
    skeleton = _skeleton(helm, chart)
    for source, texts in rendering.items():
        literal = "".join(f"---\n{text}\n" for text in texts).replace("{{", '{{"{{"}}')
        inside = source.parts[2 if source.parts[1] == "templates" else 1 :]
        write_private(skeleton.joinpath("templates", *inside), literal)
    return skeleton


def _skeleton(helm: Helm, chart: Path) -> Path:
    if not (skeleton := helm.folder / "skeleton").exists():
        _remove_templates(unpack(chart, skeleton))
    return skeleton


def _remove_templates(chart: Path) -> None:
    shutil.rmtree(chart / "templates", ignore_errors=True)
    for archive in list(chart.glob("charts/*.tgz")):
        unpack(archive, archive.with_suffix(""))
        archive.unlink()
    for subchart in chart.glob("charts/*/"):
        _remove_templates(subchart)
