"""The steps. Each class is a step of the file, a part of its schema, and a method in Python.

Its first field is the subject, which a file writes under the action's name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from devenv.kube.difference import brief
from devenv.kube.objects import Obj, dig, label_query, labels_of, without
from devenv.spec import faults, patterns, simulation, symptoms
from devenv.spec.blueprint import Plan
from devenv.spec.documents import Location
from devenv.spec.environment import Component
from devenv.spec.fields import Data, Duration, Model, OneOrMore, Regex, Sources, Text, matching
from devenv.spec.problems import Problems, suggestion
from devenv.spec.variables import Variables

NODE = "node/"
NEEDS_CONTAINERS = "it requires containers, and here pods are simulated; use --provider kind"
NEEDS_SIMULATION = "it simulates pods, and here they really run; use --provider embedded"
Problem = tuple[Location, str]

Selection = Annotated[Data, AfterValidator(patterns.check_selection)]
Refusal = Annotated[Text, matching(r"(?s).*\S.*", "some words of the refusal")]
Captured = Annotated[str, matching(r"[A-Za-z_][\w-]*", "letters, digits, `_` and `-`")]
if TYPE_CHECKING:
    Time = Any  # in Python it is given as seconds or as text, and it is read as seconds
else:
    Time = Duration | None


class Capabilities(Protocol):
    """What steps ask of a provider."""

    @property
    def containers(self) -> bool: ...
    @property
    def simulates(self) -> bool: ...
    @property
    def stops_nodes(self) -> bool: ...


@dataclass
class Scope:
    """What a step may refer to: the environment's components, and what earlier steps brought."""

    components: dict[str, Component]
    left_out: set[str]  # those of the components that are for other providers
    declared: set[str]  # variables
    step_names: list[str] = field(default_factory=list)
    repeated: set[str] = field(default_factory=set)  # of those names
    captured: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, plan: Plan) -> Self:
        provider = plan.cluster.provider
        left_out = [c for c in plan.declared if c.providers and provider not in c.providers]
        components = {each.name: each for each in (*left_out, *plan.components)}
        return cls(components, {each.name for each in left_out}, set(plan.variables.values))

    @property
    def processes(self) -> list[str]:
        return [n for n, each in self.components.items() if each.process and n not in self.left_out]

    def add(self, step: "Step") -> None:
        self.repeated |= {step.name} if step.name and step.name in self.step_names else set()
        self.step_names += filter(None, [step.name])
        self.captured += step.captures
        if step.install:
            self.components[step.install.name] = step.install
            self.left_out.discard(step.install.name)

    def check_process(self, name: str, *at: str) -> Iterator[Problem]:
        known = [each.name for each in self.components.values() if each.process]
        if name not in known:
            yield at, f"no process component called {name!r} runs here; {suggestion(name, known)}"

    def check_step(self, name: str, *at: str) -> Iterator[Problem]:
        if name not in self.step_names:
            yield at, f"no earlier step is called {name!r}; {suggestion(name, self.step_names)}"
        elif name in self.repeated:
            yield at, f"several earlier steps are called {name!r}; rename all but one"


class Step(Model):
    action: ClassVar[str]

    name: Text | None = None

    @classmethod
    def subject_field(cls) -> str:
        return next(name for name, each in cls.model_fields.items() if each.alias == cls.action)

    @property
    def title(self) -> str:
        return self.name or f"{self.action} {self._summary()}"

    @property
    def is_check(self) -> bool:
        """Whether it can show that something is so."""
        return False

    @property
    def captures(self) -> dict[str, str]:
        return {}

    @property
    def install(self) -> Component | None:
        """The component that it brings."""
        return None

    @property
    def apply(self) -> list[Any]:
        """The manifests that it brings."""
        return []

    def problems(self, scope: Scope) -> Iterator[Problem]:
        """What it refers to that is not there, or names that is taken."""
        for name in self.captures.keys() & scope.declared:
            yield ("capture", name), "a variable has that name; choose another"

    def obstacle(self, scope: Scope, provider: Capabilities) -> str | None:
        """Why it cannot be performed on this provider."""
        if (name := self._component()) in scope.left_out:
            return f"it needs the component {name}, which is not for this provider"
        return None

    def _component(self) -> str | None:
        return None

    def _summary(self) -> str:
        return str(getattr(self, self.subject_field())).strip().partition("\n")[0]


class Refusable(Step):
    fails: Refusal | None = None
    may_fail: Refusal | None = None

    @property
    def is_check(self) -> bool:
        return bool(self.fails)

    @model_validator(mode="after")
    def _check_excuse(self) -> Self:
        if self.fails and self.may_fail:
            raise ValueError("give either fails or mayFail")
        return self


