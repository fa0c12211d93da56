import shutil

import pytest

from devenv.environment.state import State
from devenv.host.workspace import Workspace
from tests.project import Project


def marker(text):
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "marker"}}
    return {"name": "marker", "manifests": [config_map | {"data": {"from": text}}]}


@pytest.fixture
def second(project, tmp_path):
    """Another checkout, on the same machine."""
    return Project(tmp_path, project.home, may_fork=True)


def test_two_checkouts_with_one_name_keep_apart(project, second):
    first = project
    first.environment(marker("first"))
    second.environment(marker("second"))
    with first.start("up") as one, second.start("up") as other:  # racing for the name
        errors = [process.communicate()[1] for process in (one, other)]
        assert (one.returncode, other.returncode) == (0, 0), errors
    assert first.get("configmap", "marker")["data"] == {"from": "first"}
    assert second.get("configmap", "marker")["data"] == {"from": "second"}

    holder, guest = sorted((first, second), key=lambda each: each.json("kubeconfig")["name"])
    suffixed = guest.json("kubeconfig")["name"]
    assert suffixed.startswith("test-")
    assert "belongs to" in holder.run("up", "--name", suffixed, code=2).stderr
    assert "belongs to" in holder.run("down", "--name", suffixed, code=2).stderr
    assert guest.json("down", "--name", "test") == {"removed": [suffixed]}
    assert guest.json("down") == {"removed": []}
    guest.run("exec", "--", "true", code=2)
    assert holder.json("status")["healthy"]


def test_commands_follow_a_changed_name_and_reach_a_deleted_checkout_by_name(project, second):
    for name in ("alpha", "beta"):
        state = State(str(second.environment(name=name)), name, is_default=True)
        state.save(Workspace(project.home / "environments" / name))
    assert second.json("down") == {"removed": ["beta"]}
    shutil.rmtree(second.folder)
    project.environment(name="alpha")
    assert project.json("down") == {"removed": []}
    assert project.json("down", "--name", "alpha") == {"removed": ["alpha"]}
