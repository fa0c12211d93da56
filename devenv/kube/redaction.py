"""Keeping Secret values, tokens and keys out of whatever is printed or saved.

A value is sought as it is written, and by its letters and digits alone. The second search sees
through every way of escaping, quoting, folding and wrapping it.
"""

import base64
import json
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from devenv.errors import DevenvError
from devenv.events import Event
from devenv.kube.objects import Obj, without

E = TypeVar("E", bound=Event)
Problem = TypeVar("Problem", bound=DevenvError)
Span = tuple[int, int]

HIDDEN = "(hidden)"
# Hiding less than this wherever it occurs would garble the text, and protect nothing.
SHORTEST, SHORTEST_LETTERS = 4, 8
COMMON = {b"true", b"false", b"null", b"default"}
PIECE = 48  # a longer value is sought in pieces, so a part of it is found too
LONGEST_DUMP = 2**14  # of a value that is also sought as hex, and as Go prints bytes

# Gzip in base64, once or twice. Releases are large and many, so they are known by their look.
HELM_RELEASE = re.compile(r"(?:H4sI|SDRzS)[\w+/]{100,}=*")
CREDENTIALS = [
    HELM_RELEASE,
    re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"),
    re.compile(r"LS0tLS1CRUdJTi[\w+/]{40,}=*"),  # PEM in base64, as in a kubeconfig
    re.compile(r"Bearer ([\w.~+/-]{8,}=*)"),
]
JSON_IN_BASE64 = re.compile(r"eyJ[\w.-]{8,}")
CUT = re.compile(r"…|\.\.\.")
ESCAPE = re.compile(
    r"%(?:25)*[0-9A-Fa-f]{2}|\\(?:u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|[nrt])|&#?\w{2,6};"
)
LETTERS_OR_ESCAPE = re.compile(f"{ESCAPE.pattern}|([0-9A-Za-z]+)")
NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())
GO_ESCAPES = {ord(sign): f"\\u{ord(sign):04x}" for sign in "&<>"}
# Within a value that is a file, such as a registry login or a connection string.
EMBEDDED = re.compile(
    r"""(?:password|passwd|pwd|secret|token|auth|[a-z_-]key)["']? {0,9}[:=] {0,9}"""
    r"""(?:"([^"\n]{1,999})"|'([^'\n]{1,999})'|([^\s"',;&{}]+))"""
    r"""|://[^/\s:]*:([^/\s]+)@""",
    re.IGNORECASE,
)
# Public, and a bundle has thousands of lines.
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


class Remembered:
    """An environment's private file of the values that stay hidden: one a line, in base64.

    Commands, the proxy and stand-ins' agents all append to it. Each reads only what is new.
    """

    FILE = "secrets"

    def __init__(self, folder: Path) -> None:
        self._file = folder / self.FILE
        self._known: set[bytes] = set()
        self._stamp = (0, 0)
        self._offset, self._last_line = 0, b""  # which may have been half written

    def news(self) -> set[bytes]:
        """What has been added since the last call."""
        try:
            now = self._file.stat()
            if self._stamp == (now.st_size, now.st_mtime_ns):
                return set()
            with self._file.open("rb") as opened:
                opened.seek(self._offset)
                if not (lines := opened.read()).startswith(self._last_line):  # it was replaced
                    self._known, self._offset = set(), opened.seek(0)
                    lines = opened.read()
            self._stamp = now.st_size, now.st_mtime_ns
        except FileNotFoundError:
            self._known, self._offset, lines = set(), 0, b""
        start = max(0, lines.rfind(b"\n"))
        self._offset, self._last_line = self._offset + start, lines[start:]
        values = set()
        for line in lines.split():
            with suppress(ValueError):
                values.add(base64.b64decode(line))
        self._known |= values
        return values

    def add(self, values: Iterable[bytes]) -> None:
        if given := {value for value in values if value and not _is_release(value)}:
            self.news()
            if new := given - self._known:
                with open(self._file, "ab", opener=partial(os.open, mode=0o600)) as opened:
                    opened.write(b"".join(b"\n" + base64.b64encode(value) for value in new))