class Apply(Refusable):
    """Apply files, folders and objects, and wait for the CRDs among them."""

    action = "apply"
    sources: Annotated[Sources, Field(alias=action, min_length=1)] = Field(kw_only=False)
    within: Time = None

    @property
    def apply(self) -> list[Any]:
        return self.sources

    def _summary(self) -> str:
        return ", ".join(s if isinstance(s, str) else _selection(s) for s in self.sources)


class Patch(Refusable):
    """Patch the objects that its kind, and its name or labels, select."""

    action = "patch"
    patch: Annotated[Selection, AfterValidator(patterns.check_stored)] = Field(kw_only=False)
    subresource: Literal["status", "scale"] | None = None
    type: Literal["strategic", "merge"] | None = None
    within: Time = None

    def _summary(self) -> str:
        return _pattern(self.patch)


class Delete(Refusable):
    """Delete by kind, and by name, namespace or labels, and wait until the objects are gone."""

    action = "delete"
    selection: Annotated[
        Selection,
        AfterValidator(patterns.check_stored),
        AfterValidator(patterns.check_only_selects),
        Field(alias=action),
    ] = Field(kw_only=False)
    wait: bool = True
    within: Time = None

    def _summary(self) -> str:
        return _selection(self.selection)


class Expect(Step):
    """Wait until an object matches, or `count` do, and see that it stays so."""

    action = "expect"
    pattern: Annotated[Selection, AfterValidator(patterns.check_operators), Field(alias=action)] = (
        Field(kw_only=False)
    )
    count: patterns.Count = None
    within: Time = None
    hold: Annotated[Time, Field(alias="for")] = None
    observed: bool = False
    since: Text | None = None
    capture: dict[Captured, Annotated[str, AfterValidator(patterns.check_path)]] | None = None

    @property
    def is_check(self) -> bool:
        return True

    @property
    def captures(self) -> dict[str, str]:
        return self.capture or {}

    @property
    def is_symptom(self) -> bool:
        return bool(self.pattern["apiVersion"] == symptoms.API_VERSION)

    @property
    def wanted_count(self) -> Any:
        """As a pattern."""
        return {"$gte": 1} if self.count is None else self.count

    def problems(self, scope: Scope) -> Iterator[Problem]:
        yield from super().problems(scope)
        if self.since:
            yield from scope.check_step(self.since, "since")
        if self.is_symptom:
            for key, problem in symptoms.problems(self.pattern, scope.components):
                yield (self.action, key), problem
            for name, path in self.captures.items():
                asked = {"kind": self.pattern["kind"], path: None}
                yield from ((("capture", name), p) for _, p in symptoms.problems(asked, {}))

    def obstacle(self, scope: Scope, provider: Capabilities) -> str | None:
        component = scope.components.get(self._component() or "")
        is_simulated = component and not component.process and not provider.containers
        return super().obstacle(scope, provider) or (NEEDS_CONTAINERS if is_simulated else None)

    def _component(self) -> str | None:
        return str(self.pattern.get("component")) if self.is_symptom else None

    def _summary(self) -> str:
        count = "" if self.count is None else f"{patterns.count_text(self.count)} x "
        return count.removeprefix("exactly ") + _pattern(self.pattern)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.since and not self.is_symptom:
            raise ValueError("`since` goes with a Log, an Exit or a Request of devenv/v1")
        if self.observed and self.is_symptom:
            raise ValueError(f"a {self.pattern['kind']} has no generation to be `observed`")
        if self.capture and patterns.allows_none(self.wanted_count):
            raise ValueError("`capture` needs a match, and this `count` allows none")
        return self


class Run(Refusable):
    """Run a shell command as `devenv exec` would. `stdout` is a regular expression to find."""

    action = "run"
    command: Annotated[Text, Field(alias=action, min_length=1)] = Field(kw_only=False)
    stdout: Annotated[Regex, Field(min_length=1)] | None = None
    within: Time = None
    capture: dict[Captured, Literal["stdout"]] | None = None

    @property
    def is_check(self) -> bool:
        return bool(self.stdout or not self.may_fail)

    @property
    def captures(self) -> dict[str, str]:
        return dict(self.capture or {})


class Install(Refusable):
    """Install one component, written as in an environment file."""

    action = "install"
    component: Annotated[Component, Field(alias=action)] = Field(kw_only=False)

    @property
    def install(self) -> Component:
        return self.component

    def _summary(self) -> str:
        return self.component.name


class Control(Step):
    """Acts on a process component or, given `node/NAME`, on a node."""

    @property
    def target(self) -> str:
        return str(getattr(self, self.subject_field()))

    @property
    def node(self) -> str | None:
        return self.target.removeprefix(NODE) if self.target.startswith(NODE) else None

    def problems(self, scope: Scope) -> Iterator[Problem]:
        return iter(()) if self.node else scope.check_process(self.target, self.action)

    def obstacle(self, scope: Scope, provider: Capabilities) -> str | None:
        if self.node and not provider.stops_nodes:
            return "it stops or starts a node, which only kind and embedded can"
        return super().obstacle(scope, provider)

    def _component(self) -> str:
        return self.target


