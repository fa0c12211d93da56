"""Text from files, logs or the cluster must not be able to drive a terminal."""

import re

CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    return CONTROLS.sub("", text)
