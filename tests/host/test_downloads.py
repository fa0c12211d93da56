"""Each platform's downloads, from a mirror on loopback."""

import json
import os
import shutil
import subprocess
import sys

import anyio
import pytest

from devenv.errors import BadInput, Breakage
from devenv.events import ignore
from devenv.host import downloads, pins, toolchain
from tests.host.mirror import program, serving, sha256, tarred

REAL_PLATFORM = toolchain.this_platform()


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """Of the makers, and of a conda-forge that has nothing."""
    with serving() as mirror:
        for platform in (*pins.PLATFORMS, "noarch"):
            mirror.files[f"/forge/{platform}/repodata.json"] = b'{"packages": {}}'
        monkeypatch.setenv("DEVENV_MIRROR", mirror.url)
        monkeypatch.setenv("DEVENV_CONDA_MIRROR", f"{mirror.url}/forge/")
        monkeypatch.setenv("DEVENV_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("DEVENV_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("DEVENV_TOOLS", raising=False)
        on("linux-aarch64", monkeypatch)
        yield mirror


def on(platform, monkeypatch):
    monkeypatch.setattr(toolchain, "this_platform", lambda: platform)


def find(binary, version=""):
    return anyio.run(toolchain.find, binary, version, ignore)


def told(binary, version=""):
    return ".".join(map(str, anyio.run(toolchain.version_of, find(binary, version))))


def install(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    file.chmod(0o755)
    return file


def left_in(folder):
    return [*folder.glob("cache/tools/*/*"), *folder.glob("cache/downloads/*")]


@pytest.mark.parametrize(
    ("platform", "target"),
    [
        ("linux-64", ("linux", "amd64")),
        ("linux-aarch64", ("linux", "arm64")),
        ("osx-64", ("darwin", "amd64")),
        ("osx-arm64", ("darwin", "arm64")),
    ],
)
def test_makers_releases_arrive_once(mirror, monkeypatch, platform, target):
    on(platform, monkeypatch)
    mirror.kubernetes("kubectl", "1.37.0", *target)
    mirror.etcd("3.6.14", *target)
    mirror.helm("4.2.4", *target)
    mirror.kind("0.33.0", *target)
    wanted = [("kubectl", "1.37"), ("etcd", "3.6"), ("helm", "4.2.4"), ("kind", "0.33")]
    assert [told(*each) for each in wanted] == ["1.37.0", "3.6.14", "4.2.4", "0.33.0"]
    mirror.asked.clear()
    assert all(find(*each) for each in wanted)
    assert told("etcd") == "3.6.14"
    assert mirror.asked == []


def test_a_minor_version_newer_than_the_table_is_its_newest_patch(mirror):
    mirror.files["/dl.k8s.io/release/stable-1.38.txt"] = b"v1.38.2\n"
    mirror.kubernetes("kube-scheduler", "1.38.2", "linux", "arm64")
    assert told("kube-scheduler", "1.38") == "1.38.2"
    with pytest.raises(BadInput, match=r"there is no kube-scheduler 1\.39"):
        find("kube-scheduler", "1.39")
    with pytest.raises(BadInput, match=r"no kube-scheduler 1\.99 .*\nIt knows 1\.31\.4, "):
        find("kube-scheduler", "1.99")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("corrupt", "arrived with the SHA-256"),
        ("login page", "holds no checksum"),
        ("cut", "cannot download"),
        ("stall", "nothing has arrived"),
    ],
)
def test_a_bad_download_leaves_nothing(mirror, monkeypatch, tmp_path, fault, message):
    path = mirror.kubernetes("kubectl", "1.34.3", "linux", "arm64")
    monkeypatch.setenv("DEVENV_MIRROR", mirror.url.replace("//", "//me:hunter2@"))
    if fault == "corrupt":
        mirror.files[path] += b"#"
    elif fault == "login page":
        mirror.files[f"{path}.sha256"] = b"<html>Sign in</html>"
    else:
        mirror.faults[path] = fault
    with monkeypatch.context() as hurried, pytest.raises(Breakage, match=message) as raised:
        hurried.setattr(downloads, "SILENCE_SECONDS", 1 if fault == "stall" else 60)
        find("kubectl", "1.34")
    assert "hunter2" not in str(raised.value)
    assert left_in(tmp_path) == []
    mirror.faults.clear()
    mirror.kubernetes("kubectl", "1.34.3", "linux", "arm64")
    assert told("kubectl", "1.34") == "1.34.3"


def test_a_cancelled_download_leaves_nothing(mirror, tmp_path):
    mirror.faults[mirror.kubernetes("kubectl", "1.34.3", "linux", "arm64")] = "stall"

    async def cancel_at_the_first_bytes():
        begun = []
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(toolchain.find, "kubectl", "1.34", begun.append)
            while not begun:
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()

    anyio.run(cancel_at_the_first_bytes)
    assert left_in(tmp_path) == []


