"""A private file of the Secret values that are to stay hidden: one a line, in base64."""

import base64
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

FILE = "secrets"  # in an environment's folder


def load(file: Path) -> set[bytes]:
    values = set()
    for line in file.read_bytes().split() if file.exists() else ():
        with suppress(ValueError):  # a write that was cut short
            values.add(base64.b64decode(line))
    return values


def add(file: Path, values: Iterable[bytes]) -> None:
    if (given := set(values)) and (new := given - load(file)):
        with open(file, "ab", opener=lambda name, how: os.open(name, how, 0o600)) as opened:
            opened.write(b"".join(b"\n" + base64.b64encode(value) for value in new))
