import json

import anyio
import pytest

from devenv.environment.components import image
from devenv.host.engine import VARIABLE, Engine, qualified
from devenv.host.workspace import Workspace
from devenv.providers.base import HostAddress
from devenv.providers.kind import gateway
from devenv.spec.environment import Image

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


@pytest.fixture
def fake_docker(tmp_path, monkeypatch):
    """For engines that cannot be set up here. It answers by the cases of a shell's `case`."""

    def answer(cases):
        (tmp_path / "docker").write_text(f'#!/bin/sh\ncase "$*" in\n{cases}\nesac\n')
        (tmp_path / "docker").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(VARIABLE, "docker")
    return answer


def test_an_image_is_loaded_from_a_builder_that_runs_in_a_container(tmp_path, fake_docker):
    fake_docker(f"""
        "build --help") echo "  --load  Shorthand" ;;
        build*" --load "*) : >'{tmp_path}/loaded' ;;
        "image inspect"*) [ -e '{tmp_path}/loaded' ] && echo '[{{"Id": "sha256:abc"}}]' ;;
    """)
    (tmp_path / "Dockerfile").touch()
    declared = Image.model_construct(name="app", context=tmp_path)
    assert anyio.run(image.build, Workspace(tmp_path), declared).startswith("app:devenv-abc-")


@pytest.mark.parametrize(
    ("lookup", "address"),
    [("echo 192.168.65.254 STREAM", HostAddress("192.168.65.254")), ("exit 2", None)],
    ids=["in a virtual machine", "rootless"],
)
def test_a_gateway_that_is_not_this_machine_is_not_used(fake_docker, lookup, address):
    networks = {"NetworkSettings": {"Networks": {"kind": {"Gateway": "192.0.2.1"}}}}
    fake_docker(f"container*) echo '{json.dumps([networks])}' ;; *getent*) {lookup} ;;")
    assert anyio.run(gateway.host_address, Engine("docker"), "node") == address
