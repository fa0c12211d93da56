"""Real downloads from conda-forge."""

import subprocess
import sys

import anyio
import pytest

from devenv.errors import BadInput, Breakage
from devenv.events import Downloading, ignore
from devenv.host import pins, toolchain

FETCH_KIND = """
import anyio
from devenv.host import toolchain
print(anyio.run(toolchain.find, "kind", "", lambda event: None))
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEVENV_CACHE", str(tmp_path))
    monkeypatch.delenv("DEVENV_TOOLS", raising=False)
    return tmp_path


def find(binary, version="", emit=ignore):
    return anyio.run(toolchain.find, binary, version, emit)


def version_of(kind):
    return subprocess.check_output([kind, "version"], text=True).split()[1]


def test_two_first_runs_at_once_and_then_offline(cache, monkeypatch):
    runs = [
        subprocess.Popen([sys.executable, "-c", FETCH_KIND], stdout=subprocess.PIPE, text=True)
        for _ in "ab"
    ]
    [path] = {run.communicate()[0].strip() for run in runs}
    assert version_of(path) == "v0.31.0"
    assert list(cache.glob("downloads/*")) == []
    monkeypatch.setenv("DEVENV_CONDA_MIRROR", str(cache / "nowhere"))
    assert subprocess.check_output([sys.executable, "-c", FETCH_KIND], text=True).strip() == path


def test_a_killed_download_and_a_damaged_binary_are_fetched_again(cache):
    dying = FETCH_KIND.replace("lambda event: None", "lambda event: __import__('os')._exit(9)")
    assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
    assert toolchain.find_local("kind", "") is None
    events = []
    kind = find("kind", emit=events.append)
    assert any(isinstance(event, Downloading) and event.done == event.total for event in events)
    kind.write_bytes(kind.read_bytes()[:1000])
    assert version_of(find("kind")) == "v0.31.0"


@pytest.mark.skipif(toolchain.this_platform() != pins.HASHED_PLATFORM, reason="nothing is hashed")
def test_a_wrong_hash_installs_nothing(cache, monkeypatch):
    monkeypatch.setitem(pins.HASHES, pins.hashed_file("kubernetes-kind", "0.31.0"), ("0" * 64, 1))
    with pytest.raises(Breakage, match="SHA-256"):
        find("kind")
    assert [path for path in cache.rglob("*") if path.is_file()] == []


def test_versions_that_are_not_pinned_come_from_the_index():
    assert version_of(find("kind", "0.30")) == "v0.30.0"
    with pytest.raises(BadInput, match=r"no kind 0\.3 .*\nIts newest are"):
        find("kind", "0.3")
