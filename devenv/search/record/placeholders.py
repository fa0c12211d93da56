"""What a recording must not spell out: Secrets' values, and all that is new in each run."""

import base64
import json
import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from devenv.kube.objects import Obj, dig, without
from devenv.kube.redaction import Redactor
from devenv.search import patterns, writing

WORD = re.compile(r"[a-z0-9][a-z0-9-]*")
NOW = "<the time now>"
# The server reads these, and would refuse a bare word.
LOGINS = {".dockerconfigjson": '{{"auths": {login}}}', ".dockercfg": "{login}"}


class Command(NamedTuple):
    """The text of a `run` step, before its variables are known."""

    words: list[Any]  # any that is not text is given as JSON
    stdin: Obj | None = None
    is_json: bool = False  # whether its input must be


class Secrets:
    """Equal values get the same placeholder, wherever they appear."""

    def __init__(self, redactor: Redactor, public: Iterable[str]) -> None:
        """`public` are the names that steps need, whichever Secret may hold them too."""
        self._redactor, self._public = redactor, "\n".join(public)
        self._given: dict[bytes, str] = {}

    def hidden(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.hidden(item) for item in value]
        if not isinstance(value, dict):
            return self._redactor.text(value, self._mark) if isinstance(value, str) else value
        if (value.get("apiVersion"), value.get("kind")) == ("v1", "Secret"):
            return self._secret(value)
        return {k: v if k in ("apiVersion", "kind") else self.hidden(v) for k, v in value.items()}

    def _secret(self, secret: Obj) -> Obj:
        texts, left = {}, {}
        for section in ("data", "stringData"):
            values = dig(secret, section, default={})
            for key, value in values.items() if isinstance(values, dict) else [("value", values)]:
                raw = str(value).encode(errors="replace")
                with suppress(ValueError):
                    raw = base64.b64decode(raw) if section == "data" else raw
                if value is None or isinstance(value, dict):  # a removal, or a check's operator
                    left[key] = value
                elif key in LOGINS and raw.lstrip().startswith(b"{"):
                    login = {"registry.example": {"username": "user", "password": self._for(raw)}}
                    texts[key] = LOGINS[key].format(login=json.dumps(login))
                else:
                    texts[key] = self._for(raw) if raw else ""
        rest = {
            key: value if key in ("apiVersion", "kind", "type") else self.hidden(value)
            for key, value in without(secret, "data", "stringData").items()
        }
        return rest | {key: part for key, part in (("data", left), ("stringData", texts)) if part}

    def _for(self, value: bytes) -> str:
        return self._given.setdefault(value, f"placeholder-{len(self._given) + 1}")

    def _mark(self, found: str) -> str:
        if found in self._public:
            return found
        with suppress(ValueError):
            if known := self._given.get(base64.b64decode(found, validate=True)):
                return base64.b64encode(known.encode()).decode()
        return self._for(found.encode(errors="replace"))


class Variables:
    """The cluster's name, and the names, UIDs and times that a replay has to capture anew."""

    def __init__(self, cluster: str, taken: Collection[str], span: tuple[float, float]) -> None:
        """`span` is when the recording began and ended."""
        self._names = {cluster: "cluster"}  # by the text that each stands for
        self._cluster, self._taken, self._span = cluster, {*taken, "cluster"}, span

    def __contains__(self, text: str) -> bool:
        return text in self._names

    def name(self, text: str, wish: str) -> str:
        if text not in self._names:
            names = (wish + f"_{n}" * (n > 1) for n in range(1, len(self._taken) + 2))
            self._names[text] = next(name for name in names if name not in self._taken)
            self._taken.add(self._names[text])
        return self._names[text]

    def with_now(self, step: Obj) -> Obj:
        """A time within the recording was read from a clock. Any other is what the person meant."""

        def marked(time: re.Match[str]) -> str:
            with suppress(ValueError):
                moment = datetime.fromisoformat(time[0]).timestamp()
                return NOW if self._span[0] - 2 <= moment <= self._span[1] + 2 else time[0]
            return time[0]

        def read(part: Any) -> Any:
            return writing.with_texts(part, lambda text: patterns.TIME.sub(marked, text))

        return {
            key: Command(*map(read, part)) if isinstance(part, Command) else read(part)
            for key, part in step.items()
        }

    def written(self, step: Obj) -> Obj:
        """The step as a scenario has it."""
        command = step.get("run")
        plain = step | {"run": ""} if command else step
        done: Obj = writing.with_texts(writing.escaped(plain), self._filled)
        if not isinstance(command, Command):
            return done | ({"run": command} if command else {})
        line = " ".join(map(self._quoted, command.words))
        if command.stdin is None:
            return done | {"run": line + "\n" * ("'" in line)}  # as a block, it needs no escapes
        text = writing.text(command.stdin)
        if self._filled(text) == text and not command.is_json:
            return done | {"run": f"{line} <<'END'\n{text}END\n"}
        text = json.dumps(command.stdin)  # where a variable cannot change a value's type
        return done | {"run": f"{line} <<END\n{self._expanded(text, '')}\nEND\n"}

    def _quoted(self, word: Any) -> str:
        text = word if isinstance(word, str) else json.dumps(word)
        is_fixed = self._filled(text) == text
        return shlex.quote(text) if is_fixed else '"' + self._expanded(text, '"') + '"'

    def _expanded(self, text: str, quote: str) -> str:
        """For a place where the shell expands variables, and so much else."""
        return self._filled(re.sub(rf"[\\$`{quote}]", r"\\\g<0>", text))

    def _filled(self, text: str) -> str:
        def reference(found: str) -> str:
            return f"${{{self._names[found]}}}" if found in self._names else found

        text = WORD.sub(lambda word: reference(word[0]), text)
        return text.replace(self._cluster, "${cluster}").replace(NOW, reference(NOW))
