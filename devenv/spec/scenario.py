"""The scenario file."""

import sys
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from devenv.errors import BadInput
from devenv.host import folders
from devenv.spec import documents
from devenv.spec.blueprint import Blueprint, Overrides, Plan
from devenv.spec.documents import Document
from devenv.spec.fields import (
    AnyCase,
    LocalPath,
    Model,
    Names,
    OneOrMore,
    Text,
    matching,
)
from devenv.spec.problems import MAX_SHOWN, Problems, suggestion
from devenv.spec.steps import (
    NEEDS_CONTAINERS,
    NEEDS_SIMULATION,
    AnyStep,
    Capabilities,
    Scope,
    Step,
    parse_step,
)
from devenv.spec.variables import Variables

Verdict = Literal["passed", "failed", "reproduced", "fixed", "error", "skipped"]
LISTS = ("steps", "reproduced", "fixed")

Label = Annotated[Text, matching(r"[A-Za-z0-9][\w.-]{0,62}", "letters, digits, `-`, `_` and `.`")]


class Variant(Model):
    vars: dict[str, Any] = Field(default_factory=dict)
    profiles: Names = Field(default_factory=list)
    verdict: Annotated[Verdict, AnyCase] | None = None


Disturbance = Literal["crash", "refuse", "lose-reply", "hold", "skip", "stale", "edit"]
Trouble = Literal["exit", "busy", "stuck", "check", "missing", "extra", "remade", "differs"]


class Accepted(Model):
    """What `explore` may see by design. A key that is left out stands for any."""

    reason: Annotated[Text, matching(r"(?s).*\S.*", "a few words on why it is by design")]
    after: Annotated[list[Disturbance], OneOrMore] = Field(default_factory=list)
    symptom: Annotated[list[Trouble], OneOrMore] = Field(default_factory=list)
    kind: Text | None = Field(None, description="Of the object.")
    name: Text | None = Field(None, description="Of the object, process or check; `*` is any text.")
    field: Text | None = Field(None, description="The field that differs, or one around it.")
    edit: Text | None = Field(None, description="The field that was edited, or one around it.")

    @model_validator(mode="after")
    def _check_narrow(self) -> Self:
        if self.model_fields_set == {"reason"}:
            raise ValueError("this would accept everything; give kind, name, field or edit")
        return self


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
    working_dir: LocalPath = Field(Path(), validate_default=True, description="Of `run` steps.")
    requires: Annotated[list[Literal["containers"]], OneOrMore] = Field(default_factory=list)
    vars: dict[str, Any] = Field(default_factory=dict)
    variants: dict[Label, Variant | None] = Field(default_factory=dict)
    steps: list[Any] = Field(default_factory=list)
    reproduced: list[Any] | None = None
    fixed: list[Any] | None = None
    accept: list[Accepted] = Field(default_factory=list)


class ScenarioFile(Header):
    """For editors. `Scenario.script` reads the steps one by one."""

    steps: list[AnyStep] = Field(default_factory=list)
    reproduced: list[AnyStep] | None = None
    fixed: list[AnyStep] | None = None


@dataclass
class Script:
    """A scenario's steps, in which each variable that is yet to be captured stands for itself."""

    steps: list[Step] = field(default_factory=list)
    reproduced: list[Step] = field(default_factory=list)
    fixed: list[Step] = field(default_factory=list)

    @property
    def all(self) -> list[Step]:
        return [*self.steps, *self.reproduced, *self.fixed]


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

    def script(self, variables: Variables) -> Script:
        """The steps, filled in from the variables of the environment's plan."""
        variables.known.update(self.header.vars)
        problems, script = Problems(self.document, self.file.parent), Script()
        scope = Scope.of(self._unchecked_plan)

        def read_list(section: str, scope: Scope) -> list[Step]:
            found, seen = [], copy(variables)
            for index in range(len(getattr(self.header, section) or [])):
                seen.values = variables.values | {name: f"${{{name}}}" for name in scope.captured}
                try:
                    found.append(step := self.step(section, index, seen))
                except BadInput as error:
                    unreadable.append(error.message)
                    continue
                for at, problem in step.problems(scope):
                    problems.add((section, index, *at), problem)
                scope.add(step)
            return found

        unreadable: list[str] = []
        script.steps = read_list("steps", scope)
        script.reproduced = read_list("reproduced", deepcopy(scope))
        script.fixed = read_list("fixed", deepcopy(scope))
        if unreadable:  # what refers to those steps would only seem wrong
            raise BadInput("\n".join(unreadable[:MAX_SHOWN]))
        problems.raise_any()
        for problem in _idle(self.header, script):
            problems.add((), problem)
        problems.raise_any()
        return script

    def step(self, section: str, index: int, variables: Variables) -> Step:
        """One step, with what has been captured by now."""
        written = getattr(self.header, section)[index]
        is_command = isinstance(written, dict) and written.get("run")
        problems = Problems(
            self.document, self.header.working_dir if is_command else self.file.parent
        )
        return parse_step(written, variables, problems, (section, index))

    def obstacle(self, provider: Capabilities) -> str | None:
        """Why it has to be skipped."""
        if "containers" in self.header.requires and not provider.containers:
            return NEEDS_CONTAINERS
        if self.preview.cluster.simulate and not provider.simulates:
            return NEEDS_SIMULATION
        scope = Scope.of(self.preview)
        for step in self.preview_script.all:
            if found := step.obstacle(scope, provider):
                return found
            scope.add(step)
        return None

    @cached_property
    def preview_script(self) -> Script:
        return self.script(self._unchecked_plan.variables)

    @cached_property
    def _unchecked_plan(self) -> Plan:
        return self.blueprint("preview", lambda name: 1024).preview()

    @cached_property
    def preview(self) -> Plan:
        """Its environment before there is a cluster. Raises whatever is wrong with either file."""
        _ = self.preview_script
        return self._unchecked_plan


def _idle(header: Header, script: Script) -> Iterator[str]:
    """Why the script could show nothing."""
    if (header.reproduced is None) != (header.fixed is None):
        yield "give both reproduced and fixed, so that each verdict is seen"
    elif header.reproduced is None:
        if not any(step.is_check for step in script.steps):
            yield "this scenario checks nothing; add `expect`, `run` or `fails`"
    elif not all(
        each and all(s.is_check for s in each) for each in (script.reproduced, script.fixed)
    ):
        yield "reproduced and fixed each take checks: `expect`, `run` or `fails`"


def read(file: Path, overrides: Overrides, environment: Path | None = None) -> list[Scenario]:
    """One for each variant, checked. `environment` replaces the one that the file names."""
    return _variants(documents.read_own(file), file, overrides, environment)


def parse(
    value: dict[str, Any], file: Path, overrides: Overrides, environment: Path | None = None
) -> list[Scenario]:
    """As `read`, if that file held this value."""
    return _variants(Document(documents.shown(file), 1, value), file, overrides, environment)


def _variants(
    document: Document, file: Path, overrides: Overrides, environment: Path | None
) -> list[Scenario]:
    problems = Problems(document, file.parent)
    header = problems.validate(Header, document.value)
    chosen = environment or _environment_file(header, file.parent)
    if chosen and not chosen.is_file():
        problems.add(("environment",), f"there is no file {documents.shown(chosen)}")
    if "working_dir" in header.model_fields_set and not header.working_dir.is_dir():
        problems.add(("workingDir",), f"there is no folder {documents.shown(header.working_dir)}")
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
