"""YAML and JSON text to plain values, within limits.

Values are built straight from libyaml's events. That is faster than PyYAML's loader, whose
recursion in C also crashes on deep nesting, and it lets scalars mean what they do to kubectl.
"""

import base64
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from devenv.errors import BadInput
from devenv.spec import scalars

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 150
TOO_DEEP = f"values are nested past the limit of {MAX_DEPTH} levels"
# What the aliases of one file may add: the text that they repeat, plus NODE_BYTES for each value.
MAX_ALIASED_BYTES = 16 * 2**20
NODE_BYTES = 16

Location = tuple[str | int, ...]


@dataclass
class Document:
    source: str
    line: int
    value: Any
    lines: dict[Location, int] = field(default_factory=dict)  # kept for devenv's own files

    def place(self, location: Location = ()) -> str:
        """`file:line` of a value or, if it is absent, of the nearest value around it."""
        known = (location[:length] for length in range(len(location), 0, -1))
        return f"{self.source}:{next(filter(None, map(self.lines.get, known)), self.line)}"


def shown(path: Path) -> str:
    """A path as the user would type it."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return within_limit(file.read(MAX_BYTES + 1), shown(path))
    except OSError as error:
        raise BadInput(f"cannot read {shown(path)}: {error.strerror}") from error


def within_limit(data: bytes, source: str) -> bytes:
    if len(data) > MAX_BYTES:
        raise BadInput(f"{source} is larger than the limit of {MAX_BYTES >> 20} MiB.", "Split it.")
    return data


def unheard(warning: str) -> None:
    """For readers that only look at a file, and leave warnings to whoever installs it."""


def parse(data: bytes, source: str, warn: Callable[[str], None] = unheard) -> list[Document]:
    """The non-empty documents of a manifest. Of two equal keys the last wins, with a warning."""
    text = decode(data, source)
    if text.lstrip().startswith("{") and (documents := _json_documents(text, source)):
        return documents
    return _Builder(text, source, warn).documents()


def read_own(file: Path) -> Document:
    return parse_own(read_file(file), shown(file))


def parse_own(data: bytes, source: str) -> Document:
    """The one document of an environment or scenario file. See `scalars.Unquoted`."""
    repeats: list[str] = []
    documents = _Builder(decode(data, source), source, repeats.append, is_own=True).documents()
    if repeats:
        raise BadInput("\n".join(f"{repeat}; remove one" for repeat in repeats))
    if len(documents) > 1:
        raise BadInput(f"{documents[1].place()}: a second document begins here; give it a file")
    if not documents or not isinstance(documents[0].value, dict):
        raise BadInput(f"{source}:1: expected keys and values, beginning `apiVersion: devenv/v1`")
    return documents[0]


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{source}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def _json_documents(text: str, source: str) -> list[Document]:
    """As in kubectl, JSON objects may follow one another. Empty if the text is not JSON."""
    documents, line, start = [], 1, 0
    try:
        while (begin := text.find("{", start)) >= 0 and not text[start:begin].strip():
            value, end = json.JSONDecoder().raw_decode(text, begin)
            documents.append(Document(source, line + text.count("\n", start, begin), value))
            line, start = line + text.count("\n", start, end), end
            if _height(value) > MAX_DEPTH:
                return []  # the YAML reader refuses it, with the line
    except (ValueError, RecursionError):
        return []
    return [] if text[start:].strip() else documents


def _height(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return 1 + max((_height(item) for item in items if isinstance(item, dict | list)), default=0)


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


class _Builder:
    def __init__(
        self, text: str, source: str, on_repeat: Callable[[str], None], is_own: bool = False
    ) -> None:
        self._text = text
        self._next = yaml.CBaseLoader(text).get_event
        self._source = source
        self._on_repeat = on_repeat
        self._is_own = is_own
        self._anchors: dict[str, _Anchored] = {}
        self._lines: dict[Location, int] = {}
        self._size = self._aliased = self._deepest = 0

    def documents(self) -> list[Document]:
        try:
            return [document for document in self._documents() if document.value is not None]
        except yaml.MarkedYAMLError as error:
            raise BadInput(self._explain(error)) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            raise BadInput(f"{self._source}:{line}: {error.reason}; remove it") from None

    def _documents(self) -> Iterator[Document]:
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors, self._lines = {}, {}
                first = self._next()
                yield Document(self._source, _line(first), self._value(first, ()), self._lines)

    def _value(self, event: Any, at: Location) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, len(at))
        if event.anchor:
            return self._anchored(event, at)
        self._size += NODE_BYTES
        if kind is yaml.ScalarEvent:
            return self._scalar(event)
        self._reach(event, len(at) + 1)
        return self._mapping(at) if kind is yaml.MappingStartEvent else self._sequence(at)

    def _scalar(self, event: Any) -> Any:
        text, tag = event.value, (event.tag or "").rpartition(":")[2]
        self._size += len(text)
        try:
            if tag == "binary":
                return base64.b64decode(text).decode(errors="replace")
            if tag in ("int", "float", "bool", "null") or not (tag or event.style):
                return scalars.as_typed(text) if self._is_own else scalars.resolve(text)
        except ValueError as error:
            raise self._refusal(event, str(error)) from None
        return text

    def _sequence(self, at: Location) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            here = (*at, len(items))
            if self._is_own:
                self._lines[here] = _line(event)
            items.append(self._value(event, here))
        return items

    def _mapping(self, at: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        written = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, (*at, "?"))
            if key == "<<" and not getattr(event, "style", None):
                mapping |= self._merged(event, self._value(self._next(), (*at, key)))
                continue
            if key is None or isinstance(key, dict | list):
                cure = "quote a value that holds {...}; a Helm template belongs under `helm`"
                raise self._refusal(event, f"a key must be text: {cure}")
            key = key if isinstance(key, str) else scalars.as_key(key)
            if key in written:
                self._on_repeat(f"{self._source}:{_line(event)}: the key {key!r} appears twice")
            written.add(key)
            if self._is_own:
                self._lines[*at, key] = _line(event)
            mapping[key] = self._value(self._next(), (*at, key))
        return mapping

    def _merged(self, event: Any, value: Any) -> dict[str, Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._refusal(event, "`<<` takes a mapping or a list of mappings")
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def _anchored(self, event: Any, at: Location) -> Any:
        name, event.anchor = event.anchor, None
        size, deepest, self._deepest = self._size, self._deepest, len(at)
        value = self._value(event, at)
        self._anchors[name] = _Anchored(value, self._size - size, self._deepest - len(at))
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._refusal(event, "this alias has no anchor; quote a value that begins with *")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_BYTES:
            raise self._refusal(event, f"aliases expand past {MAX_ALIASED_BYTES >> 20} MiB")
        self._reach(event, depth + height)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._refusal(event, TOO_DEEP)

    def _refusal(self, event: Any, problem: str) -> BadInput:
        return BadInput(f"{self._source}:{_line(event)}: {problem}")

    def _explain(self, error: yaml.MarkedYAMLError) -> str:
        """Without the offending text, which may be a secret."""
        number = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has its own limit
            return f"{self._source}:{number + 1}: {TOO_DEEP}"
        # The parser often stumbles one line after the fault.
        line = "\n".join(self._text.splitlines()[max(number - 1, 0) : number + 1])
        if "\t" in line or "\N{NO-BREAK SPACE}" in line:
            cure = "use plain spaces, not tabs or no-break spaces"
        elif "```" in line:
            cure = "remove the ``` lines, which belong to Markdown"
        elif "${" in line:
            cure = 'inside {...} or [...], write "${name}" in quotes'
        else:
            cure = "check the indentation and quotes here and just above"
        return f"{self._source}:{number + 1}: not valid YAML: {error.problem}; {cure}"


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
