"""The installation of one component, as installers and checks see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from devenv.environment.checks.crd_wait import CrdWait
from devenv.environment.environment import Environment
from devenv.environment.report import ComponentResult
from devenv.environment.state import Record
from devenv.events import Working
from devenv.kube.client import Client
from devenv.kube.objects import Obj
from devenv.spec.environment import Component
from devenv.spec.ordering import ancestors

# Pulling images takes minutes. Simulated pods start at once or never.
TIMEOUT_SECONDS = 300
SIMULATED_TIMEOUT_SECONDS = 60


@dataclass
class Installed:
    """What an installer tells the checks, besides the objects in the job's record."""

    changed: bool
    # Recognises CRDs that it brought without naming them, as a Helm hook can.
    brought: Callable[[Obj], bool] | None = None


@dataclass
class Job:
    environment: Environment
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
