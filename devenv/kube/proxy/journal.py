"""The latest requests of an environment's processes, one JSON object a line.

It holds no body, message or query: any of them may quote a Secret.
"""

import json
from contextlib import suppress
from pathlib import Path

from devenv.kube.objects import Obj

PART_BYTES = 5_000_000  # about 20,000 requests


def _parts(folder: Path) -> list[Path]:
    """Oldest first. A part is never renamed, so that a reader keeps its place by name."""
    return sorted(folder.glob("requests-*.jsonl"))


def _after(part: Path) -> Path:
    return part.with_name(f"requests-{int(part.stem.partition('-')[2]) + 1:08}.jsonl")


def _first(folder: Path) -> Path:
    return folder / f"requests-{0:08}.jsonl"


class Writer:
    """It keeps the part that it writes, and the two before."""

    def __init__(self, folder: Path) -> None:
        parts = _parts(folder)
        self._begin(_after(parts[-1]) if parts else _first(folder))

    def _begin(self, part: Path) -> None:
        self._part, self._file = part, part.open("ab", buffering=0)
        for old in _parts(part.parent)[:-3]:
            old.unlink()

    def write(self, request: Obj) -> None:
        with suppress(OSError):  # a full disk must not cut a process off from its cluster
            if self._file.tell() > PART_BYTES:
                full = self._file
                self._begin(_after(self._part))
                full.close()
            self._file.write(json.dumps(request, separators=(",", ":")).encode() + b"\n")


class Reader:
    """A place in the journal, which need not exist yet."""

    def __init__(self, folder: Path, *, from_start: bool = False) -> None:
        parts = _parts(folder) or [_first(folder)]
        self._part, self._offset = parts[0 if from_start else -1], 0
        if not from_start and self._part.exists():
            self._offset = self._part.stat().st_size

    def read(self, containing: bytes = b"") -> list[Obj]:
        """The requests since the last call. Those whose line lacks `containing` are passed over."""
        requests = []
        while True:
            later = [part for part in _parts(self._part.parent) if part > self._part]
            requests += self._read_part(containing)
            if not later:
                return requests
            self._part, self._offset = later[0], 0

    def _read_part(self, containing: bytes) -> list[Obj]:
        requests = []
        with suppress(FileNotFoundError), self._part.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if containing in line:
                    with suppress(ValueError):  # torn by a full disk
                        requests.append(json.loads(line))
        return requests
