"""Debian 12's Python is 3.11.2, which lacks what 3.11.4 added to `tarfile`."""

import os
import subprocess
import sys
import sysconfig
import tarfile

import pytest

from tests.project import ROOT

SYSTEM = "/usr/bin/python3"
IS_EARLY = "import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 11, 4))"
UNPACK = """
from pathlib import Path
from devenv.environment.helm.chart import unpack
unpack(Path("web.tgz"), Path("unpacked"))
"""


def test_an_early_python_unpacks_a_chart(tmp_path):
    can_share_packages = sys.version_info[:2] == (3, 11) and os.access(SYSTEM, os.X_OK)
    if not can_share_packages or subprocess.run([SYSTEM, "-c", IS_EARLY]).returncode:
        pytest.skip("the system's Python is not an early 3.11")
    (tmp_path / "Chart.yaml").write_text("name: web")
    with tarfile.open(tmp_path / "web.tgz", "w:gz") as archive:
        archive.add(tmp_path / "Chart.yaml", "web/Chart.yaml")
    packages = {"PYTHONPATH": os.pathsep.join([str(ROOT), sysconfig.get_path("purelib")])}
    subprocess.run([SYSTEM, "-c", UNPACK], cwd=tmp_path, env=packages, check=True)
    assert (tmp_path / "unpacked/Chart.yaml").read_text() == "name: web"
