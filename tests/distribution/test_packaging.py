"""The product as users get it: installed outside the checkout, and run in an empty folder."""

import json
import os
import subprocess
import sys

import pytest

from tests.project import ROOT

pytestmark = pytest.mark.install


def wheel(tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--wheel-dir", tmp_path / "dist", ROOT], check=True)
    return next((tmp_path / "dist").glob("kind_devenv-*.whl"))


def git_url(tmp_path):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_up_and_run_work_in_an_empty_folder(source, tmp_path, project):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", source(tmp_path)], check=True)

    def devenv(*arguments):
        return json.loads(
            subprocess.check_output(
                [tmp_path / "venv/bin/devenv", *arguments, "-o", "json"],
                cwd=project.folder,
                env=os.environ | {"DEVENV_HOME": str(project.home)},
            )
        )

    assert [each["state"] for each in devenv("up")["components"]] == ["ready", "ready"]
    assert devenv("status")["file"].startswith(str(tmp_path / "venv"))
    assert devenv("down") == {"removed": ["node-readiness"]}
    results = devenv("run", "taint-effect-orphan")["results"]
    assert [result["verdict"] for result in results] == ["reproduced", "fixed"]
    assert list(project.folder.iterdir()) == []

    # The image's build context is whole too, and no second copy of the package.
    bundled = next((tmp_path / "venv").glob("lib/*/site-packages/devenv/bundled"))
    assert not (bundled / "devenv/cli").exists()
    for line in (bundled / "controller/Dockerfile").read_text().splitlines():
        if line.startswith("COPY"):
            assert all((bundled / path).exists() for path in line.split()[1:-1])
