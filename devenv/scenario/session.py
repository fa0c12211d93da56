"""Performing steps on a live environment: the one implementation behind YAML and Python."""

import re
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio

from devenv.concurrency import background
from devenv.environment.install import install_component
from devenv.environment.live import LiveEnvironment
from devenv.environment.processes.runner import stop_process
from devenv.environment.report import ComponentResult
from devenv.environment.stand_in import refusals
from devenv.errors import BadInput, Failure, Timeout
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, Ref, name_of, namespace_of
from devenv.kube.redaction import Redactor
from devenv.kube.schemas import Schemas
from devenv.scenario import editing, faults, refusal
from devenv.scenario.expecting import Expectation, OfObjects, OfSymptoms, Unmet
from devenv.scenario.health import HealthCheck
from devenv.scenario.matching import Matcher
from devenv.scenario.pods import Pods
from devenv.scenario.recording import Recorder
from devenv.scenario.selecting import Selection
from devenv.scenario.settling import Pace
from devenv.scenario.shell import Output, Shell
from devenv.scenario.symptoms import Symptoms
from devenv.spec import steps
from devenv.spec.environment import Component
from devenv.spec.steps import Scope, Step
from devenv.spec.variables import fill_images

WITHIN_SECONDS = 30
GLANCE_SECONDS = 0.5  # for which an absence that was there at once has to last
LITERAL = re.compile(r"""--from-literal[= ]['"]?[\w.-]+=['"]?([^\s'"$]+)""")


@dataclass
class Outcome:
    """What a step that held has to show."""

    objects: list[Obj] = field(default_factory=list, repr=False)  # matched, patched or deleted
    applied: list[Obj] = field(default_factory=list, repr=False)  # as they were sent
    refusal: str = ""  # the one that `fails` or `mayFail` named
    installed: ComponentResult | None = None
    captured: dict[str, Any] = field(default_factory=dict, repr=False)
    outputs: list[Output] = field(default_factory=list, repr=False)  # of a command
    expectation: Expectation | None = field(default=None, repr=False)

    @property
    def stdout(self) -> str:
        return self.outputs[0].text() if self.outputs else ""


@asynccontextmanager
async def opened(environment: LiveEnvironment, redactor: Redactor) -> AsyncIterator["Session"]:
    """The cluster and the components are watched, and faults last, for as long as the block."""
    workspace = environment.workspace
    with tempfile.TemporaryFile("a+b", dir=workspace.folder) as spool:
        async with background() as tasks:
            recorder = Recorder(environment.client, tasks, redactor)
            await recorder.begin()
            symptoms = Symptoms(workspace, spool, recorder.sight)
            pods = Pods(environment, symptoms, tasks)
            symptoms.refreshers.append(pods.refresh)
            for component in environment.plan.components:
                if component.process:
                    symptoms.follow(component.name)
                    symptoms.set_running(component.name, True)
                else:
                    await pods.add(component.name, is_new=False)
            tasks.start_soon(symptoms.keep_up)
            session = Session(environment, recorder, symptoms, pods)
            recorder.note_action(await environment.client.revision())
            injecting = faults.injecting(workspace, kill=session._kill, start=session._start)
            async with injecting as session.faults:
                yield session


