"""An environment's named snapshots."""

import json
import re
from pathlib import Path
from secrets import token_bytes

from devenv.environment import secrets
from devenv.errors import BadInput, Breakage
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.kube import snapshot
from devenv.kube.client import connect
from devenv.kube.objects import Ref
from devenv.kube.redaction import Remembered
from devenv.kube.snapshot import ObjectChange, Snapshot

VERSION = 1


async def save(workspace: Workspace, name: str) -> int:
    """Record the cluster, replacing any snapshot of that name. Returns the number of objects."""
    file = _file(workspace, name)
    [taken] = await _redacted(workspace, await _take(workspace))
    write_private(file, json.dumps({"version": VERSION, "objects": list(taken.values())}))
    return len(taken)


async def diff(workspace: Workspace, before: str | None, after: str | None) -> list[ObjectChange]:
    """From `before`, by default the latest snapshot, to `after`, by default the live cluster."""
    if not (names := _names(workspace)):
        raise BadInput("there is no snapshot to compare with.", "Run `devenv snapshot NAME` first.")
    old = _load(workspace, before or names[-1])
    new = _load(workspace, after) if after else await _take(workspace)
    # The old one too: a value may have become a Secret's since.
    return snapshot.compare(*await _redacted(workspace, old, new))


async def _take(workspace: Workspace) -> Snapshot:
    async with connect(workspace.kubeconfig) as client:
        return await snapshot.take(client, _key(workspace))


async def _redacted(workspace: Workspace, *taken: Snapshot) -> list[Snapshot]:
    """What is hidden once is remembered, or it would show as a change when its Secret goes."""
    redactor = await secrets.learn(workspace, secrets.remembered(workspace))
    key, hidden = _key(workspace), set[bytes]()

    def mark(found: str) -> str:
        hidden.add(found.encode(errors="replace"))
        return snapshot.mark(found, key)

    redacted = [{r: snapshot.redacted(o, redactor, mark) for r, o in t.items()} for t in taken]
    Remembered(workspace.folder).add(hidden)
    return redacted


def _key(workspace: Workspace) -> bytes:
    # Apart from the snapshots, so that passing those on gives no way to test a guess at a Secret.
    key = workspace.folder / "snapshot.key"
    if not key.exists():
        write_private(key, token_bytes())
    return key.read_bytes()


def _load(workspace: Workspace, name: str) -> Snapshot:
    file = _file(workspace, name)
    if not file.exists():
        raise BadInput(f"there is no snapshot {name!r}; there are: {', '.join(_names(workspace))}")
    try:
        stored = json.loads(file.read_bytes())
        if stored["version"] > VERSION:
            raise Breakage(f"a newer devenv took the snapshot {name!r}.", "Upgrade devenv.")
        return {Ref.of(obj): obj for obj in stored["objects"]}
    except (ValueError, KeyError, TypeError):
        raise Breakage(f"the snapshot {file} is damaged.", "Take a new one.") from None


def _names(workspace: Workspace) -> list[str]:
    """Oldest first."""
    files = workspace.folder.glob("snapshots/*.json")
    return [file.stem for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)]


def _file(workspace: Workspace, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,62}", name):
        raise BadInput(
            f"{name!r} cannot name a snapshot.", "Use letters, digits, `.`, `_` and `-`."
        )
    return workspace.folder / "snapshots" / f"{name}.json"
