"""Building, restarting and debugging."""

import json
import signal
import sys
from pathlib import Path

import pytest

from tests.operator.installation import MANAGER, Operator, installed, states
from tests.watcher import watching

BUILD = "echo built >>builds; sh -n src/main.sh && cp src/main.sh main && chmod +x main"


def electing(operator, *rights):
    probe = {"httpGet": {"path": "/readyz", "port": 8081}}
    word = {"name": "WORD", "value": "it's a $word"}
    workload = operator.workload(
        word, args=["--health=:8081", "--leader-elect"], readinessProbe=probe
    )
    return installed(operator, operator.namespace(), *workload, *rights)


def health(project, code=0):
    return project.json("status", code=code)["components"][-1]


def source(word):
    return f"#!/bin/sh\necho {word}; exec sleep 600\n"


def test_it_is_built_when_its_sources_change_and_a_broken_build_spares_the_process(project):
    def builds():
        return (project.folder / "app/builds").read_text().count("built")

    project.write("app/src/main.sh", source("one"))
    process = {"workingDir": "app", "build": ["sh", "-c", BUILD], "command": ["./main"]}
    process |= {"watch": ["app"], "ignore": ["builds", "*.md"], "ready": {"log": "^(one|two)"}}
    project.environment({"name": "app", "process": process})
    project.up()
    project.write("app/src/notes.md", "ignored")
    assert states(project.up()) == {"app": "unchanged"}
    project.run("restart", "app")
    assert builds() == 1

    with watching(project) as watcher:
        project.write("app/src/main.sh", "if")
        assert "still runs, with the old code" in watcher.until("Watching for a repair")
        assert (health(project, 1)["state"], health(project, 1)["detail"]) == ("failed", "running")
        project.write("app/src/main.sh", source("two"))
        watcher.until("up to date")
        project.run("stop", "app")
        project.write("app/src/main.sh", source("one"))
        watcher.until("left alone")
    assert health(project, 1)["state"] == "stopped"
    project.run("start", "app")
    assert project.run("logs", "app").stdout.split() == ["one", "one", "two", "one"]
    assert "did you mean 'app'" in project.run("stop", "ap", code=2).stderr


def test_with_no_probe_a_program_that_fails_after_compiling_is_not_ready(project):
    script = "import time\nwhile time.process_time() < 0.7: pass\nexit('syntax error')"
    project.environment({"name": "slow", "process": {"command": ["${python}", "-c", script]}})
    assert "syntax error" in project.up(code=1)["slow"]["error"]


def test_ready_means_leading_and_a_restart_or_a_reset_frees_its_own_lease_alone(project):
    operator = Operator("leader")
    project.environment(electing(operator, operator.all_rights()), operator.manager())

    def holder():
        return project.get("lease", "lead", "-n", "leader")["spec"]["holderIdentity"]

    project.up()
    first = holder()
    for command in (["restart", "leader-process"], ["reset"]):
        project.run(*command)
        assert holder() not in ("", first)

    patch = json.dumps({"spec": {"holderIdentity": "another"}})
    project.kubectl("patch", "lease", "lead", "-n", "leader", "-p", patch)
    impatient = operator.manager(env={"NEW": "1"}) | {"timeout": "4s"}
    project.environment(electing(operator, operator.all_rights()), impatient)
    assert "Lease leader/lead" in project.up(code=1)["leader-process"]["error"]
    assert holder() == "another"


def test_one_that_may_not_lead_fails_with_the_missing_rule(project):
    operator = Operator("denied")
    project.environment(electing(operator), operator.manager())
    assert 'resources: ["leases"]' in project.up(code=1)["denied-process"]["error"]


@pytest.fixture
def debugged(project):
    operator = Operator("debug")
    manager = operator.manager(network="private")
    project.environment(electing(operator, operator.all_rights()), manager)
    project.up()
    return manager["name"]


def test_a_command_takes_its_place_until_it_ends(project, debugged):
    command = [sys.executable, MANAGER, "${pod.args}"]
    with project.start("exec", "--as", debugged, "--", *command, start_new_session=True) as taken:
        try:
            assert [taken.stdout.readline() for _ in "12"] == [
                "started it's a $word\n",
                "leading\n",
            ]
            assert "in its place" in health(project)["detail"]
            assert states(project.up())[debugged] == "unchanged"
            assert "in its place" in project.run("restart", debugged, code=2).stderr
        finally:
            taken.send_signal(signal.SIGTERM)
            taken.communicate()
    assert taken.returncode == 128 + signal.SIGTERM
    assert health(project)["detail"] == "running"

    echoing = ["sh", "-c", 'read line; echo "$line $1"; exit 3', "sh", "${pod.args}"]
    project.run("stop", debugged)
    done = project.run("exec", "--as", debugged, "--", *echoing, input="typed\n", code=3)
    assert done.stdout.startswith("typed --health=")
    assert health(project, 1)["state"] == "stopped"


def test_an_ide_gets_the_variables_in_a_private_file(project, debugged):
    file = project.run("env", debugged).stdout.strip()
    assert Path(file).stat().st_mode & 0o777 == 0o600
    script = f'set -a; . {file}; echo "$WORD $DEVENV_POD_ARGS"; kubectl auth whoami'
    said = project.run("exec", "--", "sh", "-c", script).stdout
    assert said.startswith("it's a $word --health=127.0.0.1:")
    assert "system:serviceaccount:debug:manager" in said
    assert states(project.up())[debugged] == "unchanged"
