"""After each fault the next `up` or `down` just works, with the user's data, and leaves nothing."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

from devenv.host import certificates, folders
from devenv.providers.embedded import credentials, template
from devenv.providers.embedded.servers import SERVERS
from tests.project import Project, environ_of, fetch_tools, wait_gone
from tests.scenario.writing import IDLER, NODE, config_map, scenario

COMPONENTS = ({"name": "settings", "manifests": [config_map("settings", a="1")]}, IDLER)
PROCESSES = 2 * 7  # five servers, the idler and its request proxy, each with a keeper


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An environment with data of the user's own, in a home that is awkward in every way."""
    home = tmp_path_factory.mktemp("home") / ("l'été à $HOME, très long " * 6)
    project = Project(tmp_path_factory.mktemp("project"), home, may_fork=True)
    project.environment(*COMPONENTS)
    project.up()
    project.kubectl("create", "configmap", "precious")
    yield project
    project.run("down")
    assert project.processes() == []
    assert list(home.glob("environments/*")) == []


def folder_of(project):
    return project.home / "environments/test"


def kill(project, daemon="", keepers_too=False):
    marked = [
        p for p in project.processes() if environ_of(p).get("DEVENV_PROCESS", "").endswith(daemon)
    ]
    for process in marked:
        with suppress(psutil.NoSuchProcess):
            if keepers_too or "keeper.py" not in " ".join(process.cmdline()):
                process.kill()
    wait_gone(marked)


def assert_recovers(project):
    project.up()
    assert project.json("status")["healthy"]
    assert project.get("configmap", "precious")
    assert len(project.processes()) == PROCESSES


@pytest.mark.parametrize("server", SERVERS)
def test_one_server_killed(stored, server):
    kill(stored, server)
    health = {each["name"]: each for each in stored.json("status", code=1)["cluster"]}
    assert (health[server]["state"], health[server]["exitCode"]) == ("failed", -9)
    assert health["kubelet" if server == "etcd" else "etcd"]["state"] == "running"
    assert_recovers(stored)


def test_a_reboot_with_the_port_taken_and_certificates_expired(stored, monkeypatch):
    kill(stored, keepers_too=True)
    assert stored.json("status", code=1)["cluster"][0]["state"] == "failed"
    pki = folder_of(stored) / "embedded/pki"
    (pki / "ca.crt").unlink()
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(minutes=-1))
    credentials.ensure(pki)
    port = int((pki.parent / "port").read_text())
    with socket.create_server(("127.0.0.1", port)):
        assert_recovers(stored)


def test_a_resumed_cluster_has_mended_its_built_in_roles(stored):
    stored.kubectl("delete", "clusterrole", "system:basic-user")
    kill(stored, "kubelet")
    stored.up()
    assert stored.get("clusterrole", "system:basic-user")


def test_a_frozen_server_goes_on(stored):
    next(p for p in stored.processes() if p.name() == "kube-apiserver").suspend()
    before = set(stored.processes())
    assert_recovers(stored)
    assert set(stored.processes()) == before


def test_flags_of_the_users_own_restart_the_servers_and_lose_nothing(stored):
    def declare(**extra_args):
        stored.environment(*COMPONENTS, cluster={"provider": "embedded", "extraArgs": extra_args})

    declare(apiServer={"bind_address": "127.0.0.2"})
    assert "needs its own --bind-address" in stored.run("up", code=2).stderr
    declare(scheduler={"no-such": 1})
    assert "unknown flag: --no-such" in stored.run("up", code=3).stderr
    declare(apiServer={"--service-node-port-range": "20000-20001", "profiling": True})
    assert_recovers(stored)
    stored.kubectl("create", "service", "nodeport", "n", "--tcp=80", "--node-port=20000")
    assert "goroutine" in stored.kubectl("get", "--raw", "/debug/pprof/")
    declare()
    assert_recovers(stored)


def test_damaged_state(stored):
    state = folder_of(stored) / "state.json"
    state.write_text(state.read_text()[:40])
    assert {each["state"] for each in stored.up().values()} == {"unchanged"}
    for file in folder_of(stored).glob("state*.json"):
        file.write_bytes(b"\0\xff")
    assert_recovers(stored)


def test_the_state_of_a_newer_release_is_left_alone(stored):
    state = folder_of(stored) / "state.json"
    original = state.read_text()
    state.write_text(newer := json.dumps(json.loads(original) | {"version": 99}))
    assert "newer devenv" in stored.run("up", code=3).stderr
    assert state.read_text() == newer
    state.write_text(original)


