import asyncio
import inspect
import os
import re
import subprocess
import sys
import time
import traceback

import pytest

from devenv import api
from devenv.api import aio
from devenv.spec.steps import STEPS
from tests.project import ROOT

MANUAL = (ROOT / "docs/python.md").read_text()
EMBEDDED = {"cluster": {"provider": "embedded"}}
WORKER = {
    "name": "worker",
    "process": {
        "command": ["sh", "-c", "echo $$ >pid; echo working; exec sleep 600"],
        "ready": {"log": "working"},
    },
}


def config_map(name, **fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **fields}


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def python(project, *arguments):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=project.folder,
        env=os.environ | {"DEVENV_HOME": str(project.home)},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


@pytest.fixture(scope="module")
def env(shared_project):
    definition = EMBEDDED | {"vars": {"size": 3}, "components": [WORKER]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEVENV_HOME", str(shared_project.home))
        patch.chdir(shared_project.folder)
        with api.temporary(definition) as environment:
            patch.undo()
            yield environment
    assert not environment.kubeconfig.parent.exists()
    with pytest.raises(api.BadInput, match=r"block of run-.* has ended"):
        environment.run("true")


def test_every_step_and_option_of_a_file_is_there_in_both_faces():
    for face in (api.Environment, aio.Environment):
        for action, step in STEPS.items():
            assert inspect.signature(getattr(face, action)).parameters.keys() > {*step.model_fields}
    public = [name for name in vars(aio.Environment) if not name.startswith("_")]
    assert [name for name in public if not hasattr(api.Environment, name)] == []


def test_objects_are_applied_patched_read_and_deleted(env, shared_project):
    labelled = config_map("b") | {"metadata": {"name": "b", "labels": {"set": "two"}}}
    env.apply(shared_project.write("a.yaml", config_map("a")), labelled)
    [patched] = env.patch(config_map("a", data={"size": "is ${size}, not $${size}"})).objects
    assert patched == env.get("v1", "ConfigMap", "a")
    assert patched["data"] == {"size": "is 3, not ${size}"}
    assert env.objects("v1", "ConfigMap", labels={"set": "two"}) == env.expect(labelled).objects
    env.delete(config_map("a"))
    assert env.get("v1", "ConfigMap", "a") is None


def test_commands_components_and_refusals(env):
    assert env.run('echo "${size}" "$KUBECONFIG"').stdout == f"3 {env.kubeconfig}\n"
    assert env.install({"name": "more", "manifests": [config_map("c")]}).installed.state == "ready"
    assert "RFC 1123" in env.apply(config_map("Bad"), fails="is invalid").refusal
    with pytest.raises(api.Failure, match="is invalid"):
        env.apply(config_map("Bad"))


def test_an_error_hides_secrets(env):
    env.apply(config_map("login", kind="Secret", stringData={"password": "open-sesame"}))
    env.apply(config_map("copy", data={"password": "open-sesame"}))
    with pytest.raises(api.Unmet, match=r'found "\(hidden\)"'):
        env.expect(config_map("copy", data={"password": "other"}), within="50ms")


def test_an_unmet_expectation_shows_the_difference_and_little_of_devenv(env):
    env.apply(config_map("near", data={"colour": "red"}))
    with pytest.raises(api.Unmet, match=r"(?s)ConfigMap default/near.*data\.colour") as caught:
        env.expect(config_map("near", data={"colour": "blue"}), within="50ms")
    assert len(traceback.extract_tb(caught.tb)) <= 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.expect({"kind": "Pod"}), "^expect: give apiVersion"),
        (lambda env: env.expect(config_map("a"), within="soon"), "^within: .* not a duration"),
        (lambda env: env.expect(config_map("a"), count=-1), "^count: "),
        (lambda env: env.expect(config_map("a", data={"$regx": "a"})), "unknown operator"),
        (lambda env: env.apply(), "^apply: "),
        (lambda env: env.apply(config_map("a", data={"x": {1}})), "type set has no JSON form"),
        (lambda env: env.apply(config_map("${sise}")), "did you mean 'size'"),
        (lambda env: env.install({"name": "x", "manifest": []}), "did you mean 'manifests'"),
        (lambda env: env.allow_exit("worker", cod=1), "did you mean 'code'"),
        (lambda env: env.stop("workr"), "did you mean 'worker'"),
    ],
)
def test_bad_arguments(env, call, message):
    with pytest.raises(api.BadInput, match=message):
        call(env)


