"""What a command works on: a live environment, and the install of one of its components."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import anyio

from devenv.environment.ready.crd_wait import CrdWait
from devenv.environment.report import ComponentResult
from devenv.environment.state import Record, State
from devenv.events import Emit, Notice, Working
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.objects import Obj
from devenv.providers.base import Provider
from devenv.spec.blueprint import Plan
from devenv.spec.environment import Component
from devenv.spec.ordering import ancestors

# Pulling images takes minutes. Simulated pods start at once or never.
TIMEOUT_SECONDS = 300
SIMULATED_TIMEOUT_SECONDS = 60


@dataclass
class LiveEnvironment:
    workspace: Workspace
    state: State
    plan: Plan
    provider: Provider
    emit: Emit
    prune_data: bool = False
    # Components begin before the cluster does, with whatever they can do without it.
    tools_found: anyio.Event = field(default_factory=anyio.Event)
    api_answers: anyio.Event = field(default_factory=anyio.Event)
    cluster_ready: anyio.Event = field(default_factory=anyio.Event)
    installed: set[str] = field(default_factory=set)  # the components, by this command
    postponed: set[str] = field(default_factory=set)  # those whose pruning awaits a chart
    client: Client = field(init=False)  # once the API answers

    def save(self) -> None:
        self.state.save(self.workspace)

    def note(self, result: ComponentResult, message: str) -> None:
        result.notes.append(message)
        self.emit(Notice(result.name, message))

    @property
    def to_come(self) -> list[Component]:
        return [each for each in self.plan.components if each.name not in self.installed]

    @property
    def awaits_a_chart(self) -> bool:
        """What a chart holds is known only once it is installed."""
        return any(component.helm for component in self.to_come)

    @property
    def images(self) -> dict[str, str]:
        """The reference of each image, by name. One that was not built gets a telling tag."""
        built = {name: record.image for name, record in self.state.components.items()}
        return {
            component.image.name: built.get(component.name) or f"{component.image.name}:not-built"
            for component in self.plan.declared
            if component.image
        }


@dataclass
class Installed:
    """What an installer tells the checks, besides the objects in the install's record."""

    changed: bool
    # Recognises CRDs that it brought without naming them, as a Helm hook can.
    brought: Callable[[Obj], bool] | None = None


@dataclass
class Install:
    environment: LiveEnvironment
    component: Component
    record: Record
    result: ComponentResult

    @property
    def client(self) -> Client:
        return self.environment.client

    @property
    def manager(self) -> str:
        """Its own field manager, so that it never removes a field that anyone else set."""
        return f"devenv/{self.environment.workspace.name}/{self.component.name}"

    @property
    def timeout(self) -> float:
        has_containers = self.environment.provider.capabilities.containers
        default = TIMEOUT_SECONDS if has_containers else SIMULATED_TIMEOUT_SECONDS
        return self.component.timeout or default

    @property
    def awaited(self) -> set[str]:
        """The components that it waits for. A scenario's is not in the plan, and follows all."""
        waits = self.environment.plan.prerequisites
        return ancestors(waits, waits.get(self.component.name, waits))

    @cached_property
    def crds(self) -> CrdWait:
        own, shared = self.component.crd_wait, self.environment.plan.crd_wait
        is_strict = (own.policy or shared.policy) == "strict"
        return CrdWait(self.client, is_strict, own.timeout or shared.timeout, self.working)

    def working(self, activity: str) -> None:
        self.environment.emit(Working(self.component.name, activity))

    def note(self, message: str) -> None:
        self.environment.note(self.result, message)
