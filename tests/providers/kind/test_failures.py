"""A creation that does not reach its end leaves nothing behind."""

import signal

import pytest

from tests.providers.kind.support import BASE_IMAGE, containers, unique_name

pytestmark = pytest.mark.kind


def declare(project):
    project.environment(
        name=(name := unique_name()), cluster={"nodes": [{"role": "control-plane"}]}
    )
    return name


def test_a_failed_creation_is_rolled_back_with_its_logs_saved(project):
    name = declare(project)
    project.environ["DEVENV_NODE_IMAGE"] = BASE_IMAGE  # it starts, but it is no node
    told = project.run("up", code=3).stderr
    log = project.home / "failures" / name / "kind-create.log"
    assert str(log.parent) in told
    assert "ERROR" in log.read_text()
    assert containers(name) == []
    assert not (project.home / "environments" / name).exists()


def test_what_kind_refuses_is_bad_input(project):
    file = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}
    project.write("kind.yaml", file | {"networking": {"podSubnet": "everywhere"}})
    project.environment(name=unique_name(), cluster={"kindConfig": "kind.yaml"})
    assert "everywhere" in project.run("up", code=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_container_outlives_an_interrupted_creation(project, how):
    name = declare(project)
    with project.start("up") as process:
        assert any("preparing nodes" in line for line in process.stderr)
        process.send_signal(how)
        process.communicate()
    if how == signal.SIGKILL:
        project.run("down")
    assert project.processes() == []
    assert containers(name) == []
