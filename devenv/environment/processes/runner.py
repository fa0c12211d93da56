"""One process, from its build to being ready."""

import os
import re
import shutil
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from devenv.concurrency import background, task_group
from devenv.environment import activity, proxying
from devenv.environment.processes import election, probes
from devenv.environment.processes.election import Election
from devenv.environment.processes.probes import Probe
from devenv.environment.processes.recipe import Recipe
from devenv.environment.stand_in import routes
from devenv.environment.stand_in.calls import Call
from devenv.environment.stand_in.pod import expand
from devenv.environment.stand_in.process import StandIn
from devenv.environment.stand_in.record import Record
from devenv.errors import Failure
from devenv.events import Emit, Working
from devenv.host import ports, sandbox
from devenv.host.daemons import Daemon
from devenv.host.digests import digest
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.spec.variables import POD_ARGS

# Where devenv itself runs in a pod, these would lead a client to that pod's cluster.
IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
ELECTS = re.compile(r"(?i)-\S*leader-?elect(ion)?(=true)?")
# How long a silence shows that it will not elect: if a flag says that it will, and if it may.
PATIENCE_SECONDS = (1, 0.3)
SHOWN_DENIALS = 10


class PortTaken(Failure):
    """Another program took a `${port.NAME}` before the process could."""

    def __init__(self, name: str, port: int) -> None:
        super().__init__(f"another program is using port {port}, which was chosen as {name}.")
        self.name = name


class Launch(NamedTuple):
    command: list[str]  # as it is to be run, in the process's folder
    environ: dict[str, str]
    variables: dict[str, str]  # the part of `environ` that is not the host's
    words: list[str]  # the command without its sandbox


async def stop_process(
    workspace: Workspace, name: str, grace_seconds: float = Daemon.STOP_SECONDS
) -> None:
    """With no grace, as by SIGKILL. Either way it did not die: it was stopped."""
    daemon = workspace.process(name)
    if daemon.folder.exists():
        await stop(daemon.folder, grace_seconds=grace_seconds)
        daemon.mark_stopped()


