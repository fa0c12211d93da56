"""Running scenarios: several at once, each on a pristine cluster."""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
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
from devenv.providers.base import CLUSTER, Capabilities
from devenv.providers.registry import capabilities_of
from devenv.scenario import evidence, session, temporary
from devenv.scenario.judging import Judge
from devenv.scenario.results import Judged, Result
from devenv.scenario.session import Session
from devenv.scenario.temporary import Pool, TemporaryCluster
from devenv.spec.blueprint import Blueprint
from devenv.spec.scenario import Scenario

Inspect = Callable[[Session, Result], Awaitable[None]]


@dataclass(frozen=True)
class Settings:
    jobs: int | None = None  # by default, half the cores; on kind, one
    repeat: int = 1
    keep: bool = False
    artifacts: Path | None = None  # where to save the evidence of every run, expected or not
    allow_existing: bool = False
    evidence: bool = True  # whether an unexpected verdict saves it unasked

    def jobs_on(self, providers: list[Capabilities]) -> int:
        if any(provider.shared for provider in providers):
            return 1
        start_fast = all(provider.starts_fast for provider in providers)
        return self.jobs or (max(1, (os.cpu_count() or 1) // 2) if start_fast else 1)


async def run(
    scenarios: list[Scenario], settings: Settings, emit: Emit, pool: Pool | None = None
) -> list[Result]:
    """A result for each scenario and repetition, in order. Each is also emitted as `Judged`."""
    if pool and not settings.keep:
        return await Player(pool, settings, emit).run(scenarios)
    async with opened(settings, emit, reuses=len(scenarios) * settings.repeat > 1) as player:
        return await player.run(scenarios)


@asynccontextmanager
async def opened(settings: Settings, emit: Emit, *, reuses: bool = True) -> AsyncIterator["Player"]:
    """Its clusters stay warm for as long as the block lasts."""
    async with temporary.pool(emit, reuses=reuses and not settings.keep) as pool:
        yield Player(pool, settings, emit)


class Player:
    def __init__(self, pool: Pool, settings: Settings, emit: Emit) -> None:
        self.pool, self.settings, self.emit = pool, settings, emit
        self._turns: anyio.Semaphore | None = None

    async def run(self, scenarios: list[Scenario]) -> list[Result]:
        """See `run`."""
        repetitions = range(1, self.settings.repeat + 1)
        results = [Result(each, n) for n in repetitions for each in scenarios]
        jobs = self.jobs_for(scenarios)
        places = {id(each): place for place, each in enumerate(_alike_together(scenarios))}

        async def play(result: Result) -> None:
            await self._play(result)
            self.emit(Judged(result.label, result))

        await each(play, sorted(results, key=lambda result: places[id(result.scenario)]), jobs)
        return results

    async def play(
        self, scenario: Scenario, inspect: Inspect | None = None, patience: float | None = None
    ) -> Result:
        """Callers past `jobs` wait their turn. `inspect` follows the verdict, before the end."""
        self._turns = self._turns or anyio.Semaphore(self.jobs_for([scenario]))
        async with self._turns:
            await self._play(result := Result(scenario, patience=patience), inspect)
        return result

    @asynccontextmanager
    async def session(self, of: Blueprint | Scenario) -> AsyncIterator[Session]:
        """On a pristine environment. That of a scenario is brought up quietly, as for `play`."""
        preview, emit = of.preview() if isinstance(of, Blueprint) else of.preview, self.emit
        async with self.pool.lend(preview, self.emit) as cluster:
            if isinstance(of, Scenario):
                emit = partial(_relay, self.emit, of.header.name, Redactor())
                of = of.blueprint(cluster.workspace.name, cluster.port)
            async with cluster.running(of, emit) as (environment, report):
                report.raise_first_error()
                async with session.opened(environment, environment.redactor) as held:
                    yield held

    def jobs_for(self, scenarios: list[Scenario]) -> int:
        providers = [*map(_capabilities, scenarios)]
        if any(provider.shared for provider in providers) and not self.settings.allow_existing:
            raise BadInput(
                "scenarios taint nodes and evict pods, so they do not run on an existing cluster.",
                "If this one can bear that, pass --allow-existing.",
            )
        return self.settings.jobs_on(providers)

    async def _play(self, result: Result, inspect: Inspect | None = None) -> None:
        scenario, began, redactor = result.scenario, time.monotonic(), Redactor()
        if obstacle := scenario.obstacle(_capabilities(scenario)):
            result.verdict, result.reason = "skipped", obstacle
            return
        emit = partial(_relay, self.emit, result.label, redactor)
        self.emit(Working(result.label, "starting"))
        async with self.pool.lend(scenario.preview, partial(_note_on, result)) as cluster:
            blueprint = scenario.blueprint(cluster.workspace.name, cluster.port)
            try:
                await _judge(result, cluster, blueprint, redactor, emit, inspect)
            except DevenvError as error:
                result.verdict, result.reason = "error", str(error)
                result.error_code = error.exit_code
            result.seconds = time.monotonic() - began
            await self._conclude(result, cluster.workspace, redactor)
            if self.settings.keep and cluster.workspace.kubeconfig.exists():
                cluster.keep(blueprint)
                result.kept = cluster.workspace.name

    async def _conclude(self, result: Result, workspace: Workspace, redactor: Redactor) -> None:
        redactor.follow(workspace.folder)
        gathered = None
        if self.settings.artifacts or (self.settings.evidence and not result.ok):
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


def _alike_together(scenarios: list[Scenario]) -> list[Scenario]:
    """A rewind is quickest to the environment that was there last."""
    groups: dict[str, dict[str, list[Scenario]]] = {}
    for scenario in scenarios:
        key = temporary.foundation_of(scenario.preview)[0] if scenarios[1:] else ""
        groups.setdefault(temporary.shape_of(scenario.preview), {}).setdefault(key, []).append(
            scenario
        )
    return [scenario for shape in groups.values() for alike in shape.values() for scenario in alike]


async def _judge(
    result: Result,
    cluster: TemporaryCluster,
    blueprint: Blueprint,
    redactor: Redactor,
    emit: Emit,
    inspect: Inspect | None,
) -> None:
    async with cluster.running(blueprint, emit) as (environment, report):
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
            for name in sorted(playing.scope.processes) if result.verdict == "failed" else ():
                if line := environment.workspace.process(name).tail(1):  # which often says why
                    result.notes.append(f"{name} last printed: {line}")
            if inspect:
                await inspect(playing, result)


def _capabilities(scenario: Scenario) -> Capabilities:
    return capabilities_of(scenario.preview.cluster.provider)


def _relay(emit: Emit, label: str, redactor: Redactor, event: Event) -> None:
    """Downloads keep their own rows. All else is the scenario's activity."""
    event = redactor.event(event)
    if isinstance(event, Downloading | Downloaded):
        emit(event)
    elif isinstance(event, Notice):
        emit(Notice(label, _attributed(event)))
    elif isinstance(event, Working):
        activity = ": ".join(filter(None, [event.subject, event.activity]))
        emit(Working(label, activity, is_fleeting=True))


def _note_on(result: Result, event: Event) -> None:
    if isinstance(event, Notice):
        result.notes.append(_attributed(event))


def _attributed(notice: Notice) -> str:
    """Under a scenario's name, "it" would say nothing."""
    return (
        notice.message if notice.subject in ("", CLUSTER) else f"{notice.subject}: {notice.message}"
    )
