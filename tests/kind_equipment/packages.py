"""Fetch from Debian, conda-forge and PyPI."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import rattler

HOST_PACKAGES = ("mmdebstrap", "debian-archive-keyring")
DEBIAN_SUITE = "trixie"
DEBIAN_PYTHON = "3.13"
UNWANTED = ("doc", "info", "locale", "man")


def debian_image(
    tag: str, packages: Sequence[str], *, files: Path, setup: str, changes: Sequence[str]
) -> None:
    """Make a Docker image of minimal Debian, with `files` laid over it and `setup` run in it.

    `changes` are Dockerfile instructions.
    """
    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        run(
            "mmdebstrap",
            "--quiet",
            "--variant=essential",
            f"--include={','.join(packages)}",
            *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in UNWANTED),
            f'--customize-hook=cp -R "{files}/." "$1"',
            f'--customize-hook=chroot "$1" env -i PATH=/usr/local/bin:/usr/bin:/usr/sbin {setup}',
            DEBIAN_SUITE,
            archive.name,
        )
        run("docker", "import", *(f"--change={change}" for change in changes), archive.name, tag)


def install_conda(specs: Sequence[str], prefix: Path) -> None:
    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(install())


def download_wheels(requirements: Sequence[str], folder: Path) -> None:
    """Download with this machine's pip, which knows its index and certificates."""
    options = ["--quiet", "--only-binary=:all:", f"--python-version={DEBIAN_PYTHON}"]
    run(sys.executable, "-m", "pip", "download", *options, f"--dest={folder}", *requirements)


def run(*command: str) -> None:
    # Standard input and output belong to the command that the equipment runs afterwards.
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
