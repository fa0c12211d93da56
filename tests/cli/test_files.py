"""`validate` and `schema`."""

import json
import re

import jsonschema
import pytest
import yaml

from devenv.spec.formats import OWN, files_below
from devenv.spec.schema import json_schema
from tests.project import ROOT

CONFIG = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
SCENARIO = {"apiVersion": "devenv/v1", "kind": "Scenario", "name": "s"}
ENVIRONMENT = {"apiVersion": "devenv/v1", "kind": "Environment", "name": "e"}
EXAMPLES = [
    ROOT / "devenv.yaml",
    *files_below(ROOT / "scenarios", *OWN),
    *files_below(ROOT / "examples", *OWN),
]


def test_validate_checks_the_nearest_file_the_scenarios_and_what_they_name(project):
    project.write("good.yaml", CONFIG)
    project.write("bad.yaml", CONFIG, "kind: [\n")
    project.write("chart/Chart.yaml", {"name": "chart"})
    project.environment(
        {"name": "a", "manifests": ["good.yaml", "bad.yaml", "http://127.0.0.1:1/not-fetched"]},
        {"name": "b", "manifests": "absent/*.yaml", "profiles": "off"},
        {"name": "c", "helm": {"chart": "./absent"}},
        {"name": "d", "helm": {"chart": "chart", "valuesFiles": ["absent.yaml"]}},
    )
    steps = [{"apply": ["gone.yaml"]}, {"expect": CONFIG}]
    project.write("scenarios/one.yaml", SCENARIO | {"environment": {}, "steps": steps})
    project.write("scenarios/two.yaml", SCENARIO, "steps: [")
    project.write("scenarios/values.yaml", {"not": "ours"})

    report = project.json("validate", code=2)

    environment, one, two = report["files"]
    assert [each["kind"] for each in report["files"]] == ["environment", "scenario", "scenario"]
    patterns = [
        r"bad.yaml:\d+: not valid YAML",
        r"devenv.yaml:\d+: absent/\*.yaml matches nothing",
        r"devenv.yaml:\d+: there is no chart at absent",
        r"devenv.yaml:\d+: cannot read absent.yaml",
        r"scenarios/one.yaml:\d+: gone.yaml matches nothing",
        r"scenarios/two.yaml:\d+: not valid YAML",
    ]
    errors = environment["errors"] + one["errors"] + two["errors"]
    for pattern, error in zip(patterns, errors, strict=True):
        assert re.match(pattern, error)
    assert not report["valid"] and not any(project.home.iterdir())


def test_validate_takes_manifests_and_kustomizations(project):
    project.write("plain.yaml", CONFIG, "{apiVersion: v1, kind: A, kind: B, metadata: {name: a}}")
    project.write("overlay/kustomization.yaml", {"resources": ["a.yaml"]})
    project.write("overlay/a.yaml", CONFIG)

    plain, overlay = project.json("validate", "plain.yaml", "overlay")["files"]

    assert (plain["objects"], overlay["objects"]) == (2, 1)
    assert "'kind' appears twice" in plain["warnings"][0]
    assert "cannot read absent.yaml" in project.run("validate", "absent.yaml", code=2).stderr


@pytest.mark.parametrize(
    "text", ["", "# a comment\n---\n", "{apiVersion: v1, kind: List, items: []}"]
)
def test_a_file_with_no_object_is_not_valid(project, text):
    project.write("empty.yaml", text)
    project.environment({"name": "a", "manifests": "empty.yaml"})
    for finding in project.json("validate", "empty.yaml", "devenv.yaml", code=2)["files"]:
        assert "there is no object in empty.yaml" in finding["errors"][0]


def test_validate_refuses_a_kind_file_that_the_provider_would(project):
    kind = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}
    project.write("kind.yaml", kind | {"networking": {"ipFamily": "dual"}})
    project.environment(cluster={"provider": "embedded", "kindConfig": "kind.yaml"})
    assert "cannot honour" in project.run("validate", code=2).stderr
    project.run("validate", "--provider", "kind")


MONITOR = {"apiVersion": "example.com/v1", "kind": "Monitor", "metadata": {"name": "a"}}
ELSEWHERE = CONFIG | {"metadata": {"name": "a", "namespace": "absent"}}
STAND_IN = {"name": "b", "process": {"command": ["true"], "standsInFor": "default/absent"}}


def test_validate_refuses_what_up_is_sure_to(project):
    project.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    project.write("chart/templates/a.yaml", '{{ required "give a size" .Values.size }}')
    refused = {
        "will not serve Monitor": {"name": "a", "manifests": [MONITOR]},
        "standsInFor": STAND_IN,
        "namespace absent": {"name": "c", "manifests": [ELSEWHERE]},
        "give a size": {"name": "d", "helm": {"chart": "chart"}},
    }
    for reason, component in refused.items():
        project.environment(component)
        assert reason in project.run("validate", code=2).stderr
    project.environment(*(component | {"needs": []} for component in refused.values()))
    assert {each["state"] for each in project.up(code=1).values()} == {"failed"}


@pytest.mark.parametrize(
    "earlier",
    [{"process": {"command": ["true"]}}, {"manifests": "http://127.0.0.1:1/not-fetched"}],
)
def test_validate_allows_what_an_earlier_component_may_provide(project, earlier):
    later = {"name": "c", "manifests": [MONITOR, ELSEWHERE]}
    project.environment({"name": "a"} | earlier, STAND_IN, later)
    project.run("validate")


def test_the_bundled_files_are_valid_and_every_example_fits_the_schema(project):
    project.run("validate", ROOT)  # those under examples/ await their `devenv init`
    schema = json.loads(project.run("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    for file in EXAMPLES:
        jsonschema.Draft202012Validator(schema).validate(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    ("fields", "fits"),
    [
        ({"components": None, "cluster": {"kubernetesVersion": 1.3}}, True),
        ({"crdWait": {"policy": "BestEffort", "timeout": 5}}, True),
        ({"components": [{"name": "a", "manifests": "one.yaml", "wait": "${wait}"}]}, True),
        ({"crdWait": {"policy": "lax"}}, False),
        ({"components": [{"name": "a", "manifest": "one.yaml"}]}, False),
        ({"kind": "Scenario"}, False),
    ],
)
def test_the_schema_takes_a_file_as_it_is_typed(fields, fits):
    validator = jsonschema.Draft202012Validator(json_schema("environment"))
    assert validator.is_valid(ENVIRONMENT | fields) == fits
