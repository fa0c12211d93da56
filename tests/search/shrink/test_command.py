"""`devenv shrink` as users run it, against the small operator and against Kubernetes alone."""

import shutil
import signal
from pathlib import Path

import pytest
import yaml

from tests.scenario.writing import IDLER, config_map, scenario

STORES = Path(__file__).parent.parent / "stores"
STORE = {"apiVersion": "example.io/v1", "kind": "Store", "metadata": {"name": "db"}}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}}
CREATE = {"apply": STORE | {"spec": {"size": "small", "expose": True}}}
READY = {"expect": STORE | {"status": {"phase": "Ready"}}, "observed": True}
HIDE = {"patch": STORE | {"spec": {"expose": False}}}


def needless(name):
    return [
        {"apply": config_map(name, text="x")},
        {"expect": config_map(name), "capture": {name: "metadata.uid"}},
        {"run": f'test -n "${name}"'},
    ]


def with_operator(project, defect, *steps, **fields):
    shutil.copytree(STORES, project.folder, dirs_exist_ok=True)
    components = yaml.safe_load((STORES / "scenario.yaml").read_text())["environment"]["components"]
    written = scenario("long", *steps, components=components, vars={"defect": defect}, **fields)
    project.write("long.yaml", written)


def shrunk(project, *options, out="short.yaml"):
    told = project.json("shrink", "long.yaml", "--out", out, *options)
    assert told["confirmed"] and told["complete"], told
    return yaml.safe_load((project.folder / out).read_text()), told


def test_steps_objects_and_fields_go_while_each_variant_keeps_its_verdict(project):
    project.write("objects.yaml", config_map("spare"), config_map("wanted", mode="on", other="1"))
    project.write("check.sh", 'test "$(kubectl get configmap set -o "jsonpath={.data.v}")" = "$1"')
    project.write(
        "long.yaml",
        """
        apiVersion: devenv/v1
        kind: Scenario
        name: long
        environment: {cluster: {provider: embedded}}
        variants:
          before: {vars: {v: bad, spare: 1}, verdict: reproduced}
          after: {vars: {v: good, spare: 2}, verdict: fixed}
        steps:
          - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "a${spare}"}}
          - apply: objects.yaml
          - name: Set it
            apply:
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: set, labels: {team: a}}
              data: {v: "${v}", w: x}
        reproduced:
          - expect: &wanted
              {apiVersion: v1, kind: ConfigMap, metadata: {name: wanted}, data: {mode: "on"}}
          - run: sh check.sh bad
        fixed:
          - expect: *wanted
          - run: sh check.sh good
        """,
    )
    short, told = shrunk(project, out="elsewhere/short.yaml")
    long = yaml.safe_load((project.folder / "long.yaml").read_text())
    assert short["steps"] == [
        {"apply": config_map("wanted", mode="on")},
        {"name": "Set it", "apply": config_map("set", v="${v}")},
    ]
    assert (short["reproduced"], short["fixed"]) == (long["reproduced"], long["fixed"])
    assert short["variants"]["before"]["vars"] == {"v": "bad"}
    assert told["removed"] == {"step": 1, "object": 1, "field": 3}


def test_a_scenario_that_passes_is_refused(project):
    project.write("long.yaml", scenario("long", {"run": "true"}))
    said = project.run("shrink", "long.yaml", "--out=short.yaml", "--tries=2", code=2).stderr
    assert "no bug to keep: it gave `passed` in each of 2 runs" in said
    assert not (project.folder / "short.yaml").exists()
    assert "already exists" in project.run("shrink", "long.yaml", "--out=long.yaml", code=2).stderr


@pytest.mark.library
def test_what_the_operator_should_have_reacted_to_stays(project):
    """With no variant, the checks would hold as well without the edit."""
    steps = [*needless("a"), CREATE, READY, *needless("b"), HIDE, *needless("c")]
    lists = {
        "reproduced": [{"expect": SERVICE, "for": "500ms"}],
        "fixed": [{"expect": SERVICE, "count": 0}],
    }
    with_operator(project, "service-kept", *steps, **lists)
    short, told = shrunk(project)
    assert [step for step in short["steps"] if step != READY] == [CREATE, HIDE]
    assert "step 9" in told["notes"][0]
    assert (
        project.json("run", "short.yaml", "--set=defect=none")["results"][0]["verdict"] == "fixed"
    )


@pytest.mark.library
def test_a_failing_scenario_fails_at_the_same_step_for_want_of_the_same_thing(project):
    member = {"expect": config_map("db-0", logLevel="debug"), "within": "2s"}
    edit = {"patch": STORE | {"spec": {"logLevel": "debug"}}}
    steps = [*needless("a"), CREATE, READY, edit, *needless("b"), member, *needless("c")]
    with_operator(project, "log-level-frozen", *steps)
    short, _ = shrunk(project)
    assert short["steps"][-2:] == [edit, member] and len(short["steps"]) <= 4
    project.run("run", "short.yaml", "--set=defect=none")


