"""The `fault` of a scenario's step."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from devenv.kube.objects import Obj
from devenv.kube.proxy.faults import AFTER_THE_SERVER, LASTING, VERBS_REFUSED_WITH
from devenv.kube.proxy.requests import WRITES
from devenv.kube.proxy.wire import REASONS
from devenv.spec import symptoms
from devenv.spec.fields import AnyCase, Data, Model, Name
from devenv.spec.patterns import check_operators, check_selection
from devenv.spec.problems import suggestion
from devenv.spec.scalars import typed

# What is known of a request before its reply.
ASKED = (
    *("apiVersion", "kind", "component", "verb", "group", "version", "resource"),
    *("subresource", "namespace", "name", "path", "dryRun"),
)


def _check_when(when: Obj) -> Obj:
    for key in (key for key in when if not key.startswith("$")):
        if key not in (*ASKED, "code"):
            raise ValueError(f"a request has no {key!r}; {suggestion(key, (*ASKED, 'code'))}")
    when = dict(check_operators(when))
    if when.get("kind", "Request") != "Request":
        raise ValueError("`when` is a pattern of a Request; give `resource`, such as deployments")
    fields = {key: when[key] for key in when if key != "component" and not key.startswith("$")}
    for _, problem in symptoms.problems(fields | {"kind": "Request"}, {}):
        raise ValueError(problem)
    return when


def _moment(value: Any) -> Any:
    if isinstance(value, dict):
        return check_operators(check_selection(typed(value)))
    if isinstance(value, list):
        raise ValueError("give a step's name, or a pattern of an object")
    return value if value is None else str(value)


def _check_code(code: int) -> int:
    if code not in REASONS:
        raise ValueError(f"an API server refuses with one of {', '.join(map(str, REASONS))}")
    return code


class Status(Model):
    """What a refusal says, for an operator that looks past the code."""

    message: str | None = None
    reason: str | None = Field(None, description="Such as AlreadyExists.")
    details: Data | None = None


class Fault(Model):
    component: Name = Field(description="The process that meets it.")
    when: Annotated[Data, AfterValidator(_check_when)] = Field(
        description="A pattern of a Request."
    )
    do: Annotated[Literal["crash", "refuse", "lose-reply", "hold", "skip", "stale"], AnyCase]
    code: Annotated[int, AfterValidator(_check_code)] = Field(500, description="Of `refuse`.")
    status: Status | None = Field(None, description="Of `refuse`.")
    times: int = Field(1, ge=1, description="How many matches it fires on.")
    nth: int = Field(1, ge=1, description="The match on which it first fires.")
    as_of: Annotated[
        Any, BeforeValidator(_moment), WithJsonSchema({"type": ["string", "object"]})
    ] = Field(None, description="Of `stale`: a step's name, or a pattern of an object.")
    optional: bool = Field(False, description="It need not fire.")

    @property
    def is_lasting(self) -> bool:
        """It lasts until `heal`."""
        return self.do in LASTING

    @property
    def summary(self) -> str:
        when = ", ".join(
            f"{key} {value if value and isinstance(value, str) else json.dumps(value)}"
            for key, value in self.when.items()
        )
        code = f" with {self.code}" if self.do == "refuse" else ""
        nth = f", from match {self.nth}" if self.nth > 1 else ""
        times = f", {self.times} times" if self.times > 1 else ""
        return f"{self.do}{code} for {self.component} on {when or 'any request'}{nth}{times}"

    @model_validator(mode="after")
    def _check_keys_go_together(self) -> Self:
        given = self.model_fields_set
        if self.do != "refuse" and (keys := given & {"code", "status"}):
            raise ValueError(f"{min(keys)} goes with refuse, not with {self.do}")
        verb, verbs = self.when.get("verb"), VERBS_REFUSED_WITH.get(self.code)
        if verbs and isinstance(verb, str) and verb not in verbs:
            raise ValueError(f"no API server answers a {verb} with {self.code}")
        if (self.as_of is None) == (self.do == "stale"):
            raise ValueError("stale needs asOf, and no other fault takes it")
        if (keys := {"code", "denied"} & {*self.when}) and self.do not in AFTER_THE_SERVER:
            raise ValueError(f"{self.do} waits for no reply, so `when` cannot have {min(keys)}")
        if self.when.get("component", self.component) != self.component:
            raise ValueError("`when` names another component")
        if self.is_lasting and (counts := given & {"times", "nth"}):
            raise ValueError(f"{self.do} lasts until heal, so it takes no {min(counts)}")
        if self.is_lasting and self.when.get("verb") in WRITES:
            raise ValueError(f"{self.do} acts on reads; name the resource, and leave the verb out")
        return self
