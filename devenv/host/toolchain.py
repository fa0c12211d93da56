"""Finding a binary: in DEVENV_TOOLS, in the cache, or else on conda-forge."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

from devenv.errors import Breakage
from devenv.events import Emit
from devenv.host import commands, folders, locks
from devenv.host.pins import PACKAGE_OF, PINS, UNBUILT, satisfies


async def find(binary: str, version: str, emit: Emit) -> Path:
    """The path of a binary, fetched if need be. `version` may be a prefix, or empty."""
    if found := find_local(binary, version):
        return found
    package = PACKAGE_OF[binary]
    if (package, this_platform()) in UNBUILT:
        raise Breakage(
            f"conda-forge has no {binary} for {this_platform()}.",
            f"Put {binary} on PATH, or in a folder that DEVENV_TOOLS names.",
        )
    from devenv.host import downloads  # py-rattler is slow to import, and seldom needed

    # The lock is the folder in which the download is put together.
    async with locks.hold(staging := folders.cache() / "downloads" / package):
        try:
            if not (found := find_local(binary, version)):
                build = await downloads.choose(binary, _pinned(package, version), this_platform())
                unpacked = await downloads.unpack(build, this_platform(), staging, emit)
                target = _tools() / f"{package}-{build.version}"
                shutil.rmtree(target, ignore_errors=True)  # a damaged copy
                target.parent.mkdir(parents=True, exist_ok=True)
                found = unpacked.rename(target) / "bin" / binary
            return found
        finally:
            shutil.rmtree(staging)


def find_local(binary: str, version: str) -> Path | None:
    """The path of a binary that needs no download."""
    if (own := os.environ.get("DEVENV_TOOLS")) and (found := shutil.which(binary, path=own)):
        return Path(found).absolute()
    package = PACKAGE_OF[binary]
    if (package, this_platform()) in UNBUILT:
        return Path(found).absolute() if (found := shutil.which(binary)) else None
    wanted = _pinned(package, version)
    cached = [*_tools().glob(f"{package}-{wanted}"), *_tools().glob(f"{package}-{wanted}.*")]
    return next((f / "bin" / binary for f in sorted(cached) if _is_whole(f, binary)), None)


async def version_of(etcd: Path) -> tuple[int, ...]:
    """As an etcd itself tells it, such as (3, 5, 16)."""
    told = await commands.output([etcd, "--version"], error=Breakage)
    if not (number := re.search(r"\d+\.\d+\.\d+", told)):
        raise Breakage(f"{etcd} does not tell its version.")
    return tuple(map(int, number[0].split(".")))


def this_platform() -> str:
    """As conda names it."""
    system = {"Darwin": "osx"}.get(platform.system(), platform.system().lower())
    return f"{system}-{platform.machine().replace('x86_64', '64')}"


def _tools() -> Path:
    return folders.cache() / "tools" / this_platform()


def _pinned(package: str, version: str) -> str:
    """The pinned version that `version` begins, or else `version` itself."""
    pinned = (build.version for build in PINS if build.package == package)
    return next((v for v in pinned if satisfies(v, version)), version)


def _is_whole(folder: Path, binary: str) -> bool:
    """Whether the binary is as long as its package says. Hashing it would cost every start."""
    try:
        paths = json.loads((folder / "info" / "paths.json").read_bytes())["paths"]
        sizes = {entry["_path"]: entry.get("size_in_bytes") for entry in paths}
        file = folder / "bin" / binary
        return file.stat().st_size == sizes[f"bin/{binary}"] and os.access(file, os.X_OK)
    except (OSError, ValueError, KeyError):
        return False
