"""What a release has stored opens whole. A new format adds a sample, and edits none."""

import json
import shutil

import anyio

from devenv.environment import snapshots
from devenv.environment.state import State
from devenv.host.workspace import Workspace
from devenv.scenario.matching import mismatches
from tests.project import ROOT

SAMPLES = ROOT / "tests/stored"


def test_state_of_version_1(tmp_path):
    shutil.copy(SAMPLES / "state-1.json", file := tmp_path / "state.json")
    stored = json.loads(file.read_text())
    State.load(Workspace(tmp_path)).save(Workspace(tmp_path))
    del stored["version"]
    assert list(mismatches(stored, json.loads(file.read_text()))) == []


def test_a_snapshot_of_version_1(tmp_path):
    (folder := tmp_path / "snapshots").mkdir()
    shutil.copy(SAMPLES / "snapshot-1.json", folder / "old.json")
    (folder / "empty.json").write_text(json.dumps({"version": snapshots.VERSION, "objects": []}))
    changes = anyio.run(snapshots.diff, Workspace(tmp_path), "empty", "old")
    assert [change.ref.kind for change in changes] == ["ConfigMap", "Secret"]
