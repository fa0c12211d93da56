"""Fetching a tool from conda-forge or from its maker, and checking what arrives."""

import hashlib
import json
import os
import re
import shutil
import tarfile
import time
import zipfile
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote, urlsplit

import anyio
import anyio.to_thread
import rattler
from rattler import package_streaming
from rattler.networking import Client

from devenv.concurrency import background
from devenv.errors import BadInput, Breakage, DevenvError
from devenv.events import Downloaded, Downloading, Emit, Working
from devenv.host import pins
from devenv.host.commands import without_logins
from devenv.host.pins import SUPPLY

SILENCE_SECONDS = 60


class Build(NamedTuple):
    name: str  # the package's, or the binary's
    version: str
    url: str
    sha256: str
    size: int = 0  # a maker does not list it
    member: str | None = None  # None in a package; "" where the file is the binary itself
    is_for_intel: bool = False


async def choose(
    binary: str,
    version: str,
    platform: str,
    origins: Sequence[pins.Package | pins.Release],
    cache: Path,
) -> Build:
    """From the first origin that has the version. One that cannot be asked is not passed over."""
    refusals: list[DevenvError] = []
    for origin in origins:
        try:
            if isinstance(origin, pins.Package):
                return await _from_package(binary, version, platform, origin, cache)
            return await _from_release(binary, version, platform, origin)
        except BadInput as refusal:
            refusals.append(refusal)
        except Breakage as error:
            raise Breakage("\n".join(e.message for e in (*refusals, error)), error.cure) from error
    raise BadInput("\n".join(refusal.message for refusal in refusals), SUPPLY)


async def unpack(build: Build, staging: Path, emit: Emit) -> Path:
    """Download a build, check its hash, and unpack it into a new folder under `staging`."""
    began, subject = time.monotonic(), f"{build.name} {build.version}"
    archive, unpacked = staging / build.url.rpartition("/")[2], staging / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)  # of a download that was killed

    def report(done: int) -> None:
        size = build.size
        emit(Downloading(subject, done, size) if size else Working(subject, "downloading"))

    with archive.open("wb") as file:
        arrived = await _download(subject, build.url, _Meter(file, report))
    if arrived != build.sha256:
        raise Breakage(
            f"{without_logins(build.url)} arrived with the SHA-256 {arrived}, not {build.sha256}.",
            "Nothing was installed. Check the mirror or proxy that it came through.",
        )
    try:
        if build.member is None:
            await package_streaming.download_and_extract(Client(), archive.as_uri(), unpacked)
        else:
            await anyio.to_thread.run_sync(_extract, archive, build.member, unpacked, build.name)
    except Exception as error:  # neither rattler's errors nor the archives' have a common base
        raise Breakage(f"cannot unpack {archive.name}: {error}", SUPPLY) from error
    emit(Downloaded(subject, "downloaded", time.monotonic() - began))
    return unpacked


async def _from_package(
    binary: str, version: str, platform: str, package: pins.Package, cache: Path
) -> Build:
    """The hashed build of that version, or else the channel's newest that it begins."""
    subdir = package.intel_build_in or platform
    channel = _address("DEVENV_CONDA_MIRROR") or rattler.Channel("conda-forge").base_url
    channel = channel.rstrip("/")
    if subdir == pins.HASHED_PLATFORM and (file := pins.hashed_file(package.name, version)):
        return Build(package.name, version, f"{channel}/{subdir}/{file}", *pins.HASHES[file])
    gateway = rattler.Gateway(cache_dir=cache / "index")
    try:
        with anyio.fail_after(5 * SILENCE_SECONDS):
            found = await gateway.query([channel], [rattler.Subdir(subdir)], [package.name], False)
    except Exception as error:
        raise _unreachable(binary, channel, error) from error
    records = [record for records in found for record in records if record.sha256]
    records.sort(key=lambda record: (record.version, record.build_number))
    if not (matching := [r for r in records if pins.satisfies(str(r.version), version)]):
        newest = list(dict.fromkeys(str(record.version) for record in records))[-8:]
        listed = f"\nIts newest are {', '.join(newest)}." if newest else ""
        raise BadInput(f"conda-forge has no {binary} {version} for {platform}.{listed}")
    record = matching[-1]
    url, sha256 = f"{channel}/{subdir}/{record.file_name}", (record.sha256 or b"").hex()
    build = Build(package.name, str(record.version), url, sha256, record.size or 0)
    return build._replace(is_for_intel=bool(package.intel_build_in))


