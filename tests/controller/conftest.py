import pytest

from devenv.kube.client import connect
from tests.controller.harness import RELEASE, Cluster, ControllerProcess
from tests.controller.plane import control_plane


@pytest.fixture(scope="package")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture
def controller(plane, tmp_path):
    """The controller with exactly the chart's rights, not yet started.

    Each test has its own, since one that ran before may still enforce a rule that is gone.
    """
    log = tmp_path / "controller.log"
    log.touch()
    process = ControllerProcess(plane.kubeconfig_of(RELEASE), log)
    yield process
    process.kill()
    print(said := log.read_text())
    assert "Traceback" not in said


@pytest.fixture
async def cluster(plane):
    """The shared cluster, with no node and no rule."""
    async with connect(plane.kubeconfig) as client:
        cluster = Cluster(client)
        await cluster.clear()
        yield cluster


@pytest.fixture
def running(cluster, controller):
    controller.start()
    return controller
