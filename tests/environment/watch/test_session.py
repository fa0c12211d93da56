import os
import shutil

import pytest

from tests.watcher import watching


def config_map(name, value):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {"v": value},
    }


def process(name):
    script = {"command": ["sh", f"{name}/main.sh"], "watch": [name], "ready": {"log": "^ready"}}
    return {"name": name, "process": script, "needs": []}


def program(word):
    return f"echo ready {word}; exec sleep 600"


COMPONENTS = [
    {"name": "overlay", "manifests": ["deploy/overlay"], "needs": []},
    {"name": "chart", "helm": {"chart": "chart", "valuesFiles": ["values.yaml"]}, "needs": []},
    process("first"),
    process("second"),
]


@pytest.fixture(scope="module")
def project(shared_project):
    write = shared_project.write
    write("deploy/overlay/kustomization.yaml", {"resources": ["../base"]})
    write("deploy/base/kustomization.yaml", {"resources": ["map.yaml"]})
    write("deploy/base/map.yaml", config_map("based", "one"))
    write("chart/Chart.yaml", {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    write("chart/templates/map.yaml", config_map("charted", "{{ .Values.v }}"))
    write("values.yaml", {"v": "one"})
    write("first/main.sh", program("one"))
    write("second/main.sh", program("one"))
    shared_project.environment(*COMPONENTS)
    return shared_project


@pytest.fixture(scope="module")
def watcher(project):
    with watching(project) as watcher:
        yield watcher


def last_line(project, name):
    return project.run("logs", name).stdout.splitlines()[-1]


def test_an_edit_restarts_its_process_and_touches_nothing_else(project, watcher):
    project.write("first/main.sh", program("two"))
    said = watcher.until("up to date")
    assert last_line(project, "first") == "ready two"
    assert not any(other in said for other in ("second", "overlay", "chart"))


def test_a_kustomization_s_base_and_a_values_file_are_followed(project, watcher):
    project.write("deploy/base/map.yaml", config_map("based", "two"))
    watcher.until("up to date")
    assert project.get("configmap", "based")["data"] == {"v": "two"}
    project.write("values.draft", {"v": "two"}).replace(project.folder / "values.yaml")
    watcher.until("up to date")
    assert project.get("configmap", "charted")["data"] == {"v": "two"}


def test_a_broken_edit_shows_its_error_and_the_watch_goes_on(project, watcher):
    project.write("first/main.sh", "echo it broke; exit 3")
    assert "it broke" in watcher.until("Watching for a repair")
    project.write("first/main.sh", program("mended"))
    watcher.until("up to date")
    assert last_line(project, "first") == "ready mended"


def test_a_repair_does_not_wait_for_an_edit_that_hangs(project, watcher):
    project.write("first/main.sh", "exec sleep 600")
    watcher.until("restarting")
    project.write("first/main.sh", program("unstuck"))
    assert "was not ready" not in watcher.until("up to date")
    assert last_line(project, "first") == "ready unstuck"


def test_a_folder_that_was_replaced_is_still_followed(project, watcher):
    shutil.rmtree(project.folder / "second")
    watcher.until("Watching for a repair")
    for word in ("back", "again"):
        project.write("second/main.sh", program(word))
        watcher.until("up to date")
        assert last_line(project, "second") == f"ready {word}"


def test_a_process_that_dies_is_reported(project, watcher):
    os.mkfifo(project.folder / "fifo")
    project.write("first/main.sh", "echo ready; read word < fifo; echo $word; exit 9")
    watcher.until("up to date")
    project.write("fifo", "farewell\n")
    assert "first exited with code 9" in watcher.until("farewell")
    project.write("first/main.sh", program("revived"))
    watcher.until("up to date")


def test_the_environment_file_is_followed_through_a_mistake(project, watcher):
    project.environment(*COMPONENTS, {"name": "third", "manifest": []})
    watcher.until("devenv.yaml:")
    project.environment(*COMPONENTS, {"name": "third", "manifests": [config_map("third", "one")]})
    watcher.until("Watching for changes")
    assert project.get("configmap", "third")


def test_a_dead_server_is_reported_and_the_next_edit_resumes_it(project, watcher):
    [server] = (each for each in project.processes() if each.name() == "kube-apiserver")
    server.kill()
    watcher.until("kube-apiserver was killed")
    project.write("first/main.sh", program("resumed"))
    watcher.until("Watching for changes")
    assert project.json("status")["healthy"]


def test_other_commands_can_work_and_down_ends_the_watch(project, watcher):
    project.up()
    project.run("down")
    watcher.until("has been removed")
    assert watcher.process.wait(30) == 0
    assert not any(project.home.glob("environments/*"))
