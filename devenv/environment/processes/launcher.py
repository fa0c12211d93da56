"""What a process is started with: its words, variables, files and ports."""

import os
import re
import shutil
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from devenv.environment import proxying
from devenv.environment.processes.probes import HTTP_SECONDS, Probe
from devenv.environment.processes.recipe import Recipe
from devenv.environment.stand_in.process import Furnishing, StandIn
from devenv.errors import Failure
from devenv.host import ports, sandbox
from devenv.host.digests import digest
from devenv.host.workspace import Workspace
from devenv.kube.pods import expand
from devenv.spec.variables import POD_ARGS

# Unlike a pod's words, the file's may be a shell's, with `$$` and `$(a command)`.
AMID_SHELL = re.compile(r"\$\$(?=\([\w.-]+\))|\$\(([\w.-]+)\)")
# Where devenv itself runs in a pod, these would lead a client to that pod's cluster.
IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
ELECTION = r"(?i)(--?(?:enable-)?leader-?elect(?:ion)?)"
ELECTION_FLAG = re.compile(f"{ELECTION}(?:=true)?")
NO_ELECTION_FLAG = re.compile(f"{ELECTION}=false")


class PortTaken(Failure):
    """Another program took a `${port.NAME}` before the process could."""

    def __init__(self, name: str, port: int) -> None:
        super().__init__(f"another program is using port {port}, which was chosen as {name}.")
        self.name = name


class Launch(NamedTuple):
    words: list[str]
    variables: dict[str, str]  # those that are not the host's
    command: list[str]  # the words, in their sandbox
    environ: dict[str, str]


@dataclass
class Launcher:
    workspace: Workspace
    recipe: Recipe
    access: proxying.Access
    stand_in: StandIn | None
    bwrap: Path | None
    note: Callable[[str], None]

    @property
    def inputs(self) -> str:
        """When this changes, a running process is out of date."""
        process = self.recipe.process
        return digest(
            (process.command, process.env, process.working_dir, process.webhook_port),
            (process.network == "private" and self.recipe.ports, self.access.port),
            self.stand_in and self.stand_in.inputs,
            self.workspace.kubeconfig.read_bytes(),
        )

    @property
    def probe(self) -> Probe | None:
        process = self.recipe.process
        if process.ready:
            return Probe.of(process.ready)
        return Probe.of_pod(self.stand_in.pod) if self.stand_in and process.takes_pod_args else None

    async def launch(self, command: Sequence[str], published: Sequence[int] = ()) -> Launch:
        """How to run a command as the process, which has been stopped."""
        process, stand_in, bwrap = self.recipe.process, self.stand_in, self.bwrap
        if not process.working_dir.is_dir():
            raise Failure(f"workingDir: there is no folder {process.working_dir}.")
        if not stand_in:
            return self._checked(self._filled(command, None))
        program = self._find(command[0], self.workspace.environ() | process.env)
        needed = [process.working_dir, self.workspace.folder, Path(program or "/")]
        stand_in.record.update(is_private=bool(bwrap) and process.network == "private")
        furnishing = await stand_in.furnish(
            self.access,
            lambda path: bool(bwrap) and not sandbox.would_hide(path, needed),
            is_private=stand_in.record.is_private,
            is_fresh=True,
        )
        if stand_in.record.needs_pod_to_elect and not bwrap:
            furnishing.arguments = _without_election(furnishing.arguments)
            self.note("it runs without leader election, for which it needs a pod's files")
        self._tell_of_unseen(sorted(furnishing.elsewhere))
        launch = self._checked(self._filled(command, furnishing))
        if not bwrap:
            return launch
        network = self._network(published) if stand_in.record.is_private else None
        folder, mounts = stand_in.record.daemon.folder, furnishing.mounts
        wrapped = sandbox.wrap(bwrap, folder, launch.words, mounts, needed, network)
        return launch._replace(command=wrapped)

    async def launch_elsewhere(self) -> Launch:
        """What a program that devenv does not start would need. The words are the pod's."""
        if not self.stand_in:
            return self._filled([], None)
        furnishing = await self.stand_in.furnish(
            self.access, lambda path: False, is_private=False, is_fresh=False
        )
        furnishing.arguments = _without_election(furnishing.arguments)
        return self._filled([POD_ARGS], furnishing)

    def connect(self, port: int) -> socket.socket:
        if self.stand_in:
            return self.stand_in.record.connect(port)
        return socket.create_connection(("127.0.0.1", port), HTTP_SECONDS)

    def check_ports(self) -> None:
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
                f'End that program, or let devenv choose a port with "${{port.NAME}}"{private}.',
            )

    def _filled(self, command: Sequence[str], pod: Furnishing | None) -> Launch:
        given = (pod.variables if pod else {}) | {"KUBECONFIG": str(self.access.kubeconfig)}
        own = {k: expand(value, given, AMID_SHELL) for k, value in self.recipe.process.env.items()}
        known = given | own if pod else given  # with no pod, `$(NAME)` may be meant for a shell
        words = []
        for word in command:
            filled = expand(word, known, AMID_SHELL)
            words += pod.arguments if pod and word == POD_ARGS else [filled]
        host = {k: v for k, v in self.workspace.environ().items() if k not in IN_CLUSTER}
        return Launch(words, given | own, words, host | given | own)

    def _checked(self, launch: Launch) -> Launch:
        program = next(iter(launch.words), POD_ARGS)
        if not self._find(program, launch.environ):
            raise Failure(
                f"cannot run {program}: there is no such executable file.",
                f"Install it, or give its path from {self.recipe.process.working_dir}.",
            )
        return launch

    def _find(self, program: str, environ: dict[str, str]) -> str | None:
        located = str(self.recipe.process.working_dir / program) if os.sep in program else program
        return shutil.which(located, path=environ["PATH"])

    def _known_ports(self) -> set[int]:
        """Those on which it is sure to listen."""
        probed = self.probe.port if self.probe else 0
        return {*filter(None, [self.recipe.process.webhook_port, probed])}

    def _network(self, published: Sequence[int]) -> sandbox.Network:
        chosen, known = {*self.recipe.ports.values()}, self._known_ports()
        own = {*filter(ports.is_free, {*self.recipe.own_ports, *published, *known & chosen})}
        return sandbox.Network(sorted({self.access.port, *chosen} - own - known), sorted(own))

    def _tell_of_unseen(self, paths: list[str]) -> None:
        why = "they would hide files that it needs" if self.bwrap else "there is no bubblewrap here"
        if paths:
            self.note(
                f"it cannot see {', '.join(paths)} at those paths, since {why}."
                " Paths in its pod's arguments and variables lead to the files"
            )
        if self.recipe.process.network == "private" and not self.bwrap:
            self.note(f"it is on the host's network, since {why}")


def _without_election(words: list[str]) -> list[str]:
    return [f"{flag[1]}=false" if (flag := ELECTION_FLAG.fullmatch(w)) else w for w in words]
