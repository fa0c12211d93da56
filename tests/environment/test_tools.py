"""What a running environment keeps of the tools, on one embedded cluster."""

import json
import os
import resource
import shutil

import psutil
import pytest

from devenv.host import folders, pins
from tests.project import fetch_tools


def kubectl_version(project):
    told = project.kubectl("version", "--client", "-ojson")
    return json.loads(told)["clientVersion"]["gitVersion"]


@pytest.fixture(scope="module")
def cluster(shared_project):
    """Started with macOS's limit of open files, from a cache that is then deleted."""
    fetch_tools()
    cache = shared_project.folder / "cache"
    shutil.copytree(folders.cache() / "tools", cache / "tools", copy_function=_link_or_copy)
    shared_project.environ["DEVENV_CACHE"] = str(cache)
    shared_project.environment(name="served")
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, usual[1]))
    try:
        shared_project.up()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    shutil.rmtree(cache)
    return shared_project


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def test_exec_runs_the_pinned_kubectl_after_the_cache_is_deleted(cluster):
    cluster.write("bin/kubectl", "#!/bin/sh\necho the hosts own").chmod(0o755)
    cluster.environ["PATH"] = f"{cluster.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    assert pins.satisfies(kubectl_version(cluster), pins.DEFAULT_KUBERNETES)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux shows another process's limits")
def test_the_servers_may_open_more_files_than_their_shell(cluster):
    [etcd] = [process for process in cluster.processes() if process.name() == "etcd"]
    assert etcd.rlimit(resource.RLIMIT_NOFILE)[0] > 256


def test_kubectl_follows_an_existing_clusters_version_and_not_the_files(cluster, project):
    project.environ["KUBECONFIG"] = cluster.run("kubeconfig").stdout.strip()
    context = cluster.kubectl("config", "current-context").strip()
    project.environment(
        cluster={"provider": "existing", "context": context, "kubernetesVersion": "1.32"}
    )
    project.up()
    assert pins.satisfies(kubectl_version(project), pins.DEFAULT_KUBERNETES)
