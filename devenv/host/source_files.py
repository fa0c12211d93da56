"""The files that a person edits, without what editors and tools leave among them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from devenv.host.digests import digest

LITTER = re.compile(
    r"\.(git|hg|svn|idea|venv|tox|hypothesis|\w+_cache|DS_Store)|__pycache__|node_modules"
    r"|.*(\.py[co]|\.sw[a-px]|~|___jb_\w+___)|\.#.*|#.*#|4913"  # the last is Vim's test of a folder
)


def is_litter(relative: Path) -> bool:
    return any(map(LITTER.fullmatch, relative.parts))


def source_files(path: Path, ignores: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """The file itself, or those in the folder."""

    def kept(parent: str, names: list[str]) -> list[Path]:
        paths = (Path(parent, name) for name in sorted(names) if not LITTER.fullmatch(name))
        return [each for each in paths if not ignores(each)]

    if path.is_file() and not ignores(path):
        yield path
    for parent, folders, files in os.walk(path):
        folders[:] = [folder.name for folder in kept(parent, folders)]
        yield from filter(Path.is_file, kept(parent, files))


@dataclass(frozen=True)
class Sources:
    """The files at some paths, less those that are ignored."""

    paths: Sequence[Path]
    ignored: Sequence[str] = ()  # patterns of a name, or of a path from `base` or one of `paths`
    base: Path = Path()
    output: Path | None = None  # what is built from them

    def ignores(self, path: Path) -> bool:
        if path == self.output or not self.ignored:
            return path == self.output
        roots = [root for root in (self.base, *self.paths) if path.is_relative_to(root)]
        forms = {path.relative_to(root) for root in roots}
        return any(_matches(pattern, form) for pattern in self.ignored for form in forms)

    def files(self) -> Iterator[Path]:
        return (file for path in self.paths for file in source_files(path, self.ignores))

    def digest(self) -> str:
        contents = {}
        for file in self.files():
            with suppress(FileNotFoundError):  # an editor's draft, renamed since it was listed
                status = file.stat()
                version = status.st_ino, status.st_size, status.st_ctime_ns
                contents[str(file)] = _digest_file(file, version)
        return digest(contents)


def _matches(pattern: str, relative: Path) -> bool:
    """As in .gitignore: with no slash inside, at any depth; and a folder with all that it holds."""
    plain = pattern.removeprefix("./").rstrip("/")
    if "/" not in plain and not pattern.startswith("./"):
        return any(fnmatchcase(part, plain) for part in relative.parts)
    forms = {plain.lstrip("/"), plain.lstrip("/").replace("**/", ""), plain.removesuffix("/**")}
    return any(
        fnmatchcase(str(path), form) for path in (relative, *relative.parents) for form in forms
    )


@lru_cache(maxsize=100_000)
def _digest_file(file: Path, version: object) -> str:
    """At each save, the watch reads only what has changed."""
    return digest(file.read_bytes())