@dataclass
class Runner:
    workspace: Workspace
    client: Client
    recipe: Recipe
    emit: Emit
    note: Callable[[str], None]
    stand_in: StandIn | None = field(init=False, default=None)
    access: proxying.Access = field(init=False)
    bwrap: Path | None = field(init=False, default=None)

    @property
    def daemon(self) -> Daemon:
        return self.workspace.process(self.recipe.name)

    def working(self, activity: str) -> None:
        self.emit(Working(self.recipe.name, activity))

    async def prepare(self, patience: float = 0) -> str:
        """Learn what the cluster gives the process, and return a digest of that and the recipe."""
        process, upstream = self.recipe.process, self.workspace.kubeconfig
        if process.stands_in_for:
            record = Record.load(self.workspace, self.recipe.name)
            record.update(
                webhook_port=process.webhook_port or 0, takes_pod_args=process.takes_pod_args
            )
            self.stand_in = await StandIn.read(self.client, record, patience)
            upstream = self.stand_in.kubeconfig
            await self.stand_in.keep_agent()
            self.bwrap = await sandbox.find(self.emit)
        self.access = await proxying.route(self.workspace, self.recipe.name, upstream)
        is_private = process.network == "private"
        return digest(
            (process.command, process.env, process.working_dir, process.webhook_port),
            (is_private and self.recipe.ports, self.stand_in and self.stand_in.inputs),
            (self.access.port, self.workspace.kubeconfig.read_bytes().hex()),
        )

    async def start(self, inputs: str, grace_seconds: float = Daemon.STOP_SECONDS) -> list[Call]:
        """In the place of any earlier run. Returns when it is ready, as `wait_ready` does."""
        daemon = self.daemon
        self.working("restarting" if daemon.is_running() else "starting")
        await self.make_room(grace_seconds)
        launch = await self.launch(self.recipe.process.command)
        self._check_ports()
        for shortfall in self.stand_in.shortfalls(self.recipe.process.env) if self.stand_in else []:
            self.note(shortfall)
        vote = Election(self.workspace, daemon.name)
        daemon.start(launch.command, self.recipe.process.working_dir, launch.environ)
        try:
            calls = await self.wait_ready(vote, launch.words)
        except Failure:
            if not daemon.is_running():
                self._check_ports()
            raise
        daemon.remember(inputs)
        return calls

    async def make_room(self, grace_seconds: float = Daemon.STOP_SECONDS) -> None:
        """Stop it, and free what would hold up the next run."""
        await stop_process(self.workspace, self.recipe.name, grace_seconds)
        await election.release_locks(self.workspace, self.client, self.recipe.name)
        if record := self.stand_in and self.stand_in.record:
            await election.release_pods_locks(self.client, record.namespace, record.deployment)
        activity.forget_denials(self.workspace, self.recipe.name)

    async def launch(
        self, command: Sequence[str], *, on_host: bool = False, published: Sequence[int] = ()
    ) -> Launch:
        """How to run a command as the process. `on_host` is for one that devenv does not start."""
        process, stand_in, bwrap = (
            self.recipe.process,
            self.stand_in,
            None if on_host else self.bwrap,
        )
        if not process.working_dir.is_dir():
            raise Failure(f"workingDir: there is no folder {process.working_dir}.")
        host = {k: v for k, v in self.workspace.environ().items() if k not in IN_CLUSTER}
        program = Path(_find(command[0], process.working_dir, host | process.env) or "/")
        needed = [process.working_dir, self.workspace.folder, program]
        is_private = bool(bwrap) and process.network == "private"
        given, arguments = {"KUBECONFIG": str(self.access.kubeconfig)}, []
        if stand_in:
            furnishing = await stand_in.furnish(
                self.access,
                lambda path: bool(bwrap) and not sandbox.would_hide(path, needed),
                is_private=is_private,
                is_fresh=not (self.daemon.is_running() or on_host),
            )
            given, arguments = furnishing.variables | given, furnishing.arguments
        variables = given | {name: expand(value, given) for name, value in process.env.items()}
        known = variables if stand_in else given  # elsewhere, `$(NAME)` may be meant for a shell
        words = [
            w
            for word in command
            for w in (arguments if word == POD_ARGS else [expand(word, known)])
        ]
        launch = Launch(words, host | variables, variables, words)
        if on_host:
            return launch
        if not _find(words[0], process.working_dir, launch.environ):
            raise Failure(
                f"cannot run {words[0]}: there is no such executable file.",
                f"Install it, or give its path from {process.working_dir}.",
            )
        if not stand_in:
            return launch
        stand_in.record.update(is_private=is_private)
        self._tell_of_unseen(sorted(furnishing.elsewhere))
        if not bwrap:
            return launch
        network = self._network(published) if is_private else None
        wrapped = sandbox.wrap(bwrap, self.daemon.folder, words, furnishing.mounts, needed, network)
        return launch._replace(command=wrapped)

    async def wait_ready(self, vote: Election | None, words: Sequence[str] = ()) -> list[Call]:
        """Returns the API server's calls to it. `vote` is of a run that has just begun."""
        daemon, seconds, probe, stand_in = (
            self.daemon,
            self.recipe.timeout,
            self._probe(),
            self.stand_in,
        )
        calls = []
        watched = [daemon, stand_in.record.agent] if stand_in else [daemon]
        try:
            async with background(*(partial(each.fail_on_exit, Failure) for each in watched)):
                if probe and (vote or not probe.log):
                    await probes.wait_ready(daemon, probe, self._connect, seconds)
                elif vote:
                    await probes.wait_started(daemon, vote.has_called, seconds)
                async with task_group() as tasks:
                    if vote:
                        tasks.start_soon(
                            vote.wait_won, await self._patience(words), seconds, self.working
                        )
                    if stand_in:  # a health endpoint often answers before the webhooks do
                        calls = await routes.wait_working(
                            self.client, stand_in.record, seconds, self.working
                        )
            if not daemon.is_running():
                raise Failure(daemon.exit_report())
        except Failure as error:
            lines = [error.message]
            if daemon.is_running():
                lines[0] += f" Its last lines:\n{daemon.tail() or '(none)'}"
            raise Failure("\n".join(lines + self._denials()), error.cure) from None
        for denial in self._denials():
            self.note(denial)
        return calls

    async def _patience(self, words: Sequence[str]) -> float:
        if any(map(ELECTS.fullmatch, words)):
            return PATIENCE_SECONDS[0]
        return PATIENCE_SECONDS[1] if self.stand_in and await self.stand_in.may_elect() else 0

    def _denials(self) -> list[str]:
        denials = [*map(str, activity.denials(self.workspace, self.recipe.name))]
        rest = len(denials) - SHOWN_DENIALS
        return denials[:SHOWN_DENIALS] + [f"`devenv status` shows {rest} more denials"] * (rest > 0)

    def _probe(self) -> Probe | None:
        process = self.recipe.process
        if process.ready:
            return Probe.of(process.ready)
        return Probe.of_pod(self.stand_in.pod) if self.stand_in and process.takes_pod_args else None

    def _connect(self, port: int) -> socket.socket:
        if self.stand_in:
            return self.stand_in.record.connect(port)
        return socket.create_connection(("127.0.0.1", port), probes.HTTP_SECONDS)

    def _known_ports(self) -> set[int]:
        """Those on which it is sure to listen."""
        probe = self._probe()
        return {*filter(None, [self.recipe.process.webhook_port, probe.port if probe else 0])}

    def _network(self, published: Sequence[int]) -> sandbox.Network:
        chosen, known = {*self.recipe.ports.values()}, self._known_ports()
        own = {*filter(ports.is_free, {*self.recipe.own_ports, *published, *known & chosen})}
        return sandbox.Network(sorted({self.access.port, *chosen} - own - known), sorted(own))

    def _check_ports(self) -> None:
        """The ports of its probe and its webhooks must be free, or another program would answer."""
        record = self.stand_in and self.stand_in.record
        if record and record.is_private:
            return
        own = {record.on_host(port) if record else port for port in self._known_ports()}
        chosen = {port: name for name, port in self.recipe.ports.items()}
        for port in (port for port in own if not ports.is_free(port)):
            if port in chosen:
                raise PortTaken(chosen[port], port)
            private = ", or give the process `network: private`" if self.bwrap else ""
            raise Failure(
                f"another program is using port {port}, which {self.recipe.name} needs.",
                f'End that program, let devenv choose a port with "${{port.NAME}}"{private}.',
            )

    def _tell_of_unseen(self, paths: list[str]) -> None:
        why = (
            "they would hide files that it needs" if self.bwrap else "bubblewrap does not work here"
        )
        if paths:
            self.note(
                f"it cannot see {', '.join(paths)} at those paths, since {why}."
                " Paths in its pod's arguments and variables lead to the files"
            )
        if self.recipe.process.network == "private" and not self.bwrap:
            self.note(f"it is on the host's network, since {why}")


def _find(program: str, folder: Path, environ: dict[str, str]) -> str | None:
    located = str(folder / program) if os.sep in program else program
    return shutil.which(located, path=environ["PATH"])
