"""Reading the built-in kinds in protobuf, as `kubectl create` and Go's clients send them.

A server publishes no field numbers, and does not repeat what it refuses. So `protobuf.txt` has a
line for each message of the stable APIs, with `NUMBER:KEY:TYPE` for each field. After the type,
`[]` is a list, `{}` a map, and `!` a field whose zero is a value. A field with no key is inline.
Kubernetes never gives a number a new meaning, so the table can only ever lack a field.
"""

import base64
import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from devenv.kube.objects import Obj
from devenv.kube.proxy import wire

TABLE = Path(__file__).with_suffix(".txt")
FIELD = re.compile(r"(\d+):([^:]*):([\w.]+)(\S*)")


def decode(body: bytes) -> Obj | None:
    """The object as it would read in JSON. None if it is malformed, or the table lacks a part."""
    try:
        envelope = _by_number(body.removeprefix(wire.MAGIC))
        api_version, kind = (_by_number(envelope[1])[number].decode() for number in (1, 2))
        package = "meta.v1" if kind == "DeleteOptions" else package_of(api_version)
        content = _value(f"{package}.{kind}", envelope.get(2, b""))
        return {"apiVersion": api_version, "kind": kind, **content}
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError):
        return None


def package_of(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    return f"{group.partition('.')[0] or 'core'}.{version}"


def _value(type_: str, raw: Any) -> Any:
    package, _, name = type_.rpartition(".")
    if name in LEAVES:
        return LEAVES[name](raw)
    message: Obj = {}
    known = _messages()[type_]
    for number, part in wire.fields_in(raw):
        if number not in known and not part:
            continue
        key, inner, shape = known[number]
        inner = inner if "." in inner else f"{package}.{inner}"
        if shape == "[]":
            message.setdefault(key, []).append(_value(inner, part))
        elif shape == "{}":
            entry = _by_number(part)
            message.setdefault(key, {})[entry[1].decode()] = _value(inner, entry.get(2, b""))
        elif (value := _value(inner, part)) or (shape == "!" and value is not None):
            message |= {key: value} if key else value
    return message


@cache
def _messages() -> dict[str, dict[int, tuple[str, str, str]]]:
    return {
        line.split()[0]: {int(n): (key, t, shape) for n, key, t, shape in FIELD.findall(line)}
        for line in TABLE.read_text().splitlines()
    }


def _by_number(raw: Any) -> dict[int, Any]:
    return dict(wire.fields_in(raw))


def _signed(raw: int) -> int:
    return raw - 2**64 if raw >= 2**63 else raw


def _time(raw: bytes, form: str = "%Y-%m-%dT%H:%M:%SZ") -> str | None:
    seconds, nanos = (_signed(_by_number(raw).get(number, 0)) for number in (1, 2))
    moment = datetime.fromtimestamp(seconds, UTC).replace(microsecond=nanos // 1000)
    return moment.strftime(form) if raw else None


def _number_or_text(raw: bytes) -> int | str:
    parts = _by_number(raw)
    return parts.get(3, b"").decode() if parts.get(1) else _signed(parts.get(2, 0))


def _json(raw: bytes) -> Any:
    return json.loads(_by_number(raw).get(1) or "null")


# The types that JSON has as something other than a map of their fields.
LEAVES: dict[str, Callable[[Any], Any]] = {
    "text": lambda raw: raw.decode(errors="replace"),
    "bytes": lambda raw: base64.b64encode(raw).decode(),
    "number": _signed,
    "bool": bool,
    "Time": _time,
    "MicroTime": lambda raw: _time(raw, "%Y-%m-%dT%H:%M:%S.%fZ"),
    "Quantity": lambda raw: _by_number(raw).get(1, b"0").decode(),
    "IntOrString": _number_or_text,
    "ExtraValue": lambda raw: [LEAVES["text"](item) for _, item in wire.fields_in(raw)],
    "FieldsV1": _json,
    "RawExtension": _json,
}
