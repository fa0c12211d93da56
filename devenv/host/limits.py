"""The limits that this process, and all that it starts, run under."""

import resource
from contextlib import suppress

import psutil

OPEN_FILES = 10240  # the most that every macOS grants; it begins with 256


def allow_open_files() -> None:
    """A run holds a connection for each kind, and etcd 3.4 keeps the limit that it inherits."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # the system's own ceiling may be lower
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def has_room_for(files: int) -> bool:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return soft == resource.RLIM_INFINITY or files <= soft


def can_open(more: int) -> bool:
    return has_room_for(OPEN_FILES) or has_room_for(psutil.Process().num_fds() + more)
