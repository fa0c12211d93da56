import anyio
import pytest
import yaml

from devenv.environment.validate import validate
from devenv.events import ignore
from devenv.onboarding import init as core
from devenv.onboarding import needs
from devenv.spec.blueprint import Overrides
from tests.onboarding.objects import GO_MOD, MAIN, crd, deployment, named, pot, rights, webhook

CHART = {"apiVersion": "v2", "name": "pots", "version": "1.0.0"}
KIND = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}


class Written:
    """What `init` makes of these files, each a text, a document or a list of documents."""

    def __init__(self, project, files):
        for path, content in files.items():
            project.write(path, *(content if isinstance(content, list) else [content]))
        self.outcome = anyio.run(core.init, project.folder, "pots", "embedded", ignore)
        findings = anyio.run(validate, [project.folder], Overrides(), ignore)
        assert [finding.errors for finding in findings] == [[], []]
        self.text = (project.folder / "devenv.yaml").read_text()
        self.cluster = yaml.safe_load(self.text)["cluster"]
        self.components = {c.pop("name"): c for c in yaml.safe_load(self.text)["components"] or []}
        self.steps = yaml.safe_load((project.folder / core.SCENARIO).read_text())["steps"]

    def process(self, name="operator"):
        return self.components[name]["process"]


def go(*packages):
    return {"go.mod": GO_MOD} | {f"{package}/main.go": MAIN for package in packages}


def test_a_kubebuilder_project_runs_from_source_or_as_its_image(project):
    monitor = named("monitoring.coreos.com/v1", "ServiceMonitor", "pots")
    manager = deployment("manager", image="controller:latest", command=["/manager"], args=["-v"])
    overlay = {"namespace": "pots-system", "namePrefix": "pots-", "resources": ["../all"]}
    written = Written(
        project,
        go("cmd", "cmd/plugin", "hack/generator", "vendor/example.invalid/manager")
        | {
            "config/default/kustomization.yaml": overlay,
            "config/all/kustomization.yaml": {"resources": ["all.yaml"]},
            "config/all/all.yaml": [crd(), manager, monitor, *rights()],
            "config/samples/pot.yaml": pot(),
            "Dockerfile": "FROM golang\nRUN go build -tags fast \\\n  -o manager cmd/main.go\n",
            "internal/a.go": "r.Status().Update(ctx, pot)",
            "test/e2e/a.go": "",
        },
    )
    manifests = written.components["manifests"]
    assert manifests["manifests"] == ["config/default", named("v1", "Namespace", "pots-system")]
    assert manifests["exclude"] == [{"apiVersion": monitor["apiVersion"], "kind": "ServiceMonitor"}]
    assert written.components["image"]["image"]["name"] == "controller"
    assert written.components["operator"]["providers"] == ["embedded"]
    assert written.process() == {
        "build": ["go", "build", "-tags=fast", "-o", "bin/pots", "./cmd"],
        "command": ["bin/pots", "${pod.args}"],
        "watch": ["cmd", "internal", "go.mod"],
        "ignore": ["*_test.go"],
        "standsInFor": "pots-system/pots-manager",
    }
    applying, expecting = written.steps
    assert applying["apply"] == ["../config/samples/pot.yaml"]
    assert expecting["expect"]["status"] == {"$not": None}


@pytest.mark.parametrize(
    ("container", "files"),
    [
        ({"image": "ko://example.invalid/pots/cmd/b"}, {}),
        ({"command": ["/usr/bin/b"]}, {}),
        (
            {"command": ["/run"]},
            {"Makefile": "OUT ?= bin\n$(OUT)/run:\n\tgo build -o $@ ./cmd/b\n"},
        ),
        ({}, {"Dockerfile": 'FROM a\nENTRYPOINT ["/a"]\nFROM b\nENTRYPOINT ["/b"]\n'}),
        (
            {},
            {"Dockerfile": "FROM a\nENTRYPOINT /go.sh\n", "go.sh": 'set -e\nexec tini -- /b "$@"'},
        ),
    ],
)
def test_evidence_tells_which_program_a_deployment_runs(project, container, files):
    installation = {"deploy/all.yaml": [deployment(**container), *rights()]}
    written = Written(project, go("cmd/a", "cmd/b", "cmd/operator") | installation | files)
    assert written.process()["build"][-1] == "./cmd/b"
    assert not [guess for guess in written.outcome.guesses if "cmd/" in guess]


