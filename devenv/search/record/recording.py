"""`devenv record`: a pristine environment, a shell or a command in it, and then a scenario."""

import os
import re
import shutil
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import anyio

from devenv.concurrency import background
from devenv.environment import activity
from devenv.errors import BadInput, DevenvError, Failure
from devenv.events import Emit, Event, Finished, Notice, Working
from devenv.host import folders
from devenv.kube.objects import Obj, Ref
from devenv.providers.registry import capabilities_of
from devenv.scenario import runner, symptoms
from devenv.scenario.session import Session
from devenv.search import writing
from devenv.search.record import composing, rehearsal, tap
from devenv.search.record.actions import Hide
from devenv.search.record.composing import Take
from devenv.search.record.placeholders import Secrets
from devenv.spec import scenario
from devenv.spec.blueprint import Blueprint, Overrides, check_overrides_apply
from devenv.spec.scenario import Scenario

SUBJECT = "record"
LAST_LULL_SECONDS, LONGEST_LAST_WAIT = 1, 10
SAVE_SECONDS = 1
SHARE_OF_SAVING = 0.2  # of the time: past it, a long recording is saved less often than it grows
MOST_PLAYS = 6
# A start-up file may set KUBECONFIG, and would then lead the person's commands to a real cluster.
BARE_SHELLS = {"bash": ["--norc"], "zsh": ["--no-rcs"], "fish": ["--no-config"]}
PROMPT = "(recording) $ "


@dataclass
class Recording:
    """It is kept up to date, so that whoever interrupts the work can tell what there is."""

    output: writing.Output
    document: Obj = field(default_factory=dict)
    is_saved: bool = True  # as it is now
    exit_code: int | None = None  # the command's
    dropped: list[str] = field(default_factory=list)
    loosened: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[Obj]:
        return list(self.document.get("steps", []))

    def save(self, steps: list[Obj]) -> None:
        steps = steps and composing.with_a_check(steps)
        if steps != self.steps or not self.is_saved:
            self.document["steps"], self.is_saved = steps, False
            self.output.save(self.document)
            self.is_saved = True


async def record(
    recording: Recording,
    blueprint: Blueprint,
    command: Sequence[str],
    emit: Emit,
    stdout: IO[Any] | None = None,
) -> None:
    """With no command, the person gets a shell."""
    plan = blueprint.preview()
    check_overrides_apply(blueprint.overrides, [plan])
    if capabilities_of(plan.cluster.provider).shared:
        raise BadInput(
            "a recording begins on a pristine cluster.", "Use --provider embedded or kind."
        )
    if command and command[0] not in ("kubectl", "helm") and not shutil.which(command[0]):
        raise BadInput(
            f"cannot run {command[0]}: there is no such program, or it is not executable"
        )
    began = time.monotonic()
    async with runner.opened(runner.Settings(evidence=False), quietly(emit, SUBJECT)) as player:
        emit(Working(SUBJECT, "starting a pristine environment"))
        async with player.session(blueprint) as session:
            hide = Secrets(session.recorder.redactor, ()).hidden
            recording.document = _header(recording.output.file, blueprint, hide)
            take = await _Taker(recording, session, emit).take(command, stdout, began)
        if not recording.steps:
            raise Failure("nothing was written to the cluster, so there is no scenario.")
        unwritten = replace(blueprint.overrides, variables={}, profiles=())
        await _Prover(recording, take, player, unwritten, emit).prove()


def quietly(emit: Emit, subject: str) -> Emit:
    """The same environment comes up several times: one row is enough, and each note once."""
    told: set[Event] = set()

    def relay(event: Event) -> None:
        if isinstance(event, Working):
            emit(Working(subject, f"{event.subject}: {event.activity}", is_fleeting=True))
        elif type(event) is not Finished and event not in told:
            told.update([event] * isinstance(event, Notice))
            emit(event)

    return relay


def name_for(file: Path) -> str:
    stem = file.parent.name if file.stem == "scenario" else file.stem
    return re.sub(r"[^\w.-]+", "-", stem, flags=re.ASCII).strip("-_.")[:63] or "recording"


