import pytest
import yaml

from devenv.spec.blueprint import Blueprint, Overrides
from devenv.spec.scenario import read
from tests.operator.installation import Operator

OPERATOR = Operator("widgets")


@pytest.fixture
def project(project, tmp_path):
    project.environ["PATH"] = str(tmp_path)  # no Docker, and no Go
    return project


def init(project, *options):
    """What it reports, and the components that it wrote, by name. Both files must be valid."""
    report = project.json("init", *options)
    file = project.folder / "devenv.yaml"
    Blueprint.read(file, Overrides()).preview()
    read(project.folder / "scenarios" / "smoke.yaml", Overrides())
    assert report["reason"] in file.read_text()
    written = yaml.safe_load(file.read_text())
    return report, {each.pop("name"): each for each in written["components"] or []}


def write_kubebuilder(project, *objects):
    overlay = {"namespace": "widgets-system", "namePrefix": "widgets-", "resources": ["../all"]}
    project.write("config/default/kustomization.yaml", overlay)
    project.write("config/all/kustomization.yaml", {"resources": ["all.yaml"]})
    project.write("config/all/all.yaml", OPERATOR.namespace(), *OPERATOR.workload(), *objects)
    project.write("cmd/main.go", 'flag.StringVar(&address, "health-probe-bind-address", "", "")')
    for file in ("go.mod", "Dockerfile", "internal/controller/a.go", "test/e2e/a.go"):
        project.write(file, "")


def test_a_kubebuilder_project_runs_from_source_or_as_its_image(project):
    write_kubebuilder(project)
    report, components = init(project)
    assert report["provider"] == "embedded"
    assert components["manifests"] == {"manifests": ["config/default"]}
    assert components["image"]["image"]["name"] == "manager.invalid/absent"
    assert components["operator"]["providers"] == ["embedded"]
    process = components["operator"]["process"]
    assert process["command"][:3] == ["go", "run", "./cmd"]
    assert process["standsInFor"] == "widgets-system/widgets-manager"
    assert process["watch"] == ["cmd", "internal", "go.mod"]


def test_the_manager_is_found_among_other_programs_and_loose_parts(project):
    for part, objects in (("crd", [OPERATOR.crd()]), ("manager", OPERATOR.workload())):
        project.write(f"config/{part}/kustomization.yaml", {"resources": ["all.yaml"]})
        project.write(f"config/{part}/all.yaml", *objects)
    for file, text in (("go.mod", ""), ("cmd/a/main.go", ""), ("cmd/b/main.go", "NewManager(")):
        project.write(file, text)
    assert "give it a `ready` probe" in project.run("init").stderr
    manifests, operator = yaml.safe_load((project.folder / "devenv.yaml").read_text())["components"]
    assert manifests["manifests"][:2] == ["config/crd", "config/manager"]
    assert operator["process"]["command"] == ["go", "run", "./cmd/b"]
    assert "standsInFor" in operator["process"]


def test_with_webhooks_it_runs_from_source_everywhere_and_warns_of_the_port(project):
    write_kubebuilder(project, OPERATOR.service(), *OPERATOR.webhooks())
    said = project.run("init").stderr
    assert "go is not on PATH" in said
    assert "local network" in said
    (_, operator) = yaml.safe_load((project.folder / "devenv.yaml").read_text())["components"]
    assert "providers" not in operator
    assert operator["process"]["webhookPort"] == 9443


def test_a_chart_with_separate_crds_and_a_kind_file_gets_a_passing_scenario(project):
    project.write("charts/app/Chart.yaml", {"apiVersion": "v2", "name": "app", "version": "1.0.0"})
    workload = OPERATOR.workload()
    for obj in workload:
        del obj["metadata"]["namespace"]
    project.write("charts/app/templates/all.yaml", *workload)
    project.write("deploy/crds/widget.yaml", OPERATOR.crd())
    project.write("deploy/install.yaml", *workload)
    kind = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}
    project.write("hack/kind.yaml", kind | {"nodes": [{"role": "control-plane"}]})
    report, components = init(project)
    assert "Docker does not answer" in report["reason"]
    assert list(components) == ["manifests", "app"]
    assert components["manifests"] == {"manifests": ["deploy/crds"]}
    assert "kindConfig: hack/kind.yaml" in (project.folder / "devenv.yaml").read_text()
    del project.environ["PATH"]
    assert project.json("run")["results"][0]["verdict"] == "passed"


def test_of_plain_yaml_it_takes_only_the_installation(project):
    project.write("deploy/crd.yaml", OPERATOR.crd())
    project.write("deploy/operator/all.yaml", *OPERATOR.workload())
    project.write("deploy/sample.yaml", OPERATOR.widget("sample"))
    project.write("test/fixture.yaml", OPERATOR.service())
    project.write("mkdocs.yml", {"site_name": "widgets"})
    project.write("broken.yaml", "a: [")
    report, components = init(project, "--provider", "kind")
    assert report["provider"] == "kind"
    wanted = ["deploy/crd.yaml", "deploy/operator", OPERATOR.namespace()]
    assert components == {"manifests": {"manifests": wanted}}


def test_an_empty_folder_gets_a_bare_cluster_and_nothing_is_overwritten(project):
    assert init(project, "--name", "123")[1] == {}
    file, scenario = project.folder / "devenv.yaml", project.write("scenarios/smoke.yaml", "mine")
    file.write_text("mine too")
    assert "already" in project.run("init", code=2).stderr
    assert file.read_text() == "mine too"
    file.unlink()
    assert project.json("init")["kept"] == ["scenarios/smoke.yaml"]
    assert scenario.read_text() == "mine"
