"""What an environment remembers of one stand-in, for later commands and for its agent."""

import json
import shutil
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devenv.errors import Breakage
from devenv.host import sandbox
from devenv.host.daemons import Daemon
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace

VERSION = 1
FILE = "stand-in.json"
DEFAULT_WEBHOOK_PORT = 9443  # controller-runtime's
CONNECT_SECONDS = 2


@dataclass
class Record:
    workspace: Workspace
    name: str  # of the process
    target: str  # NAMESPACE/DEPLOYMENT
    host: str = ""  # this machine, as the API server knows it; empty if it is out of reach
    relayed_subnet: str = ""  # see `HostAddress`
    services: list[str] = field(default_factory=list)  # those last seen to select the pod
    pod: dict[str, Any] = field(default_factory=dict)
    is_private: bool = False
    takes_pod_args: bool = False
    needs_pod_to_elect: bool = False  # it has failed to, for want of its namespace file
    webhook_port: int = 0
    moved: dict[str, int] = field(default_factory=dict)  # the host's port for one of the pod's

    @classmethod
    def all(cls, workspace: Workspace) -> dict[str, "Record"]:
        names = sorted(file.parent.name for file in workspace.stand_ins.glob(f"*/{FILE}"))
        return {name: cls.load(workspace, name) for name in names}

    @classmethod
    def load(cls, workspace: Workspace, name: str) -> "Record":
        stored = json.loads((workspace.stand_ins / name / FILE).read_bytes())
        if stored.pop("version") > VERSION:
            raise Breakage(f"a newer devenv made {workspace.name}.", "Upgrade devenv to use it.")
        return cls(workspace, name, **stored)

    def update(self, **changes: Any) -> None:
        """Store these fields. Another component may have changed the others meanwhile."""
        vars(self).update(changes)
        with suppress(FileNotFoundError):
            vars(self).update(vars(self.load(self.workspace, self.name)) | changes)
        stored = {k: v for k, v in vars(self).items() if k not in ("workspace", "name")}
        write_private(self.folder / FILE, json.dumps({"version": VERSION, **stored}))

    def remove(self) -> None:
        for folder in (self.folder, self.agent.folder):
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def folder(self) -> Path:
        return self.workspace.stand_ins / self.name

    @property
    def namespace(self) -> str:
        return self.target.partition("/")[0]

    @property
    def deployment(self) -> str:
        return self.target.partition("/")[2]

    @property
    def daemon(self) -> Daemon:
        return self.workspace.process(self.name)

    @property
    def agent(self) -> Daemon:
        return self.workspace.process(f"{self.name}.agent")

    def slice_name(self, service: str) -> str:
        return f"{service}.{self.name}.devenv"

    def ports_for(self, port: int, *, serves_webhooks: bool = False) -> list[int]:
        """Where the process may listen for one of the pod's ports."""
        if serves_webhooks and self.webhook_port:
            return [self.webhook_port]
        is_unaware = serves_webhooks and not self.takes_pod_args
        ports = dict.fromkeys([DEFAULT_WEBHOOK_PORT, port] if is_unaware else [port])
        return [*filter(None, ports)]

    def on_host(self, port: int) -> int:
        return self.moved.get(str(port), port)

    def connect(self, port: int) -> socket.socket:
        """To the process, on a port as its pod knows it. Raises OSError."""
        if self.is_private:
            try:
                inside = sandbox.socket_inside(self.daemon.folder)
            except OSError:
                if not self.daemon.dotenv.exists():  # else an IDE may run it, on the host
                    raise
            else:
                try:
                    inside.settimeout(CONNECT_SECONDS)
                    inside.connect(("127.0.0.1", port))
                except OSError:
                    inside.close()
                    raise
                return inside
        return socket.create_connection(("127.0.0.1", self.on_host(port)), CONNECT_SECONDS)
