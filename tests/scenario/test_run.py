"""`devenv run` as CI uses it."""

import base64
import json
import os
import signal
import time
from xml.etree import ElementTree

import psutil
import pytest

from tests.project import wait_gone
from tests.scenario.writing import IDLER, NODE, config_map, scenario

PASSWORD = "hunter2-correct-horse"
MARKUP = "<script>alert(1)</script> ``` [bold]|\x1b[2J"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
PRISTINE = [{"expect": config_map("mark"), "count": 0, "within": 1}, {"apply": config_map("mark")}]
EITHER = {"reproduced": [{"expect": NODE}], "fixed": [{"expect": config_map("never")}]}


def kill(folder, name, how="kill"):
    """A step that kills one of the environment's own daemons."""
    script = (
        "import os, psutil\n"
        f"mark = os.path.join(os.path.dirname(os.environ['KUBECONFIG']), '{folder}', '{name}')\n"
        "for p in psutil.process_iter(['environ', 'cmdline']):\n"
        "    if (p.info['environ'] or {}).get('DEVENV_PROCESS') == mark:\n"
        f"        if 'keeper.py' not in ' '.join(p.info['cmdline']): p.{how}()\n"
    )
    return {"name": f"kill {name}", "run": f'"$python" - <<"END"\n{script}END'}


@pytest.fixture(scope="module")
def ran(shared_project):
    """One run of scenarios that end in every way."""
    project = shared_project
    telling = "kubectl get configmap copy -o jsonpath='{.data.url}{\"\\n\"}'; exec sleep 600"
    teller = {"command": ["sh", "-c", telling], "ready": {"log": "@db"}}
    leaks = [
        {"name": MARKUP, "apply": SECRET | {"stringData": {"password": PASSWORD, "port": "10250"}}},
        {"apply": config_map("copy", url=f"db://me:{PASSWORD}@db")},
        {"install": {"name": "teller", "process": teller}},
        {"run": 'kubectl get secret login -ojson; kubectl create token default; cat "$KUBECONFIG"'},
        {"expect": SECRET | {"data": {"password": "b3RoZXI="}}, "within": 0.1},
    ]
    for written in (
        scenario("pristine", *PRISTINE, variants={"one": {}, "two": {}}),
        scenario("leaky", *leaks, description=MARKUP, source="javascript:alert(1)"),
        scenario("dead-process", kill("processes", "idler"), components=[IDLER], **EITHER),
        scenario("dead-server", kill("servers", "kube-apiserver"), **EITHER),
        scenario("frozen-server", kill("servers", "etcd", "suspend"), **EITHER),
        scenario(
            "bad-component", components=[{"name": "c", "process": {"command": ["false"]}}], **EITHER
        ),
    ):
        project.write(f"scenarios/{written['name']}.yaml", written)
    project.environ["GITHUB_STEP_SUMMARY"] = str(project.folder / "summary.md")
    finished = project.run("run", "--junit", "out/junit.xml", "--jobs", "2", "-o", "json", code=3)
    project.write("printed.txt", finished.stdout + finished.stderr)
    results = json.loads(finished.stdout)["results"]
    return {result["variant"] or result["scenario"]: result for result in results}


def test_every_variant_gets_a_pristine_cluster(ran):
    assert [(ran[name]["verdict"], ran[name]["ok"]) for name in ("one", "two")] == [
        ("passed", True)
    ] * 2
    assert ran["one"]["steps"][1]["story"] == ["+ ConfigMap default/mark"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("dead-process", "idler was killed"),
        ("dead-server", "server"),
        ("bad-component", "code 1"),
        ("frozen-server", "etcd is suspended"),
    ],
)
def test_a_broken_environment_is_an_error_and_never_a_verdict(ran, name, reason):
    assert (ran[name]["verdict"], ran[name]["ok"]) == ("error", False)
    assert reason in ran[name]["reason"]


