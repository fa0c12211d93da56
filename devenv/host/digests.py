"""Digests that tell whether something has changed."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path


def digest(*values: object) -> str:
    """Of bytes, or of anything that JSON can hold."""
    total = hashlib.sha256()
    for value in values:
        if not isinstance(value, bytes):
            value = json.dumps(value, sort_keys=True, default=str).encode()
        total.update(b"%d:%b" % (len(value), value))
    return total.hexdigest()[:32]


def paths_below(folder: Path) -> list[Path]:
    """Through links too, as Helm reads a chart, but not through one that leads in a circle."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        found += [Path(parent, name) for name in (*folders, *files)]
        folders[:] = [name for name in folders if not _leads_back(Path(parent, name))]
    return sorted(found)


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(
        above.resolve().is_relative_to(folder.resolve()) for above in folder.absolute().parents
    )


def digest_files(paths: Iterable[Path]) -> str:
    """Of the names and contents of these files, and of all files in these folders."""
    return digest(
        [
            (file.relative_to(path), digest(file.read_bytes()))
            for path in paths
            for file in [path, *paths_below(path)]
            if file.is_file() and not {"__pycache__", ".git"} & set(file.relative_to(path).parts)
        ]
    )
