"""Finding a binary: in DEVENV_TOOLS, in the cache, on PATH, or else by a download."""

import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio.to_thread

from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Emit
from devenv.host import commands, folders, locks, pins
from devenv.host.pins import SUPPLY

VERSION_COMMANDS = {"helm": ["version"], "kind": ["version"], "kubectl": ["version", "--client"]}
VERSION_SECONDS = 30


async def find(binary: str, version: str, emit: Emit) -> Path:
    """The path of a binary, fetched if need be. `version` may be a prefix, or empty."""
    if found := find_local(binary, version):
        return found
    if obstacle := unobtainable(binary, version):
        raise obstacle
    from devenv.host import downloads  # py-rattler is slow to import, and seldom needed

    wanted, cache = _to_fetch(binary, version), _writable_cache()
    origins = pins.origins(binary, wanted, this_platform())
    try:
        # The lock is the folder in which the download is put together.
        async with locks.hold(staging := cache / "downloads" / _names(binary)[0]):
            try:
                if found := _cached(binary, wanted):
                    return found
                build = await downloads.choose(binary, wanted, this_platform(), origins, cache)
                unpacked = await downloads.unpack(build, staging, emit)
                if build.is_for_intel:
                    await _try_on_mac(unpacked / "bin" / binary)
                target = cache / "tools" / this_platform() / f"{build.name}-{build.version}"
                shutil.rmtree(target, ignore_errors=True)  # a damaged copy
                target.parent.mkdir(parents=True, exist_ok=True)
                return unpacked.rename(target) / "bin" / binary
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        cure = "Free some space, or set DEVENV_CACHE to another folder."
        raise Breakage(f"cannot put {binary} in {cache}: {error.strerror}.", cure) from error


def find_local(binary: str, version: str) -> Path | None:
    """The path of a binary that needs no download."""
    own = _which(binary, os.environ.get("DEVENV_TOOLS", ""))
    # An etcd of another minor version may refuse a store, or change it for good.
    if own and (binary != "etcd" or not version or _serves(own, version)):
        return own
    is_any_etcd = binary == "etcd" and not version
    for choice in pins.VERSIONS["etcd"] if is_any_etcd else [version]:
        wanted = pins.pinned(binary, choice)
        if cached := _cached(binary, wanted):
            return cached
        # What conda-forge has is the same for everyone. PATH may stand in for the rest.
        origins = pins.origins(binary, wanted, this_platform())
        if not any(isinstance(origin, pins.Package) for origin in origins):
            installed = _which(binary, os.environ.get("PATH", ""))
            if installed and _serves(installed, pins.minor(choice) if is_any_etcd else choice):
                return installed
    return None


def etcd_for(kubernetes_version: str) -> str:
    """The version to ask for, for a new store. Empty stands for the newest at hand."""
    # These servers come from their makers, so a modern etcd asks for no other kind of host.
    is_beyond_conda = pins.numbers(kubernetes_version) >= (1, 35)
    return "3.6" if is_beyond_conda and not find_local("etcd", "3.5") else ""


def unobtainable(binary: str, version: str) -> DevenvError | None:
    """Why no download could help, if that is so."""
    here = this_platform()
    if pins.origins(binary, _to_fetch(binary, version), here):
        return None
    if binary in pins.SERVERS and here in pins.MACOS:
        return Breakage(
            f"nobody publishes the servers of Kubernetes {version} for macOS.",
            "`--provider kind` runs them in Docker. Without Docker, use `--kubernetes-version"
            f" {pins.DEFAULT_KUBERNETES}`, which needs Rosetta on Apple silicon, or build"
            f" {', '.join(pins.SERVERS)} into a folder that DEVENV_TOOLS names.",
        )
    if usual := [each for each in pins.VERSIONS[binary] if pins.origins(binary, each, here)]:
        cure = f"It knows {', '.join(sorted(usual, key=pins.numbers))}. {SUPPLY}"
        return BadInput(f"devenv knows of no {binary} {version} for {here}.", cure)
    return Breakage(f"devenv knows of no {binary} for {here}.", SUPPLY)


async def version_of(binary: Path) -> tuple[int, ...]:
    """As the binary itself tells it, such as (3, 5, 16)."""
    if not (told := await anyio.to_thread.run_sync(_told_version, binary)):
        raise Breakage(f"{binary} does not tell its version.")
    return pins.numbers(told)


