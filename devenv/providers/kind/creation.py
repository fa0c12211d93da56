"""One run of `kind create cluster`, followed step by step."""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from devenv.errors import BadInput, Breakage
from devenv.host import folders
from devenv.host.daemons import Daemon
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.kube.objects import Obj
from devenv.providers.kind.cli import Kind

# Steps, as kind announces them.
MAKING_CONTAINERS = "Preparing nodes"
BOOTING = "Starting control-plane"  # containerd has had its last restart
JOINING = "Joining worker nodes"  # the control plane, the network and storage are installed

CREATE_SECONDS = 1800  # the node image may have to be pulled; kubeadm has shorter limits of its own
ABORT_SECONDS = 30
EXPORT_SECONDS = 30
PAUSE_SECONDS = 0.03  # a log file offers nothing to await


class Creation:
    def __init__(self, folder: Path, on_step: Callable[[str], None]) -> None:
        self._daemon = Daemon(folder)
        self._on_step = on_step
        self._announced = 0

    def begin(self, kind: Kind, config: Obj, cwd: Path) -> None:
        folder = self._daemon.folder
        file = write_private(folder / "kind.json", json.dumps(config, indent=2))
        options = [f"--config={file}", f"--kubeconfig={folder / 'kubeconfig'}", "--retain"]
        self._daemon.start(kind.command("create", "cluster", *options), cwd, kind.environ)

    async def reach(self, step: str | None) -> None:
        """Wait until kind begins a step, or else has finished."""
        with anyio.move_on_after(CREATE_SECONDS):
            while self._daemon.is_running():
                steps = self._steps()
                for begun in steps[self._announced :]:
                    self._on_step(begun[0].lower() + begun[1:])
                self._announced = len(steps)
                if step in steps:
                    return
                await anyio.sleep(PAUSE_SECONDS)
            if self._daemon.exit_code() != 0:
                raise self._failure()
            return
        raise Breakage(f"kind took more than {CREATE_SECONDS} s. Last seen:\n{self._daemon.tail()}")

    async def abort(self) -> None:
        # Docker finishes making a container even if its client dies, and lists it only then.
        with anyio.move_on_after(ABORT_SECONDS):
            while self._daemon.is_running() and self._steps()[-1:] == [MAKING_CONTAINERS]:
                await anyio.sleep(PAUSE_SECONDS)
        await stop(self._daemon.folder)

    async def save_logs(self, kind: Kind) -> Path:
        """Outside the workspace, which goes with the cluster."""
        saved = folders.home() / "failures" / kind.workspace.name
        shutil.rmtree(saved, ignore_errors=True)
        write_private(saved / "kind-create.log", self._daemon.output())
        with anyio.move_on_after(EXPORT_SECONDS), suppress(Breakage):  # half a node yields half
            await kind.run("export", "logs", saved)
        return saved

    def _steps(self) -> list[str]:
        return re.findall(r"^ • ([A-Za-z -]*[a-zA-Z])", self._daemon.output(), re.MULTILINE)

    def _failure(self) -> BadInput | Breakage:
        _, found, report = self._daemon.output().partition("ERROR: ")
        if not found:
            return Breakage(f"kind {self._daemon.ending()}. Its last lines:\n{self._daemon.tail()}")
        # A failed kubeadm's output is hundreds of lines of tracing, which begin as "I0102 ".
        first, *rest = report.splitlines()
        telling = [line for line in rest if line.strip() and not re.match(r"[IW]\d{4} |\t", line)]
        errors = [line for line in telling if re.search(r"(?i)\berror\b", line)]
        lines = [line[:400] for line in (first, *(errors or telling)[-5:])]
        # Before its first step kind has done nothing but read its configuration.
        return (Breakage if self._steps() else BadInput)("\n".join(["kind failed:", *lines]))