def _header(file: Path, blueprint: Blueprint, hide: Hide) -> Obj:
    header: Obj = {"apiVersion": "devenv/v1", "kind": "Scenario", "name": name_for(file)}
    is_bundled = blueprint.file.parent == folders.bundled()
    if not (is_bundled and blueprint.file == folders.nearest_environment(file.parent)):
        header["environment"] = writing.escaped(os.path.relpath(blueprint.file, file.parent))
    if variables := blueprint.overrides.variables:
        header["vars"] = writing.escaped(hide(dict(variables)))
    if profiles := blueprint.overrides.profiles:
        header["variants"] = {"recorded": {"profiles": list(profiles)}}
    return header


class _Taker:
    def __init__(self, recording: Recording, session: Session, emit: Emit) -> None:
        self._recording, self._session, self._emit = recording, session, emit
        self._recorder, self._environment = session.recorder, session.environment
        self._writes: list[tap.Write] = []
        self._calls: set[str] = set()
        self._began, self._next_save, self._saved = time.time(), 0.0, (0, 0, 0)

    async def take(self, command: Sequence[str], stdout: IO[Any] | None, began: float) -> Take:
        recording, environment = self._recording, self._environment
        tapping = tap.opened(
            environment, lambda: self._recorder.seconds, self._note, self._calls.add
        )
        try:
            async with (
                tapping as kubeconfig,
                background(self._keep_saving),
                background(self._keep_telling),
            ):
                advice = "" if command else "Do what the report says, and then type `exit`."
                self._emit(Finished(SUBJECT, "ready", time.monotonic() - began, advice))
                environ = environment.workspace.task_environ() | {"KUBECONFIG": str(kubeconfig)}
                recording.exit_code = await _run(command, environ, stdout)
                self._session.pace.note_action()
                await self._session.settle(
                    lambda lull: lull >= LAST_LULL_SECONDS, LONGEST_LAST_WAIT
                )
        finally:
            take = self._save()
        if recording.exit_code and command:
            self._emit(Notice(SUBJECT, f"the command exited with code {recording.exit_code}"))
        if self._calls:
            calls = " and ".join(sorted(self._calls))
            self._emit(Notice(SUBJECT, f"{calls} is left out, since it writes no object"))
        return take

    def _note(self, write: tap.Write) -> None:
        kind = {"apiVersion": write.resource.api_version, "kind": write.resource.kind}
        for obj in (write.sent, write.before, write.after):
            self._recorder.redactor.learn(obj | kind if isinstance(obj, dict) else {})
        self._writes.append(write)
        self._save_if_due()

    async def _keep_saving(self) -> None:
        while True:
            await anyio.sleep(SAVE_SECONDS)
            self._save_if_due()

    async def _keep_telling(self) -> None:
        """Else the person waits, and does not know why, for an operator that cannot act."""
        workspace, deaths = self._environment.workspace, self._session.symptoms.deaths

        def troubles() -> dict[str, Notice]:
            denied = {
                str((name, denial.rules, denial.namespace)): Notice(name, str(denial))
                for name in activity.processes(workspace)
                for denial in activity.denials(workspace, name)
            }
            return denied | {
                str(d.exit): Notice(SUBJECT, symptoms.describe(d.exit)) for d in deaths
            }

        told = troubles()  # as the environment came up
        while True:
            await anyio.sleep(SAVE_SECONDS)
            for key, notice in troubles().items():
                if key not in told:
                    self._emit(told.setdefault(key, notice))

    def _save_if_due(self) -> None:
        """So that not even SIGKILL loses what was done. On a full disk the person works on."""
        known = len(self._writes), len(self._recorder.moments), len(self._recorder.sightings)
        began, was_saved = time.monotonic(), self._recording.is_saved
        if began >= self._next_save and (known != self._saved or not was_saved):
            try:
                self._save()
            except DevenvError as error:
                if was_saved:
                    self._emit(Notice(SUBJECT, f"{error.message}; the recording goes on"))
            seconds = time.monotonic() - began
            self._saved, self._next_save = (
                known,
                began + seconds / SHARE_OF_SAVING * (seconds > 0.1),
            )

    def _save(self) -> Take:
        recorder, environment = self._recorder, self._environment
        self._session.symptoms.poll()
        take = Take(
            environment.workspace.name,
            recorder.initial,
            self._writes,
            recorder.moments,
            recorder.sightings,
            recorder.redactor,
            environment.plan.variables.values,
            (self._began, time.time()),
        )
        self._recording.save(composing.steps(take))
        return take


