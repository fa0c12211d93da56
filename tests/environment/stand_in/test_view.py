"""What a stand-in has of its pod."""

import json
import os
import socket
from pathlib import Path

import pytest

from tests.operator.installation import Operator, installed, states

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def configured(operator):
    env = [
        {"name": "SPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "ADDRESS", "value": "db.$(SPACE)"},
        {"name": "LEVEL", "value": "info"},
        {"name": "PATH", "value": "/only/in/the/image"},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "manager", "key": "word"}}},
        {"name": "LOST", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "word"}}},
    ]
    workload = operator.workload(
        *env,
        command=["/manager", "serve"],
        args=["--db=$(ADDRESS)", "/etc/widgets/colour"],
        envFrom=[{"prefix": "X_", "configMapRef": {"name": "manager"}}],
        volumes=[{"name": "config", "configMap": {"name": "manager"}}],
        volumeMounts=[
            {"name": "config", "mountPath": "/etc/widgets"},
            {"name": "config", "mountPath": "/colour.txt", "subPath": "colour"},
        ],
    )
    secret = operator.object("v1", "Secret", stringData={"word": "sesame-seeds"})
    settings = operator.object("v1", "ConfigMap", data={"colour": "red"})
    return installed(operator, operator.namespace(), secret, settings, *workload)


def shell(operator, script, **fields):
    command = ["sh", "-c", f"{script}\necho done; exec sleep 600", "sh", "${pod.args}"]
    return operator.manager(command=command, ready={"log": "^done"}, **fields)


def test_it_has_the_variables_and_arguments_and_rights_of_its_pod(project):
    operator = Operator("pod")
    script = """
        echo "$ADDRESS $LEVEL $X_colour [$SIDECAR$LOST] $1 $2" `cat $3`
        test $PASSWORD = sesame-seeds && ls "$DEVENV_WEBHOOK_CERT_DIR" | xargs
        kubectl get secrets
    """
    project.environment(configured(operator), shell(operator, script, env={"LEVEL": "debug"}))
    notes = "\n".join(project.up()["pod-process"]["notes"])
    assert "LOST (key word of Secret absent)" in notes
    assert 'resources: ["secrets"], verbs: ["list"]} in a Role in pod' in notes
    [denied] = project.json("status")["components"][-1]["denied"]
    assert denied in notes
    log = project.run("logs", "pod-process").stdout
    assert "db.pod debug red [] serve --db=db.pod red\nca.crt tls.crt tls.key" in log
    assert '"system:serviceaccount:pod:manager" cannot list resource "secrets"' in log
    assert project.get("pods", "-n", "pod") is None


def test_its_files_are_at_their_paths_and_stay_current(project, bubblewrap):
    operator = Operator("files")
    script = f"""
        cat /colour.txt {ACCOUNT}/namespace; echo
        env -u KUBECONFIG HOME=$TMPDIR kubectl auth whoami
        (until grep -q blue /etc/widgets/colour; do sleep 0.05; done; echo blue >seen) &
    """
    project.environment(configured(operator), shell(operator, script))
    project.up()
    log = project.run("logs", "files-process").stdout
    assert "redfiles\n" in log
    assert "system:serviceaccount:files:manager" in log
    assert not any(map(Path.exists, map(Path, ["/etc/widgets", "/colour.txt"])))

    project.run("exec", "--", "mkfifo", "seen")
    patch = json.dumps({"data": {"colour": "blue"}})
    project.kubectl("patch", "configmap", "manager", "-n", "files", "-p", patch)
    assert project.run("exec", "--", "timeout", "60", "cat", "seen").stdout == "blue\n"


def with_empty_secret(operator, *rights):
    workload = operator.workload(
        args=["/etc/own/key"],
        volumes=[{"name": "own", "secret": {"secretName": "manager"}}],
        volumeMounts=[{"name": "own", "mountPath": "/etc/own"}],
    )
    secret = operator.object("v1", "Secret")
    return installed(operator, operator.namespace(), secret, *workload, *rights)


def test_one_that_exits_to_mount_the_secret_it_made_is_restarted_but_not_for_ever(project):
    operator = Operator("renewing")
    objects = with_empty_secret(operator, operator.all_rights())
    made = json.dumps({"stringData": {"key": "made by itself"}})
    script = f"test -s $1 || exec kubectl patch secret manager -n renewing -p '{made}'"
    project.environment(objects, shell(operator, script))
    assert "was restarted" in "".join(project.up()["renewing-process"]["notes"])

    project.environment(objects, shell(operator, "echo usage; exit 0"))
    assert "exited with code 0" in project.up(code=1)["renewing-process"]["error"]
    assert project.run("logs", "renewing-process").stdout.count("usage") == 4


