"""The private folder of one environment."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from devenv.errors import BadInput
from devenv.host import folders
from devenv.host.daemons import MARK, Daemon

# A DNS label, short enough for kind to append "-control-plane" and more.
NAME_PATTERN = r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?"
NAME_RULE = "at most 40 lower-case letters, digits and dashes, with no dash at either end"


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def named(cls, name: str) -> "Workspace":
        if not re.fullmatch(NAME_PATTERN, name):
            raise BadInput(f"{name!r} cannot name an environment.", f"Use {NAME_RULE}.")
        return cls(folders.home() / "environments" / name)

    @classmethod
    def all(cls) -> list["Workspace"]:
        return [cls(folder) for folder in sorted(folders.home().glob("environments/*/"))]

    @property
    def name(self) -> str:
        """Also the cluster's name."""
        return self.folder.name

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def bin(self) -> Path:
        """Links to the pinned kubectl and helm."""
        return self.folder / "bin"

    @property
    def servers(self) -> Path:
        """The daemons that make up the cluster."""
        return self.folder / "servers"

    @property
    def processes(self) -> Path:
        """The daemons of process components."""
        return self.folder / "processes"

    @property
    def proxy(self) -> Daemon:
        """It takes the processes' requests."""
        return Daemon(self.folder / "proxy")

    @property
    def stand_ins(self) -> Path:
        return self.folder / "stand-ins"

    @property
    def certificates(self) -> Path:
        """The authority that serves stand-ins, and what it has issued."""
        return self.folder / "certificates"

    @property
    def scratch(self) -> Path:
        """The files, and the mark, of work that ends with the command that began it."""
        return self.folder / "scratch"

    @property
    def kubectl_cache(self) -> Path:
        """The user's own is by host and port, which a later cluster may reuse."""
        return self.folder / "kubectl-cache"

    def origin_of(self, tool: str) -> Path:
        """Holds the path of the binary that is in `bin`, which a hard link does not show."""
        return self.folder / f"{tool}.origin"

    def server(self, name: str) -> Daemon:
        return Daemon(self.servers / name)

    def process(self, name: str) -> Daemon:
        return Daemon(self.processes / name)

    def server_daemons(self) -> list[Daemon]:
        return [*map(Daemon, sorted(self.servers.glob("*/")))]

    def daemons(self) -> list[Daemon]:
        return [*self.server_daemons(), *map(Daemon, sorted(self.processes.glob("*/")))]

    def environ(self) -> dict[str, str]:
        """The environment variables of a command that works on this cluster."""
        exceptions = os.environ.get("NO_PROXY") or os.environ.get("no_proxy") or ""
        no_proxy = "*" if exceptions == "*" else f"127.0.0.1,localhost,::1,{exceptions}".strip(",")
        return os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.kubectl_cache),
            "PATH": os.pathsep.join([str(self.bin), *os.get_exec_path()]),
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
        }

    def task_environ(self) -> dict[str, str]:
        """As `environ`, marked so that the next `up` or `down` ends the command if it is left."""
        return self.environ() | {MARK: str(self.scratch)}