class Stop(Control):
    """Stop a process component, or `node/NAME`."""

    action = "stop"
    process: Annotated[str, Field(alias=action)] = Field(kw_only=False)


class Start(Control, Refusable):
    """Start a process component or `node/NAME`, and wait until it is ready."""

    action = "start"
    process: Annotated[str, Field(alias=action)] = Field(kw_only=False)


class Restart(Control, Refusable):
    """Stop a process component or `node/NAME`, start it, and wait until it is ready."""

    action = "restart"
    process: Annotated[str, Field(alias=action)] = Field(kw_only=False)


class Simulate(Step):
    """Script how simulated pods behave, those that exist too."""

    action = "simulate"
    rules: Annotated[list[simulation.Rule], OneOrMore, Field(alias=action, min_length=1)] = Field(
        kw_only=False
    )

    def obstacle(self, scope: Scope, provider: Capabilities) -> str | None:
        return None if provider.simulates else NEEDS_SIMULATION

    def _summary(self) -> str:
        return brief(
            [rule.model_dump(by_alias=True, exclude_unset=True) for rule in self.rules], 90
        )


class Fault(Step):
    """Let a process meet a fault in the requests that `when` matches."""

    action = "fault"
    fault: faults.Fault = Field(kw_only=False)

    def problems(self, scope: Scope) -> Iterator[Problem]:
        yield from scope.check_process(self.fault.component, self.action, "component")
        if isinstance(self.fault.as_of, str):
            yield from scope.check_step(self.fault.as_of, self.action, "asOf")

    def _component(self) -> str:
        return self.fault.component

    def _summary(self) -> str:
        return self.fault.summary


class Heal(Step):
    """End a process's faults."""

    action = "heal"
    process: Annotated[str, Field(alias=action)] = Field(kw_only=False)

    def problems(self, scope: Scope) -> Iterator[Problem]:
        return scope.check_process(self.process, self.action)

    def _component(self) -> str:
        return self.process


class Settle(Step):
    """Wait until the processes are up, and nothing new has happened for this long."""

    action = "settle"
    lull: Annotated[Time, Field(alias=action)] = Field(kw_only=False)
    within: Time = None

    def _summary(self) -> str:
        return f"for {self.lull:g} s"


AnyStep = (
    Apply
    | Patch
    | Delete
    | Expect
    | Run
    | Install
    | Stop
    | Start
    | Restart
    | Simulate
    | Fault
    | Heal
    | Settle
)
STEPS: dict[str, type[Step]] = {step.action: step for step in get_args(AnyStep)}


def parse_step(written: Any, variables: Variables, problems: Problems, at: Location = ()) -> Step:
    """Raises what is wrong with the step, and all that was added to `problems` before."""
    if not isinstance(written, dict):
        return problems.validate(Step, written, at)
    actions = [key for key in STEPS if written.get(key) is not None]
    for key in written:
        takers = [action for action, step in STEPS.items() if key in _keys(step)]
        if not takers:
            near = [k for action in actions or STEPS for k in _keys(STEPS[action])]
            problems.add((*at, key), f"unknown key; {suggestion(key, dict.fromkeys(near))}")
        elif len(actions) == 1 and actions[0] not in takers and written[key] is not None:
            problems.add((*at, key), f"`{key}` goes with {', '.join(takers)}, not {actions[0]}")
    if len(actions) != 1:
        found = " and ".join(actions) or "none"
        problems.add(at, f"give exactly one of {', '.join(STEPS)}, not {found}")
        problems.raise_any()
    given = {key: value for key, value in written.items() if value is not None}
    # A command is left as it is: it reads variables from its environment.
    filled = variables.fill(without(given, "run"), at, problems.add)
    mentioned = set(re.findall(r"\w+", str(given.get("run", ""))))
    variables.known.update(name for name in variables.values if shell_name(name) in mentioned)
    return problems.validate(STEPS[actions[0]], given | filled, at)


def shell_name(variable: str) -> str:
    """`port.health` is `$port_health`."""
    return re.sub(r"\W", "_", variable)


def _keys(step: type[Step]) -> list[str]:
    return [each.alias or name for name, each in step.model_fields.items()]


def _pattern(written: Obj) -> str:
    body = without(written, "apiVersion", "kind", "metadata")
    shown = f" {brief(body, 70)}" if body and written["kind"] != "Secret" else ""
    return _selection(written) + shown


def _selection(written: Obj) -> str:
    labels = labels_of(written) if isinstance(labels_of(written), dict) else {}
    which = dig(written, "metadata", "name", default=label_query(labels))
    return f"{written.get('kind')} {which}".rstrip()