def test_evidence_is_saved_for_the_unexpected_alone(ran, shared_project):
    assert ran["one"]["artifacts"] is None
    saved = shared_project.folder / ran["leaky"]["artifacts"]
    assert "ConfigMap default/copy" in (saved / "timeline.html").read_text()
    assert "devenv run scenarios/leaky.yaml" in (saved / "report.md").read_text()
    assert json.loads((saved / "versions.json").read_text())["kubernetes"].startswith("v1.34")
    assert "copy" in [
        obj["metadata"]["name"] for obj in json.loads((saved / "objects.json").read_text())
    ]
    assert "(hidden)" in (saved / "output/4.stdout.log").read_text()
    assert isinstance(json.loads((saved / "events.json").read_text()), list)
    dead = shared_project.folder / ran["dead-process"]["artifacts"]
    assert "pid" in (dead / "logs/idler.log").read_text()


def test_no_secret_token_or_key_is_printed_or_saved(ran, shared_project):
    assert "teller last printed: db://me:(hidden)@db" in ran["leaky"]["notes"]
    assert "data.password differs" in ran["leaky"]["steps"][-1]["detail"]
    written = [f for f in shared_project.folder.rglob("*") if f.is_file() and f.suffix != ".yaml"]
    assert len(written) > 20
    for file in written:
        for secret in (
            PASSWORD,
            base64.b64encode(PASSWORD.encode()).decode(),
            "eyJhbG",
            "LS0tLS1CRUdJTi",
        ):
            assert secret not in file.read_text(), file


def test_users_text_stays_text(ran, shared_project):
    saved = shared_project.folder / ran["leaky"]["artifacts"]
    page = (saved / "timeline.html").read_text()
    assert "<script" not in page
    assert 'href="javascript' not in page
    prose, _, rest = (saved / "report.md").read_text().partition("````text\n")
    assert "<script" not in prose
    assert "<script" in rest.partition("\n````\n")[0]


def test_junit_and_the_step_summary(ran, shared_project):
    suite = ElementTree.parse(shared_project.folder / "out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["7", "1", "4"]
    assert "| ✓ | pristine one | passed |" in (shared_project.folder / "summary.md").read_text()


def test_nothing_is_left_behind(ran, shared_project):
    assert shared_project.processes() == []
    assert list(shared_project.home.glob("environments/*")) == []


def test_keep_leaves_the_cluster_and_bisect_counts_what_was_seen(project):
    variants = {"before": {"verdict": "reproduced"}}
    project.write(
        "s.yaml", scenario("s", {"apply": config_map("mark")}, variants=variants, **EITHER)
    )
    printed = project.run("run", "s.yaml", "--keep", "--bisect", code=1).stdout
    assert "Verdict: reproduced, as expected" in printed
    [kept] = project.home.glob("environments/*")
    assert f"devenv down --name {kept.name}" in printed
    project.run("exec", "--name", kept.name, "--", "kubectl", "get", "configmap", "mark")
    project.run("down", "--name", kept.name)
    assert project.processes() == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_cluster_dies_with_its_runner(project, how):
    started = project.folder / "started"
    os.mkfifo(started)
    project.write("s.yaml", scenario("s", {"run": "echo >started; sleep 600"}, components=[IDLER]))
    with project.start("run", "s.yaml") as runner:
        started.read_text()
        janitors = project.janitors()
        assert project.processes()
        runner.send_signal(how)
        assert runner.wait() == (130 if how == signal.SIGINT else -9)
    wait_gone(janitors)
    assert project.processes() == []
    assert list(project.home.glob("environments/*")) == []


def test_ctrl_c_ends_a_regular_expression_that_would_run_for_years(project):
    # The time limit grows with the output, so that it does not strike first.
    step = {"run": f"echo {'a' * 60}b; seq 550000; touch ran", "stdout": "^(a|aa)+$"}
    project.write("s.yaml", scenario("s", step))
    with project.start("run", "s.yaml") as runner:
        process, spent = psutil.Process(runner.pid), None
        while spent is None or process.cpu_times().user < spent + 0.3:  # nothing else shows it
            assert runner.poll() is None
            if spent is None and (project.folder / "ran").exists():
                spent = process.cpu_times().user
            time.sleep(0.05)
        runner.send_signal(signal.SIGINT)
        assert runner.wait(60) == 130
    assert project.processes() == []
