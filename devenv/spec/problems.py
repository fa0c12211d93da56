"""Everything that is wrong with a file, told at once: file, line, cause and cure."""

import difflib
import typing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from devenv.errors import BadInput
from devenv.spec.documents import Document, Location

M = TypeVar("M", bound=BaseModel)
MAX_SHOWN = 50


class Problems:
    def __init__(self, document: Document, folder: Path) -> None:
        self._document = document
        self._folder = folder
        self._found: dict[Location, str] = {}

    def add(self, at: Location, problem: str) -> None:
        self._found.setdefault(at, problem)  # a second one is a consequence of the first

    def validate(self, model: type[M], value: Any, at: Location = ()) -> M:
        """The value as a model. Raises what is wrong with it, and all that was added before."""
        try:
            valid = model.model_validate(value, context={"folder": self._folder})
        except ValidationError as failure:
            for error in failure.errors():
                self.add((*at, *error["loc"]), _explain(error, model))
        self.raise_any()
        return valid

    def raise_any(self) -> None:
        places = {at: self._document.place(at) for at in self._found}
        ordered = sorted(places, key=lambda at: int(places[at].rpartition(":")[2]))
        lines = [f"{places[at]}: {_dotted(at)}{self._found[at]}" for at in ordered[:MAX_SHOWN]]
        if len(ordered) > MAX_SHOWN:
            lines.append(f"and {len(ordered) - MAX_SHOWN} more")
        if lines:
            raise BadInput("\n".join(lines))


def suggestion(word: str, known: typing.Iterable[str]) -> str:
    known = list(known)
    if near := difflib.get_close_matches(word, known, 1) or [k for k in known if k == word.lower()]:
        return f"did you mean {near[0]!r}?"
    return f"known: {', '.join(known)}" if known else "there are none"


def _dotted(at: Location) -> str:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in at)
    return f"{path.lstrip('.')}: " if path else ""


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    match error["type"]:
        case "extra_forbidden":
            *parents, key = error["loc"]
            return f"unknown key; {suggestion(str(key), _keys_at(model, parents))}"
        case "missing":
            return "this key is required; add it"
        case "model_type" | "dict_type":
            return "expected keys and values here"
        case "list_type":
            return "expected a list here; write [a, b], or one `- item` a line"
        case _:
            return error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")


def _keys_at(model: type[BaseModel], location: list[Any]) -> list[str]:
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    for index, key in enumerate(location):
        if inner := _model_in(fields.get(key)):
            return _keys_at(inner, location[index + 1 :])
    return list(fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if typing.get_origin(annotation) is None:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        return annotation if is_model else None
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
