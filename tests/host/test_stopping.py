import os

import psutil
import pytest

from devenv.host.daemons import Daemon
from devenv.host.stopping import stop

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("fault", [None, SystemError(), OSError(5, ""), psutil.AccessDenied()])
async def test_a_process_whose_variables_macos_hides_is_stopped_too(tmp_path, monkeypatch, fault):
    os.mkfifo(pid := tmp_path / "pid")
    daemon = Daemon(tmp_path / "hidden")
    daemon.start(["bash", "-c", "set -m; sleep 600 & echo $! >pid; wait"], tmp_path, os.environ)
    sleeper, readable = psutil.Process(int(pid.read_text())), psutil.Process.environ

    def environ(process):
        if process.name().lower().startswith("python"):
            return readable(process)
        if fault:
            raise fault
        return {}

    monkeypatch.setattr(psutil.Process, "environ", environ)
    await stop(daemon.folder)
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE
