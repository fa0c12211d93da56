"""`devenv record`, with real clients on a real control plane."""

import os
import pty
import re
import signal
import sys

import pytest
import yaml

from tests.project import wait_gone

SCRIPT = r"""
kubectl get nodes
kubectl create configmap dry --dry-run=server
kubectl create deployment web --image=nginx:1.25 --replicas=2
kubectl rollout status deployment/web
kubectl delete "$(kubectl get pods -o name | head -1)"
kubectl get deployment web -o json | sed s/1.25/1.26/ | kubectl replace -f -
kubectl create deployment negative --image=nginx --replicas=-1
kubectl label "$(kubectl get nodes -o name | tail -1)" pool=blue
kubectl create secret generic db --from-literal=password=hunter2-xyz
kubectl create secret generic db --from-literal=password=refused-xyz
kubectl create configmap copy --from-literal='url=u:hunter2-xyz@${host}'
made=$(echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "any-"}}' |
  kubectl create -f - -o name)
kubectl patch "$made" --type=json -p '[{"op": "add", "path": "/data", "value": {"a": "b"}}]'
helm install release chart
exit 3
"""
# It prints once the write has been answered, and then stays.
WRITE_AND_STAY = "kubectl create namespace kept >&2; echo written; exec sleep 600"


def steps_of(project, file="made.yaml"):
    return {s["name"]: s for s in yaml.safe_load((project.folder / file).read_text())["steps"]}


def test_a_script_becomes_the_steps_that_a_person_would_write(project):
    project.environment()
    project.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "charted"}}
    project.write("chart/templates/account.yaml", account)
    done = project.run("record", "made.yaml", "--", "sh", "-c", SCRIPT)
    assert "It replays." in done.stdout
    assert "the command exited with code 3" in done.stderr

    text, steps = (project.folder / "made.yaml").read_text(), steps_of(project)
    assert not re.search(r"xyz|eHl6|run-|uid|creation|20\d\d|Policy|dry|helm\.release|web-", text)
    assert [name for name, step in steps.items() if "expect" not in step] == [
        "Create Deployment web",
        "Delete Pod ${pod}",
        "Set image of Deployment web to nginx:1.26",
        "Try to create Deployment negative",
        "Label Node ${cluster}-worker with pool=blue",
        "Create Secret db",
        "Try to create Secret db",
        "Create ConfigMap copy",
        "Create ConfigMap any-1",
        "Set data.a of ConfigMap any-1 to b",
        "Create ServiceAccount charted",
    ]
    assert steps["2 Pods labelled app=web are Running"]["count"] == 2
    assert steps["Set image of Deployment web to nginx:1.26"]["patch"]["spec"] == {
        "template": {"spec": {"containers": [{"name": "nginx", "image": "nginx:1.26"}]}}
    }
    assert steps["Try to create Deployment negative"]["fails"].startswith("must be greater")
    assert steps["Create Secret db"]["apply"]["stringData"] == {"password": "placeholder-1"}
    assert steps["Create ConfigMap copy"]["apply"]["data"] == {"url": "u:placeholder-1@$${host}"}


OPERATOR = """
import os, subprocess
watch = ["kubectl", "get", "namespaces", "--watch", "-o", "name"]
for name in subprocess.Popen(watch, stdout=subprocess.PIPE, text=True).stdout:
    print("ready", flush=True)
    if name.strip() == "namespace/asked":
        literals = ["--from-literal=same=always", f"--from-literal=other=x{os.getpid()}"]
        subprocess.run(["kubectl", "create", "configmap", "answer", *literals])
        subprocess.run(["kubectl", "create", "serviceaccount", f"once{os.getpid()}"])
"""


