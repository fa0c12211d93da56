"""From Python values to what the core takes, by way of the checks that files go through."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from devenv.environment import locating
from devenv.errors import BadInput
from devenv.spec import documents
from devenv.spec.blueprint import Blueprint, Overrides
from devenv.spec.documents import Document
from devenv.spec.problems import Problems, suggestion
from devenv.spec.steps import Step, parse_step
from devenv.spec.variables import Variables

StrPath = str | os.PathLike[str]
Data = Mapping[str, Any]
Definition = StrPath | Data | None  # an environment's file, what it would hold, or the nearest one
Duration = float | str  # seconds, or as in "1m30s"
HEADER = {"apiVersion": "devenv/v1", "kind": "Environment", "name": "temporary"}
SOURCE = "<python>"


class Options(TypedDict, total=False):
    """What changes in an environment's file, as the command line's options do."""

    provider: Literal["kind", "embedded", "existing"] | None
    context: str | None
    kubernetes_version: str | None
    helm_version: str | None
    profiles: Sequence[str]
    variables: Data


def overrides(options: Options) -> Overrides:
    for name in options.keys() - Options.__annotations__.keys():
        raise BadInput(f"unknown option {name!r}; {suggestion(name, Options.__annotations__)}")
    converted: dict[str, Any] = {
        "profiles": names(options.get("profiles", ())),
        "variables": _document(options.get("variables", {})).value,
    }
    return Overrides(**{**options, **converted})


def names(given: Sequence[str]) -> tuple[str, ...]:
    """A string is a sequence too, but nobody means its letters."""
    return (given,) if isinstance(given, str) else tuple(given)


def environment_file(file: StrPath | None) -> Path:
    return locating.environment_file(Path(file) if file else None)


def blueprint(definition: Definition, options: Options) -> Blueprint:
    if isinstance(definition, Mapping):
        document = _document({**HEADER, **definition})
        return Blueprint(Path.cwd() / SOURCE, document, overrides(options))
    return Blueprint.read(environment_file(definition), overrides(options))


def step(keys: Data, variables: Variables) -> Step:
    """The step that a scenario file in the working folder would get from these keys."""
    try:
        document = _document(keys)
        return parse_step(document.value, variables, Problems(document, Path.cwd()))
    except BadInput as error:
        raise BadInput(error.message.replace(f"{SOURCE}:1: ", ""), error.cure) from None


def _document(value: Data) -> Document:
    try:
        text = json.dumps(value, default=_plain, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{error}.", "Use dicts, lists, text, numbers and booleans.") from None
    return documents.parse_own(text.encode(), SOURCE)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
