"""Stand-ins on one real kind cluster, whose API server is in a container."""

import ipaddress
import socket

import psutil
import pytest
import yaml

from tests.operator.example import assert_reloads_live, copy_example
from tests.operator.installation import Operator
from tests.providers.kind.support import BASE_IMAGE, docker, unique_name, workload
from tests.watcher import watching

pytestmark = pytest.mark.kind
NAME = unique_name()
CLUSTER = {"provider": "kind", "nodes": [{"role": "control-plane"}]}


def test_all_webhooks_reach_the_process_through_the_nodes_own_network(shared_project):
    project, operator = shared_project, Operator("widgets")
    objects = {"name": "objects", "manifests": [*operator.everything(), operator.api_service()]}
    project.environment(objects, operator.stand_in(), name=NAME, cluster=CLUSTER)
    project.up()
    operator.assert_served(project, "one")
    assert "APIResourceList" in project.kubectl("get", "--raw", f"/apis/stats.{operator.group}/v1")
    assert {result["state"] for result in project.up().values()} == {"unchanged"}
    assert project.get("pods", "-n", "widgets") is None

    node = project.get("node", f"{NAME}-control-plane")["status"]["addresses"][0]["address"]
    for process in project.processes():
        for each in process.net_connections():
            if each.status == psutil.CONN_LISTEN and each.laddr.ip != "127.0.0.1":
                assert ipaddress.ip_address(each.laddr.ip) in ipaddress.ip_network(
                    (node, 16), False
                )
                # A caller from any other network is turned away before it can say a word.
                with socket.create_connection(each.laddr, 10, ("127.0.0.1", 0)) as stranger:
                    assert stranger.recv(1) == b""
    project.kubectl("delete", f"widgets.v1.{operator.group}", "one")


def test_the_kopf_example(shared_project):
    project, file = shared_project, shared_project.folder / "devenv.yaml"
    file.unlink(missing_ok=True)
    copy_example(project)
    project.run("init", "--name", NAME)
    file.write_text(yaml.dump(yaml.safe_load(file.read_text()) | {"cluster": CLUSTER}))
    assert_reloads_live(project)


def test_the_watch_rebuilds_an_image_and_rolls_its_pods(shared_project):
    project = shared_project
    project.write("app/Dockerfile", f"FROM {BASE_IMAGE}\nCOPY word /word\n")
    project.write("app/word", "before")
    command = ["python3", "-c", "print(open('/word').read(), flush=True); input()"]
    project.environment(
        {"name": "image", "image": {"name": NAME, "context": "app"}},
        {"name": "app", "manifests": [workload("app", NAME, command=command, stdin=True)]},
        name=NAME,
        cluster=CLUSTER,
    )
    with watching(project) as watcher:
        project.write("app/word", "after")
        watcher.until("up to date")
    pod = project.get("deployment", "app")["spec"]["template"]["spec"]
    docker("image", "rm", pod["containers"][0]["image"])
    assert "after" in project.run("logs", "app").stdout
