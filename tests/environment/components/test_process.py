import os
import signal
import socket

import psutil
import pytest

from tests.project import SETSID


@pytest.fixture
def project(shared_project):
    """The tests share its cluster, and each leaves no process and no log there."""
    yield shared_project
    shared_project.environment()
    shared_project.up()


def shell(script, name="worker", **fields):
    return {"name": name, "process": {"command": ["sh", "-c", script], **fields}}


def sleepers(project):
    found = [p for root in project.processes() for p in (root, *root.children(recursive=True))]
    return {process for process in found if process.name() == "sleep"}


def test_it_restarts_only_when_what_it_watches_has_changed(project):
    project.write("source/main.txt", "one")
    script = "cat source/main.txt; echo; exec sleep 600"
    project.environment(shell(script, watch=["source"], ready={"log": "^(one|two)$"}))
    project.up()
    project.write("source/.main.txt.swp", "an editor's")
    assert project.up()["worker"]["state"] == "unchanged"
    project.write("source/main.txt", "two")
    assert project.up()["worker"]["state"] == "ready"
    assert project.run("logs", "worker").stdout.split() == ["one", "two"]
    assert len(sleepers(project)) == 1


def test_stopping_ends_the_whole_tree(project):
    script = f"env -i sleep 600 & {SETSID} sleep 600 & sleep 600 & echo forked; wait"
    project.environment(shell(script))
    project.up()
    tree = sleepers(project)
    assert len(tree) == 3
    project.environment()
    project.up()
    assert not [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_status_is_not_healthy_until_up_has_done_every_component(project):
    os.mkfifo(begun := project.folder / "begun")
    build = ["sh", "-c", "echo > begun; exec sleep 600"]
    project.environment(shell("exec sleep 600", "slow", build=build), shell("true", "later"))

    def states():
        return {c["name"]: c["state"] for c in project.json("status", code=1)["components"]}

    up = project.start("up")
    try:
        begun.read_text()
        assert states() == {"slow": "pending", "later": "pending"}
    finally:
        up.send_signal(signal.SIGINT)
        up.communicate()
    assert states() == {"slow": "interrupted", "later": "interrupted"}


def test_an_early_exit_is_told_with_its_code_and_words_in_status_too(project):
    project.environment(shell("echo last words; exit 7", ready={"tcp": "${port.never}"}))
    error = project.up(code=1)["worker"]["error"]
    assert "exited with code 7" in error
    assert "last words" in error
    (worker,) = project.json("status", code=1)["components"]
    assert (worker["exitCode"], worker["lastLines"][-1]) == (7, "last words")


def test_a_missing_program_and_a_taken_port_are_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        project.environment(
            {"name": "absent", "process": {"command": ["./absent"]}},
            shell("sleep 600", "crowded", webhookPort=port) | {"needs": []},
        )
        results = project.up(code=1)
    assert "cannot run ./absent" in results["absent"]["error"]
    assert f"another program is using port {port}" in results["crowded"]["error"]


def test_a_chosen_port_that_was_taken_is_chosen_again(project):
    def serve(*options):
        command = ["${python}", "-m", "http.server", "-b", "127.0.0.1", *options, "${port.web}"]
        ready = {"http": "http://127.0.0.1:${port.web}/"}
        project.environment({"name": "web", "process": {"command": command, "ready": ready}})
        return project.json("up")["ports"]["web"]

    first = serve()
    project.environment()
    project.up()
    with socket.create_server(("127.0.0.1", first)):
        assert serve() != first