@pytest.mark.library
def test_a_command_that_is_slow_to_fail_is_heard_out(project):
    first = {"run": 'touch "$DEVENV_SCRATCH/made"'}
    failing = {"run": 'sleep 3; test -e "$DEVENV_SCRATCH/made" && echo wrong || echo absent; false'}
    project.write("long.yaml", scenario("long", first, {"apply": config_map("a")}, failing))
    assert shrunk(project)[0]["steps"][0] == first


@pytest.mark.library
def test_one_panic_does_not_pass_for_another(project):
    project.write(
        "op.py",
        """
        import json, subprocess
        print("watching")
        get = "kubectl get configmaps --field-selector=metadata.name=input --watch -o"
        command = [*get.split(), "jsonpath={.data}{'\\\\n'}"]
        for line in subprocess.Popen(command, stdout=subprocess.PIPE).stdout:
            data = json.loads(line.strip() or "{}")
            print(int(data["total"]) / int(data["parts"]))
        """,
    )
    process = {"command": ["${python}", "-u", "op.py"], "ready": {"log": "watching"}}
    died = {"apiVersion": "devenv/v1", "kind": "Exit", "component": "op"}
    written = scenario(
        "long",
        {"apply": config_map("input", total="6", parts="0", colour="red")},
        components=[{"name": "op", "process": process}],
        reproduced=[{"expect": died}],
        fixed=[{"expect": died, "count": 0, "for": "2s"}],
    )
    project.write("long.yaml", written)
    assert shrunk(project)[0]["steps"] == [{"apply": config_map("input", total="6", parts="0")}]


@pytest.mark.library
def test_nodes_and_components_go_from_an_environment_in_another_file(project):
    nodes = [{"role": "control-plane"}, {"count": 5}, {"count": 2, "labels": {"pool": "spare"}}]
    project.write("env/needed.yaml", config_map("needed"))
    project.write("env/spare.yaml", config_map("spare"))
    components = [
        {"name": "spare", "manifests": "spare.yaml"},
        {"name": "needed", "manifests": "needed.yaml", "needs": ["spare"]},
        {"name": "only-on-kind", "manifests": "spare.yaml", "providers": ["kind"]},
        IDLER,
    ]
    header = {"apiVersion": "devenv/v1", "kind": "Environment", "name": "env"}
    cluster = {"provider": "embedded", "nodes": nodes}
    project.write("env/devenv.yaml", header | {"cluster": cluster, "components": components})
    second = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "${cluster}-worker2"}}
    steps = [
        {"patch": second | {"spec": {"unschedulable": True}}},
        {"patch": config_map("needed", v="1")},
    ]
    checks = [
        {"expect": second | {"spec": {"unschedulable": True}}},
        {"expect": config_map("needed", v="1")},
    ]
    lists = {"reproduced": checks, "fixed": [checks[0] | {"count": 0}]}
    project.write("long.yaml", scenario("long", *steps, **lists) | {"environment": "env"})
    environment = shrunk(project, out="out/short.yaml")[0]["environment"]
    assert [each["name"] for each in environment["components"]] == ["needed", "only-on-kind"]
    assert sum(group.get("count", 1) for group in environment["cluster"]["nodes"]) == 3


@pytest.mark.library
@pytest.mark.parametrize("first", [0, 1])
def test_a_bug_that_shows_in_every_third_run_loses_what_it_does_not_need(project, first):
    project.write("runs", "x\n" * first)
    sometimes = """
        echo x >>runs
        v=$(kubectl get configmap cause -o name --ignore-not-found | grep -c cause || true)
        test $(($(wc -l <runs) % 3)) = 1 || v=0
        kubectl create configmap effect --from-literal=v=$v
    """
    needed = [{"apply": config_map("cause")}, {"run": sometimes}]
    lists = {
        verdict: [{"expect": config_map("effect", v=v)}]
        for verdict, v in (("reproduced", "1"), ("fixed", "0"))
    }
    steps = [*needless("a"), needed[0], *needless("b"), needed[1]]
    project.write("long.yaml", scenario("long", *steps, **lists))
    short, told = shrunk(project)
    assert short["steps"] == needed
    assert "each trial is repeated" in told["notes"][-1]


@pytest.mark.library
def test_an_interruption_or_the_budget_leaves_the_best_file_so_far(project):
    failing = {"run": "kubectl get configmap slow >/dev/null || sleep 600; echo broken; false"}
    steps = [*needless("a"), {"apply": config_map("slow")}, failing]
    project.write("long.yaml", scenario("long", *steps))
    with project.start("shrink", "long.yaml", "--out=short.yaml") as process:
        next(line for line in process.stderr if "steps left" in line)
        process.send_signal(signal.SIGINT)
        said, _ = process.communicate()
    assert process.returncode == 130 and "best so far" in said
    assert yaml.safe_load((project.folder / "short.yaml").read_text())["steps"] == steps[-2:]
    said = project.run("shrink", "long.yaml", "--out=b.yaml", "--budget=100ms", code=1).stderr
    assert "the budget ended" in said
