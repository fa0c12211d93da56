"""Shrinking the library's taint-effect scenario, grown to 25 steps of which five matter.

python -m benchmarks.shrink
"""

import statistics
import time

from benchmarks.measuring import report, scratch_project, seconds
from benchmarks.stock import stock_plane
from devenv.search import writing
from devenv.spec import documents
from tests.project import ROOT

LIBRARY = ROOT / "scenarios/taint-effect-orphan/scenario.yaml"
STEPS, NEEDED, GOAL_STARTS = 25, 5, 40


def needless():
    """What someone tries on the way: two steps for each gap between the library's nine."""

    def named(kind, name, version="v1", **metadata):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}

    settings, worker = named("ConfigMap", "settings", namespace="demo"), "${cluster}-worker"
    rule = "readiness.node.x-k8s.io/v1alpha1"
    return [
        {"apply": named("Namespace", "demo")},
        {"run": "kubectl get nodes"},
        {"apply": settings | {"data": {"colour": "blue"}}},
        {"patch": named("Node", worker, labels={"team": "a"})},
        {"apply": named("ServiceAccount", "robot", namespace="demo")},
        {"expect": settings},
        {"apply": named("Service", "web") | {"spec": {"ports": [{"port": 80}]}}},
        {"patch": settings | {"data": {"colour": "red"}}},
        {"patch": named("NodeReadinessRule", "security-agent", rule, annotations={"owner": "me"})},
        {"run": "kubectl describe deployment web"},
        {"apply": named("Secret", "login") | {"stringData": {"user": "someone"}}},
        {"patch": named("Node", worker, annotations={"note": "looked at"})},
        {"delete": settings},
        {"expect": named("ServiceAccount", "robot")},
        {"apply": named("PriorityClass", "low", "scheduling.k8s.io/v1") | {"value": 1}},
        {"delete": named("Secret", "login")},
    ]


def grown(folder):
    scenario, extra = documents.read_own(LIBRARY).value, needless()
    steps = [
        step
        for index, own in enumerate(scenario["steps"])
        for step in (own, *extra[2 * index : 2 * index + 2])
    ]
    assert len(steps) == STEPS
    return writing.rebased(scenario | {"steps": steps}, LIBRARY.parent, folder)


def bare_start():
    with stock_plane() as plane:
        return seconds(plane.start_api)


def main():
    start = statistics.median(bare_start() for _ in range(5))
    with scratch_project() as project:
        project.run("run", "taint-effect-orphan")  # fills the cache
        project.write("long.yaml", writing.text(grown(project.folder)))
        began = time.perf_counter()
        told = project.json("shrink", "long.yaml", "--out", "short.yaml")
        starts = (time.perf_counter() - began) / start
    report(
        "shrinking 25 steps",
        f"to {told['steps']} in {told['runs']} runs and {starts * start:.1f} s:"
        f" {starts:.1f} bare starts, goal {GOAL_STARTS}",
        starts <= GOAL_STARTS and told["steps"] <= NEEDED and told["confirmed"],
    )


if __name__ == "__main__":
    main()