@pytest.mark.library  # it waits for what never comes
def test_what_does_not_hold_each_time_is_dropped_and_a_changed_outcome_is_noticed(project):
    project.write("operator.txt", OPERATOR)
    process = {"command": [sys.executable, "-P", "operator.txt"], "ready": {"log": "ready"}}
    project.environment({"name": "operator", "process": process})
    command = """
        kubectl create namespace asked
        until made=$(kubectl get serviceaccounts -o name | grep once); do :; done
    """
    done = project.run("record", "made.yaml", "--", "sh", "-c", command)
    assert re.search("dropped a check .*: ServiceAccount once", done.stderr)
    assert re.search("loosened a check .*: ConfigMap answer", done.stderr)
    assert [step["expect"]["data"] for step in steps_of(project).values() if "expect" in step] == [
        {"same": "always"}
    ]
    project.write("operator.txt", OPERATOR.replace("always", "otherwise"))
    assert project.json("run", "made.yaml", code=1)["results"][0]["verdict"] == "failed"


def test_what_the_operator_is_denied_is_told_and_checked_once(project):
    denied = "kubectl --as nobody delete secret a"
    script = f"echo ready; kubectl wait --for=create namespace/asked; {denied}; {denied}"
    script += "; kubectl delete namespace default"  # forbidden too, but by admission
    script += "; kubectl create namespace done; exec sleep 600"
    process = {"command": ["sh", "-c", script], "ready": {"log": "ready"}}
    project.environment({"name": "operator", "process": process})
    command = "kubectl create namespace asked; kubectl wait --for=create namespace/done"
    done = project.run("record", "made.yaml", "--", "sh", "-c", command)
    assert done.stderr.count("delete secrets default/a was denied; it needs") == 1
    assert steps_of(project)["operator is forbidden to delete secrets"]["expect"]["code"] == 403
    assert (project.folder / "made.yaml").read_text().count("kind: Request") == 1


@pytest.mark.parametrize(
    "how", [pytest.param(signal.SIGINT, marks=pytest.mark.library), signal.SIGKILL], ids=repr
)
def test_a_signal_keeps_what_was_recorded(project, how):
    project.environment()
    with project.start("record", "made.yaml", "--", "sh", "-c", WRITE_AND_STAY) as process:
        assert process.stdout.readline() == "written\n"
        started = project.processes()
        process.send_signal(how)
        assert process.wait() == (130 if how == signal.SIGINT else -how)
    wait_gone(started)
    wait_gone(project.janitors())
    assert "Create Namespace kept" in steps_of(project)
    project.run("validate", "made.yaml")


@pytest.mark.library
def test_closing_the_shells_terminal_keeps_what_was_recorded(project):
    project.environment()
    project.environ = {"SHELL": "/bin/bash", "TERM": "xterm"}
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with project.start("record", "made.yaml", preexec_fn=lambda: os.login_tty(0), **streams) as run:
        os.close(theirs)
        shown = b""
        for awaited, typed in ((b"(recording) $", b"kubectl create ns kept\n"), (b"created", b"")):
            while awaited not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, typed)
        os.close(ours)
        run.wait(60)
    assert "Create Namespace kept" in steps_of(project)
    assert not list(project.home.glob("environments/*"))


@pytest.mark.library
def test_what_cannot_be_saved_is_printed(project):
    project.environment()
    command = "touch folder; kubectl create namespace kept >&2"
    done = project.run("record", "folder/deeper/made.yaml", "--", "sh", "-c", command, code=3)
    assert yaml.safe_load(done.stdout)["steps"][0]["name"] == "Create Namespace kept"
    assert "the recording goes on" in done.stderr


@pytest.mark.library
def test_reads_alone_make_no_file(project):
    project.environment()
    done = project.run("record", "made.yaml", "--", "kubectl", "get", "nodes", code=1)
    assert "nothing was written" in done.stderr
    assert not (project.folder / "made.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["devenv.yaml"], "already exists"),
        (["made.yaml", "--", "no-such-program"], "no such program"),
        (["made.yaml", "--provider=existing"], "pristine"),
        (["made.yaml", "--set", "misspelt=1"], "no such variable"),
    ],
)
def test_bad_input_is_refused_before_a_cluster_starts(project, arguments, problem):
    before = project.environment().read_text()
    assert problem in project.run("record", *arguments, code=2).stderr
    assert [file.read_text() for file in project.folder.iterdir()] == [before]
    assert not (project.home / "environments").exists()
