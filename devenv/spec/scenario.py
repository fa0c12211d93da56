"""The scenario file."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from devenv.host import folders
from devenv.spec import documents, patterns
from devenv.spec.blueprint import Blueprint, Overrides, Plan
from devenv.spec.documents import Document, Location
from devenv.spec.environment import Component
from devenv.spec.fields import (
    AnyCase,
    Data,
    Duration,
    Model,
    Names,
    OneOrMore,
    Regex,
    Sources,
    Text,
    matching,
)
from devenv.spec.problems import Problems, suggestion
from devenv.spec.variables import Variables

Verdict = Literal["passed", "failed", "reproduced", "fixed", "error", "skipped"]
LISTS = ("steps", "reproduced", "fixed")
ACTIONS = ("apply", "patch", "delete", "expect", "run", "install", "stop", "start", "restart")
# The actions that each other key of a step goes with.
GOES_WITH = {
    "count": {"expect"},
    "hold": {"expect"},
    "observed": {"expect"},
    "within": {"apply", "patch", "delete", "expect", "run"},
    "subresource": {"patch"},
    "type": {"patch"},
    "wait": {"delete"},
    "stdout": {"run"},
    "fails": {"apply", "patch", "delete", "run", "install", "start", "restart"},
    "may_fail": {"apply", "patch", "delete", "run", "install", "start", "restart"},
}

Label = Annotated[Text, matching(r"[A-Za-z0-9][\w.-]{0,62}", "letters, digits, `-`, `_` and `.`")]
Selection = Annotated[Data, AfterValidator(patterns.check_selection)]
Refusal = Annotated[Text, Field(min_length=1)]


class Step(Model):
    name: Text | None = None
    apply: Annotated[Sources, Field(min_length=1)] | None = None
    patch: Selection | None = None
    delete: Annotated[Selection, AfterValidator(patterns.check_only_selects)] | None = None
    expect: Annotated[Selection, AfterValidator(patterns.check_operators)] | None = None
    run: Annotated[Text, Field(min_length=1)] | None = None
    install: Component | None = None
    stop: str | None = None
    start: str | None = None
    restart: str | None = None
    count: Annotated[int, Field(ge=0)] | None = None
    within: Duration | None = None
    hold: Duration | None = Field(None, alias="for")
    observed: bool | None = None
    subresource: Literal["status", "scale"] | None = None
    type: Literal["strategic", "merge"] | None = None
    wait: bool | None = None
    stdout: Annotated[Regex, Field(min_length=1)] | None = None
    fails: Refusal | None = None
    may_fail: Refusal | None = None

    @property
    def action(self) -> str:
        return self.one_of(*ACTIONS)

    @property
    def is_check(self) -> bool:
        """Whether it can show that something is so."""
        return bool(self.expect or self.fails or (self.run and not self.may_fail) or self.stdout)

    @model_validator(mode="after")
    def _check(self) -> Self:
        action = self.action
        for name, actions in GOES_WITH.items():
            if getattr(self, name) is not None and action not in actions:
                key = type(self).model_fields[name].alias
                raise ValueError(f"`{key}` goes with {', '.join(sorted(actions))}, not {action}")
        if self.fails and self.may_fail:
            raise ValueError("give either fails or mayFail")
        return self


class Variant(Model):
    vars: dict[str, Any] = Field(default_factory=dict)
    profiles: Names = Field(default_factory=list)
    verdict: Annotated[Verdict, AnyCase] | None = None


def _path_or_body(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("give a path, or `cluster` and `components` written in place")
    return value


class Header(Model):
    """The file as far as it can be checked before the variables of its steps are known."""

    api_version: Literal["devenv/v1"]
    kind: Literal["Scenario"]
    name: Label
    description: Text = ""
    source: Text = ""
    environment: Annotated[
        Any, AfterValidator(_path_or_body), WithJsonSchema({"type": ["string", "object"]})
    ] = None
    requires: Annotated[list[Literal["containers"]], OneOrMore] = Field(default_factory=list)
    vars: dict[str, Any] = Field(default_factory=dict)
    variants: dict[Label, Variant | None] = Field(default_factory=dict)
    steps: Any = None
    reproduced: Any = None
    fixed: Any = None


class ScenarioFile(Header):
    steps: list[Step] = Field(default_factory=list)
    reproduced: list[Step] | None = None
    fixed: list[Step] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.reproduced is None) != (self.fixed is None):
            raise ValueError("give both reproduced and fixed, so that each verdict is seen")
        if self.reproduced is None or self.fixed is None:
            if not any(step.is_check for step in self.steps):
                raise ValueError("this scenario checks nothing; add `expect`, `run` or `fails`")
        elif not (self.reproduced and self.fixed) or not all(
            step.is_check for step in (*self.reproduced, *self.fixed)
        ):
            raise ValueError("reproduced and fixed each take checks: `expect`, `run` or `fails`")
        return self


@dataclass(frozen=True)
class Scenario:
    """A scenario's file, as one of its variants sees it."""

    file: Path
    document: Document
    header: Header
    variant_name: str | None
    overrides: Overrides
    environment_file: Path | None  # None where it is written in place

    @property
    def variant(self) -> Variant:
        return self.header.variants.get(self.variant_name or "") or Variant()

    @property
    def has_own_environment(self) -> bool:
        """False if -f has replaced it."""
        return self.environment_file == _environment_file(self.header, self.file.parent)

    def blueprint(self, cluster_name: str, port: Callable[[str], int]) -> Blueprint:
        """Its environment. --set wins over the variant, that over the scenario's own `vars`."""
        problems = Problems(self.document, self.file.parent)
        variables = Variables({"cluster": cluster_name, "python": sys.executable}, port)
        at = ("variants", self.variant_name or "", "vars")
        variables.declare(self.header.vars, self.overrides.variables, ("vars",), problems.add)
        variables.declare(self.variant.vars, self.overrides.variables, at, problems.add)
        problems.raise_any()
        profiles = (*self.overrides.profiles, *self.variant.profiles)
        overrides = replace(self.overrides, variables=variables.values, profiles=profiles)
        if self.environment_file:
            return Blueprint.read(self.environment_file, overrides)
        return Blueprint(self.file, self.document, overrides, ("environment",))

    def script(self, variables: Variables) -> ScenarioFile:
        """The file with its steps filled in from the variables of the environment's plan."""
        problems = Problems(self.document, self.file.parent)
        variables.known.update(self.header.vars)
        filled = dict(self.document.value)
        for name in LISTS:
            if isinstance(steps := filled.get(name), list):
                filled[name] = [
                    _fill_step(step, variables, (name, index), problems)
                    for index, step in enumerate(steps)
                ]
        return problems.validate(ScenarioFile, filled)

    @cached_property
    def preview(self) -> Plan:
        """Its environment before there is a cluster. Raises whatever is wrong with either file."""
        plan = self.blueprint("preview", lambda name: 1024).preview()
        self.script(plan.variables)
        return plan


