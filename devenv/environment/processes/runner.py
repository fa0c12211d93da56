"""Starting one process, and waiting until it works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from devenv.concurrency import background, task_group
from devenv.environment import activity, proxying
from devenv.environment.processes import election, probes
from devenv.environment.processes.election import Election
from devenv.environment.processes.launcher import ELECTION_FLAG, NO_ELECTION_FLAG, Launcher
from devenv.environment.processes.recipe import Recipe
from devenv.environment.stand_in import routes
from devenv.environment.stand_in.calls import Call
from devenv.environment.stand_in.process import StandIn
from devenv.environment.stand_in.record import Record
from devenv.errors import Failure
from devenv.events import Emit, Working
from devenv.host import sandbox
from devenv.host.daemons import Daemon
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import Client

# How long a silence shows that it will not elect.
SILENCE_DESPITE_FLAG_SECONDS = 1
SILENCE_DESPITE_RIGHTS_SECONDS = 0.3
NO_NAMESPACE_FILE = "unable to find leader election namespace"  # says controller-runtime
SHOWN_DENIALS = 10
RESTARTS = 3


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
    patience: float = 0  # for another process to make or fill a Secret or ConfigMap of this one's
    launcher: Launcher = field(init=False)  # once it is prepared
    stand_in: StandIn | None = field(init=False, default=None)

    @property
    def daemon(self) -> Daemon:
        return self.workspace.process(self.recipe.name)

    def working(self, activity: str) -> None:
        self.emit(Working(self.recipe.name, activity))

    async def prepare(self) -> str:
        """Learn what the cluster gives the process. Returns `Launcher.inputs`."""
        workspace, name, process = self.workspace, self.recipe.name, self.recipe.process
        upstream, bwrap = workspace.kubeconfig, None
        if process.stands_in_for:
            record = Record.load(workspace, name)
            port = process.webhook_port or 0
            record.update(webhook_port=port, takes_pod_args=process.takes_pod_args)
            self.stand_in = await StandIn.read(self.client, record, self.patience)
            await self.stand_in.keep_agent()
            upstream, bwrap = self.stand_in.kubeconfig, await sandbox.find(self.emit)
        access = await proxying.route(workspace, name, upstream)
        self.launcher = Launcher(workspace, self.recipe, access, self.stand_in, bwrap, self.note)
        return self.launcher.inputs

    async def start(self, inputs: str, restarts: int = RESTARTS) -> list[Call]:
        """In the place of any earlier run. Returns when it is ready, as `wait_ready` does."""
        daemon, process, stand_in = self.daemon, self.recipe.process, self.stand_in
        self.working("restarting" if daemon.is_running() else "starting")
        await self.make_room()
        launch = await self.launcher.launch(process.command)
        self.launcher.check_ports()
        for shortfall in stand_in.shortfalls(process.env) if stand_in else []:
            self.note(shortfall)
        vote = Election(self.workspace, daemon.name)
        daemon.start(launch.command, process.working_dir, launch.environ)
        try:
            calls = await self.wait_ready(vote, launch.words)
        except Failure:
            if daemon.is_running():
                raise
            self.launcher.check_ports()
            if restarts and await self._counts_on_restart():
                if restarts == RESTARTS:
                    self.note(f"it {daemon.ending()} as it started, and was restarted as a pod is")
                await self.prepare()
                return await self.start(inputs, restarts - 1)
            is_homeless = not self.launcher.bwrap and NO_NAMESPACE_FILE in daemon.latest_output()
            if not (stand_in and is_homeless) or stand_in.record.needs_pod_to_elect:
                raise
            stand_in.record.update(needs_pod_to_elect=True)
            return await self.start(inputs)
        daemon.remember(inputs)
        return calls

    async def _counts_on_restart(self) -> bool:
        """Operators exit once they have made their certificate, or until another has made it."""
        if not self.stand_in:
            return False
        return self.daemon.exit_code() == 0 or await self.stand_in.has_new_files(self.patience)

    async def make_room(self) -> None:
        """Stop it, and free what would hold up the next run."""
        await stop_process(self.workspace, self.recipe.name)
        await election.release_locks(self.workspace, self.client, self.recipe.name)
        if target := self.recipe.process.stands_in_for:
            await election.release_pods_locks(self.client, target)
        activity.forget_denials(self.workspace, self.recipe.name)

    async def wait_ready(self, vote: Election | None, words: Sequence[str] = ()) -> list[Call]:
        """Returns the API server's calls to it. `vote` is of a run that has just begun."""
        daemon = self.daemon
        watched = [daemon, self.stand_in.record.agent] if self.stand_in else [daemon]
        try:
            async with background(*(partial(each.fail_on_exit, Failure) for each in watched)):
                calls = await self._wait_working(vote, words)
            if not daemon.is_running():
                raise Failure(daemon.exit_report())
        except Failure as error:
            last = f" Its last lines:\n{daemon.tail() or '(none)'}" if daemon.is_running() else ""
            raise Failure("\n".join([error.message + last, *self._denials()]), error.cure) from None
        for denial in self._denials():
            self.note(denial)
        return calls

    async def _wait_working(self, vote: Election | None, words: Sequence[str]) -> list[Call]:
        probe, seconds = self.launcher.probe, self.recipe.timeout
        if probe and (vote or not probe.log):
            await probes.wait_ready(self.daemon, probe, self.launcher.connect, seconds)
        elif vote:
            await probes.wait_started(self.daemon, vote.has_called, seconds)
        calls = []
        async with task_group() as tasks:
            if vote:
                tasks.start_soon(vote.wait_won, await self._silence(words), seconds, self.working)
            if self.stand_in:  # a health endpoint often answers before the webhooks do
                record = self.stand_in.record
                calls = await routes.wait_working(self.client, record, seconds, self.working)
        return calls

    async def _silence(self, words: Sequence[str]) -> float:
        if any(map(ELECTION_FLAG.fullmatch, words)):
            return SILENCE_DESPITE_FLAG_SECONDS
        if any(map(NO_ELECTION_FLAG.fullmatch, words)):
            return 0
        may_elect = self.stand_in and await self.stand_in.account.may_elect()
        return SILENCE_DESPITE_RIGHTS_SECONDS if may_elect else 0

    def _denials(self) -> list[str]:
        denials = [*map(str, activity.denials(self.workspace, self.recipe.name))]
        rest = len(denials) - SHOWN_DENIALS
        return denials[:SHOWN_DENIALS] + [f"`devenv status` shows {rest} more denials"] * (rest > 0)