class Redactor:
    """Its time grows with the text, and hardly with the number of Secrets."""

    def __init__(self, objects: Iterable[Obj] = ()) -> None:
        self._values: set[bytes] = set()
        self._unindexed: list[bytes] = []
        self._followed: Remembered | None = None
        self._as_written = _Index(SHORTEST)
        self._as_letters = _Index(SHORTEST_LETTERS)
        for obj in objects:
            self.learn(obj)

    def follow(self, folder: Path) -> None:
        """Hide what the environment there remembers, now or later."""
        self._followed = Remembered(folder)
        self.add(self._followed.news())

    def learn(self, obj: Obj) -> None:
        """Hide its values from now on, if it is a Secret."""
        self.add(values_of(obj))

    def add(self, values: Iterable[bytes]) -> None:
        self._unindexed += (new := set(values) - self._values)
        self._values |= new

    def text(self, text: str, mark: Callable[[str], str] = lambda found: HIDDEN) -> str:
        return _marked(text, _joined(self._spans(text)), mark)

    def stream(self, chunks: Iterable[str]) -> Iterator[str]:
        """For a text that is too long to hold."""
        rest = ""
        for chunk in chunks:
            spans = _joined(self._spans(text := rest + chunk))
            cut = max(0, len(text) - LONGEST_DUMP)
            cut = next((start or end for start, end in spans if start < cut < end), cut)
            yield _marked(text[:cut], [span for span in spans if span[1] <= cut])
            rest = text[cut:]
        yield self.text(rest)

    def value(self, value: Any, mark: Callable[[str], str] = lambda found: HIDDEN) -> Any:
        """Any JSON value, with every text in it redacted."""
        if isinstance(value, dict):
            return {key: self.value(item, mark) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, mark) for item in value]
        return self.text(value, mark) if isinstance(value, str) else value

    def error(self, error: Problem) -> Problem:
        """The same error, changed in place. Its causes go, since a traceback would quote them."""
        error.message, error.cure = self.text(error.message), self.text(error.cure)
        error.args, error.__cause__, error.__suppress_context__ = (error.message,), None, True
        return error

    def event(self, event: E) -> E:
        free_text = {field.name for field in fields(event)} & {"activity", "message", "detail"}
        return replace(event, **{name: self.text(getattr(event, name)) for name in free_text})

    def _spans(self, text: str) -> Iterator[Span]:
        if len(text) < SHORTEST:  # as an event's empty detail, which is not worth an index
            return
        yield from _credentials(text)
        self.add(self._followed.news() if self._followed else ())
        while self._unindexed:
            self._index(self._unindexed.pop())
        if self._values:
            yield from self._as_written.find(text)
            yield from self._as_written.find_cut(text)
            yield from _in_full_text(text, _joined(self._as_letters.find(_letters(text))))

    def _index(self, value: bytes) -> None:
        for form in _forms(value):
            self._as_written.add(form)
            self._as_letters.add(_letters(form))