async def _run(command: Sequence[str], environ: dict[str, str], stdout: IO[Any] | None) -> int:
    if not command:
        shell = os.environ.get("SHELL", "")
        shell = shell if Path(shell).name in BARE_SHELLS and shutil.which(shell) else "/bin/sh"
        command = [shell, *BARE_SHELLS.get(Path(shell).name, [])]
        environ = environ | {"PS1": PROMPT, "ENV": "", "BASH_ENV": ""}
    try:
        process = await anyio.open_process(
            command, stdin=None, stdout=stdout, stderr=None, env=environ
        )
    except OSError as error:
        raise BadInput(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        return await process.wait()
    finally:
        with suppress(ProcessLookupError), anyio.move_on_after(1, shield=True):
            if process.returncode is None:  # a shell that is hung up gives the terminal back
                process.send_signal(signal.SIGHUP)
                await process.wait()


@dataclass
class _Prover:
    recording: Recording
    take: Take
    player: runner.Player
    overrides: Overrides
    emit: Emit

    async def prove(self) -> None:
        """Until a rehearsal finds nothing to change, and then a run passes."""
        began, recording = time.monotonic(), self.recording
        for play in range(1, MOST_PLAYS + 1):
            self.emit(Working(SUBJECT, "playing it" + f" again ({play})" * (play > 1)))
            [played] = scenario.parse(recording.document, recording.output.file, self.overrides)
            if await self._rehearses(played) and await self._passes(played):
                self.emit(Finished(SUBJECT, "passed", time.monotonic() - began))
                return
        raise Failure(f"after {MOST_PLAYS} plays, some of its checks still hold only at times.")

    async def _rehearses(self, played: Scenario) -> bool:
        async with rehearsal.opened(self.player, played) as rehearsing:
            try:
                revised = await rehearsing.revisions()
            except Failure:
                if self._learns_names(rehearsing.newcomers()):
                    return False
                raise
            if revised and not self._learns_names(rehearsing.newcomers()):
                self._revise(revised)
        return not revised

    async def _passes(self, played: Scenario) -> bool:
        result = await self.player.play(played)
        if result.verdict == "passed":
            return True
        last = len(result.steps) - 1
        if result.verdict != "failed" or not composing.is_check(self.recording.steps[last]):
            detail = result.steps[last].detail if result.verdict == "failed" else ""
            raise Failure(f"it does not replay: {result.reason}\n{detail}".strip())
        self._revise({last: None})
        return False

    def _learns_names(self, newcomers: set[Ref]) -> bool:
        """Whether an operator has turned out to generate names, in a way of its own."""
        if drawn := composing.drawn(self.take, self.recording.steps, newcomers):
            self.take = replace(self.take, drawn=self.take.drawn | drawn)
            steps = composing.steps(self.take)
            for step in self.recording.steps:
                if composing.is_check(step) and step not in steps:
                    self._tell("dropped", step)
            self.recording.save(steps)
        return bool(drawn)

    def _revise(self, revised: dict[int, Obj | None]) -> None:
        steps = self.recording.steps
        for place, looser in revised.items():
            self._tell("loosened" if looser else "dropped", steps[place])
        self.recording.save([*filter(None, (revised.get(*each) for each in enumerate(steps)))])

    def _tell(self, how: str, check: Obj) -> None:
        getattr(self.recording, how).append(check["name"])
        self.emit(Notice(SUBJECT, f"{how} a check that does not hold each time: {check['name']}"))
