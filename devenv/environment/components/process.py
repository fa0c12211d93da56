"""The `process` component."""

import os
import re
import shutil
from functools import partial

import anyio

from devenv.concurrency import background
from devenv.environment.components import probes
from devenv.environment.job import Installed, Job
from devenv.environment.stand_in import Identity
from devenv.errors import Failure
from devenv.host import ports
from devenv.host.daemons import Daemon
from devenv.host.digests import digest, digest_files
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.spec.environment import Process, Ready
from devenv.spec.variables import fill_images

STOP_SECONDS = 5
PROBE_PAUSE_SECONDS = 0.02
# With no `ready`, this long without exiting is all the evidence that there is.
SURVIVAL_SECONDS = 0.2


class PortTaken(Failure):
    """Another program took a `${port.NAME}` before the process could."""

    def __init__(self, name: str, port: int) -> None:
        super().__init__(f"another program is using port {port}, which was chosen as {name}.")
        self.name = name


def daemon_of(workspace: Workspace, name: str) -> Daemon:
    return Daemon(workspace.processes / name)


async def stop_process(workspace: Workspace, name: str) -> None:
    daemon = daemon_of(workspace, name)
    if daemon.folder.exists():
        await stop(daemon.folder, grace_seconds=STOP_SECONDS)
        (daemon.folder / "exit").unlink(missing_ok=True)  # it did not die: it was stopped


async def install(job: Job) -> Installed:
    environment, process = job.environment, job.component.process
    assert process
    workspace = environment.workspace
    command, variables = fill_images([process.command, process.env], environment.images)
    await environment.api_answers.wait()
    if job.component.crd_wait.crds:
        await job.crds.take_snapshot()

    target = process.stands_in_for
    identity = await Identity.of(job.client, target) if target else None
    watched = digest_files(process.watch)
    inputs = digest(command, variables, identity, watched, workspace.kubeconfig.read_bytes())
    daemon = daemon_of(workspace, job.component.name)
    if daemon.is_running() and inputs == job.record.digest:
        if process.ready and not process.ready.log:
            await _wait_ready(job, daemon, process.ready, 0)
        return Installed(changed=False)

    job.record.digest = ""
    await stop_process(workspace, daemon.name)
    _check_ports(job, process)
    environ = workspace.environ()
    if identity:
        own = daemon.folder / "kubeconfig"
        await identity.write_kubeconfig(job.client, workspace.kubeconfig, own)
        environ["KUBECONFIG"] = str(own)
    environ |= variables
    _check_program(job, command[0], environ)
    job.working("starting")
    job.crds.is_outdated = True
    offset = daemon.start(command, job.component.folder, environ)
    try:
        await _wait_ready(job, daemon, process.ready, offset)
    except Failure:
        if not daemon.is_running():
            _check_ports(job, process)
        raise
    job.record.digest = inputs
    return Installed(changed=True)


def _check_program(job: Job, program: str, environ: dict[str, str]) -> None:
    located = str(job.component.folder / program) if os.sep in program else program
    if not shutil.which(located, path=environ["PATH"]):
        raise Failure(
            f"cannot run {program}: there is no such executable file.",
            f"Install it, or give its path from {job.component.folder}.",
        )


def _check_ports(job: Job, process: Process) -> None:
    """Of the chosen ports, those of its probe and its webhooks are the process's own to bind."""
    own = f"{process.ready} {process.webhook_port}"
    for name, port in job.environment.state.ports.items():
        if re.search(rf"\b{port}\b", own) and not ports.is_free(port):
            raise PortTaken(name, port)


async def _wait_ready(job: Job, daemon: Daemon, ready: Ready | None, offset: int) -> None:
    last_seen = "its probe got no answer" if ready else None
    async with background(partial(daemon.vigil, Failure)):
        with anyio.move_on_after(job.timeout if ready else SURVIVAL_SECONDS):
            while not ready or (last_seen := await probes.problem(ready, daemon, offset)):
                await anyio.sleep(PROBE_PAUSE_SECONDS)
    if last_seen:
        raise Failure(
            f"{daemon.name} was not ready after {job.timeout:g} s: {last_seen}."
            f" Its last lines:\n{daemon.tail() or '(none)'}"
        )