@pytest.mark.parametrize(
    ("definition", "options", "message"),
    [
        ({"clustr": {}}, {}, "did you mean 'cluster'"),
        ("no-such-file.yaml", {}, "cannot read"),
        (EMBEDDED, {"variables": {"typo": 1}}, "there is no such variable"),
        (EMBEDDED, {"profile": "a"}, "did you mean 'profiles'"),
        (EMBEDDED, {"context": "no-such-context"}, "neither pristine nor temporary"),
    ],
)
def test_bad_definitions(definition, options, message, project, monkeypatch):
    monkeypatch.setenv("DEVENV_HOME", str(project.home))
    with pytest.raises(api.BadInput, match=message), api.temporary(definition, **options):
        pass


def test_a_dead_controller_is_not_an_unmet_expectation(env, shared_project):
    env.stop("worker")
    env.expect(config_map("never"), count=0)
    env.start("worker")
    os.kill(int((shared_project.folder / "pid").read_text()), 9)
    with pytest.raises(api.ComponentDied, match=r"(?s)worker.*working"):
        env.expect(config_map("never"), within=600)
    with pytest.raises(api.ComponentDied):
        env.expect(config_map("never"), count=0)
    env.restart("worker")
    env.expect(config_map("never"), count=0)


def test_a_temporary_environment_dies_with_a_killed_process(project):
    script = f"""if True:
        import signal
        from devenv import api
        with api.temporary({EMBEDDED}):
            print("up", flush=True)
            signal.pause()
    """
    with python(project, "-c", script) as process:
        try:
            assert process.stdout.readline() == "up\n"
            servers = project.processes()
        finally:
            process.kill()
    assert servers
    deadline = time.monotonic() + 120
    while any(project.home.glob("environments/*")):  # the janitor is no child of ours to wait for
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("example", examples("python"), ids=lambda text: text.split("\n")[0])
def test_the_manual(example, project):
    for path, text in zip(
        ("devenv.yaml", "scenarios/greeting.yaml"), examples("yaml"), strict=True
    ):
        project.write(path, text)
    file = project.write("example.py", example)
    with python(project, *(["-m", "pytest"] if "def test_" in example else []), file) as process:
        printed = process.stdout.read()
    assert process.returncode == 0, printed
    assert not any(project.home.glob("environments/*"))


def test_faults_and_nodes_from_a_fixture_that_enters_and_leaves_in_two_tasks(project, monkeypatch):
    monkeypatch.setenv("DEVENV_HOME", str(project.home))
    command = "until kubectl get configmap go; do sleep 0.1; done; exec sleep 600"
    poller = {"name": "poller", "process": {"command": ["sh", "-c", command]}}
    when = {"verb": "get", "resource": "configmaps"}
    request = {"apiVersion": "devenv/v1", "kind": "Request", **when}

    async def main():
        block = aio.temporary(EMBEDDED | {"components": [poller]})
        env = await asyncio.create_task(block.__aenter__())
        try:
            await env.fault({"component": "poller", "when": when, "do": "refuse"}, name="armed")
            await env.expect(request | {"code": 500}, since="armed")
            await env.heal("poller")
            await env.stop(f"node/{env.name}-worker")
            unknown = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
            await env.expect({"apiVersion": "v1", "kind": "Node", "status": unknown}, count=1)
            await env.fault({"component": "poller", "when": {"verb": "delete"}, "do": "crash"})
        finally:
            with pytest.raises(api.DevenvError, match=r"crash .* never fired"):
                await asyncio.create_task(block.__aexit__(None, None, None))

    asyncio.run(main())
