"""Faults, requests and exits in whole runs, against a small operator."""

import json
import sys

import pytest

from tests.scenario.writing import config_map, scenario

# It copies the ConfigMap `source` to `copy`, from a cache that begins as an informer's does.
OPERATOR = """
    import anyio, os, pathlib
    from devenv.kube.client import connect
    from devenv.kube.errors import ApiError
    from devenv.kube.resources import Resource

    MAPS = Resource("v1", "ConfigMap", "configmaps", True)

    async def main():
        async with connect(pathlib.Path(os.environ["KUBECONFIG"])) as client:
            async def copy(source):
                if source["data"]["v"] == "poison":
                    raise SystemExit("panic: poison")
                made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "copy"}}
                try:
                    await client.apply(made | {"data": source["data"]}, "operator")
                except ApiError as error:
                    print("gave up:", error.status)

            path, query = MAPS.path(namespace="default"), {"fieldSelector": "metadata.name=source"}
            listed = await client.request("GET", path, params=query | {"resourceVersion": "0"})
            query |= {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
            async with client.transport.open("GET", path, params=query) as events:
                print("watching")
                for source in listed["items"]:
                    await copy(source)
                async for line in events.content:
                    await copy(__import__("json").loads(line)["object"])

    anyio.run(main)
"""
COMPONENT = {
    "name": "op",
    "process": {"command": [sys.executable, "-u", "op.py"], "ready": {"log": "watching"}},
}


def seen(kind, **fields):
    return {"apiVersion": "devenv/v1", "kind": kind, "component": "op", **fields}


def fault(do, **more):
    when = {"resource": "configmaps"} | ({} if do in ("hold", "stale") else {"verb": "patch"})
    return {"fault": {"component": "op", "when": when, "do": do, **more}}


def source(value, **more):
    return {"apply": config_map("source", v=value), **more}


def copied(value, **more):
    return {"expect": config_map("copy", v=value), **more}


@pytest.fixture(scope="module")
def ran(shared_project):
    shared_project.write("op.py", OPERATOR)
    write = seen("Request", verb="patch", name="copy")
    survives = [
        fault("refuse", code=409),
        source("1", name="one"),
        {"expect": seen("Log", line="gave up: 409")},
        {"expect": write | {"code": 409}, "count": 1},
        fault("crash"),
        source("2", name="two"),
        {"expect": write, "since": "two", "count": {"$gte": 2}},
        fault("hold"),
        source("3"),
        copied("2", **{"for": "200ms"}),
        {"heal": "op"},
        copied("3"),
        fault("stale", asOf="one"),
        copied("1"),
        {"heal": "op"},
        fault("stale", asOf=config_map("source", v="2")),
        copied("2"),
    ]
    panics = {
        "reproduced": [
            {"expect": seen("Exit", code=1)},
            {"expect": seen("Log", line="panic: poison")},
        ],
        "fixed": [{"expect": seen("Exit", code=1), "count": 0}],
    }
    # It takes longer to come back from the crash than the check has to hold.
    command = ["sh", "-c", f"sleep 1; exec {sys.executable} -u op.py"]
    slow = COMPONENT | {"process": COMPONENT["process"] | {"command": command}}
    repeats = [fault("crash"), source("1"), {"expect": write, "count": 1, "for": "900ms"}]
    other_words = {"expect": seen("Log", line="panic: in other words")}
    dies = {
        "reproduced": [{"expect": seen("Exit", code=1)}, other_words],
        "fixed": [{"expect": seen("Log", line="panic: poison"), "for": "1s"}],
    }
    for written in (
        scenario("dies", source("poison"), components=[COMPONENT], **dies),
        scenario("repeats", *repeats, components=[slow]),
        scenario("survives", *survives, components=[COMPONENT]),
        scenario("panics", source("poison"), components=[COMPONENT], **panics),
        scenario("unfired", fault("crash"), {"run": "true"}, components=[COMPONENT]),
    ):
        shared_project.write(f"{written['name']}.yaml", written)
    printed = shared_project.run("run", ".", "--artifacts=saved", "-o", "json", code=1).stdout
    return {each["scenario"]: each for each in json.loads(printed)["results"]}


def test_each_fault_is_met_and_told_where_it_happened(ran, shared_project):
    assert ran["survives"]["verdict"] == "passed", ran["survives"]
    saved = shared_project.folder / "saved/survives"
    assert (
        "* op: patch configmaps default/copy: 409 (fault: refuse)"
        in (saved / "report.md").read_text()
    )
    assert "> op: patch configmaps default/copy: 200" in (saved / "report.md").read_text()
    assert 'class="mark fault"' in (saved / "timeline.html").read_text()


def test_an_exit_that_is_looked_for_is_a_symptom(ran, shared_project):
    assert ran["panics"]["verdict"] == "reproduced", ran["panics"]
    report = (shared_project.folder / "saved/panics/report.md").read_text()
    assert "x op exited with code 1" in report


def test_what_holds_only_while_a_crashed_process_is_down_has_not_held(ran):
    assert ran["repeats"]["verdict"] == "failed"
    assert "step 3" in ran["repeats"]["reason"]


def test_a_process_that_is_down_is_not_fixed(ran):
    assert ran["dies"]["verdict"] == "failed"
    assert "op exited with code 1" in ran["dies"]["reason"]


def test_a_fault_that_never_fires_is_an_error(ran):
    assert ran["unfired"]["verdict"] == "error"
    assert "never fired" in ran["unfired"]["reason"]
