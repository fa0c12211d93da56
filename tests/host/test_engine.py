import pytest

from devenv.host.engine import VARIABLE, Engine, qualified
from devenv.host.workspace import Workspace

DOCKER, PODMAN = "Docker version 28.2.2", "podman version 5.4.2"


@pytest.mark.parametrize(
    ("installed", "named", "chosen"),
    [
        ({"docker": DOCKER, "podman": PODMAN}, "", "docker"),
        ({"docker": DOCKER, "podman": PODMAN}, "podman", "podman"),
        ({"docker": PODMAN, "podman": PODMAN}, "", "podman"),
        ({"podman": PODMAN}, "", "podman"),
        ({}, "", "docker"),
    ],
)
def test_an_engine_is_chosen_as_kind_would_and_kept(
    tmp_path, monkeypatch, installed, named, chosen
):
    for name, version in installed.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(VARIABLE, named)
    workspace = Workspace(tmp_path / "environment")
    assert Engine.of(workspace).program == chosen
    monkeypatch.setenv(VARIABLE, "podman" if chosen == "docker" else "docker")
    assert Engine.of(workspace).program == chosen


@pytest.mark.parametrize(
    ("reference", "spelled"),
    [
        ("app:1.0", "docker.io/library/app:1.0"),
        ("team/app:1", "docker.io/team/app:1"),
        ("localhost/app:1", "localhost/app:1"),
        ("registry:5000/app:1", "registry:5000/app:1"),
        ("example.io/team/app:1", "example.io/team/app:1"),
    ],
)
def test_references_are_spelled_as_containerd_spells_them(reference, spelled):
    assert qualified(reference) == spelled
