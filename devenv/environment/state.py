"""What an environment remembers between commands."""

import json
import shutil
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from devenv.environment.ledger import HELM, RELEASE, Claim, Entry, Ledger
from devenv.errors import Breakage
from devenv.events import Emit, Notice
from devenv.host import folders, locks
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace

VERSION = 2
COPIES = ("state.json", "state.spare.json")  # the second is for when the first is damaged


def locked(workspace: Workspace, emit: Emit) -> AbstractAsyncContextManager[None]:
    """Against other commands that change the environment."""
    notice = Notice("cluster", "waiting for another devenv command on this environment")
    return locks.hold(workspace.folder, lambda: emit(notice))


@dataclass
class ComponentRecord:
    """What became of one component."""

    kind: str
    state: str = "interrupted"
    digest: str = ""  # of all its inputs, once they have been installed in full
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
    planned: list[str] = field(default_factory=list)  # by the last `up`, whether it got to them
    components: dict[str, ComponentRecord] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)

    def objects_of(self, component: str) -> list[Entry]:
        holder = self.components[component].release or component
        return list({entry.key: entry for entry, _ in self.ledger.held_by(holder)}.values())

    def forget_cluster(self) -> None:
        self.components, self.ledger = {}, Ledger()

    def leave_behind(self, workspace: Workspace) -> None:
        """What `down` has kept in a shared cluster is still ours at the next `up`."""
        kept = _remains(workspace)
        if self.is_temporary or not any(
            e.origin == "created" for e in self.ledger.entries.values()
        ):
            shutil.rmtree(kept.folder, ignore_errors=True)
        else:
            State(ledger=self.ledger).save(kept)

    def recall(self, workspace: Workspace) -> None:
        entries = State.load(_remains(workspace)).ledger.entries.values()
        self.ledger.recall(entry for entry in entries if entry.origin == "created")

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
        if (version := stored.pop("version")) > VERSION:
            raise Breakage(f"a newer devenv made {workspace.name}.", "Upgrade devenv to use it.")
        ledger = _ledger_of_version_1(stored) if version == 1 else _ledger(stored.pop("ledger"))
        components = {
            name: ComponentRecord(**record) for name, record in stored.pop("components").items()
        }
        return cls(**stored, components=components, ledger=ledger)


def _remains(workspace: Workspace) -> Workspace:
    return Workspace(folders.home() / "kept" / workspace.name)


def _ledger(stored: dict[str, Any]) -> Ledger:
    entries = {
        key: Entry(**entry | {"claims": [Claim(**claim) for claim in entry["claims"]]})
        for key, entry in stored["entries"].items()
    }
    return Ledger(stored["id"], entries)


def _ledger_of_version_1(stored: dict[str, Any]) -> Ledger:
    """Take ownership out of the components' records, where that version kept it."""
    ledger, created = Ledger(), stored.pop("created")

    def enter(entry: Entry, claim: Claim) -> None:
        entry = ledger.entries.setdefault(entry.key, entry)
        entry.uid = created.get(entry.key, "")
        is_made = entry.uid or entry.is_release
        entry.origin = (
            "adopted" if entry.key not in created else "created" if is_made else "intended"
        )
        if not any((c.holder, c.manager) == (claim.holder, claim.manager) for c in entry.claims):
            entry.claims.append(claim)

    for name, record in stored["components"].items():
        holder = record["release"] or name
        if record["release"]:
            namespace, release = holder.split("/")
            claim = Claim(holder, HELM, "written", record["digest"])
            enter(Entry(*RELEASE, namespace, release), claim)
        for listed in ("objects", "hooks", "leftovers"):
            for was in record.pop(listed):
                claim = Claim(holder, was["manager"] or HELM, "written", was["digest"])
                claim.is_hook = listed == "hooks"
                if listed == "leftovers":
                    claim.state = "dropped"
                elif was["kind"] == "Job" and record["state"] in ("ready", "unchanged"):
                    claim.state = "done"
                enter(Entry(was["api_version"], was["kind"], was["namespace"], was["name"]), claim)
    return ledger
