"""Fetching packages from conda-forge."""

import hashlib
import shutil
import time
from pathlib import Path
from typing import BinaryIO

import rattler
from rattler import package_streaming
from rattler.networking import Client

from devenv.errors import BadInput, Breakage
from devenv.events import Downloaded, Downloading, Emit
from devenv.host import folders
from devenv.host.pins import PACKAGE_OF, PINNED_PLATFORM, PINS, Build, satisfies

CHANNEL = "conda-forge"
SUPPLY = "To supply a binary yourself, put it in a folder that DEVENV_TOOLS names."


async def choose(binary: str, version: str, platform: str) -> Build:
    """The pinned build of that version, or else the channel's newest that it begins."""
    package = PACKAGE_OF[binary]
    for build in PINS:
        if (PINNED_PLATFORM, build.package, build.version) == (platform, package, version):
            return build
    gateway = rattler.Gateway(cache_dir=folders.cache() / "index")
    try:
        found = await gateway.query([CHANNEL], [rattler.Subdir(platform)], [package], False)
    except Exception as error:  # rattler's errors have no common base
        raise _unreachable(binary, error) from error
    records = sorted((record for records in found for record in records), key=_age)
    matching = [record for record in records if satisfies(str(record.version), version)]
    if not records:
        raise Breakage(f"conda-forge has no {binary} for {platform}.", SUPPLY)
    if not matching:
        newest = list(dict.fromkeys(str(record.version) for record in records))[-8:]
        raise BadInput(
            f"conda-forge has no {binary} {version} for {platform}.",
            f"Its newest are {', '.join(newest)}. {SUPPLY}",
        )
    record = matching[-1]
    return Build(record.file_name, record.size or 0, (record.sha256 or b"").hex())


async def unpack(build: Build, platform: str, staging: Path, emit: Emit) -> Path:
    """Download a build, check its hash, and unpack it into a new folder under `staging`."""
    began = time.monotonic()
    archive, unpacked = staging / build.file, staging / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)  # of a download that was killed
    with archive.open("wb") as file:
        meter = _Meter(file, build, emit)
        url = f"{rattler.Channel(CHANNEL).base_url}{platform}/{build.file}"
        try:
            await package_streaming.download_to_writer(Client.default_client(), url, meter)
        except Exception as error:
            raise _unreachable(meter.subject, error) from error
    if meter.hash.hexdigest() != build.sha256:
        raise Breakage(
            f"{build.file} arrived with the SHA-256 {meter.hash.hexdigest()}, not {build.sha256}.",
            "Nothing was installed. Check what stands between this machine and conda-forge.",
        )
    await package_streaming.download_and_extract(Client(), archive.as_uri(), unpacked)
    emit(Downloaded(meter.subject, "downloaded", time.monotonic() - began))
    return unpacked


class _Meter:
    """A writer that hashes and reports what passes through it."""

    def __init__(self, file: BinaryIO, build: Build, emit: Emit) -> None:
        self.subject = f"{build.package} {build.version}"
        self.hash = hashlib.sha256()
        self._file = file
        self._size = build.size
        self._emit = emit

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self.hash.update(chunk)
        self._emit(Downloading(self.subject, self._file.tell(), self._size))


def _age(record: rattler.RepoDataRecord) -> tuple[rattler.Version, int]:
    return record.version, record.build_number


def _unreachable(what: str, error: Exception) -> Breakage:
    return Breakage(
        f"cannot download {what} from conda-forge: {error}",
        f"Check the network, HTTPS_PROXY and the free disk space. {SUPPLY}",
    )
