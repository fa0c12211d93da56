"""Performing steps on a live environment: the one implementation behind YAML and Python."""

import re
from dataclasses import dataclass, field

import anyio

from devenv.environment.components.process import stop_process
from devenv.environment.install import apply_manifests, install_component
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import ComponentResult
from devenv.environment.stand_in import refusals
from devenv.errors import BadInput, Breakage, Failure
from devenv.host import commands
from devenv.host.daemons import Daemon
from devenv.kube.errors import ApiError, UnknownKind
from devenv.kube.objects import Obj
from devenv.scenario import editing
from devenv.scenario.expecting import Unmet, expect
from devenv.spec.environment import Component
from devenv.spec.problems import suggestion
from devenv.spec.scenario import Step, shell_name
from devenv.spec.variables import as_text, fill_images

WITHIN_SECONDS = 30
COMMAND_SECONDS = 300


@dataclass
class Outcome:
    """What a step that held has to show."""

    objects: list[Obj] = field(default_factory=list)  # matched, patched or deleted
    stdout: str = ""
    refusal: str = ""  # the one that `fails` or `mayFail` named
    installed: ComponentResult | None = None


class Session:
    def __init__(self, environment: LiveEnvironment) -> None:
        self.environment = environment
        self._processes = {c.name: c for c in environment.plan.components if c.process}
        self._resting = set[str]()  # those that a step has stopped, or has yet to start

    def daemons(self) -> list[Daemon]:
        """The processes that ought to be running now."""
        names = self._processes.keys() - self._resting
        return [self.environment.workspace.process(name) for name in names]

    async def perform(self, step: Step, *, is_hurried: bool = False) -> Outcome:
        """Raises Failure if the step does not hold, and other errors if it cannot be judged.

        A hurried `expect` looks only once, unless it names its own `within`.
        """
        excuse = step.fails or step.may_fail
        try:
            outcome = await self._act(step, is_hurried)
        except Unmet:
            raise
        except Failure as refusal:
            if isinstance(refusal, UnknownKind) and "no match" not in (excuse or ""):
                raise BadInput(refusal.message, refusal.cure) from None
            refusal.cure = refusal.cure or refusals.cure(self.environment, refusal.message)
            if not excuse:
                raise
            if _one_line(excuse) not in _one_line(refusal.message):  # our own advice is no refusal
                raise Unmet(f"it was refused, but not with {excuse!r}:\n{refusal}") from None
            telling = [line for line in refusal.message.splitlines() if excuse in line]
            return Outcome(refusal="\n".join(telling) or refusal.message)
        if step.fails:
            raise Unmet(f"it succeeded, but should have been refused with {step.fails!r}")
        return outcome

    async def _act(self, step: Step, is_hurried: bool) -> Outcome:
        environment, seconds = self.environment, step.within or WITHIN_SECONDS
        if step.expect:
            within = step.within or (0 if is_hurried else WITHIN_SECONDS)
            filled = step.but(expect=fill_images(step.expect, environment.images))
            try:
                return Outcome(await expect(environment.client, filled, within))
            except ApiError as error:  # what cannot be read is not thereby absent
                trouble = BadInput if error.status == 400 else Breakage
                raise trouble(f"cannot read {step.expect['kind']} objects: {error}") from None
        if step.patch:
            filled = step.but(patch=fill_images(step.patch, environment.images))
            return Outcome(await editing.patch(environment, filled, seconds))
        if step.delete:
            return Outcome(await editing.delete(environment, step, seconds))
        if step.run:
            return Outcome(stdout=await self._run(step))
        if step.install:
            return Outcome(installed=await self._install(step.install))
        if step.apply:
            await apply_manifests(environment, step.apply, step.folder, seconds)
        if name := step.stop or step.restart:
            self._resting.add(self._process(name).name)
            await stop_process(environment.workspace, name)
        if name := step.start or step.restart:
            await self._install(self._process(name))
        return Outcome()

    async def _run(self, step: Step) -> str:
        environment, seconds = self.environment, step.within or COMMAND_SECONDS
        values = {shell_name(k): as_text(v) for k, v in environment.plan.variables.values.items()}
        environ = fill_images(values, environment.images)
        environ["DEVENV_SCRATCH"] = str(environment.workspace.scratch)
        environment.workspace.scratch.mkdir(exist_ok=True)
        with anyio.move_on_after(seconds) as deadline:
            # With -e, a command that fails in the middle of a script is not passed over.
            code, stdout, stderr = await commands.run(
                ["/bin/sh", "-ec", step.run],
                environ=environment.workspace.task_environ() | environ,
                cwd=step.folder,
            )
        if deadline.cancelled_caught:
            raise Unmet(f"the command was still running after {seconds:g} s")
        if code in (126, 127):  # the shell's "not executable" and "not found" are no refusals
            raise BadInput(f"the command could not be run: {stderr.strip()}")
        if code:
            raise Failure(f"{stdout}{stderr}".strip() or f"the command exited with code {code}")
        if step.stdout and not re.search(step.stdout, stdout, re.MULTILINE):
            raise Unmet(f"its output does not match {step.stdout!r}:\n{stdout.strip() or '(none)'}")
        return stdout

    async def _install(self, component: Component) -> ComponentResult:
        if component.process:
            self._processes[component.name] = component
            self._resting.add(component.name)
        result = await install_component(self.environment, component)
        if result.error:
            raise result.error
        self._resting.discard(component.name)
        return result

    def _process(self, name: str) -> Component:
        if name not in self._processes:
            known = suggestion(name, self._processes)
            raise BadInput(f"no process component called {name!r} runs here; {known}")
        return self._processes[name]


def _one_line(text: str) -> str:
    return " ".join(text.split())
