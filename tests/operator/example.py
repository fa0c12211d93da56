"""The kopf example, as its README has a newcomer use it."""

import json
import shutil

from tests.project import ROOT
from tests.watcher import watching


def copy_example(project):
    shutil.copytree(ROOT / "examples" / "kopf-operator", project.folder, dirs_exist_ok=True)


def assert_reloads_live(project, *options):
    def greet(name, code=0):
        identity = {"apiVersion": "example.io/v1", "kind": "Greeting", "metadata": {"name": "one"}}
        text = json.dumps(identity | {"spec": {"name": name}})
        return project.run("exec", "--", "kubectl", "apply", "-f-", input=text, code=code)

    def wait_for(message):
        condition = f"--for=jsonpath={{.status.message}}={message}"
        project.kubectl("wait", "greeting/one", condition, "--timeout=60s")

    with watching(project, *options) as watcher:
        greet("Ada")
        wait_for("Hello, Ada!")
        source = project.folder / "greeter.py"
        source.write_text(source.read_text().replace('}!"', '}?"'))
        watcher.until("up to date")
        wait_for("Hello, Ada?")
        assert "no point in greeting nobody" in greet("nobody", code=1).stderr
    assert watcher.process.returncode == 130
    assert project.json("status")["healthy"]
