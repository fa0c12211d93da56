import anyio
import pytest

from devenv.host.stopping import stop
from tests.controller.plane import Plane


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    plane = Plane(tmp_path_factory.mktemp("plane"))
    try:
        anyio.run(plane.restart)
        yield plane
    finally:
        anyio.run(stop, plane.kubeconfig.parent)
