"""What a release has stored opens whole. A new format adds a sample, and edits none."""

import json
import shutil

import anyio

from devenv.environment import snapshots
from devenv.environment.state import State
from devenv.host.workspace import Workspace
from devenv.kube.matching import mismatches
from tests.project import ROOT

SAMPLES = ROOT / "tests/environment/stored"


def test_state_of_version_1(tmp_path):
    shutil.copy(SAMPLES / "state-1.json", file := tmp_path / "state.json")
    stored = json.loads(file.read_text())
    State.load(Workspace(tmp_path)).save(Workspace(tmp_path))
    state = State.load(Workspace(tmp_path))

    for key in stored.keys() - {"version", "components", "created"}:
        assert getattr(state, key) == stored[key]
    assert state.components["idler"].digest == stored["components"]["idler"]["digest"]
    assert list(map(str, state.objects_of("app"))) == ["Namespace default", "ConfigMap default/app"]
    assert {key: (entry.origin, entry.uid) for key, entry in state.ledger.entries.items()} == {
        "/Namespace//default": ("adopted", ""),
        **{key: ("created", uid) for key, uid in stored["created"].items()},
    }


def test_state_of_version_2(tmp_path):
    shutil.copy(SAMPLES / "state-2.json", file := tmp_path / "state.json")
    stored = json.loads(file.read_text())
    State.load(Workspace(tmp_path)).save(Workspace(tmp_path))
    assert list(mismatches(stored, json.loads(file.read_text()))) == []


def test_a_snapshot_of_version_1(tmp_path):
    (folder := tmp_path / "snapshots").mkdir()
    shutil.copy(SAMPLES / "snapshot-1.json", folder / "old.json")
    (folder / "empty.json").write_text(json.dumps({"version": snapshots.VERSION, "objects": []}))
    changes = anyio.run(snapshots.diff, Workspace(tmp_path), "empty", "old")
    assert [change.ref.kind for change in changes] == ["ConfigMap", "Secret"]
