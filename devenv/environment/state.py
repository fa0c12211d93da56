"""What an environment remembers between commands."""

import json
from dataclasses import dataclass, field
from typing import Any

from devenv.environment.ready import rollout
from devenv.errors import Breakage
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace

VERSION = 1
KEPT = "kept"  # the state of a release that has left the file, but not the cluster
COPIES = ("state.json", "state.spare.json")  # the second is for when the first is damaged


@dataclass
class Tracked:
    """An object that a component put in the cluster."""

    api_version: str
    kind: str
    namespace: str
    name: str
    manager: str = ""  # the field manager that wrote it
    digest: str = ""  # of the object as it was sent
    signature: str = ""  # of the object as it was stored: see `inventory.signature`
    keep: bool = False  # its chart says that it is never to be deleted

    @property
    def key(self) -> str:
        group = self.api_version.rpartition("/")[0]
        return f"{group}/{self.kind}/{self.namespace}/{self.name}"

    @property
    def is_workload(self) -> bool:
        return (self.api_version, self.kind) in rollout.KINDS

    @property
    def keeps_running(self) -> bool:
        return self.is_workload and self.kind != "Job"

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


@dataclass
class Record:
    """What became of one component."""

    kind: str
    state: str = "interrupted"
    digest: str = ""  # of all its inputs, once they have been installed in full
    objects: list[Tracked] = field(default_factory=list)
    leftovers: list[Tracked] = field(default_factory=list)  # left the files, not yet the cluster
    hooks: list[Tracked] = field(default_factory=list)  # those that Helm left on a shared cluster
    release: str = ""  # NAMESPACE/NAME
    image: str = ""


@dataclass
class State:
    file: str = ""  # the environment file that it belongs to
    declared_name: str = ""  # the name in that file
    is_default: bool = False  # what commands on that file mean when they get no --name
    is_temporary: bool = False  # a scenario's, to be removed once its runner is gone
    provider: str = ""
    is_simulated: bool = False  # no container runs
    definition: dict[str, Any] = field(default_factory=dict)
    ports: dict[str, int] = field(default_factory=dict)
    components: dict[str, Record] = field(default_factory=dict)
    # The UID of each object that devenv created, by `Tracked.key`. Nothing else is ever deleted.
    # An entry is made, empty, before the object is.
    created: dict[str, str] = field(default_factory=dict)

    def save(self, workspace: Workspace) -> None:
        text = json.dumps({"version": VERSION, **vars(self)}, default=vars)
        for copy in COPIES:
            write_private(workspace.folder / copy, text)

    @classmethod
    def load(cls, workspace: Workspace) -> "State":
        """Blank if there is none that can be read: the cluster's data does not depend on it."""
        for copy in COPIES:
            try:
                return cls._parse(json.loads((workspace.folder / copy).read_bytes()), workspace)
            except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
                continue
        return cls()

    @classmethod
    def _parse(cls, stored: dict[str, Any], workspace: Workspace) -> "State":
        if stored.pop("version") > VERSION:
            raise Breakage(f"a newer devenv made {workspace.name}.", "Upgrade devenv to use it.")
        for name, record in stored["components"].items():
            for listed in ("objects", "leftovers", "hooks"):
                record[listed] = [Tracked(**tracked) for tracked in record[listed]]
            stored["components"][name] = Record(**record)
        return cls(**stored)