def test_a_proxy_is_used(mirror):
    mirror.kind("0.33.0", *pins.PLATFORMS[REAL_PLATFORM])
    code = "import anyio, devenv.host.toolchain as t; anyio.run(t.find, 'kind', '0.33', id)"
    with serving() as empty:
        proxied = {"HTTP_PROXY": mirror.url, "NO_PROXY": "", "DEVENV_MIRROR": empty.url}
        environ = {k: v for k, v in os.environ.items() if not k.endswith("_proxy")} | proxied
        subprocess.run([sys.executable, "-c", code], env=environ, check=True)
    assert empty.asked == []
    assert mirror.asked[-1].startswith(empty.url)


def test_a_folder_can_be_the_mirror(mirror, monkeypatch, tmp_path):
    mirror.kind("0.33.0", "linux", "arm64")
    for path, content in mirror.files.items():
        (file := tmp_path / f"a mirror{path}").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    monkeypatch.setenv("DEVENV_MIRROR", str(tmp_path / "a mirror"))
    assert told("kind", "0.33") == "0.33.0"
    assert mirror.asked == []


def offer_mac_servers(mirror, content):
    listing = [{"_path": f"bin/{name}", "size_in_bytes": len(content)} for name in pins.SERVERS]
    members = {entry["_path"]: content for entry in listing}
    package = tarred(members | {"info/paths.json": json.dumps({"paths": listing}).encode()}, "bz2")
    record = {"name": "kubernetes-server", "version": "1.34.3", "build": "0", "build_number": 0}
    file = "kubernetes-server-1.34.3-0.tar.bz2"
    index = {"packages": {file: record | {"subdir": "osx-arm64", "sha256": sha256(package)}}}
    mirror.files["/forge/osx-arm64/repodata.json"] = json.dumps(index).encode()
    mirror.files[f"/forge/osx-arm64/{file}"] = package


@pytest.mark.parametrize("platform", pins.MACOS)
def test_macs_share_the_one_build_of_the_servers(mirror, monkeypatch, platform):
    on(platform, monkeypatch)
    offer_mac_servers(mirror, program("Kubernetes v1.34.3"))
    assert {told(server, "1.34") for server in pins.SERVERS} == {"1.34.3"}
    with pytest.raises(Breakage, match=r"1\.35 for macOS.*\n.*--provider kind.*Rosetta"):
        find("kube-apiserver", "1.35")


def test_a_mac_that_cannot_run_the_servers_is_told_what_works(mirror, monkeypatch, tmp_path):
    on("osx-arm64", monkeypatch)
    offer_mac_servers(mirror, b"\xcf\xfa\xed\xfe for another processor")
    with pytest.raises(Breakage, match=r"install-rosetta.*--provider kind"):
        find("kube-apiserver", "1.34")
    assert left_in(tmp_path) == []


def test_path_stands_in_for_a_maker_if_its_version_fits(mirror, monkeypatch, tmp_path):
    kubectl = install(tmp_path / "bin/kubectl", program("Client Version: v1.33.1"))
    assert find("kubectl", "1.34") == kubectl
    assert toolchain.find_local("kubectl", "1.35") is None
    on("linux-64", monkeypatch)
    assert toolchain.find_local("kubectl", "1.34") is None  # conda-forge has that
    assert mirror.asked == []


def test_a_new_store_gets_the_newest_etcd_at_hand_and_an_old_one_its_own(monkeypatch, tmp_path):
    on("linux-64", monkeypatch)
    assert [toolchain.etcd_for(version) for version in ("1.34", "1.35")] == ["", "3.6"]
    etcd = install(tmp_path / "bin/etcd", program("etcd Version: 3.5.16"))
    assert toolchain.etcd_for("1.35") == ""
    assert find("etcd") == find("etcd", "3.5") == etcd
    monkeypatch.setenv("DEVENV_TOOLS", str(etcd.parent))
    assert toolchain.find_local("etcd", "3.4") is None


def test_linux_on_x86_asks_only_conda_forge_by_default(mirror, monkeypatch):
    on("linux-64", monkeypatch)
    for binary, version in [("etcd", ""), ("kind", ""), ("helm", "4"), ("kubectl", "1.35")]:
        with pytest.raises(BadInput, match="/forge/linux-64/"):
            find(binary, version)
    assert all(path.startswith("/forge/") for path in mirror.asked)


def test_what_an_unwritable_cache_lacks_goes_beside_the_environments(mirror, monkeypatch, tmp_path):
    mirror.kind("0.33.0", "linux", "arm64")
    (tmp_path / "cache").touch()  # root may write to any folder
    assert find("kind", "0.33").is_relative_to(tmp_path / "home")
    assert toolchain.find_local("kind", "0.33")


@pytest.mark.parametrize("can_link", [True, False])
def test_a_placed_tool_outlasts_the_cache(mirror, monkeypatch, tmp_path, can_link):
    mirror.kubernetes("kubectl", "1.34.3", "linux", "arm64")
    kubectl, placed = find("kubectl", "1.34"), tmp_path / "placed/kubectl"
    placed.parent.mkdir()
    placed.symlink_to(kubectl)  # as the first release left it

    def refuse(*_):
        raise OSError("another file system")

    if not can_link:
        monkeypatch.setattr("pathlib.Path.hardlink_to", refuse)
    toolchain.place(kubectl, placed.parent)
    shutil.rmtree(tmp_path / "cache")
    assert anyio.run(toolchain.version_of, placed) == (1, 34, 3)
