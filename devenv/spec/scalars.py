"""What an unquoted YAML scalar means to kubectl (go-yaml v2, then conversion to JSON)."""

import math
import re
from typing import Any

_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(
    r"([-+]?)(?:(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]*)|(0[0-7]*))"
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# After a leading dot Go's own syntax applies, which allows "_" between digits alone.
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")


class Unquoted(str):
    """A number or boolean in one of devenv's own files, still as it was typed.

    A field that wants text gets the text, so `kubernetesVersion: 1.30` does not become 1.3.
    """


def resolve(text: str) -> Any:
    """Raises ValueError for infinities and NaN, which JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a number that JSON can hold; quote it")
    if text[0] == "." and not _FRACTION.fullmatch(text):
        return text
    digits = re.sub("^0b([-+])", r"\g<1>0b", text.replace("_", ""))  # go-yaml allows a sign there
    if len(digits) < 100 and (match := _INTEGER.fullmatch(digits)):
        sign, prefixed, octal = match.groups()
        integer = int(sign + prefixed, 0) if prefixed else int(sign + octal, 8)
        if -(2**63) <= integer < (2**63 if sign else 2**64):
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def as_key(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_typed(text: str) -> str | None:
    """An unquoted scalar of devenv's own files."""
    value = resolve(text)
    return value if value is None or isinstance(value, str) else Unquoted(text)


def typed(value: Any) -> Any:
    """Part of one of devenv's own files as kubectl would read it, for sending onward."""
    if isinstance(value, dict):
        return {as_key(typed(key)): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return resolve(value) if isinstance(value, Unquoted) else value
