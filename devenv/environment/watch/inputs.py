"""Which files each component is made from."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devenv.environment.helm import chart
from devenv.environment.processes.building import sources_of
from devenv.environment.sources import KUSTOMIZATIONS, SUFFIXES
from devenv.errors import DevenvError
from devenv.host.digests import paths_below
from devenv.host.source_files import is_litter
from devenv.spec import documents
from devenv.spec.environment import Component


@dataclass(frozen=True)
class Input:
    path: Path  # a file or a folder, which may not exist yet
    suffixes: tuple[str, ...] = ()  # of the files that count in a folder; all, if empty
    ignores: Callable[[Path], bool] = lambda path: False

    def covers(self, changed: Path) -> bool:
        if self.ignores(changed):
            return False
        if not changed.is_relative_to(self.path):
            return self.path.is_relative_to(changed)  # a folder around it came or went
        counts = not self.suffixes or changed.suffix.lower() in ("", *self.suffixes)
        return changed == self.path or (counts and not is_litter(changed.relative_to(self.path)))

    def stamp(self) -> list[tuple[Path, int, int]]:
        """It changes when a file that it covers does."""
        files = filter(Path.is_file, filter(self.covers, [self.path, *paths_below(self.path)]))
        return [(file, (seen := file.stat()).st_ctime_ns, seen.st_size) for file in files]


def inputs_of(component: Component) -> list[Input]:
    if component.process:
        sources = sources_of(component.process)
        linked = (file.resolve() for file in sources.files() if file.is_symlink())
        return [Input(path, ignores=sources.ignores) for path in (*sources.paths, *linked)]
    if image := component.image:
        return [*map(Input, filter(None, [image.context, image.dockerfile]))]
    if helm := component.helm:
        charts = [(helm.folder / helm.chart).resolve()] if not helm.repo else []
        with suppress(DevenvError):  # a broken chart is watched until it is mended
            charts = chart.sources(path) if (path := chart.local_path(helm)) else []
        return [*map(Input, [*charts, *_linked(charts, paths_below), *helm.values_files])]
    named = [each for each in component.manifests or [] if isinstance(each, str)]
    roots = [_before_wildcards(component.folder, each) for each in named if "://" not in each]
    return [*(Input(root, SUFFIXES) for root in roots), *map(Input, _kustomized(roots))]


def _linked(roots: list[Path], below: Callable[[Path], Iterable[Path]]) -> list[Path]:
    """An edit to a link's target is not heard where the link is."""
    return [path.resolve() for root in roots for path in below(root) if path.is_symlink()]


def _before_wildcards(folder: Path, source: str) -> Path:
    path = Path(source).expanduser()
    plain = itertools.takewhile(lambda part: not set(part) & set("*?["), path.parts)
    return (folder / path if (folder / path).exists() else folder.joinpath(*plain)).resolve()


def _kustomized(roots: list[Path]) -> set[Path]:
    """All that the kustomizations there refer to, however far away."""
    found: set[Path] = set()
    unread = list(roots)
    while unread:
        for file in _kustomizations(unread.pop()):
            with suppress(DevenvError, OSError):
                for document in documents.parse(file.read_bytes(), ""):
                    named = {(file.parent / text).resolve() for text in _paths(document.value)}
                    new = {p for p in named - found if p.exists() and not file.is_relative_to(p)}
                    found |= new
                    unread += new
    return found


def _kustomizations(path: Path) -> list[Path]:
    if path.is_dir():
        return [file for name in KUSTOMIZATIONS for file in path.rglob(name)]
    return [path] if path.name in KUSTOMIZATIONS else []


def _paths(value: Any) -> Iterator[str]:
    """Any short text might be one: kustomize has many fields that name files."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)
    elif isinstance(value, str) and "\n" not in value and len(value) < 200 and value[:1] != "/":
        yield value.rpartition("=")[2]  # a generator's KEY=FILE
