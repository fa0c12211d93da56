import itertools

import pytest

from tests.environment.charts import Charts
from tests.environment.site import Site
from tests.project import Project

NUMBERS = itertools.count()


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    project = Project(*map(tmp_path_factory.mktemp, ("project", "home")), may_fork=True)
    project.environment()
    try:
        project.run("up")
        yield project
    finally:
        project.run("down", "--all")
    assert project.processes() == []


@pytest.fixture
def site(cluster, monkeypatch, tmp_path):
    """An empty folder, a namespace and an API group, on the cluster that all these tests share."""
    monkeypatch.setenv("DEVENV_HOME", str(cluster.home))
    for kind in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"HELM_{kind}_HOME", str(tmp_path / "helm" / kind.lower()))
    site = Site(cluster, f"site-{next(NUMBERS)}")
    site.begin()
    return site


@pytest.fixture(params=["3", "4"], ids="helm-{}".format)
def charts(site, request):
    return Charts(site, request.param)
