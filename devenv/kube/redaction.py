"""Keeping Secret values, tokens and keys out of errors, stories and evidence."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from devenv.kube.objects import Obj, dig

HIDDEN = "(hidden)"
CREDENTIALS = re.compile(
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"  # a JSON Web Token
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|LS0tLS1CRUdJTi[\w+/]{40,}=*"  # PEM in base64, as in a kubeconfig
    r"|(?<=Bearer )[\w.~+/-]{8,}=*"
)
# Hiding these wherever they occur would garble the text, and protect nothing.
SHORTEST = 4
COMMON = {"true", "false", "default"}


class Redactor:
    def __init__(self, objects: Iterable[Obj] = ()) -> None:
        self._values: set[str] = set()
        for obj in objects:
            self.learn(obj)

    def learn(self, obj: Obj) -> None:
        """Hide its values from now on, if it is a Secret."""
        if obj["kind"] == "Secret":
            self._values |= {v for v in _spellings(obj) if len(v) >= SHORTEST} - COMMON

    def text(self, text: str) -> str:
        hidden: str = self.value(text)
        return hidden

    def value(self, value: Any) -> Any:
        """Any JSON value, with every text in it redacted."""
        whole = json.dumps(value, ensure_ascii=False)  # one search for each secret, not each text
        present = [v for v in self._values if json.dumps(v, ensure_ascii=False)[1:-1] in whole]
        return _hide(value, sorted(present, key=len, reverse=True))  # one may hold another


def _hide(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _hide(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, secrets) for item in value]
    if isinstance(value, str):
        value = CREDENTIALS.sub(HIDDEN, value)
        for secret in secrets:
            value = value.replace(secret, HIDDEN)
    return value


def _spellings(secret: Obj) -> Iterator[str]:
    """Of a Secret as it is written or as it is stored. A quotation may hold just one line."""
    for text in map(str, filter(None, dig(secret, "stringData", default={}).values())):
        yield base64.b64encode(text.encode(errors="replace")).decode()
        yield from map(str.strip, text.splitlines())
    for encoded in map(str, filter(None, dig(secret, "data", default={}).values())):
        yield encoded
        with suppress(ValueError):
            yield from map(str.strip, base64.b64decode(encoded).decode().splitlines())
