"""Making text from files, logs or the cluster fit to be shown."""

import re

CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """So that it cannot drive a terminal."""
    return CONTROLS.sub("", text)


def shortened(line: str, width: int = 400) -> str:
    """The redactor knows the mark, and so finds a secret that was cut short."""
    return line if len(line) <= width else f"{line[:width]}…"
