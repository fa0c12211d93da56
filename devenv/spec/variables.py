"""Filling in `${name}`."""

import difflib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from devenv.errors import BadInput
from devenv.spec.documents import MAX_ALIASED_BYTES, Location, parse_own
from devenv.spec.scalars import Unquoted, as_typed, typed

REFERENCE = re.compile(r"\$(\$)?\{([^{}]*)\}")
POD_ARGS = "${pod.args}"  # reading a file leaves it in place: only the cluster knows the pod
Complain = Callable[[Location, str], None]


class Variables:
    """The values that a file may use."""

    def __init__(self, values: Mapping[str, Any], port: Callable[[str], int]) -> None:
        self.values = dict(values)
        self.known: set[str] = set()  # declared or used: what --set may name
        self._port = port
        self._filled_bytes = 0

    def declare(
        self, declared: Any, overrides: Mapping[str, Any], at: Location, complain: Complain
    ) -> None:
        """Take in a file's `vars`, of which each may use those above it."""
        self.values.update(overrides)
        for name, value in declared.items() if isinstance(declared, dict) else ():
            self.known.add(name)
            if name not in overrides:
                self.values[name] = self.fill(value, (*at, name), complain)

    def fill(self, value: Any, at: Location, complain: Complain) -> Any:
        if isinstance(value, dict):
            filled = {key: self.fill(item, (*at, key), complain) for key, item in value.items()}
            return {
                as_text(self.fill(key, (*at, key), complain)) if "${" in key else key: item
                for key, item in filled.items()
            }
        if isinstance(value, list):
            return [self.fill(item, (*at, index), complain) for index, item in enumerate(value)]
        if not isinstance(value, str) or "${" not in value:
            return value

        def look_up(match: re.Match[str]) -> Any:
            is_escaped, name = match.groups()
            if is_escaped:
                return match[0][1:]
            if name.startswith("port."):
                self.values[name] = Unquoted(self._port(name.removeprefix("port.")))
            if name not in self.values:
                complain(at, self._undefined(name))
                return match[0]
            self.known.add(name)
            if self._filled_bytes <= MAX_ALIASED_BYTES:
                self._filled_bytes += len(as_text(self.values[name]))
            if self._filled_bytes > MAX_ALIASED_BYTES:
                complain(at, f"variables expand past {MAX_ALIASED_BYTES >> 20} MiB; use fewer")
                return match[0]
            return self.values[name]

        if whole := REFERENCE.fullmatch(value):
            return look_up(whole)
        return REFERENCE.sub(lambda match: as_text(look_up(match)), value)

    def _undefined(self, name: str) -> str:
        if near := difflib.get_close_matches(name, self.values, 1):
            return f"the variable {name!r} is not defined; did you mean {near[0]!r}?"
        return (
            f"the variable {name!r} is not defined; add it to `vars`, pass --set {name}=VALUE,"
            f" or write $${{{name}}} to keep the text"
        )


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, str) else json.dumps(typed(value))


def fill_images(value: Any, images: Mapping[str, str]) -> Any:
    """Fill in `${image.NAME}`, which reading a file leaves in place: no image is built yet."""
    text = json.dumps(value)
    for name, reference in images.items():
        text = text.replace(f"${{image.{name}}}", reference)
    return json.loads(text)


def parse_assignment(text: str) -> tuple[str, Any]:
    """`--set NAME=VALUE`. The value has the type that it would have unquoted in a file."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise BadInput(f"--set {text}: write it as NAME=VALUE")
    if value.startswith(("[", "{", '"', "'")):
        return name, parse_own(f"value: {value}".encode(), f"--set {name}").value["value"]
    with suppress(ValueError):
        return name, as_typed(value) if value else ""
    return name, value
