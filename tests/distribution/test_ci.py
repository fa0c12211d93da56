"""The Makefile's choice of Python, the workflows, and the Action's own commands."""

import os
import re
import shutil
import subprocess
import sys

import anyio
import pytest
import yaml

from devenv.events import ignore
from devenv.host import pins, toolchain
from tests.manual import blocks
from tests.project import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def test_make_passes_over_an_old_python_and_replaces_its_venv(tmp_path):
    for old in (tmp_path / "bin/python3", tmp_path / ".venv/bin/python"):
        old.parent.mkdir(parents=True)
        old.write_text("#!/bin/sh\nexit 1\n")  # its answer, when asked whether it is recent
        old.chmod(0o755)
    (tmp_path / "bin/touch").symlink_to(shutil.which("touch"))
    command = [shutil.which("make"), "-f", ROOT / "Makefile", ".venv/.made"]
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path / "bin")}, "capture_output": True}
    assert b"needs Python 3.11" in subprocess.run(command, **options).stderr
    (tmp_path / "bin/python3.12").symlink_to(os.path.realpath(sys.executable))
    subprocess.run(command, check=True, **options)
    subprocess.run([tmp_path / ".venv/bin/python", "-c", "import pip, tomllib"], check=True)


@pytest.mark.install
def test_actionlint_accepts_the_workflows_the_action_and_the_manual(tmp_path, monkeypatch):
    versions = {"actionlint": "1.7.12", "shellcheck": "0.11.0"}
    sources = [
        pins.Source((name,), pins.EVERYWHERE, "", "", pins.Package(name)) for name in versions
    ]
    monkeypatch.setattr(pins, "SOURCES", sources)
    actionlint, shellcheck = (anyio.run(toolchain.find, *each, ignore) for each in versions.items())
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    workflows = shutil.copytree(ROOT / ".github", tmp_path / ".github") / "workflows"
    # actionlint reads no action's steps, so it is given them as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (workflows / "action.yaml").write_text(yaml.dump(steps))
    example = blocks(ROOT / "docs/ci.md", "yaml")[0]
    (workflows / "manual.yaml").write_text(example.replace("OWNER/kind-devenv@COMMIT", "./"))
    subprocess.run([actionlint, f"-shellcheck={shellcheck}"], cwd=tmp_path, check=True)


@pytest.mark.install
def test_the_actions_commands_run_a_scenario_and_leave_reports(tmp_path, project):
    files = {name: tmp_path / name for name in ("GITHUB_PATH", "GITHUB_ENV", "GITHUB_OUTPUT")}
    runner = {"RUNNER_TEMP": tmp_path, "RUNNER_OS": "Linux", "RUNNER_ARCH": "X64"}
    environ = (
        os.environ | files | runner | {"GITHUB_ACTION_PATH": ROOT, "DEVENV_HOME": project.home}
    )
    known = {
        "steps.python.outputs.python-path": sys.executable,
        "inputs.arguments": "'taint-effect-orphan'\n--provider embedded",
    }

    def taken(name):
        lines = files[name].read_text().splitlines() if files[name].exists() else []
        files[name].write_text("")
        return lines

    for step in filter(lambda step: "run" in step, ACTION["runs"]["steps"]):
        own = {k: known[re.fullmatch(r"\${{ (.*) }}", v)[1]] for k, v in step["env"].items()}
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        subprocess.run(command, cwd=project.folder, env=environ | own, check=True)
        environ["PATH"] = os.pathsep.join([*taken("GITHUB_PATH"), environ["PATH"]])
        environ |= dict(line.split("=", 1) for line in taken("GITHUB_ENV"))
        outputs = (line.split("=", 1) for line in taken("GITHUB_OUTPUT"))
        known |= {f"steps.{step['id']}.outputs.{name}": value for name, value in outputs}

    [reports] = tmp_path.glob("devenv/reports-*")
    assert (reports / "junit.xml").read_text().count("<testcase") == 2
    assert len(list(reports.glob("*/report.md"))) == 2
    assert list(tmp_path.glob("devenv/cache/tools/*/kubernetes-server-*"))
    assert known["steps.list.outputs.key"].startswith(known["steps.install.outputs.prefix"])
