"""What a command works on: a live environment, and the install of one of its components."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import anyio

from devenv.environment import secrets
from devenv.environment.ledger import Claim, Entry, Ledger
from devenv.environment.ready.crds import CrdReadiness
from devenv.environment.report import ComponentResult
from devenv.environment.state import ComponentRecord, State
from devenv.errors import DevenvError
from devenv.events import Emit, Notice, Working
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj
from devenv.kube.redaction import Remembered, values_of
from devenv.kube.resources import JOBS
from devenv.providers.base import CLUSTER, Provider
from devenv.spec.blueprint import Plan
from devenv.spec.environment import Component
from devenv.spec.ordering import ancestors, in_turn

# Pulling images takes minutes. Simulated pods start at once or never.
TIMEOUT_SECONDS = 300
SIMULATED_TIMEOUT_SECONDS = 60
# Whom the API server's warnings concern. Components share one client.
AT_WORK = ContextVar("at_work", default=CLUSTER)


@dataclass
class LiveEnvironment:
    workspace: Workspace
    state: State
    plan: Plan
    provider: Provider
    emit: Emit
    prune_data: bool = False
    keeps_builds: bool = False  # see `up.Part`
    # Components begin before the cluster does, with whatever they can do without it.
    tools_found: anyio.Event = field(default_factory=anyio.Event)
    api_answers: anyio.Event = field(default_factory=anyio.Event)
    cluster_ready: anyio.Event = field(default_factory=anyio.Event)
    installed: set[str] = field(default_factory=set)  # the components, by this command
    results: dict[str, ComponentResult] = field(default_factory=dict)  # of this round, so far
    declared: dict[str, set[str]] = field(default_factory=dict)  # see `manifests.declared`
    pruned: set[str] = field(default_factory=set)  # the components that lost objects this round
    extra_holders: set[str] = field(default_factory=set)  # of steps, which are in no plan
    pruning: anyio.Lock = field(default_factory=anyio.Lock)
    client: Client = field(init=False)  # once the API answers

    def __post_init__(self) -> None:
        """Every event, note and error passes the redactor on its way out."""
        self.redactor, emit = secrets.remembered(self.workspace), self.emit
        self.emit = lambda event: emit(self.redactor.event(event))
        written = (source for each in self.plan.components for source in each.manifests or [])
        self.remember_secrets(source for source in written if isinstance(source, dict))

    def remember_secrets(self, objects: Iterable[Obj]) -> None:
        """Before the objects are sent anywhere, since a refusal may quote them."""
        self.redactor.add(values := {value for obj in objects for value in values_of(obj)})
        Remembered(self.workspace.folder).add(values)

    async def redact(self, errors: list[DevenvError]) -> None:
        """They may quote a Secret that anyone has made."""
        if errors and self.api_answers.is_set():
            await secrets.learn(self.workspace, self.redactor)
        for error in errors:
            self.redactor.error(error)

    def save(self) -> None:
        self.state.save(self.workspace)

    def note(self, result: ComponentResult, message: str) -> None:
        result.notes.append(self.redactor.text(message))
        self.emit(Notice(result.name, message))

    @property
    def in_order(self) -> list[Component]:
        named = {component.name: component for component in self.plan.components}
        return [named[name] for name in in_turn(self.plan.prerequisites)]

    @property
    def to_come(self) -> list[Component]:
        return [each for each in self.plan.components if each.name not in self.installed]

    @property
    def holders(self) -> set[str]:
        """Whose claims stand. A component that a profile switches off has not left the file."""
        return {c.holder for c in self.plan.declared if c.holder} | self.extra_holders

    async def kubectl(self) -> Path:
        await self.tools_found.wait()
        return self.workspace.bin / "kubectl"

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
class Install:
    environment: LiveEnvironment
    component: Component
    record: ComponentRecord
    result: ComponentResult
    began_at: str = ""  # a resource version, from which the ends of its Jobs can be replayed
    # Recognises CRDs that it brought without naming them, as a Helm hook can.
    brought: Callable[[Obj], bool] | None = None

    @property
    def ledger(self) -> Ledger:
        return self.environment.state.ledger

    @property
    def holder(self) -> str:
        return self.component.holder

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
    def overriders(self) -> set[str]:
        """The holders after it in the plan. Where two define one object, the later one wins."""
        holders = [component.holder for component in self.environment.in_order]
        return set(holders[holders.index(self.holder) + 1 :] if self.holder in holders else ())

    @cached_property
    def crds(self) -> CrdReadiness:
        own, shared = self.component.crd_wait, self.environment.plan.crd_wait
        is_strict = (own.policy or shared.policy) == "strict"
        return CrdReadiness(self.client, is_strict, own.timeout or shared.timeout, self.working)

    def rivals(self, entry: Entry) -> list[Claim]:
        """The claims on it of the other components that this command has installed."""
        environment = self.environment
        others = {c.holder for c in environment.plan.components if c.name in environment.installed}
        return entry.current_claims(others - {self.holder}) if entry.claims[1:] else []

    async def note_beginning(self, namespace: str) -> None:
        with suppress(ApiError):  # then a Job that expires unseen has not completed
            self.began_at = await self.client.revision(JOBS, namespace)

    def working(self, activity: str) -> None:
        self.environment.emit(Working(self.component.name, activity))

    def note(self, message: str) -> None:
        self.environment.note(self.result, message)
