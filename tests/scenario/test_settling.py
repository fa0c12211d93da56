"""The `settle` step."""

from tests.scenario.writing import config_map, scenario

# It is slow to begin, makes `late` in two moves, and then never stops counting.
OPERATOR = """
    echo started; sleep 2.2
    kubectl get configmaps
    kubectl create configmap late --from-literal=v=half
    kubectl patch configmap late -p '{"data": {"v": "whole"}}'
    for n in $(seq 1000); do kubectl annotate --overwrite configmap late beat=$n; done
"""


def test_it_outwaits_a_slow_start_but_not_a_heartbeat(project):
    component = {
        "name": "op",
        "process": {"command": ["sh", "-c", OPERATOR], "ready": {"log": "started"}},
    }
    steps = (
        {"install": component},
        {"settle": "2s", "within": "2m"},
        {"run": "kubectl get configmap late -o yaml", "stdout": "v: whole"},
        {"expect": config_map("late")},
    )
    [result] = project.json("run", project.write("s.yaml", scenario("s", *steps)))["results"]
    assert result["verdict"] == "passed"
    assert 4.2 < result["steps"][1]["seconds"] < 120
