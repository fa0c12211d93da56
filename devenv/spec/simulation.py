"""Rules that script simulated pods, in `cluster.simulate` and in the step of that name."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from devenv.kube.matching import is_operation
from devenv.kube.objects import Obj
from devenv.spec.fields import Data, Model, OneOrMore, Regex, Text, seconds
from devenv.spec.patterns import check_operators
from devenv.spec.problems import suggestion

# The status is left out: a rule that matched on what it changes would never come to rest.
POD_KEYS = ("apiVersion", "kind", "metadata", "spec")
METADATA_KEYS = (
    *("name", "generateName", "namespace", "uid", "generation"),
    *("labels", "annotations", "ownerReferences", "finalizers"),
)


def _selects_pods(pattern: Obj) -> Obj:
    for prefix, part, known in (
        ("", pattern, POD_KEYS),
        ("metadata.", pattern.get("metadata", {}), METADATA_KEYS),
    ):
        if not isinstance(part, dict):
            raise ValueError("metadata must be keys and values")
        if not is_operation(part) and (unknown := part.keys() - {*known}):
            key = min(unknown)
            raise ValueError(f"a rule cannot select by {prefix}{key}; {suggestion(key, known)}")
    if pattern.get("kind", "Pod") != "Pod":
        raise ValueError("a rule selects pods; for a workload's, give their labels")
    check_operators(pattern)
    return pattern


def _seconds_or_forever(value: Any) -> Any:
    return "forever" if str(value).strip().lower() == "forever" else seconds(value)


_TIME_SCHEMA = WithJsonSchema({"type": ["string", "number"], "examples": ["2s", "1m30s"]})
Delay = Annotated[float, BeforeValidator(seconds), _TIME_SCHEMA]
Lifetime = Annotated[float | Literal["forever"], BeforeValidator(_seconds_or_forever), _TIME_SCHEMA]
ExitCode = Annotated[int, Field(ge=0, le=255)]


class Answer(Model):
    """What a command that is run in a container prints, and how it exits."""

    command: Regex
    stdout: Text = ""
    stderr: Text = ""
    code: ExitCode = 0


class Rule(Model):
    """How the containers of some pods behave."""

    pods: Annotated[Data, AfterValidator(_selects_pods)] = Field(default_factory=dict)
    container: Text | None = None
    starts_after: Delay = 0
    ready: bool = True
    runs_for: Lifetime | None = None
    exit_code: ExitCode | None = None
    stops_after: Delay = 0
    logs: Text | None = None
    exec: Annotated[list[Answer], OneOrMore] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.runs_for == "forever" and self.exit_code is not None:
            raise ValueError("a container that runs forever has no exitCode; leave one of them out")
        return self
