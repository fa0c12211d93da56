"""The lines and the exits of real containers."""

import pytest

from tests.providers.kind.support import BASE_IMAGE, workload
from tests.scenario.writing import scenario

pytestmark = pytest.mark.kind
SCRIPT = "echo early; until [ -e /tmp/go ]; do sleep 0.1; done; echo panic: asked; exit 2"


def test_a_pod_s_exit_is_a_symptom_only_where_it_is_looked_for(project):
    project.write("app/Dockerfile", f"FROM {BASE_IMAGE}\n")
    app = workload("app", "${image.app}", command=["sh", "-c", SCRIPT])
    components = [
        {"name": "image", "image": {"name": "app", "context": "app"}},
        {"name": "app", "manifests": [app]},
    ]
    environment = {"cluster": {"provider": "kind", "nodes": [{"role": "control-plane"}]}}
    environment["components"] = components
    seen = {"apiVersion": "devenv/v1", "component": "app"}
    steps = [
        {"run": "kubectl exec deploy/app -- touch /tmp/go || true"},
        {"expect": seen | {"kind": "Log", "line": "panic: asked", "container": "main"}, "count": 1},
        {"expect": seen | {"kind": "Log", "line": "early"}, "count": 1, "within": 60},  # restarted
    ]
    exited = {"expect": seen | {"kind": "Exit", "code": 2}, "count": 1}
    project.write("a.yaml", scenario("sought", *steps, exited, environment=environment))
    project.write("b.yaml", scenario("unsought", *steps, environment=environment))
    sought, unsought = project.json("run", "a.yaml", "b.yaml", code=1)["results"]
    assert sought["verdict"] == "passed", sought
    assert unsought["verdict"] == "error"
    assert "crashed" in unsought["reason"] and "panic: asked" in unsought["reason"]
