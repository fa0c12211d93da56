"""From an environment file and the user's options to the environment that they ask for."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from devenv.errors import BadInput
from devenv.spec import documents, ordering
from devenv.spec.cluster import Cluster
from devenv.spec.documents import Document, Location
from devenv.spec.environment import Component, CrdWait, EnvironmentBody, EnvironmentFile
from devenv.spec.problems import Problems, suggestion
from devenv.spec.variables import POD_ARGS, Variables


@dataclass(frozen=True)
class Overrides:
    """What options, or a scenario's variant, change in a file."""

    provider: str | None = None
    context: str | None = None
    kubernetes_version: str | None = None
    helm_version: str | None = None
    profiles: tuple[str, ...] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """An environment with nothing left to fill in but its images."""

    cluster: Cluster
    crd_wait: CrdWait
    declared: list[Component]  # switched on or not
    components: list[Component]
    prerequisites: dict[str, list[str]]
    variables: Variables


@dataclass(frozen=True)
class Blueprint:
    file: Path
    document: Document
    overrides: Overrides
    at: Location = ()  # where in the document, for an environment written inside a scenario

    @classmethod
    def read(cls, file: Path, overrides: Overrides) -> "Blueprint":
        document = documents.read_own(file)
        return cls(file, document, overrides)

    @property
    def body(self) -> dict[str, Any]:
        value: dict[str, Any] = self.document.value
        for key in self.at:
            value = value[str(key)]
        return value

    def preview(self) -> Plan:
        """Check the file, before it has a cluster or ports."""
        return self.plan("preview", lambda name: 1024)

    def plan(self, cluster_name: str, port: Callable[[str], int]) -> Plan:
        problems = Problems(self.document, self.file.parent)
        entries = dict(_named_entries(self.body.get("components")))
        images = [entry["image"].get("name") for entry in entries.values() if _builds(entry)]
        given = {
            "cluster": cluster_name,
            "python": sys.executable,
            "pod.args": POD_ARGS,
            **{f"image.{name}": f"${{image.{name}}}" for name in images},
        }
        variables = Variables(given, port)
        declared = self.body.get("vars")
        variables.declare(declared, self.overrides.variables, (*self.at, "vars"), problems.add)

        filled = variables.fill(self.body | {"vars": None}, self.at, problems.add)
        filled["vars"] = declared
        for at, problem in _order_problems(dict(_named_entries(filled.get("components")))):
            problems.add((*self.at, "components", *at), problem)
        spec = problems.validate(EnvironmentBody if self.at else EnvironmentFile, filled, self.at)

        cluster = self._overridden(spec.cluster)
        enabled = [c for c in spec.components if self._is_enabled(c, cluster.provider)]
        waits = ordering.among(
            {c.name: c.needs for c in spec.components}, [c.name for c in enabled]
        )
        return Plan(cluster, spec.crd_wait, spec.components, enabled, waits, variables)

    def _overridden(self, cluster: Cluster) -> Cluster:
        changes = {}
        for name in ("provider", "context", "kubernetes_version", "helm_version"):
            if value := getattr(self.overrides, name):
                try:
                    checked = Cluster.model_validate({Cluster.model_fields[name].alias: value})
                except ValidationError as error:
                    problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                    raise BadInput(f"--{name.replace('_', '-')}: {problem}") from None
                changes[name] = getattr(checked, name)
        if self.overrides.context and changes.setdefault("provider", "existing") != "existing":
            raise BadInput("--context goes with --provider existing.")
        return cluster.but(**changes)

    def _is_enabled(self, component: Component, provider: str) -> bool:
        in_profile = not component.profiles or set(component.profiles) & {*self.overrides.profiles}
        on_provider = not component.providers or provider in component.providers
        is_useless = component.image and provider == "embedded"  # no container runs there
        return bool(in_profile and on_provider and not is_useless)


def check_overrides_apply(overrides: Overrides, plans: list[Plan]) -> None:
    """A misspelt --set or --profile would otherwise change nothing, in silence."""
    profiles = {name for plan in plans for c in plan.declared for name in c.profiles}
    for name in set(overrides.profiles) - profiles:
        raise BadInput(f"--profile {name}: no component has it; {suggestion(name, profiles)}")
    known = {name for plan in plans for name in plan.variables.known}
    for name in set(overrides.variables) - known:
        raise BadInput(f"--set {name}: there is no such variable; {suggestion(name, known)}")


def _named_entries(components: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """The components that are sound enough for their order to be checked before the rest."""
    for index, entry in enumerate(components if isinstance(components, list) else []):
        if isinstance(entry, dict) and isinstance(entry.get("name"), str):
            yield index, entry


def _builds(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("image"), dict)


def _order_problems(entries: dict[int, dict[str, Any]]) -> Iterator[tuple[Location, str]]:
    needs: dict[str, list[str] | None] = {}
    indexes: dict[str, int] = {}
    for index, entry in entries.items():
        name, named = entry["name"], entry.get("needs")
        if indexes.setdefault(name, index) != index:
            yield (index, "name"), f"another component is called {name!r}; rename one"
        named = [named] if isinstance(named, str) else named
        needs.setdefault(name, [str(n) for n in named] if isinstance(named, list) else None)
    for name, named in needs.items():
        for position, other in enumerate(named or []):
            if other not in needs:
                problem = f"no component is called {other!r}; {suggestion(other, needs)}"
                yield (indexes[name], "needs", position), problem
    if cycle := ordering.cycle(needs):
        culprit = next(name for name in cycle if needs[name] is not None)
        yield (
            (indexes[culprit], "needs"),
            f"these wait for each other in a cycle: {' -> '.join(cycle)}; remove one of the needs"
            " (a component without `needs` waits for all above it)",
        )
