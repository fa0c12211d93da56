"""The building blocks of both file formats."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from devenv.host.workspace import NAME_PATTERN, NAME_RULE
from devenv.spec.scalars import typed

UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
DURATION_PART = r"(\d+(?:\.\d*)?|\.\d+) ?(ms|h|m|s)"
MAX_WAIT_SECONDS = 3600
LABEL = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
    _folder: Path = PrivateAttr()

    @property
    def folder(self) -> Path:
        """The folder of the file that this was written in."""
        return self._folder

    def model_post_init(self, context: Any) -> None:
        self._folder = context["folder"] if context else Path.cwd()

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, value: Any) -> Any:
        """`components:` with every entry commented out means no components."""
        if not isinstance(value, dict):
            return value
        known = {field.alias for field in cls.model_fields.values()}
        return {key: item for key, item in value.items() if item is not None or key not in known}

    def one_of(self, *names: str) -> str:
        """Which one of these fields is set. Raises ValueError unless exactly one is."""
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) != 1:
            found = " and ".join(map(to_camel, given)) or "none"
            raise ValueError(f"give exactly one of {', '.join(map(to_camel, names))}, not {found}")
        return given[0]

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} will not do; use {rule}")
        return text

    return AfterValidator(check)


def seconds(value: Any) -> float:
    """A duration as Go writes it (`1m30s`), or a number of seconds."""
    text = str(value).strip()
    if re.fullmatch(r"\d+(\.\d*)?|\.\d+", text):
        return float(text)
    if not re.fullmatch(f"(?:{DURATION_PART} ?)+", text):
        raise ValueError(f"{text!r} is not a duration; write it as 500ms, 30s or 1m30s")
    return sum(float(n) * UNIT_SECONDS[unit] for n, unit in re.findall(DURATION_PART, text))


def _bounded(duration: float) -> float:
    if not 0 < duration <= MAX_WAIT_SECONDS:
        raise ValueError("a time must be above zero and at most 1h")
    return duration


def _regular_expression(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    return (folder / path.expanduser()).resolve()


def _source(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("give a path, or an object written in place")
    return typed(value) if isinstance(value, dict) else str(value)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _loosely(word: Any) -> Any:
    """`BestEffort`, `best_effort` and `best-effort` are one word."""
    if not isinstance(word, str):
        return word
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_ ]", "-", word.strip()).lower()


OneOrMore = BeforeValidator(_listed)
AnyCase = BeforeValidator(_loosely)
_DURATION_SCHEMA = WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "1m30s"]})

Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
Name = Annotated[str, matching(NAME_PATTERN, NAME_RULE)]
Names = Annotated[list[str], OneOrMore]
Labels = dict[
    Annotated[str, matching(rf"([a-z0-9.-]+/)?{LABEL}", "a label's key, such as example.io/pool")],
    Annotated[Text, matching(f"({LABEL})?", "at most 63 letters, digits, `-`, `_` and `.`")],
]
Version = Annotated[
    Text,
    matching(r"[vV]?\d+(\.\d+){0,2}", "a version such as 1.34 or 4.2.0"),
    AfterValidator(lambda version: version.lstrip("vV")),
]
Duration = Annotated[float, BeforeValidator(seconds), AfterValidator(_bounded), _DURATION_SCHEMA]
Timeout = Annotated[Duration, AfterValidator(math.ceil)]
Regex = Annotated[str, AfterValidator(_regular_expression)]
LocalPath = Annotated[Path, AfterValidator(_beside_file)]
Data = Annotated[dict[str, Any], BeforeValidator(typed)]
Source = Annotated[Any, AfterValidator(_source), WithJsonSchema({"type": ["string", "object"]})]
Sources = Annotated[list[Source], OneOrMore]
