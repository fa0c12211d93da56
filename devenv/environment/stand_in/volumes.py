"""A pod's volumes as folders of this machine, written as a kubelet writes them."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from posixpath import normpath

from devenv.environment.stand_in import certificates
from devenv.environment.stand_in.pod import Pod
from devenv.environment.stand_in.record import Record
from devenv.host import locks
from devenv.host.digests import digest
from devenv.host.sandbox import Mount
from devenv.kube.objects import Obj, dig
from devenv.kube.pods import (
    Source,
    Sources,
    data_of,
    expand,
    mounted,
    need_of,
    required,
    volume_needs,
)
from devenv.kube.redaction import Remembered, values_of

Files = dict[str, tuple[bytes, int]]  # content and mode, by path
PROJECTIONS = ("configMap", "secret", "downwardAPI")
CURRENT = "..data"
FOR_TLS = re.compile(r"(?i)cert|tls")


@dataclass(frozen=True)
class Volumes:
    pod: Pod
    folder: Path  # the process's
    certificates: Path  # devenv's, for a Secret that was meant to hold some
    secrets: Remembered  # the process may print what it is given

    @classmethod
    def of(cls, record: Record) -> "Volumes":
        served = certificates.place_of(record.workspace, *certificates.serving(record.namespace))
        return cls(
            Pod(record.pod), record.daemon.folder, served, Remembered(record.workspace.folder)
        )

    @property
    def mounted(self) -> list[Obj]:
        return mounted(self.pod.obj, [self.pod.container])

    def path_of(self, volume: str) -> Path:
        return self.folder / "volumes" / volume

    def token_file(self, audience: str) -> Path:
        return self.folder / "tokens" / digest(audience)

    def audiences(self) -> set[str]:
        return {
            part.get("audience", "")
            for volume in self.mounted
            for kind, part in _parts(volume)
            if kind == "serviceAccountToken"
        }

    def sources(self) -> dict[Source, bool]:
        """Each ConfigMap and Secret that they show, and whether it is required."""
        return required(need for volume in self.mounted for need in volume_needs(volume))

    def unfilled(self) -> list[str]:
        """Those whose content only a node or another container could give."""
        return [v["name"] for v in self.mounted if not _parts(v) and "emptyDir" not in v]

    def is_replaced(self, key: Source) -> bool:
        """Whether devenv's certificate serves for this Secret, as long as it is missing."""
        return key[0] == "Secret" and any(
            FOR_TLS.search(f"{key[1]} {volume['name']}")
            for volume in self.mounted
            if required(volume_needs(volume)).get(key)
        )

    def mounts(self, variables: Mapping[str, str]) -> dict[str, Mount]:
        """By their paths in the pod. The volumes have to be written first."""
        projected = {volume["name"] for volume in self.mounted if _parts(volume)}
        mounts = {}
        for mount in self.pod.container.get("volumeMounts", []):
            inner = mount.get("subPath") or expand(mount.get("subPathExpr", ""), variables)
            source = self.path_of(mount["name"]) / normpath(f"/{inner}").lstrip("/")
            if not source.exists():
                source.mkdir(parents=True, exist_ok=True)
            is_read_only = mount["name"] in projected or mount.get("readOnly", False)
            mounts[normpath(f"/{mount['mountPath'].lstrip('/')}")] = Mount(source, is_read_only)
        return mounts

    async def write(self, sources: Sources) -> None:
        self.secrets.add(value for obj in sources.values() for value in values_of(obj or {}))
        for volume in self.mounted:
            async with locks.hold(folder := self.path_of(volume["name"])):
                if parts := _parts(volume):
                    mode = dig(volume, "projected", "defaultMode", default=0o644)
                    files = (self._files(kind, part, mode, sources) for kind, part in parts)
                    project(folder, {path: file for each in files for path, file in each.items()})

    def _files(self, kind: str, part: Obj, mode: int, sources: Sources) -> Files:
        mode, items = part.get("defaultMode", mode), part.get("items")
        if kind == "serviceAccountToken":
            return {part["path"]: (self.token_file(part.get("audience", "")).read_bytes(), mode)}
        if kind == "downwardAPI":
            return {
                item["path"]: (self.pod.downward(item).encode(), item.get("mode", mode))
                for item in items or []
            }
        data = {}
        if (need := need_of({kind: part})) and (source := sources.get(need.source)):
            data = data_of(source)
        elif need and self.is_replaced(need.source):
            data = {file.name: file.read_bytes() for file in self.certificates.iterdir()}
        return {
            item["path"]: (data[item["key"]], item.get("mode", mode))
            for item in items or [{"key": name, "path": name} for name in data]
            if item["key"] in data
        }


def project(folder: Path, files: Files) -> None:
    """All files change in one step, by the link whose renaming file watchers know to expect."""
    version = folder / f"..{digest(files)}"
    if (folder / CURRENT).resolve() == version.resolve():
        return
    shutil.rmtree(version, ignore_errors=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    for path, (content, mode) in files.items():
        (draft / path).parent.mkdir(parents=True, exist_ok=True)
        (draft / path).write_bytes(content)
        (draft / path).chmod(mode | 0o400)
    draft.rename(version)
    (link := folder / f"{CURRENT}_tmp").unlink(missing_ok=True)
    link.symlink_to(version.name)
    link.replace(folder / CURRENT)
    names = set(os.listdir(version))  # noqa: PTH208
    for entry in folder.iterdir():
        if entry.name.startswith(".."):
            if entry.name not in (CURRENT, version.name):
                shutil.rmtree(entry)
        elif entry.is_symlink() and entry.name not in names:
            entry.unlink()
        elif entry.name in names and not entry.is_symlink():
            shutil.rmtree(entry, ignore_errors=True)  # made for a subPath that was missing
    for name in (name for name in names if not os.path.lexists(folder / name)):
        (folder / name).symlink_to(f"{CURRENT}/{name}")


def _parts(volume: Obj) -> list[tuple[str, Obj]]:
    def among(holder: Obj, *kinds: str) -> Iterator[tuple[str, Obj]]:
        return ((kind, holder[kind]) for kind in kinds if kind in holder)

    listed = dig(volume, "projected", "sources", default=[volume])
    return [part for each in listed for part in among(each, *PROJECTIONS, "serviceAccountToken")]