def place(binary: Path, folder: Path) -> None:
    """Offer a binary in a folder, where it outlasts the cache. The user's own stay where they are.

    A dangling link would be passed over in silence, for the next binary of that name on PATH.
    """
    target, draft = folder / binary.name, folder / f".{binary.name}.draft"
    is_ours = any(binary.is_relative_to(cache / "tools") for cache in _caches())
    with suppress(OSError):
        if _stamp(target) == _stamp(binary) and not (is_ours and target.is_symlink()):
            return
    folder.mkdir(exist_ok=True)
    draft.unlink(missing_ok=True)
    if not is_ours:
        draft.symlink_to(binary)
    else:
        try:
            draft.hardlink_to(binary)
        except OSError:  # another file system, or another user's file
            shutil.copy2(binary, draft)
    draft.replace(target)


def this_platform() -> str:
    """As conda names it."""
    system = {"Darwin": "osx"}.get(platform.system(), platform.system().lower())
    return f"{system}-{platform.machine().replace('x86_64', '64')}"


def _to_fetch(binary: str, version: str) -> str:
    if (binary, version, this_platform()) == ("etcd", "", pins.HASHED_PLATFORM):
        version = "3.4"  # here the defaults need no host but conda-forge, which has none newer
    return pins.pinned(binary, version)


def _caches() -> list[Path]:
    """The second takes what a read-only cache lacks."""
    return [folders.cache(), folders.home() / "cache"]


def _writable_cache() -> Path:
    cache, spare = _caches()
    return cache if folders.is_writable(cache) else spare


def _names(binary: str) -> list[str]:
    """Those of its folders in the cache: a package's, or its own for a maker's release."""
    origins = (source.origin for source in pins.SOURCES if binary in source.binaries)
    return [*(origin.name for origin in origins if isinstance(origin, pins.Package)), binary]


def _cached(binary: str, version: str) -> Path | None:
    def candidates() -> Iterator[Path]:
        for cache in _caches():
            for name in dict.fromkeys(_names(binary)):
                for pattern in (f"{name}-{version}", f"{name}-{version}.*"):
                    yield from sorted((cache / "tools" / this_platform()).glob(pattern))

    return next((f / "bin" / binary for f in candidates() if _is_whole(f, binary)), None)


def _is_whole(folder: Path, binary: str) -> bool:
    """Whether the binary is as long as its package says. Hashing it would cost every start."""
    try:
        paths = json.loads((folder / "info" / "paths.json").read_bytes())["paths"]
        sizes = {entry["_path"]: entry.get("size_in_bytes") for entry in paths}
        file = folder / "bin" / binary
        return file.stat().st_size == sizes[f"bin/{binary}"] and os.access(file, os.X_OK)
    except (OSError, ValueError, KeyError):
        return False


def _which(binary: str, path: str) -> Path | None:
    """Not in an environment's own folder, which `exec` puts on PATH, and which may go any time."""
    listed = [Path(name).absolute() for name in path.split(os.pathsep) if name]
    lasting = [str(f) for f in listed if not f.is_relative_to(folders.home() / "environments")]
    return Path(found) if (found := shutil.which(binary, path=os.pathsep.join(lasting))) else None


def _serves(binary: Path, wanted: str) -> bool:
    return bool(told := _told_version(binary)) and pins.serves(binary.name, told, wanted)


def _told_version(binary: Path) -> str:
    command = [str(binary), *VERSION_COMMANDS.get(binary.name, ["--version"])]
    try:
        told = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=VERSION_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return found[0].decode() if (found := re.search(rb"\d+\.\d+\.\d+", told.stdout)) else ""


def _stamp(file: Path) -> tuple[int, int]:
    return file.stat().st_size, file.stat().st_mtime_ns


async def _try_on_mac(server: Path) -> None:
    try:
        await commands.run([server, "--version"])
    except Breakage as error:
        raise Breakage(
            "this Mac cannot run the Kubernetes servers: the only builds for macOS are for Intel.",
            "On Apple silicon, install Rosetta with `softwareupdate --install-rosetta`."
            " On any Mac, `--provider kind` runs the servers in Docker.",
        ) from error