def _marked(text: str, spans: list[Span], mark: Callable[[str], str] = lambda found: HIDDEN) -> str:
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], mark(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def values_of(obj: Obj) -> Iterator[bytes]:
    """Of a Secret as it is stored, or as it was written: under a misspelt key too."""
    is_built_in = "/" not in str(obj.get("apiVersion"))  # others have kinds of that name
    if is_built_in and str(obj.get("kind")).lower() == "secret":
        for key, part in without(obj, "apiVersion", "kind", "metadata", "type").items():
            for text in _texts(part):
                raw = text.encode(errors="replace")
                with suppress(ValueError):
                    raw = base64.b64decode(raw, validate=True) if key.lower() == "data" else raw
                yield raw


def _texts(part: Any) -> Iterator[str]:
    if isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _texts(inner)
    elif part is not None and not isinstance(part, bool):
        yield str(part)


def _forms(value: bytes) -> set[str]:
    """A quotation may hold just one line of a value, or just the password in it."""
    if _is_release(value):
        return set()
    lines: set[str] = set()
    with suppress(UnicodeDecodeError):
        lines.update(map(str.strip, CERTIFICATE.sub("", value.decode()).splitlines()))
    passwords = {"".join(groups) for line in lines for groups in EMBEDDED.findall(line)}
    texts = passwords | {line for line in lines if len(lines) == 1 or line[-1:] not in ":{["}
    encodable = {value, value.strip(), *(password.encode() for password in passwords)}
    return {
        *(form for text in texts if _is_telling(text.encode()) for form in _escaped(text)),
        *(form for raw in encodable if _is_telling(raw) for form in _encoded(raw)),
    }


def _is_release(value: bytes) -> bool:
    return bool(HELM_RELEASE.fullmatch(value[:200].decode(errors="replace")))


def _is_telling(value: bytes) -> bool:
    return len(value) >= SHORTEST and value.strip() not in COMMON


def _escaped(text: str) -> Iterator[str]:
    """For a value with too few letters to be found by them, and for the signs at its ends."""
    in_json = json.dumps(text, ensure_ascii=False)[1:-1]
    yield from (text, in_json, in_json.translate(GO_ESCAPES), json.dumps(text)[1:-1])
    if len(text) <= LONGEST_DUMP:
        yield from (quote(text, safe=""), quote(text), quote_plus(text))


def _encoded(value: bytes) -> Iterator[str]:
    for shift in range(3):  # in base64, a value's digits depend on how many bytes precede it
        digits = base64.b64encode(bytes(shift) + value).decode()
        yield digits[-(-shift * 8 // 6) : (shift + len(value)) * 8 // 6]
    yield base64.b64encode(value).decode()
    if len(value) <= LONGEST_DUMP:
        yield from (value.hex(), value.hex().upper())
        yield from (" ".join(map(str, value)), ", ".join(map(hex, value)))


def _credentials(text: str) -> Iterator[Span]:
    for pattern in CREDENTIALS:
        yield from (match.span(match.lastindex or 0) for match in pattern.finditer(text))
    for match in JSON_IN_BASE64.finditer(text):
        if match[0].count(".") >= 2 or text.startswith("…", match.end()):  # a JSON Web Token
            yield match.span()


def _letters(text: str) -> str:
    return ESCAPE.sub("", text).encode("ascii", "ignore").translate(None, NOT_LETTERS).decode()


def _in_full_text(text: str, spans: list[Span]) -> Iterator[Span]:
    """Where these spans of a text's letters lie in the text itself."""
    runs = [m.span() for m in LETTERS_OR_ESCAPE.finditer(text) if m[1]] if spans else []
    starts = [0, *accumulate(end - start for start, end in runs)]

    def place(letter: int) -> int:
        run = bisect_right(starts, letter) - 1
        return runs[run][0] + letter - starts[run]

    return ((place(start), place(end - 1) + 1) for start, end in spans)


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


class _Index:
    """Finds any of many strings in one pass over a text."""

    FEW = 100  # up to here, one search for each is faster

    def __init__(self, shortest: int) -> None:
        self._shortest = shortest
        self._pieces: set[str] = set()
        self._ordered: list[str] = []
        self._is_sorted = True
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the pieces that begin so

    def add(self, form: str) -> None:
        starts = [*range(0, len(form) - PIECE, PIECE), max(0, len(form) - PIECE)]
        for piece in (form[start : start + PIECE] for start in starts):
            if len(piece) >= self._shortest and piece not in self._pieces:
                self._pieces.add(piece)
                self._ordered.append(piece)
                self._is_sorted = False
                if len(piece) not in (known := self._lengths.get(piece[: self._shortest], ())):
                    self._lengths[piece[: self._shortest]] = (*known, len(piece))

    def find(self, text: str) -> Iterator[Span]:
        if len(self._pieces) <= self.FEW:
            for piece in self._pieces:
                at = -1
                while (at := text.find(piece, at + 1)) >= 0:
                    yield at, at + len(piece)
            return
        width, lengths = self._shortest, self._lengths
        for at in [at for at in range(len(text)) if text[at : at + width] in lengths]:
            for length in lengths[text[at : at + width]]:
                if (found := text[at : at + length]) in self._pieces:
                    yield at, at + len(found)

    def find_cut(self, text: str) -> Iterator[Span]:
        """A quotation that was shortened may end within a value."""
        for end in (cut.start() for cut in CUT.finditer(text)):
            for at in range(max(0, end - PIECE), end - self._shortest + 1):
                if text[at : at + self._shortest] in self._lengths and self._begins(text[at:end]):
                    yield at, end
                    break

    def _begins(self, start: str) -> bool:
        if not self._is_sorted:
            self._ordered.sort()
            self._is_sorted = True
        following = bisect_left(self._ordered, start)
        return any(piece.startswith(start) for piece in self._ordered[following : following + 1])
