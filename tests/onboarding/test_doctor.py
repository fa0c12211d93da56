import json

import pytest

from devenv.environment.state import State
from devenv.host.workspace import Workspace


def checks(project, *options, code=0):
    report = project.json("doctor", *options, code=code)
    assert report["ok"] == (code == 0)
    assert all(check["cure"] for check in report["checks"] if check["state"] != "ok")
    worst_last = sorted(report["checks"], key=lambda check: check["state"] != "ok")
    return {check["name"]: check for check in worst_last}


@pytest.fixture
def project(project, tmp_path):
    project.environment()
    project.environ = {"PATH": str(tmp_path), "DEVENV_CACHE": str(tmp_path / "cache")}
    return project


def test_it_changes_nothing_and_needs_docker_only_for_kind(project, tmp_path):
    found = checks(project)
    assert found["docker"]["state"] == "warning"
    assert "downloads" in found["tools"]["detail"]
    assert checks(project, "--provider", "kind", code=3)["docker"]["state"] == "failed"
    assert [*project.home.iterdir(), *tmp_path.iterdir()] == []


def test_a_missing_program_and_a_broken_file_fail(project):
    project.environment({"name": "operator", "process": {"command": ["go", "run", "."]}})
    assert "operator runs go" in checks(project, code=3)["tools"]["detail"]
    project.environment({"name": "empty"})
    assert "devenv.yaml:" in checks(project, code=3)["file"]["detail"]


def test_a_program_that_is_yet_to_be_built_needs_only_its_builder(project):
    process = {"workingDir": "operator", "build": ["./make.sh"], "command": ["bin/manager"]}
    project.environment({"name": "operator", "process": process})
    assert "operator runs ./make.sh" in checks(project, code=3)["tools"]["detail"]
    project.write("operator/make.sh", "#!/bin/sh").chmod(0o755)
    assert checks(project)["tools"]["state"] == "ok"


def test_a_proxy_is_named_but_not_quoted(project):
    project.environ |= {
        "HTTPS_PROXY": "http://me:hunter2@127.0.0.1:9",
        "NO_PROXY": "",
        "no_proxy": "",
    }
    found = checks(project)
    assert found["proxy"]["state"] == "warning"
    assert "hunter2" not in json.dumps(found)
    project.environ["NO_PROXY"] = "localhost, 127.0.0.1"
    assert checks(project)["proxy"]["state"] == "ok"


def test_the_cure_for_a_stale_environment_works(project):
    workspace = Workspace(project.home / "environments" / "orphan")
    State(file=str(project.folder / "gone.yaml")).save(workspace)
    stale = checks(project)["environments"]
    assert "which is gone" in stale["detail"]
    project.run(*stale["cure"].split("`")[1].split()[1:])
    assert checks(project)["environments"]["state"] == "ok"