def test_one_that_fails_for_want_of_what_a_sibling_makes_is_restarted_with_it(project):
    operator = Operator("twin")
    objects = with_empty_secret(operator)
    made = json.dumps({"stringData": {"key": "made by another"}})
    script = "until [ -e tried ]; do sleep 0.05; done"
    script += f"; kubectl patch secret manager -n twin -p '{made}'; exec sleep 600"
    maker = {"command": ["sh", "-c", script], "ready": {"log": "patched"}}
    project.environment(
        objects,
        {"name": "maker", "process": maker},
        shell(operator, "test -s $1 || { touch tried; exit 1; }") | {"needs": ["twin-all"]},
    )
    assert "exited with code 1 as it started" in "".join(project.up()["twin-process"]["notes"])


@pytest.fixture
def no_bubblewrap(project, tmp_path, monkeypatch):
    """As on a host that forbids user namespaces."""
    (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    tools = [str(tmp_path), *filter(None, [os.environ.get("DEVENV_TOOLS")])]
    monkeypatch.setitem(project.environ, "DEVENV_TOOLS", os.pathsep.join(tools))


def test_without_bubblewrap_one_that_needs_a_pod_to_elect_runs_unelected(project, no_bubblewrap):
    operator = Operator("lone")
    script = "test $1 = --leader-elect && echo unable to find leader election namespace && exit 1"
    workload = operator.workload(args=["--leader-elect"])
    objects = installed(operator, operator.namespace(), *workload)
    project.environment(objects, shell(operator, f"{script}; echo $1"))
    assert "without leader election" in "".join(project.up()["lone-process"]["notes"])
    assert "--leader-elect=false" in project.run("logs", "lone-process").stdout


def test_without_bubblewrap_paths_lead_to_the_files_and_up_says_so(project, no_bubblewrap):
    operator = Operator("bare")
    script = 'cat $3; echo " [$KUBERNETES_SERVICE_HOST]"'
    project.environment(configured(operator), shell(operator, script, network="private"))
    notes = "\n".join(project.up()["bare-process"]["notes"])
    assert f"cannot see /colour.txt, /etc/widgets, {ACCOUNT}" in notes
    assert "on the host's network" in notes
    assert "red []" in project.run("logs", "bare-process").stdout


@pytest.mark.parametrize("network", ["host", "private"])
def test_two_with_the_same_ports_work_side_by_side(project, network, request):
    if network == "private":
        request.getfixturevalue("bubblewrap")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port, components = taken.getsockname()[1], []
        for operator in (Operator(f"{network}-a"), Operator(f"{network}-b")):
            probe = {"httpGet": {"path": "/readyz", "port": port}}
            workload = operator.workload(args=[f"--health=:{port}"], readinessProbe=probe)
            components += [installed(operator, operator.namespace(), *workload)]
            components += [operator.manager(network=network)]
        project.environment(*components)
        project.up()
        assert set(states(project.up()).values()) == {"unchanged"}


def test_a_private_network_shares_the_chosen_ports_both_ways(project, bubblewrap):
    operator = Operator("ports")
    project.write("served/word", "outside")
    server = "${python} -m http.server -b 127.0.0.1"
    fetch = "${python} -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())'"
    helper = {"command": ["sh", "-c", f"exec {server} ${{port.helper}}"], "workingDir": "served"}
    script = f"{fetch} http://127.0.0.1:${{port.helper}}/word; exec {server} ${{port.own}}"
    project.environment(
        installed(operator, operator.namespace(), *operator.workload()),
        {"name": "helper", "process": helper | {"ready": {"tcp": "${port.helper}"}}},
        operator.manager(
            command=["sh", "-c", script], ready={"tcp": "${port.own}"}, network="private"
        ),
    )
    port = project.json("up")["ports"]["own"]
    assert "b'outside'" in project.run("logs", "ports-process").stdout
    with socket.create_connection(("127.0.0.1", port)) as inside:
        inside.sendall(b"GET /served/word HTTP/1.0\r\n\r\n")
        assert inside.makefile().read().endswith("outside")
