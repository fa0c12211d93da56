"""The little that the proxy reads and writes of the API's encodings: JSON and protobuf.

Field numbers are those of generated.proto in k8s.io/apimachinery, under pkg/runtime and
pkg/apis/meta/v1.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from devenv.kube.objects import Obj, dig
from devenv.kube.redaction import values_of

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"  # and then a runtime.Unknown: 1 is the type, and 2 the object
REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


def status(code: int, message: str) -> Obj:
    header = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return header | {"message": message, "reason": REASONS[code], "code": code}


def identity(body: bytes) -> tuple[str, str]:
    """An object's name and resourceVersion, or empty strings for any other body."""
    if not body.startswith(MAGIC):
        metadata = dig(_parse(body), "metadata")
        return _text(dig(metadata, "name")), _text(dig(metadata, "resourceVersion"))
    if _field(body[4:], 1, 2) == b"Status":
        return "", ""
    metadata = _field(body[4:], 2, 1)
    return _text(_field(metadata, 1)), _text(_field(metadata, 6))


def is_being_deleted(body: bytes) -> bool:
    if body.startswith(MAGIC):
        return bool(_field(body[4:], 2, 1, 9))
    return dig(_parse(body), "metadata", "deletionTimestamp") is not None


def message(body: bytes) -> str:
    """Of a Status."""
    return _text(_field(body[4:], 2, 3) if body.startswith(MAGIC) else dig(_parse(body), "message"))


def secret_values(body: bytes) -> list[bytes]:
    """Of a Secret, a list of them, a patch of one, or a watch's event about one."""
    if body.startswith(MAGIC):  # 2 is a list's items; a Secret's 2 is data, and 4 is stringData
        kind, inner = _field(body[4:], 1, 2), _field(body[4:], 2)
        secrets = {b"Secret": [inner], b"SecretList": [*_fields(inner, 2)]}.get(kind, [])
        return [_field(entry, 2) for each in secrets for n in (2, 4) for entry in _fields(each, n)]
    if (written := _parse(body)) is None:  # a server-side apply may be in YAML
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            written = yaml.load(body, _Unaliased)
    return [value for secret in _secrets(written) for value in values_of(secret)]


class _Unaliased(yaml.BaseLoader):
    """Each anchor's value is there once anyway, and aliases could multiply it without end."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            self.get_event()  # type: ignore[no-untyped-call]
            return yaml.ScalarNode("", "")
        return super().compose_node(parent, index)


def _secrets(written: object) -> Iterator[Obj]:
    if isinstance(written, list):  # a JSON patch, or items
        for each in written:
            yield from _secrets(each)
    elif not isinstance(written, dict):
        return
    elif "op" in written:
        part = str(written.get("path")).removeprefix("/").partition("/")[0]
        value = written.get("value")
        yield from _secrets({part: value} if part else value)
    else:
        yield from _secrets([written.get("items"), written.get("object"), written.get("rows")])
        yield {"kind": "Secret"} | {key: written.get(key) for key in ("data", "stringData")}


def event_in(frame: bytes) -> bytes:
    """In any framing: the event in JSON, or its object in protobuf."""
    return _field(frame[4:], 2, 1) if MAGIC in frame[:32] else frame[frame.find(b'{"') :]


def _parse(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _field(data: bytes, number: int, *inner: int) -> bytes:
    """A string or a message, by a path of field numbers. Empty if absent or malformed."""
    found = next(_fields(data, number), b"")
    return _field(found, *inner) if inner else found


def _fields(data: bytes, number: int) -> Iterator[bytes]:
    return (value for n, value in fields_in(data) if n == number and isinstance(value, bytes))


def fields_in(data: bytes) -> Iterator[tuple[int, bytes | int]]:
    """Each field of a message, with its number. The API has no field of a fixed width."""
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, at = _read_varint(data, at)
        yield tag >> 3, data[at : at + value] if tag & 7 == 2 else value
        if tag & 7 == 2:
            at += value


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = size = 0
    for size, byte in enumerate(data[at : at + 10], 1):
        value |= (byte & 0x7F) << 7 * (size - 1)
        if byte < 0x80:
            break
    return value, at + size


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def encode(fields: dict[int, bytes | str | int]) -> bytes:
    encoded = b""
    for number, value in fields.items():
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


class Framing(NamedTuple):
    """How the events of a watch lie in its stream."""

    # Where the frame that begins at an offset ends: past the data, if not all of it is there.
    end: Callable[[bytearray, int], int]
    # The last frames of a watch that ends with this Status.
    error: Callable[[Obj], bytes]

    def take(self, buffer: bytearray) -> list[bytes]:
        """Remove the whole frames from a buffer."""
        frames, at = [], 0
        while (end := self.end(buffer, at)) <= len(buffer):
            frames.append(bytes(buffer[at:end]))
            at = end
        del buffer[:at]
        return frames


def is_change(frame: bytes) -> bool:
    """Not a bookmark, an error or a ping. In every framing the event's type comes first."""
    return any(kind in frame[:32] for kind in (b"ADDED", b"MODIFIED", b"DELETED"))


def is_bookmark(frame: bytes) -> bool:
    return b"BOOKMARK" in frame[:32]


def revision_of(frame: bytes) -> int:
    """Of an event's object, or 0 if it does not tell."""
    event = event_in(frame)
    in_json = dig(_parse(event), "object", "metadata", "resourceVersion")
    version = identity(event)[1] if event.startswith(MAGIC) else _text(in_json)
    return int(version) if version.isascii() and version.isdigit() else 0


def _line_end(data: bytearray, at: int) -> int:
    return data.find(b"\n", at) + 1 or len(data) + 1


def _json_error(status: Obj) -> bytes:
    return json.dumps({"type": "ERROR", "object": status}, separators=(",", ":")).encode() + b"\n"


def _prefixed_end(data: bytearray, at: int) -> int:
    return at + 4 + int.from_bytes(data[at : at + 4])


def _protobuf_error(status: Obj) -> bytes:
    fields = {2: status["status"], 3: status["message"], 4: status["reason"], 6: status["code"]}
    obj = MAGIC + encode({1: encode({1: "v1", 2: "Status"}), 2: encode(fields)})
    event = encode({1: "ERROR", 2: encode({1: obj})})
    return len(event).to_bytes(4) + event


def _websocket_end(data: bytearray, at: int) -> int:
    """RFC 6455, section 5.2. A server masks nothing."""
    length = int.from_bytes(data[at + 1 : at + 2])
    extra = {126: 2, 127: 8}.get(length, 0)
    return at + 2 + extra + (int.from_bytes(data[at + 2 : at + 2 + extra]) if extra else length)


def _websocket_error(status: Obj) -> bytes:
    text = _json_error(status)
    length = bytes([len(text)]) if len(text) < 126 else b"\x7e" + len(text).to_bytes(2)
    return b"\x81" + length + text + b"\x88\x02" + (1000).to_bytes(2)  # and a normal close


LINES = Framing(_line_end, _json_error)
PREFIXED = Framing(_prefixed_end, _protobuf_error)
WEBSOCKET = Framing(_websocket_end, _websocket_error)  # as Java's fabric8 client watches