def test_without_evidence_the_choice_is_marked_in_the_file_and_on_the_terminal(project):
    for path, text in go("cmd/a", "cmd/controller").items():
        project.write(path, text)
    project.write("deploy/all.yaml", deployment(), *rights())
    project.environ["PATH"] = str(project.folder)
    said = project.run("init")
    assert "guess       default/pots runs cmd/controller" in said.stdout
    assert "GUESS: default/pots runs cmd/controller" in (project.folder / "devenv.yaml").read_text()
    assert "go is not on PATH" in said.stderr


@pytest.mark.parametrize(
    ("container", "dockerfile", "arguments"),
    [
        ({}, 'ENTRYPOINT ["/pots", "-v"]\nCMD ["run"]', ["-v", "run", "${pod.args}"]),
        ({"args": ["x"]}, 'ENTRYPOINT ["/pots", "-v"]\nCMD ["run"]', ["-v", "${pod.args}"]),
        ({"command": ["/pots"]}, 'ENTRYPOINT ["/pots", "-v"]\nCMD ["run"]', ["${pod.args}"]),
        ({"args": ["/pots", "on", "${a}"]}, "", ["on", "$${a}"]),
        ({"command": ["sh", "-c", "exec /pots --in=$SPACE"]}, "", ["--in=$(SPACE)"]),
    ],
)
def test_the_program_gets_the_arguments_that_it_would_in_the_pod(
    project, container, dockerfile, arguments
):
    files = {
        "all.yaml": [deployment(**container), *rights()],
        "Dockerfile": f"FROM a\n{dockerfile}",
    }
    assert Written(project, go("cmd/pots") | files).process()["command"][1:] == arguments


@pytest.mark.parametrize(
    ("arguments", "fixed"), [([], [8081]), (["--port=8081"], [8081]), (["--probe=:8081"], [])]
)
def test_a_port_is_fixed_unless_an_argument_names_it(arguments, fixed):
    probed = deployment(args=arguments, readinessProbe={"httpGet": {"port": 8081}}, env=None)
    assert needs.fixed_ports(probed, [], "") == fixed


def test_a_dockerfile_for_another_purpose_is_no_evidence(project):
    files = {
        "all.yaml": [deployment(), *rights()],
        "Dockerfile.debug": "FROM a\nCMD dlv exec /pots",
    }
    written = Written(project, go("cmd/pots") | files)
    assert written.process()["command"] == ["bin/pots", "${pod.args}"]
    assert "image" not in written.components


def test_each_of_the_projects_own_deployments_gets_a_process(project):
    deployments = [
        deployment("pots-hooks", image="example.invalid/pots", command=["/pots", "hooks"]),
        deployment("pots", command=["/pots"]),
        deployment("pots-gc", command=["/gc"]),
        deployment("pots-rbac-manager", command=["/pots"]),  # of another image
        deployment("cache", image="redis"),
    ]
    files = {"deploy/all.yaml": [*deployments, *rights(), *webhook("cache")]}
    written = Written(project, go("cmd/pots", "cmd/gc") | files)
    processes = {name: written.process(name) for name in written.components.keys() - {"manifests"}}
    assert {name: (p["standsInFor"], p["command"][0]) for name, p in processes.items()} == {
        "operator": ("default/pots", "bin/pots"),
        "hooks": ("default/pots-hooks", "bin/pots-hooks"),
        "gc": ("default/pots-gc", "bin/gc"),
    }
    assert written.components["gc"]["needs"] == ["manifests"]
    assert written.components["manifests"]["unserved"] == "skip"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (
            {
                "Cargo.toml": '[package]\nname = "pots"\n[dependencies]\nkube = "1"',
                "src/main.rs": "",
            },
            ["target/debug/pots", "${pod.args}"],
        ),
        (
            {
                "pom.xml": "<groupId>io.fabric8</groupId>",
                "src/main/java/a/Main.java": "package a;\npublic static void main(String[] words)",
            },
            ["java", "-cp", "target/classes:target/dependency/*", "a.Main", "${pod.args}"],
        ),
        (
            {
                "pots/__init__.py": "",
                "pots/__main__.py": "import kubernetes",
                "Dockerfile": "FROM python\nCMD python -u -m pots --all",
            },
            ["python3", "-m", "pots", "--all", "${pod.args}"],
        ),
        (
            {"package.json": '{"scripts": {"start": "x"}, "dependencies": {"@kubernetes/x": "1"}}'},
            ["npm", "start", "--", "${pod.args}"],
        ),
    ],
)
def test_other_languages(project, files, command):
    written = Written(project, files | {"deploy/all.yaml": [deployment(), *rights()]})
    assert written.process()["command"] == command


