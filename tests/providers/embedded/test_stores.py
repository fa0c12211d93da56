"""Which etcd a store gets, and a cluster that the first release made."""

import json
import os
import subprocess
import sys

import anyio
import pytest

from devenv.host import toolchain
from devenv.providers.embedded import flags
from devenv.providers.embedded.servers import etcd_version_of
from tests.project import ROOT, fetch_tools
from tests.providers.embedded.conftest import Cluster
from tests.scenario.writing import config_map

FIRST_RELEASE = "e2d7ee4"


@pytest.mark.parametrize(
    ("version", "is_on"),
    [((3, 4, 30), False), ((3, 4, 31), True), ((3, 5, 12), False), ((3, 5, 13), True)],
)
def test_the_watch_cache_needs_an_etcd_that_reports_progress(version, is_on):
    assert f"--watch-cache={is_on}" in flags.api_server(1, version)


def test_a_quiet_watch_gets_bookmarks_if_the_etcd_at_hand_allows(running):
    """To try another etcd, put it in DEVENV_TOOLS."""
    version = anyio.run(toolchain.version_of, fetch_tools()["etcd"])
    assert etcd_version_of(running.provider.folder / flags.STORE) == "{}.{}".format(*version)
    listed = json.loads(running.run("get", "--raw", "/api/v1/limitranges").stdout)
    since = f"resourceVersion={listed['metadata']['resourceVersion']}"
    running.run("create", "configmap", "news")
    # The cache hears of progress every five seconds, and sends a bookmark two before a watch ends.
    lasting = f"timeoutSeconds={8 if flags.has_watch_cache(version) else 3}"
    watch = f"/api/v1/limitranges?watch=true&allowWatchBookmarks=true&{lasting}&{since}"
    events = running.run("get", "--raw", watch).stdout.splitlines()
    types = {json.loads(event)["type"] for event in events}
    assert types == ({"BOOKMARK"} if flags.has_watch_cache(version) else set())


@pytest.mark.install
def test_a_running_cluster_of_the_first_release_is_taken_over_whole(project, tmp_path):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout's history does not reach the first release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    project.environment({"name": "settings", "manifests": [config_map("settings", a="1")]})
    environ = {"PYTHONPATH": str(tmp_path), "DEVENV_HOME": str(project.home), "DEVENV_TOOLS": ""}
    old_up = [sys.executable, "-m", "devenv", "up"]
    subprocess.run(old_up, cwd=project.folder, env=os.environ | environ, check=True)
    cluster = Cluster(project)
    cluster.run("create", "deployment", "web", "--image=web")
    cluster.run("rollout", "status", "deployment/web")
    assert "podCIDR" not in cluster.get("node/test-worker")["spec"]
    kinds = "configmaps,deployments,pods,nodes,services"
    before = {item["metadata"]["uid"] for item in cluster.get(kinds, "-A")["items"]}
    (pod,) = cluster.get("pods")["items"]
    kubeconfig = project.write("loaded-elsewhere", cluster.workspace.kubeconfig.read_text())

    project.up()
    after = cluster.get(kinds, "-A", f"--kubeconfig={kubeconfig}")["items"]
    assert {item["metadata"]["uid"] for item in after} == before
    assert etcd_version_of(cluster.provider.folder / flags.STORE) == "3.4"
    assert cluster.get("node/test-worker")["spec"]["podCIDR"]
    assert cluster.get("pods")["items"] == [pod]
    cluster.run("scale", "deployment/web", "--replicas=2")
    cluster.run("rollout", "status", "deployment/web")
    assert len({each["status"]["podIP"] for each in cluster.get("pods")["items"]}) == 2
