"""What `up` stores so that `reset` can bring its result back."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devenv.environment.live import LiveEnvironment
from devenv.environment.stand_in.record import Record
from devenv.environment.state import State
from devenv.host.digests import digest
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.providers.base import Checkpoint, Provider
from devenv.spec import ordering
from devenv.spec.blueprint import Overrides
from devenv.spec.scalars import Unquoted

VERSION = 1
OPTIONS_FILE = "options.json"
UNQUOTED = "$unquoted"


@dataclass
class Stored:
    """How the `up` that made the cluster left it. It goes with the cluster."""

    cluster: Checkpoint
    installed: str  # see `_installed`
    processes: dict[str, list[str]]  # and the others that each waits for

    def save(self, provider: Provider) -> None:
        write_private(_folder(provider) / "cluster.json", _versioned(vars(self)))


async def take(environment: LiveEnvironment) -> None:
    provider, plan = environment.provider, environment.plan
    names = {component.name for component in plan.components if component.process}
    waits = {n: [*ordering.ancestors(plan.prerequisites, [n]) & names - {n}] for n in names}
    cluster = await provider.checkpoint(at_rest=False)
    environment.state.save(Workspace(_folder(provider)))
    Stored(cluster, _installed(environment.workspace, environment.state), waits).save(provider)


def load(provider: Provider, state: State) -> tuple[Stored, State] | None:
    """Unless a later `up` has installed something else."""
    if stored := _read(_folder(provider) / "cluster.json"):
        found = Stored(**stored)
        if found.installed == _installed(provider.workspace, state):
            return found, State.load(Workspace(_folder(provider)))
    return None


def note_options(workspace: Workspace, overrides: Overrides) -> None:
    """Of every `up`, for a reset that has to install again."""
    write_private(workspace.folder / OPTIONS_FILE, _versioned(_marked(vars(overrides))))


def last_options(workspace: Workspace) -> Overrides | None:
    stored = _read(workspace.folder / OPTIONS_FILE)
    return Overrides(profiles=tuple(stored.pop("profiles")), **stored) if stored else None


def _folder(provider: Provider) -> Path:
    return provider.folder / "checkpoint"


def _installed(workspace: Workspace, state: State) -> str:
    """A digest of the components' inputs. A process's own may change, since it starts afresh."""
    components = {
        name: [
            (record.kind, record.digest),
            sorted((e.key, c.digest) for e, c in state.ledger.held_by(record.release or name)),
        ]
        for name, record in state.components.items()
    }
    return digest(components, {name: each.target for name, each in Record.all(workspace).items()})


def _versioned(content: dict[str, Any]) -> str:
    return json.dumps({"version": VERSION, **content}, default=str)


def _read(file: Path) -> dict[str, Any] | None:
    def unmarked(found: dict[str, Any]) -> Any:
        return Unquoted(found[UNQUOTED]) if UNQUOTED in found else found

    with suppress(FileNotFoundError, ValueError):
        stored: dict[str, Any] = json.loads(file.read_bytes(), object_hook=unmarked)
        return stored if stored.pop("version") == VERSION else None
    return None


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_marked, value)]
    return {UNQUOTED: value} if isinstance(value, Unquoted) else value
