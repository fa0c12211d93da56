import os
import subprocess
import sys

import anyio
import psutil
import pytest

from devenv.errors import Failure
from devenv.host import keeper
from devenv.host.daemons import Daemon
from devenv.host.stopping import stop
from tests.project import SETSID

pytestmark = pytest.mark.anyio


async def test_the_log_is_bounded_and_the_ending_recorded(tmp_path):
    daemon = Daemon(tmp_path / "chatty")
    script = f"print(('x' * 99 + '\\n') * {keeper.LOG_BYTES // 30}, 'the end'); exit(4)"
    daemon.start([sys.executable, "-c", script], tmp_path, os.environ)
    with pytest.raises(Failure, match=r"(?s)exited with code 4.*the end"), anyio.fail_after(60):
        await daemon.fail_on_exit(Failure)
    assert sum(file.stat().st_size for file in daemon.folder.iterdir()) < 2.1 * keeper.LOG_BYTES


async def test_a_stopped_server_leaves_no_zombie(tmp_path):
    os.mkfifo(pid := tmp_path / "pid")
    daemon = Daemon(tmp_path / "server")
    daemon.start(["sh", "-c", "echo $$ >pid; exec sleep 600"], tmp_path, os.environ)
    server = psutil.Process(int(pid.read_text()))
    await stop(daemon.folder)
    assert not server.is_running()


async def test_stop_ends_the_whole_tree_and_no_bystander(tmp_path):
    os.mkfifo(pids := tmp_path / "pids")
    script = (
        f"trap '' TERM; {SETSID} sleep 600 & a=$!; env -i sleep 600 & echo $a $! $$ >pids; wait"
    )
    daemon = Daemon(tmp_path / "tree")
    daemon.start(["sh", "-c", script], tmp_path, os.environ)
    tree = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
    neighbour = os.environ | {"DEVENV_PROCESS": f"{daemon.folder}-2"}
    with subprocess.Popen(["sleep", "600"], env=neighbour) as bystander:
        await stop(daemon.folder, grace_seconds=0.05)
        assert bystander.poll() is None
        bystander.kill()
    assert not daemon.is_running()
    assert [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
