import json
import subprocess

import anyio
import pytest

from devenv.events import ignore
from devenv.host.workspace import Workspace
from devenv.providers.embedded.provider import EmbeddedProvider
from devenv.spec.simulation import Rule


class Cluster:
    """A project's running cluster, with no devenv command in between."""

    def __init__(self, project, name="test"):
        self.project = project
        self.workspace = Workspace(project.home / "environments" / name)
        self.provider = EmbeddedProvider(self.workspace, ignore)

    def start(self, *arguments, **environ):
        return subprocess.Popen(
            [self.workspace.bin / "kubectl", *arguments],
            env=self.workspace.environ() | environ,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def run(self, *arguments, code=0, input="", **environ):
        with self.start(*arguments, **environ) as process:
            stdout, stderr = process.communicate(input, timeout=120)
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def get(self, *arguments):
        return json.loads(self.run("get", *arguments, "-ojson").stdout)

    def create(self, *objects):
        self.run("create", "-f-", input="\n".join(map(json.dumps, objects)))

    def wait(self, what, path, value):
        """The object's status, once that field of it has the value."""
        condition = f"--for=jsonpath={{.status.{path}}}={value}"
        return json.loads(self.run("wait", what, condition, "-ojson", "--timeout=100s").stdout)[
            "status"
        ]

    def simulate(self, name, **rule):
        pods = {"metadata": {"name": name}}
        anyio.run(self.provider.simulate, [Rule.model_validate({"pods": pods, **rule})])


@pytest.fixture(scope="module")
def running(shared_project):
    shared_project.environment()
    shared_project.up()
    cluster = Cluster(shared_project)
    yield cluster
    assert "Traceback" not in cluster.workspace.server("kubelet").output()