async def _from_release(binary: str, version: str, platform: str, release: pins.Release) -> Build:
    system, processor = pins.PLATFORMS[platform]

    def filled(template: str) -> str:
        return template.format(binary=binary, version=version, os=system, arch=processor)

    def url(template: str) -> str:
        return f"{_address('DEVENV_MIRROR') or 'https:/'}/{filled(template)}"

    async def read(template: str) -> str:
        await _download(f"{binary} {version}", url(template), _Meter(text := BytesIO()))
        return text.getvalue().decode(errors="replace")

    if len(pins.numbers(version)) == 2 and release.newest_patch:
        newest = (await read(release.newest_patch)).strip().removeprefix("v")
        version = newest if re.fullmatch(rf"{re.escape(version)}\.\d+", newest) else version
    if len(pins.numbers(version)) < 3:
        raise BadInput(f"To fetch {binary} {version} from its maker, give its full version.")
    name = filled(release.file).rpartition("/")[2]
    # A line of `sha256sum`, or the hash alone.
    line = rf"^([0-9a-f]{{64}})([ \t]+\*?{re.escape(name)})?\s*$"
    if not (listed := re.search(line, await read(release.checksums), re.MULTILINE)):
        raise Breakage(
            f"{without_logins(url(release.checksums))} holds no checksum of {name}.",
            f"Nothing was installed. Check the mirror or proxy that it came through. {SUPPLY}",
        )
    return Build(binary, version, url(release.file), listed[1], member=filled(release.member))


def _address(variable: str) -> str:
    """A mirror's URL, without a last slash. It may be given as a folder."""
    given = os.environ.get(variable, "")
    return (Path(given).resolve().as_uri() if given and "://" not in given else given).rstrip("/")


async def _download(subject: str, url: str, meter: "_Meter") -> str:
    """Returns the SHA-256 of what arrived."""
    try:
        if url.startswith("file:"):
            meter.write(await anyio.Path(unquote(urlsplit(url).path)).read_bytes())
        else:
            async with background(meter.fail_on_silence):
                await package_streaming.download_to_writer(Client.default_client(), url, meter)
    except Exception as error:
        if isinstance(error, FileNotFoundError) or "404 Not Found" in str(error):
            raise BadInput(f"there is no {subject} at {without_logins(url)}.", SUPPLY) from error
        raise _unreachable(subject, url, error) from error
    return meter.hash.hexdigest()


class _Meter:
    """A writer that hashes and reports what passes through it."""

    def __init__(self, file: IO[bytes], report: Callable[[int], None] = lambda _: None) -> None:
        self.hash = hashlib.sha256()
        self._file = file
        self._report = report

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self.hash.update(chunk)
        self._report(self._file.tell())

    async def fail_on_silence(self) -> None:
        before = -1
        while before < (before := self._file.tell()):
            await anyio.sleep(SILENCE_SECONDS)
        raise TimeoutError(f"nothing has arrived for {SILENCE_SECONDS} s")


def _extract(archive: Path, member: str, unpacked: Path, binary: str) -> None:
    """The one file, in a package's layout. No path in the archive decides where anything goes."""
    target = unpacked / "bin" / binary
    target.parent.mkdir(parents=True)
    if not member:
        archive.rename(target)
    elif archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            target.write_bytes(zipped.read(member))
    else:
        with tarfile.open(archive) as tarred:
            target.write_bytes((tarred.extractfile(member) or BytesIO()).read())
    target.chmod(0o755)
    listing = {"paths": [{"_path": f"bin/{binary}", "size_in_bytes": target.stat().st_size}]}
    (unpacked / "info").mkdir()
    (unpacked / "info" / "paths.json").write_text(json.dumps(listing))


def _unreachable(what: str, url: str, error: Exception) -> Breakage:
    return Breakage(
        without_logins(f"cannot download {what} from {url}: {str(error) or 'no answer'}"),
        "Check the network, HTTPS_PROXY and the free disk space. DEVENV_MIRROR and"
        f" DEVENV_CONDA_MIRROR name mirrors. {SUPPLY}",
    )
