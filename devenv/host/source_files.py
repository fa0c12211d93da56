"""The files that a person edits, without what editors and tools leave among them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from devenv.host.digests import digest

LITTER = re.compile(
    r"\.(git|hg|svn|idea|venv|tox|hypothesis|\w+_cache|DS_Store)|__pycache__|node_modules"
    r"|.*(\.py[co]|\.sw[a-px]|~|___jb_\w+___)|\.#.*|#.*#|4913"  # the last is Vim's test of a folder
)


def is_litter(relative: Path) -> bool:
    return any(map(LITTER.fullmatch, relative.parts))


def source_files(path: Path) -> Iterator[Path]:
    """The file itself, or those in the folder."""
    if path.is_file():
        yield path
    for parent, folders, files in os.walk(path):
        folders[:] = sorted(name for name in folders if not LITTER.fullmatch(name))
        found = (Path(parent, name) for name in sorted(files) if not LITTER.fullmatch(name))
        yield from filter(Path.is_file, found)


def digest_sources(paths: Iterable[Path]) -> str:
    contents = {}
    for file in (file for path in paths for file in source_files(path)):
        with suppress(FileNotFoundError):  # an editor's draft, renamed since it was listed
            contents[str(file)] = digest(file.read_bytes())
    return digest(contents)
