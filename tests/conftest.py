import gc
import os
from contextlib import contextmanager

import pytest
from hypothesis import settings

from tests.project import ROOT, Project

SLOW = ("api", "distribution", "environment", "providers", "scenario", "search")

os.environ.setdefault("GOGC", "400")  # collecting is a third of a short kubectl's work
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """Two to spare, since a third of a test's time is waits in which nothing computes."""
    return min(os.cpu_count(), 8) + 2


def pytest_collection_modifyitems(items):
    """Were the slow modules last, the other workers would idle meanwhile."""
    slow = [ROOT / "tests" / name for name in SLOW]
    items.sort(key=lambda item: not any(map(item.path.is_relative_to, slow)))


def pytest_collection_finish():
    """What has been imported stays, so no collection needs to walk it."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@contextmanager
def _project(tmp_path_factory):
    project = Project(*map(tmp_path_factory.mktemp, ("project", "home")), may_fork=True)
    try:
        yield project
    finally:
        if any(project.home.glob("environments/*")):
            project.run("down", "--all")
    assert project.processes() == []


@pytest.fixture
def project(tmp_path_factory):
    """An empty folder with its own DEVENV_HOME. Whatever is up there is removed afterwards."""
    with _project(tmp_path_factory) as project:
        yield project


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """One project, and so one cluster, for all the tests of a module."""
    with _project(tmp_path_factory) as project:
        yield project
