"""Keeping the values of Secrets out of errors, which the server, webhooks and Helm may quote."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress

from devenv.kube.objects import Obj, dig

SHORTEST = 4  # hiding a shorter value would garble the message, and so give the value away


def redacted(message: str, objects: Iterable[Obj]) -> str:
    values = {value for obj in objects if obj["kind"] == "Secret" for value in _spellings(obj)}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= SHORTEST:
            message = message.replace(value, "(hidden)")
    return message


def _spellings(secret: Obj) -> Iterator[str]:
    for text in map(str, filter(None, dig(secret, "stringData", default={}).values())):
        yield from (text, base64.b64encode(text.encode(errors="replace")).decode())
        yield from text.splitlines()  # a quotation escapes the line breaks
    for encoded in map(str, filter(None, dig(secret, "data", default={}).values())):
        yield encoded
        with suppress(ValueError):
            yield from base64.b64decode(encoded).decode().splitlines()
