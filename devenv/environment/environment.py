"""An environment that a command is working on."""

from dataclasses import dataclass, field

import anyio

from devenv.environment.report import ComponentResult
from devenv.environment.state import State
from devenv.events import Emit, Notice
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.providers.base import Provider
from devenv.spec.blueprint import Plan
from devenv.spec.environment import Component


@dataclass
class Environment:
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