class Session:
    faults: faults.Injector

    def __init__(
        self, environment: LiveEnvironment, recorder: Recorder, symptoms: Symptoms, pods: Pods
    ) -> None:
        self.environment, self.recorder, self.symptoms = environment, recorder, symptoms
        self.health = HealthCheck(environment, symptoms)
        self.pace = Pace(recorder, symptoms)
        self.scope = Scope.of(environment.plan)
        self.has_acted = False
        self.is_concluding = False  # from then on, even a command only looks
        self._pods = pods
        self._shell = Shell(environment, recorder)
        self._schemas = Schemas(environment.client)
        self._is_simulating = bool(environment.plan.cluster.simulate)
        self._beginnings: dict[str, int] = {}  # of named steps, among the symptoms
        self._endings: dict[str, str] = {}  # and as revisions

    @property
    def has_operator(self) -> bool:
        """Whether more than Kubernetes itself may act, and so at a time of its own."""
        has_containers = self.environment.provider.capabilities.containers
        return bool(self.scope.processes) or has_containers or self._is_simulating

    def foresee(self, step: Step) -> None:
        """Hide the Secrets that it holds, and excuse the exits that it looks for."""
        redactor = self.recorder.redactor
        match step:
            case steps.Expect(pattern={"kind": "Exit"}) if step.is_symptom:
                self.health.allowed_exits.append(step.pattern)
            case steps.Expect(pattern=written) | steps.Patch(patch=written):
                redactor.learn(written)
            case steps.Run(command=command) if "create secret" in command:
                made = re.findall(r"create secret(?:\\\n|[^\n;|&])*", command)
                redactor.add(each.encode() for each in LITERAL.findall(" ".join(made)))
        for written in step.apply + ((step.install and step.install.manifests) or []):
            if isinstance(written, dict):
                redactor.learn(written)

    async def perform(
        self,
        step: Step,
        outcome: Outcome | None = None,
        *,
        within: float = WITHIN_SECONDS,
        grace: float = GLANCE_SECONDS,
    ) -> Outcome:
        """Raises Failure if the step does not hold, and other errors if it cannot be judged.

        `outcome` is filled in either way. `within` and `grace` are defaults for an `expect`.
        """
        outcome = outcome or Outcome()
        self._check(step)
        self.foresee(step)
        if step.name:
            self._beginnings[step.name] = self.symptoms.now()
        try:
            if isinstance(step, steps.Expect):
                outcome.expectation = expectation = self.expectation(step)
                grace = min(grace, step.within or grace) * self.has_acted
                await expectation.wait(step.within or within, grace, self.faults.up_since)
                outcome.objects, outcome.captured = expectation.objects, expectation.captured()
            elif isinstance(step, steps.Settle):
                await self.settle(
                    lambda lull: lull >= step.lull, step.lull + (step.within or within)
                )
            else:
                await self._judge_action(step, outcome)
        finally:
            self.scope.add(step)
            self.scope.repeated.clear()  # Python may reuse a name, which then means the latest
        self.environment.plan.variables.values.update(outcome.captured)
        if step.name and self.has_operator:
            self._endings[step.name] = await self.environment.client.revision()
        return outcome

    async def settle(self, is_enough: Callable[[float], bool], within: float) -> None:
        """Until the seconds without news are enough, with no process down for a crash."""
        with anyio.move_on_after(within):
            async with aclosing(self.pace.lulls()) as lulls:
                async for lull in lulls:
                    if is_enough(lull):
                        asked = anyio.current_time()
                        if await self.faults.up_since() < asked:
                            return

    def expectation(self, step: steps.Expect) -> Expectation:
        client = self.environment.client
        step = step.but(pattern=fill_images(step.pattern, self.environment.images))
        if step.is_symptom:
            since = self._beginnings.get(step.since or "", 0)
            return OfSymptoms(step, client, self.recorder, self.symptoms, since)
        return OfObjects(step, client, self._schemas, self.recorder)

    def _check(self, step: Step) -> None:
        """Raises BadInput for what it refers to or needs, if that is not there."""
        for at, problem in step.problems(self.scope):
            raise BadInput(f"{'.'.join(map(str, at))}: {problem}")
        if obstacle := step.obstacle(self.scope, self.environment.provider.capabilities):
            raise BadInput(f"this step cannot be performed: {obstacle}")

    async def _judge_action(self, step: Step, outcome: Outcome) -> None:
        fails, may_fail = (getattr(step, key, None) for key in ("fails", "may_fail"))
        excuse = fails or may_fail
        try:
            await self._act(step, outcome)
        except (Unmet, Timeout) as failure:
            raise Unmet(failure.message, failure.cure) from None
        except Failure as failure:
            if isinstance(failure, UnknownKind) and "no match" not in (excuse or ""):
                raise BadInput(failure.message, failure.cure) from None
            failure.cure = failure.cure or refusals.cure(self.environment, failure.message)
            if not excuse:
                raise
            # The message, and not the cure: our own advice is no refusal.
            said = (w for each in outcome.outputs if each.size for w in each.windows())
            texts = said if any(each.size for each in outcome.outputs) else [failure.message]
            if not any(refusal.is_reason(excuse, text, _names(step)) for text in texts):
                raise Unmet(f"it was refused, but not with {excuse!r}:\n{failure}") from None
            telling = [line for line in failure.message.splitlines() if excuse in line]
            outcome.refusal = "\n".join(telling) or failure.message
        else:
            if fails:
                raise Unmet(f"it succeeded, but should have been refused with {fails!r}")
        for name in step.captures:
            outcome.captured[name] = outcome.stdout.removesuffix("\n")

    async def _act(self, step: Step, outcome: Outcome) -> None:
        environment = self.environment
        seconds = getattr(step, "within", None) or WITHIN_SECONDS
        if isinstance(step, steps.Delete | steps.Run):  # which may count on garbage collection
            await environment.provider.learn_kinds(environment.client, wait=True)
        revision, beginning = await environment.client.revision(), self.symptoms.now()
        written: list[Ref] = []
        is_new_action = not self.is_concluding
        self.pace.note_action()
        try:
            match step:
                case steps.Apply():
                    sent = outcome.applied = await editing.apply(environment, step, seconds)
                    written = [Ref.of(obj) for obj in sent + [o for o in sent if o.get("status")]]
                case steps.Patch():
                    outcome.objects = await editing.patch(environment, step, seconds)
                case steps.Delete():
                    outcome.objects = await editing.delete(environment, step, seconds)
                case steps.Run():
                    await self._shell.run(step, outcome.outputs)
                case steps.Install():
                    outcome.installed = await self._install(step.component)
                case steps.Control():
                    await self._control(step)
                case steps.Simulate():
                    self._is_simulating = True
                    await environment.provider.simulate(step.rules)
                case steps.Fault():
                    await self.faults.arm(step.fault, await self._as_of(step.fault.as_of))
                case steps.Heal():
                    await self.faults.heal(step.process)
        finally:
            if is_new_action:
                self.has_acted, self.symptoms.last_action = True, beginning
                self.recorder.note_action(revision, [*written, *map(Ref.of, outcome.objects)])
        if is_new_action and isinstance(step, steps.Run | steps.Install):
            # What those wrote is not known, so all that has changed by now may be their own.
            self.recorder.note_action(await environment.client.revision())

    async def _control(self, step: steps.Control) -> None:
        provider, name = self.environment.provider, step.target
        await self.faults.settled()
        if not isinstance(step, steps.Start):
            if step.node:
                await provider.stop_node(step.node)
            else:
                self.symptoms.set_running(name, False)
                await stop_process(self.environment.workspace, name)
        if not isinstance(step, steps.Stop):
            if step.node:
                await provider.start_node(step.node)
            else:
                await self.faults.starting(name, self._start)

    async def _kill(self, name: str) -> None:
        self.symptoms.set_running(name, False)
        await stop_process(self.environment.workspace, name, grace_seconds=0)

    async def _start(self, name: str) -> None:
        await self._install(self.scope.components[name])

    async def _install(self, component: Component) -> ComponentResult:
        name, symptoms, workspace = component.name, self.symptoms, self.environment.workspace
        daemon = workspace.process(name)
        if component.process:
            symptoms.follow(name)
            symptoms.set_running(name, False)
            self.pace.note_start(name)
            if not daemon.is_running():  # so that an earlier exit is not taken for this start's
                await stop_process(workspace, name)
        result = await install_component(self.environment, component)
        if not component.process:
            await self._pods.add(name, is_new=True)
        elif not result.error:
            symptoms.set_running(name, True)
        elif not daemon.is_running() and daemon.exit_code() is not None:
            # It died on its way up: a symptom if one is sought, and otherwise a refusal.
            symptoms.set_running(name, True)
            symptoms.poll()
            *_, death = (each for each in symptoms.deaths if each.exit["component"] == name)
            symptoms.deaths.remove(death)
            if self.health.is_allowed(death):
                return result
        if result.error:
            raise result.error
        return result

    async def _as_of(self, moment: str | Obj | None) -> str:
        """As a revision: the end of a step, or the last at which an object matched a pattern."""
        if not isinstance(moment, dict):
            return self._endings.get(moment or "", "")
        client = self.environment.client
        selection = await Selection.of(client, moment)
        matcher = Matcher(moment, await self._schemas.of(selection.resource))
        present = await client.listing(selection.resource, selection.namespace)
        if any(map(matcher.matches, present.items)):
            return present.resource_version
        await self.recorder.catch_up()
        for ended in reversed([*self.recorder.of(selection.resource)]):
            if matcher.matches(ended.change.before):
                return str(ended.revision - 1)
        raise BadInput(f"asOf: no {selection} has matched that pattern since the first step began")


def _names(step: Step) -> list[str]:
    objects = [each for each in step.apply if isinstance(each, dict)]
    objects += [getattr(step, key) for key in ("patch", "selection") if hasattr(step, key)]
    names = [name for obj in objects for name in (name_of(obj), namespace_of(obj))]
    return names + ([step.install.name] if step.install else [])
