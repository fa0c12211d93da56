"""Running a command with folders at paths, and a network, of its own. It needs no root.

It is a view, not a prison: the command sees the host's files, and acts as the user.
"""

import json
import os
import shutil
import socket
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from devenv.errors import DevenvError
from devenv.events import Emit

SHIM = Path(__file__).with_name("sandbox_shim.py")
HOST_ROOT = "/.host"
LENDER = "network.sock"


class Mount(NamedTuple):
    source: Path
    is_read_only: bool = False


class Network(NamedTuple):
    """A private one. It shares these loopback ports with the host, and nothing else."""

    outward: list[int]  # served on the host
    published: list[int]  # served by the command


async def find(emit: Emit) -> Path | None:
    """bubblewrap, if it works here. Other systems have none, and some Linux hosts forbid it."""
    from devenv.host import commands, toolchain  # `connect` serves the quick commands

    with suppress(DevenvError):
        bwrap = await toolchain.find("bwrap", "", emit)
        trial = [bwrap, "--dev-bind", "/", "/", "--unshare-net", "/bin/sh", "-c", ":"]
        if not (await commands.run(trial)).code:
            return bwrap
    return None


def would_hide(path: str, needed: Collection[Path]) -> bool:
    """Whether a mount there would cover one of these, or what every command needs."""
    own = map(Path, ("/tmp", "/proc", "/dev", "/usr/bin", sys.prefix, sys.base_prefix, __file__))
    return any(each.resolve().is_relative_to(Path(path).resolve()) for each in (*own, *needed))


def wrap(
    bwrap: Path,
    folder: Path,
    command: Sequence[str],
    mounts: Mapping[str, Mount],
    needed: Collection[Path],
    network: Network | None,
) -> list[str]:
    """The command in a sandbox, whose own files go in `folder`. No earlier one may be running.

    The `needed` paths stay themselves. Others near a mount are seen through a symbolic link.
    """
    resolved = dict(sorted((Path(path).resolve(), mount) for path, mount in mounts.items()))
    shutil.rmtree(root := folder / "root", ignore_errors=True)
    options: list[object] = [bwrap, "--bind", root, "/", "--dev-bind", "/", HOST_ROOT]
    for path in _mirror(Path("/"), root, resolved, [each.resolve() for each in needed]):
        options += ["--dev-bind-try", path, path]
    for path, mount in resolved.items():
        options += ["--bind", mount.source, path]
    for path in (path for path, mount in resolved.items() if mount.is_read_only):
        options += ["--remount-ro", path]  # last, since one mount may lie inside another
    options += ["--unshare-net"] if network else []
    plan = {"bwrap": [*map(str, options)], "lender": str(folder / LENDER), "network": network}
    return [sys.executable, "-I", "-S", str(SHIM), "outside", json.dumps(plan), *command]


def _mirror(
    folder: Path, copy: Path, mounts: Collection[Path], needed: Collection[Path]
) -> Iterator[Path]:
    """Copy the way to each mount, so that its place is not made on the host.

    Yields what has to be bound into the copy. Links do for the rest, and are far cheaper.
    """
    copy.mkdir(parents=True)
    entries: list[Path] = []
    with suppress(OSError):
        entries = [*folder.iterdir()]
    for entry in entries:
        if entry in mounts or str(entry) == HOST_ROOT:
            continue
        if any(mount.is_relative_to(entry) for mount in mounts):
            yield from _mirror(entry, copy / entry.name, mounts, needed)
        elif os.path.islink(entry):  # noqa: PTH114 (it bears an entry that it may not look at)
            (copy / entry.name).symlink_to(entry.readlink())
        elif folder == Path("/") or any(path.is_relative_to(entry) for path in needed):
            yield entry
        else:
            (copy / entry.name).symlink_to(f"{HOST_ROOT}{entry}")


def socket_inside(folder: Path) -> socket.socket:
    """A new TCP socket of a running sandbox's private network. Raises OSError if there is none."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        with socket.socket(socket.AF_UNIX) as lender:
            lender.settimeout(1)
            lender.connect(f"/proc/self/fd/{opened}/{LENDER}")  # the real path may be too long
            for descriptor in socket.recv_fds(lender, 1, 1)[1]:
                return socket.socket(fileno=descriptor)
            raise ConnectionResetError
    finally:
        os.close(opened)
