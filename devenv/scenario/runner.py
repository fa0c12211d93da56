"""Running many scenarios: several at once, each on a pristine cluster."""

import os
import time
from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from devenv.concurrency import each
from devenv.environment import secrets
from devenv.errors import BadInput, DevenvError
from devenv.events import Downloaded, Downloading, Emit, Event, Notice, Working
from devenv.host.pins import satisfies
from devenv.host.workspace import Workspace
from devenv.kube.redaction import Redactor
from devenv.providers.base import Capabilities
from devenv.providers.registry import capabilities_of
from devenv.scenario import evidence, janitor, session
from devenv.scenario.judging import Judge
from devenv.scenario.results import Judged, Result
from devenv.scenario.temporary import TemporaryCluster, temporary_cluster
from devenv.spec.blueprint import Blueprint
from devenv.spec.scenario import Scenario
from devenv.spec.steps import Control


@dataclass(frozen=True)
class Settings:
    jobs: int | None = None  # by default, half the cores; on kind, one
    repeat: int = 1
    keep: bool = False
    artifacts: Path | None = None  # where to save the evidence of every run, expected or not
    allow_existing: bool = False


async def run(scenarios: list[Scenario], settings: Settings, emit: Emit) -> list[Result]:
    """A result for each scenario and repetition, in order. Each is also emitted as `Judged`."""
    results = [Result(each, n + 1) for n in range(settings.repeat) for each in scenarios]
    providers = [_capabilities(result) for result in results]
    is_shared = any(provider.shared for provider in providers)
    if is_shared and not settings.allow_existing:
        raise BadInput(
            "scenarios taint nodes and evict pods, so they do not run on an existing cluster.",
            "If this one can bear that, pass --allow-existing.",
        )
    start_fast = all(provider.starts_fast for provider in providers)
    usual_jobs = max(1, (os.cpu_count() or 1) // 2) if start_fast else 1
    jobs = 1 if is_shared else settings.jobs or usual_jobs
    queue: deque[Result] = deque()
    for result in results:
        if obstacle := result.scenario.obstacle(_capabilities(result)):
            result.verdict, result.reason = "skipped", obstacle
            emit(Judged(result.label, result))
        else:
            queue.append(result)
    runner = _Runner(queue, anyio.Semaphore(jobs, fast_acquire=True), settings, emit)
    lanes = jobs + start_fast  # the spare one starts the next cluster while the others play
    with janitor.on_duty():
        await janitor.sweep(emit)
        await each(lambda _: runner.work(), range(lanes), limit=lanes)
    return results


@dataclass
class _Runner:
    queue: deque[Result]
    turns: anyio.Semaphore
    settings: Settings
    emit: Emit

    async def work(self) -> None:
        while self.queue:
            played = [self.queue.popleft()]
            async with temporary_cluster(partial(_note_on, played)) as temporary:
                await self._play(played[0], temporary, self._successor(played[0]) is not None)
                while temporary.can_restore and (successor := self._successor(played[-1])):
                    self.queue.remove(successor)
                    self.emit(Working(successor.label, "restoring the cluster"))
                    if unproved := await temporary.restore():
                        played[-1].notes.append(f"the cluster is replaced, because of: {unproved}")
                        self.queue.appendleft(successor)
                        break
                    self.emit(Judged(played[-1].label, played[-1]))
                    played.append(successor)
                    await self._play(successor, temporary, for_reuse=True)
            self.emit(Judged(played[-1].label, played[-1]))

    def _successor(self, result: Result) -> Result | None:
        """The next that can have the same cluster, where reuse is faster than a new one."""
        cluster, provider = result.scenario.preview.cluster, _capabilities(result)
        if provider.starts_fast or provider.shared or self.settings.keep:
            return None
        if any(isinstance(s, Control) and s.node for s in result.scenario.preview_script.all):
            return None  # it may leave that node stopped
        shape = cluster.model_dump(exclude={"helm_version"})
        return next(
            (
                other
                for other in self.queue
                if other.scenario.preview.cluster.model_dump(exclude={"helm_version"}) == shape
            ),
            None,
        )

    async def _play(self, result: Result, temporary: TemporaryCluster, for_reuse: bool) -> None:
        began, redactor = time.monotonic(), Redactor()
        emit = partial(_relay, self.emit, result.label, redactor)
        self.emit(Working(result.label, "starting"))
        blueprint = result.scenario.blueprint(temporary.workspace.name, temporary.port)
        try:
            if for_reuse or not self.turns.value:
                await temporary.prepare(blueprint, emit, for_reuse=for_reuse)
            began += await self._take_turn()
            try:
                await _judge(result, temporary, blueprint, redactor, emit)
            finally:
                self.turns.release()
        except DevenvError as error:
            result.verdict, result.reason, result.error_code = "error", str(error), error.exit_code
        result.seconds = time.monotonic() - began
        await self._conclude(result, temporary.workspace, redactor)
        if self.settings.keep and temporary.workspace.kubeconfig.exists():
            temporary.keep(blueprint)
            result.kept = temporary.workspace.name

    async def _conclude(self, result: Result, workspace: Workspace, redactor: Redactor) -> None:
        secrets.recall(workspace, redactor)
        gathered = None
        if self.settings.artifacts or not result.ok:
            gathered = await evidence.gather(workspace, result.scenario.preview.cluster, redactor)
        elif result.verdict == "error":  # then nothing may have been watching
            await secrets.learn(workspace, redactor)
        evidence.redact(result, redactor)
        folder = self.settings.artifacts or evidence.UNASKED_FOLDER
        try:
            if gathered:
                await evidence.save(
                    result, gathered, redactor, folder / result.label.replace(" ", ".")
                )
        except OSError as error:  # the verdicts are still worth having
            result.notes.append(f"the evidence could not be saved: {error}")
        for step in result.steps:
            step.outputs.clear()

    async def _take_turn(self) -> float:
        """Returns the time spent waiting, which is not the scenario's."""
        began = time.monotonic()
        await self.turns.acquire()
        return time.monotonic() - began


async def _judge(
    result: Result,
    temporary: TemporaryCluster,
    blueprint: Blueprint,
    redactor: Redactor,
    emit: Emit,
) -> None:
    async with temporary.running(blueprint, emit) as (environment, report):
        report.raise_first_error()
        asked, found = blueprint.overrides.kubernetes_version, await environment.client.version()
        if asked and not satisfies(found, asked):
            raise BadInput(
                f"--kubernetes-version {asked} was asked for, but the cluster runs {found}.",
                "A node image, DEVENV_TOOLS or an existing cluster decides its own version.",
            )
        async with session.opened(environment, redactor) as playing:
            judge = Judge(playing, result, lambda title: emit(Working("", title)))
            try:
                result.verdict = await judge.verdict()
            finally:
                result.timeline = evidence.timeline(playing.recorder)


def _capabilities(result: Result) -> Capabilities:
    return capabilities_of(result.scenario.preview.cluster.provider)


def _relay(emit: Emit, label: str, redactor: Redactor, event: Event) -> None:
    """Downloads keep their own rows. All else is the scenario's activity."""
    event = redactor.event(event)
    if isinstance(event, Downloading | Downloaded):
        emit(event)
    elif isinstance(event, Notice):
        emit(Notice(label, event.message))
    elif isinstance(event, Working):
        activity = ": ".join(filter(None, [event.subject, event.activity]))
        emit(Working(label, activity, is_fleeting=True))


def _note_on(played: list[Result], event: Event) -> None:
    if isinstance(event, Notice):
        played[-1].notes.append(event.message)