def read(file: Path, overrides: Overrides, environment: Path | None = None) -> list[Scenario]:
    """One for each variant, checked. `environment` replaces the one that the file names."""
    document = documents.read_own(file)
    problems = Problems(document, file.parent)
    header = problems.validate(Header, document.value)
    chosen = environment or _environment_file(header, file.parent)
    if chosen and not chosen.is_file():
        problems.add(("environment",), f"there is no file {documents.shown(chosen)}")
    names: list[str | None] = [*header.variants] or [None]
    scenarios = [Scenario(file, document, header, name, overrides, chosen) for name in names]
    problems.raise_any()
    for scenario in scenarios:
        _check_variant(scenario, problems)
    problems.raise_any()
    return scenarios


def _environment_file(header: Header, folder: Path) -> Path | None:
    if isinstance(header.environment, dict):
        return None
    if header.environment:
        named: Path = (folder / header.environment).resolve()
        return named / folders.ENVIRONMENT_FILE if named.is_dir() else named
    return folders.nearest_environment(folder)


def _check_variant(scenario: Scenario, problems: Problems) -> None:
    """A misspelt variable or profile would make two variants the same, in silence."""
    plan, at = scenario.preview, ("variants", scenario.variant_name or "")
    profiles = {name for component in plan.declared for name in component.profiles}
    for name in set(scenario.variant.profiles) - profiles:
        problems.add((*at, "profiles"), f"no component has {name!r}; {suggestion(name, profiles)}")
    known = plan.variables.known
    for name in scenario.variant.vars.keys() - known:
        problems.add((*at, "vars", name), f"nothing uses it; {suggestion(name, known)}")


def _fill_step(step: Any, variables: Variables, at: Location, problems: Problems) -> Any:
    """A command is left as it is: it reads variables from its environment."""
    if not isinstance(step, dict) or not isinstance(command := step.get("run"), str):
        return variables.fill(step, at, problems.add)
    mentioned = set(re.findall(r"\w+", command))
    variables.known.update(name for name in variables.values if shell_name(name) in mentioned)
    return variables.fill(step | {"run": None}, at, problems.add) | {"run": command}


def shell_name(variable: str) -> str:
    """`port.health` is `$port_health`."""
    return re.sub(r"\W", "_", variable)