def test_of_plain_yaml_it_takes_one_whole_installation(project):
    written = Written(
        project,
        {
            "deploy/crds/pot.yaml": crd(),
            "deploy/operator.yaml": deployment(),
            "deploy/operator-openshift.yaml": deployment(),
            "deploy/rbac.yaml": rights("pots-system"),
            "deploy/sample.yaml": pot(),
            "deploy/template.yaml": named("v1", "ConfigMap", "a", "${NAMESPACE}"),
            "test/fixture.yaml": deployment("fixture"),
            "mkdocs.yml": {"site_name": "pots"},
            "broken.yaml": "kind: Deployment\na: [",
        },
    )
    paths = ["deploy/crds", "deploy/operator.yaml", "deploy/rbac.yaml"]
    namespace = named("v1", "Namespace", "pots-system")
    wanted = {"manifests": [*paths, namespace], "namespace": "pots-system"}
    assert written.components == {"manifests": wanted}


def test_a_kustomization_is_chosen_by_what_it_holds_and_gets_the_flags_it_needs(project):
    files = {
        "ci-jobs/kustomization.yaml": {"resources": ["a.yaml"]},
        "ci-jobs/a.yaml": named("v1", "ConfigMap", "a"),
        "charts/one-pot/Chart.yaml": CHART,
        "charts/one-pot/templates/pot.yaml": pot(),
        "k8s/base/kustomization.yaml": {"resources": ["../../crd.yaml"]},
        "k8s/top/kustomization.yaml": {"resources": ["../base"], "patches": [{"path": "a.yaml"}]},
        "k8s/top/a.yaml": {key: crd()[key] for key in ("apiVersion", "kind", "metadata")},
        "crd.yaml": crd(),
    }
    flags = ["--load-restrictor=LoadRestrictionsNone"]
    wanted = {"manifests": ["k8s/top"], "kustomizeFlags": flags}
    assert Written(project, files).components == {"manifests": wanted}


def test_a_chart_is_given_the_values_that_it_needs(project):
    image = '{{ required "where?" .Values.image.repository }}'
    files = {
        "chart/Chart.yaml": CHART,
        "chart/values.yaml": {"installCRDs": False, "image": {}},
        "chart/templates/crd.yaml": ["{{ if .Values.installCRDs }}\n", crd(), "{{ end }}"],
        "chart/templates/all.yaml": [deployment(image=image), *rights()],
        "src/crd.yaml": crd(),
    }
    (chart,) = Written(project, files).components.values()
    assert chart["helm"]["values"] == {"installCRDs": True, "image": {"repository": "devenv"}}


@pytest.mark.parametrize(
    ("path", "settings", "is_adopted"),
    [
        ("hack/kind.yaml", {"nodes": [{"role": "control-plane"}, {"role": "worker"}]}, True),
        ("hack/kind.yaml", {"nodes": [{"role": "control-plane"}]}, False),
        ("test/e2e/kind.yaml", {"featureGates": {"A": True}}, False),
        ("kind.yaml", {"networking": {"ipFamily": "dual"}}, False),
    ],
)
def test_only_a_kind_file_that_will_work_is_adopted(project, path, settings, is_adopted):
    assert ("kindConfig" in Written(project, {path: KIND | settings}).cluster) == is_adopted


def test_the_sample_fits_the_schema_and_goes_where_the_operator_looks(project):
    files = {
        "deploy/all.yaml": [crd(), deployment(), *rights("pots", "RoleBinding")],
        "examples/a.yaml": pot("stale", sise=1),
        "README.md": f"Try:\n\n```yaml\n{yaml.dump(pot('shown'))}```\n",
    }
    applying, expecting = Written(project, go("cmd/pots") | files).steps
    assert "status" not in expecting["expect"]  # this program writes none
    assert applying["apply"] == [pot() | {"metadata": {"name": "shown", "namespace": "pots"}}]
    assert expecting["expect"]["metadata"] == {"name": "shown", "namespace": "pots"}