def test_an_interrupted_resume_loses_nothing(stored):
    kill(stored, "etcd")
    with stored.start("up") as process:
        assert "resuming" in next(line for line in process.stderr if line.startswith("cluster"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert_recovers(stored)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signals_at_random_moments_of_up_down_and_run(project, how):
    def interrupt(*command, latest):
        with project.start(*command) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(moments.uniform(0.1, latest))
            process.send_signal(how)
            # Python itself may be interrupted while it starts, before any of our code runs.
            assert "in main\n" not in process.communicate(timeout=60)[1]

    def assert_nothing_is_left():
        assert project.processes() == []
        assert list(project.home.glob("environments/*")) == []
        assert list(temporary.iterdir()) == []

    moments = random.Random(f"{how} {os.environ.get('FAULT_SEED')}")
    (temporary := project.folder / "tmp").mkdir()
    project.environ["TMPDIR"] = str(temporary)
    project.environment(*COMPONENTS)
    interrupt("up", latest=2.5)
    project.up()
    assert len(project.processes()) == PROCESSES
    interrupt("down", latest=0.5)
    project.run("down")
    assert_nothing_is_left()

    project.write("s.yaml", scenario("s", {"expect": NODE}, components=COMPONENTS))
    interrupt("run", "s.yaml", latest=3)
    wait_gone(project.janitors())
    assert_nothing_is_left()


def test_two_ups_at_once_make_one_environment(project):
    project.environment(*COMPONENTS)
    with project.start("up", "-ojson") as one, project.start("up", "-ojson") as other:
        reports = [json.loads(process.communicate()[0]) for process in (one, other)]
    assert sorted(report["components"][0]["state"] for report in reports) == ["ready", "unchanged"]
    assert len(project.processes()) == PROCESSES


def test_a_server_that_cannot_start_is_rolled_back_with_its_last_lines(project):
    script = project.write("tools/kube-scheduler", "#!/bin/sh\necho no scheduling today\nexit 3\n")
    script.chmod(0o755)
    project.environ["DEVENV_TOOLS"] = str(script.parent)
    project.environment(*COMPONENTS)
    error = project.json("up", code=3)["error"]
    assert "kube-scheduler exited with code 3" in error
    assert "no scheduling today" in error
    assert project.processes() == []
    assert list(project.home.glob("environments/*")) == []


def test_a_damaged_template_and_a_port_lost_in_the_race_are_replaced(project, tmp_path):
    # Between devenv's choice of a port and the server's bind, this takes it: once.
    thief = project.write(
        "tools/kube-apiserver",
        f"""\
        #!{sys.executable}
        import os, socket, sys
        if not os.path.exists({str(tmp_path / "stolen")!r}):
            os.mkdir({str(tmp_path / "stolen")!r})
            port = next(a for a in sys.argv if a.startswith("--secure-port=")).split("=")[1]
            held = socket.create_server(("127.0.0.1", int(port)))
            held.set_inheritable(True)
        os.execv({str(fetch_tools()["kube-apiserver"])!r}, sys.argv)
        """,
    )
    thief.chmod(0o755)
    (tmp_path / "tools").symlink_to(folders.cache() / "tools")
    project.environ = {"DEVENV_TOOLS": str(thief.parent), "DEVENV_CACHE": str(tmp_path)}
    cached = (
        tmp_path / "templates" / template.locations([fetch_tools()["etcd"], thief])[0].parent.name
    )
    cached.mkdir(parents=True)
    (cached / "store.zip").write_bytes(b"PK damaged")
    project.environment()
    project.up()
    assert (tmp_path / "stolen").exists()
    assert zipfile.ZipFile(cached / "store.zip").testzip() is None


def test_a_cache_that_can_take_no_template(project, tmp_path):
    fetch_tools()
    (tmp_path / "tools").symlink_to(folders.cache() / "tools")
    (tmp_path / "templates").touch()  # permissions would not stop root
    project.environ = {"DEVENV_CACHE": str(tmp_path)}
    project.environment()
    project.up()
    assert len(list(project.home.glob("cache/templates/*/store.zip"))) == 1


@pytest.mark.parametrize("name", ["../x", "a/b", "UPPER", "x" * 41])
def test_names_that_could_leave_the_home_are_refused(project, name):
    project.environment()
    for command in ("up", "down"):
        assert "cannot name an environment" in project.run(command, "--name", name, code=2).stderr
    assert list(project.home.iterdir()) == []


def test_eight_environments_at_once(project):
    project.environment()
    runs = [project.start("up", "--name", f"e{index}", "-ojson") for index in range(8)]
    kubeconfigs = [json.loads(run.communicate()[0])["kubeconfig"] for run in runs]
    clusters = [
        json.loads(Path(file).read_text())["clusters"][0]["cluster"] for file in kubeconfigs
    ]
    for key in ("server", "certificate-authority-data"):
        assert len({cluster[key] for cluster in clusters}) == 8
    assert [each["healthy"] for each in project.json("status", "--all")["environments"]] == [
        True
    ] * 8


def test_a_full_disk(project):
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "devenv-test", project.home]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("filling a disk takes the right to mount a small one")
    try:
        project.environment(*COMPONENTS)
        project.up()
        project.kubectl("create", "configmap", "precious")
        kill(project, "etcd")
        with suppress(OSError), (project.home / "ballast").open("wb") as ballast:
            while True:
                ballast.write(bytes(4096))
        assert "No space left" in project.json("up", code=3)["error"]
        (project.home / "ballast").unlink()
        assert_recovers(project)
    finally:
        project.run("down")
        subprocess.run(["umount", project.home], check=True)
