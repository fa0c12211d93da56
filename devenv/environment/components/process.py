"""The `process` component."""

import os
import shutil
from urllib.parse import urlsplit

from devenv.environment.components import probes
from devenv.environment.live import Install, Installed
from devenv.environment.stand_in.pod import expand
from devenv.environment.stand_in.process import StandIn
from devenv.errors import Failure
from devenv.host import ports
from devenv.host.daemons import Daemon
from devenv.host.digests import digest
from devenv.host.source_files import digest_sources
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.spec.environment import Process, Ready
from devenv.spec.variables import fill_images

STOP_SECONDS = 2  # between SIGTERM and SIGKILL; someone is waiting for the restart
# Where devenv itself runs in a pod, these would lead a client to that pod's cluster.
IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")


class PortTaken(Failure):
    """Another program took a `${port.NAME}` before the process could."""

    def __init__(self, name: str, port: int) -> None:
        super().__init__(f"another program is using port {port}, which was chosen as {name}.")
        self.name = name


async def stop_process(workspace: Workspace, name: str) -> None:
    daemon = workspace.process(name)
    if daemon.folder.exists():
        await stop(daemon.folder, grace_seconds=STOP_SECONDS)
        (daemon.folder / "exit").unlink(missing_ok=True)  # it did not die: it was stopped


async def run(install: Install) -> Installed:
    environment, process = install.environment, install.component.process
    assert process
    workspace = environment.workspace
    command, variables = fill_images([process.command, process.env], environment.images)
    await environment.api_answers.wait()
    if install.component.crd_wait.crds:
        await install.crds.take_snapshot()

    daemon, target = workspace.process(install.component.name), process.stands_in_for
    stand_in = await StandIn.take_place(install, daemon, target) if target else None
    inputs = digest(
        (command, variables, install.component.folder, stand_in and stand_in.inputs),
        digest_sources(process.watch),
        workspace.kubeconfig.read_bytes(),
    )
    if daemon.is_running() and inputs == install.record.digest:
        probe = process.ready if process.ready and not process.ready.log else None
        await _wait_serving(install, daemon, stand_in, probe, 0)
        return Installed(changed=False)

    install.record.digest = ""
    install.working("restarting" if daemon.is_running() else "starting")
    await stop_process(workspace, daemon.name)
    _check_ports(install, process)
    if stand_in:
        given = await stand_in.furnish()
        variables = given | {name: expand(value, given) for name, value in variables.items()}
        command = [expand(word, variables) for word in command]
    environ = {k: v for k, v in workspace.environ().items() if k not in IN_CLUSTER} | variables
    _check_program(install, command[0], environ)
    offset = daemon.start(command, install.component.folder, environ)
    try:
        if not process.ready:
            await probes.wait_ready(daemon, None, offset, install.timeout)
        await _wait_serving(install, daemon, stand_in, process.ready, offset)
    except Failure:
        if not daemon.is_running():
            _check_ports(install, process)
        raise
    install.record.digest = inputs
    return Installed(changed=True)


async def _wait_serving(
    install: Install, daemon: Daemon, stand_in: StandIn | None, probe: Ready | None, offset: int
) -> None:
    served = await stand_in.connect_webhooks() if stand_in else []
    if probe:
        await probes.wait_ready(daemon, probe, offset, install.timeout)
    if stand_in and served:  # a health endpoint often answers before the webhook server listens
        webhooks = Ready(tcp=stand_in.route.port)
        if await probes.problem(webhooks, daemon, offset):
            install.working(f"waiting for it to serve webhooks on port {webhooks.tcp}")
        cure = f"It has to serve {', '.join(served)}: set webhookPort to the port that it uses."
        await probes.wait_ready(daemon, webhooks, offset, install.timeout, cure)


def _check_program(install: Install, program: str, environ: dict[str, str]) -> None:
    located = str(install.component.folder / program) if os.sep in program else program
    if not shutil.which(located, path=environ["PATH"]):
        raise Failure(
            f"cannot run {program}: there is no such executable file.",
            f"Install it, or give its path from {install.component.folder}.",
        )


def _check_ports(install: Install, process: Process) -> None:
    """The ports of its probe and its webhooks must be free, or another program would answer."""
    ready = process.ready
    probed = urlsplit(ready.http or "") if ready else None
    is_local = probed and probed.hostname in ("127.0.0.1", "localhost")
    own = (process.webhook_port, ready and ready.tcp, probed.port if probed and is_local else None)
    chosen = {port: name for name, port in install.environment.state.ports.items()}
    for port in (port for port in own if port and not ports.is_free(port)):
        if port in chosen:
            raise PortTaken(chosen[port], port)
        raise Failure(
            f"another program is using port {port}, which {install.component.name} needs.",
            'End that program, or let devenv choose a port with "${port.NAME}".',
        )
