"""Keeping Secret values, tokens and keys out of errors, stories and evidence."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from devenv.kube.client import Client
from devenv.kube.objects import Obj, dig
from devenv.kube.resources import SECRETS

HIDDEN = "(hidden)"
CREDENTIALS = re.compile(
    r"eyJ[\w-]{8,}(?:\.[\w-]{8,}\.[\w-]{8,}|[\w.-]*(?=…))"  # a JSON Web Token, or its start
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|LS0tLS1CRUdJTi[\w+/]{40,}=*"  # PEM in base64, as in a kubeconfig
    r"|(?<=Bearer )[\w.~+/-]{8,}=*"
)
# Hiding these wherever they occur would garble the text, and protect nothing.
SHORTEST = 4
CUT, LONGEST_QUOTATION = "…", 300
GO_ESCAPES = {ord(sign): f"\\u{ord(sign):04x}" for sign in "&<>"}
# Within a value that is a file, such as a registry login or a connection string.
EMBEDDED = re.compile(
    r"""(?:password|passwd|secret|token|auth)["']? *[:=] *["']?([^\s"',{}]+)|://[^/\s:]*:([^/\s]+)@""",
    re.IGNORECASE,
)
# Public, and a bundle has thousands of lines.
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
COMMON = {"true", "false", "null", "default"}


class Redactor:
    def __init__(self, objects: Iterable[Obj] = ()) -> None:
        self._values: set[str] = set()
        for obj in objects:
            self.learn(obj)

    def learn(self, obj: Obj) -> None:
        """Hide its values from now on, if it is a Secret."""
        if obj["kind"] == "Secret":
            texts = {text for text in _texts(obj) if len(text) >= SHORTEST} - COMMON
            self._values.update(spelling for text in texts for spelling in _spellings(text))

    async def learn_all(self, client: Client) -> None:
        for secret in await client.items(SECRETS, none_if=403):
            self.learn(secret)

    def text(self, text: str) -> str:
        hidden: str = self.value(text)
        return hidden

    def value(self, value: Any) -> Any:
        """Any JSON value, with every text in it redacted."""
        whole = json.dumps(value, ensure_ascii=False)  # one search for each secret, not each text
        present = [v for v in self._values if _in_json(v) in whole]
        return self._hide(value, sorted(present, key=len, reverse=True))  # one may hold another

    def _hide(self, value: Any, present: list[str]) -> Any:
        if isinstance(value, dict):
            return {key: self._hide(item, present) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hide(item, present) for item in value]
        if isinstance(value, str):
            value = CREDENTIALS.sub(HIDDEN, value)
            for secret in present:
                value = value.replace(secret, HIDDEN)
            *cut_short, rest = value.split(CUT)
            value = CUT.join([*(_hide_at_end(part, self._values) for part in cut_short), rest])
        return value


def _hide_at_end(text: str, all_secrets: set[str]) -> str:
    """A quotation that was shortened may end within a secret."""
    secrets = [each for each in all_secrets if each[:SHORTEST] in text[-LONGEST_QUOTATION:]]
    for start in range(max(0, len(text) - LONGEST_QUOTATION), len(text) - SHORTEST + 1):
        if any(secret.startswith(text[start:]) for secret in secrets):
            return text[:start] + HIDDEN
    return text


def _texts(secret: Obj) -> Iterator[str]:
    """Of a Secret as it is written or as it is stored. A quotation may hold just one line."""
    plain = [*map(str, filter(None, dig(secret, "stringData", default={}).values()))]
    yield from (base64.b64encode(text.encode(errors="replace")).decode() for text in plain)
    for encoded in map(str, filter(None, dig(secret, "data", default={}).values())):
        yield encoded
        with suppress(ValueError):
            plain.append(base64.b64decode(encoded).decode())
    for text in plain:
        yield from map(str.strip, CERTIFICATE.sub("", text).splitlines())
        yield from map("".join, EMBEDDED.findall(text))


def _spellings(text: str) -> set[str]:
    """As it is, in JSON as Python and Go write it, and in a URL."""
    in_url = quote(text, safe="", errors="replace")
    return {
        text,
        _in_json(text),
        _in_json(text).translate(GO_ESCAPES),
        json.dumps(text)[1:-1],
        in_url,
    }


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
