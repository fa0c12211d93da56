import anyio
import pytest

from devenv.events import ignore
from devenv.host import sandbox


@pytest.fixture
def project(shared_project):
    return shared_project


@pytest.fixture(scope="session")
def bubblewrap():
    if not anyio.run(sandbox.find, ignore):
        pytest.skip("bubblewrap does not work on this host")