@pytest.mark.parametrize(
    ("kind_file", "node"),
    [({}, "worker"), ({"kind.yaml": KIND | {"featureGates": {"A": True}}}, "control-plane")],
)
def test_a_sample_names_a_node_that_the_cluster_has(project, kind_file, node):
    definition = crd()
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["nodeName"] = {"type": "string"}
    files = {
        "deploy/all.yaml": [definition, deployment(), *rights()],
        "examples/a.yaml": pot(size=1, nodeName="node02"),
    }
    applying, _ = Written(project, go("cmd/pots") | files | kind_file).steps
    assert applying["apply"] == [pot(size=1, nodeName=f"${{cluster}}-{node}")]


def test_a_write_from_before_the_sample_is_no_sign_of_action(project):
    files = {
        "deploy/all.yaml": [crd(has_status=False), deployment(), *rights()],
        "examples/a.yaml": pot(),
        "internal/a.go": "r.Create(ctx, lid)",
    }
    settling, applying, expecting = Written(project, go("cmd/pots") | files).steps
    assert "settle" in settling
    assert (expecting["expect"]["kind"], expecting["since"]) == ("Request", applying["name"])


def test_a_status_needs_no_subresource_to_be_the_sign_of_action(project):
    definition = crd(has_status=False)
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["status"]["properties"] = {"phase": {"type": "string"}}
    files = {
        "deploy/all.yaml": [definition, deployment(), *rights()],
        "examples/a.yaml": pot(),
        "internal/a.go": 'pot.Status.Phase = "Ready"; r.Update(ctx, pot)',
    }
    _, expecting = Written(project, go("cmd/pots") | files).steps
    assert expecting["expect"]["status"] == {"$not": None}


def test_the_sample_that_the_docs_apply_wins(project):
    files = {
        "deploy/all.yaml": [crd(), deployment(), *rights()],
        "examples/simple.yaml": pot(),
        "examples/with-a-long-name.yaml": pot(),
        "docs/start.md": "kubectl apply -n a -f https://a.invalid/examples/with-a-long-name.yaml",
    }
    applying, _ = Written(project, go("cmd/pots") | files).steps
    assert applying["apply"] == ["../examples/with-a-long-name.yaml"]


OPERATOR = """
import subprocess, sys

def kubectl(*words):
    return subprocess.Popen(["kubectl", *words], stdout=subprocess.PIPE, text=True).stdout

if __name__ == "__main__":
    for name in kubectl("get", "pots", "-n", "default", "--watch", "-o", "name"):
        kubectl("label", "-n", "default", name.strip(), sys.argv[1]).read()
"""


def test_from_a_chart_and_a_script_to_an_operator_that_is_seen_to_act(project):
    operator = deployment(command=["python3", "/app/main.py"], args=["seen=yes"])
    project.write("charts/pots/Chart.yaml", CHART)
    project.write("charts/pots/templates/all.yaml", operator, *rights("pots-system"))
    project.write("charts/pots/templates/monitor.yaml", named("example.com/v1", "Monitor", "a"))
    project.write("deploy/crd.yaml", crd(has_status=False))
    project.write("examples/pot.yaml", pot())
    project.write("main.py", OPERATOR)
    assert project.json("init", "--name", "pots")["components"] == ["crds", "pots", "operator"]
    assert project.json("run")["results"][0]["verdict"] == "passed"


def test_an_empty_folder_gets_a_bare_cluster_and_nothing_is_overwritten(project):
    assert project.json("init", "--name", "123")["components"] == []
    project.run("validate")
    file, scenario = project.folder / "devenv.yaml", project.write("scenarios/smoke.yaml", "mine")
    file.write_text("mine too")
    assert "already" in project.run("init", code=2).stderr
    assert file.read_text() == "mine too"
    file.unlink()
    assert project.json("init")["kept"] == ["scenarios/smoke.yaml"]
    assert scenario.read_text() == "mine"
