"""Keeping Secret values, tokens and keys out of everything that a run shows or saves."""

import base64
import re
from typing import Any

from devenv.kube.objects import Obj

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
    def __init__(self) -> None:
        self._values: list[str] = []  # longest first, since one may hold another

    def learn(self, secret: Obj) -> None:
        found = set(self._values)
        for encoded in filter(None, (secret.get("data") or {}).values()):
            text = base64.b64decode(encoded).decode(errors="replace").strip()
            if text not in COMMON:
                found |= {encoded, text, *(line for line in text.splitlines() if len(line) >= 16)}
        self._values = sorted((v for v in found if len(v) >= SHORTEST), key=len, reverse=True)

    def text(self, text: str) -> str:
        text = CREDENTIALS.sub(HIDDEN, text)
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return text

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
