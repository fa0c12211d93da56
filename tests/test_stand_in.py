import psutil
import pytest

from devenv.environment.stand_in.pod import expand
from tests.operator.installation import INJECTION, Operator
from tests.project import Project


@pytest.fixture
def project(shared_project):
    return shared_project


def states(results):
    return {name: result["state"] for name, result in results.items()}


def installed(operator, *objects, name="all"):
    return {"name": f"{operator.name}-{name}", "manifests": list(objects)}


def test_it_runs_as_the_pod_would(project):
    operator = Operator("pod")
    env = [
        {"name": "SPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "ADDRESS", "value": "db.$(SPACE)"},
        {"name": "LEVEL", "value": "info"},
        {"name": "PATH", "value": "/only/in/the/image"},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
    ]
    script = """
        echo "$ADDRESS $LEVEL [$SIDECAR$PASSWORD]" $(ls "$DEVENV_WEBHOOK_CERT_DIR")
        kubectl get secrets; echo done; exec sleep 600
    """
    process = operator.stand_in(
        command=["sh", "-c", script], env={"LEVEL": "debug"}, ready={"log": "^done"}
    )
    objects = installed(operator, operator.namespace(), *operator.workload(*env))
    project.environment(objects, process)
    assert "PASSWORD" in project.up()["pod-process"]["notes"][0]
    log = project.run("logs", "pod-process").stdout
    assert "db.pod debug [] ca.crt tls.crt tls.key" in log
    assert '"system:serviceaccount:pod:manager" cannot list resource "secrets"' in log
    assert 'in the namespace "pod"' in log
    assert project.get("pods", "-n", "pod") is None


def test_webhooks_are_served_whatever_the_order_of_their_parts(project):
    operator = Operator("apart")
    project.environment(
        installed(operator, operator.crd(), *operator.webhooks(), name="hooks"),
        installed(operator, operator.namespace(), *operator.workload(), name="workload"),
        operator.stand_in(),
        installed(operator, operator.service(), name="service"),
    )
    project.up()
    assert set(states(project.up()).values()) == {"unchanged"}
    operator.assert_served(project, "one")
    [hook] = project.get("validatingwebhookconfiguration", "apart")["webhooks"]
    assert hook["clientConfig"]["service"]["path"] == "/validate"
    listening = {
        connection.laddr.ip
        for process in project.processes()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


@pytest.mark.parametrize("helm", ["3", "4"])
def test_a_chart_is_served_after_an_upgrade_and_restored_at_the_end(project, helm):
    operator = Operator(f"helm{helm}")
    certificate = operator.object("cert-manager.io/v1", "Certificate")
    project.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    project.write("chart/crds/crd.yaml", operator.crd())
    objects = [*operator.workload(), operator.service(), *operator.webhooks()]
    project.write("chart/templates/all.yaml", *objects, certificate)
    chart = {"name": operator.name, "helm": {"chart": "chart", "namespace": operator.name}}
    project.environment(chart, operator.stand_in())
    assert "left out Certificate" in project.up("--helm-version", helm)[operator.name]["notes"][0]

    project.write("chart/templates/all.yaml", *objects, operator.object("v1", "ConfigMap"))
    assert list(states(project.up("--helm-version", helm)).values()) == ["ready", "unchanged"]
    operator.assert_served(project, "one")

    project.kubectl("delete", f"widgets.v1.{operator.group}", "one", "--wait=false")
    project.environment(chart)
    project.up("--helm-version", helm)
    assert project.get("deployment", "manager", "-n", operator.name)["status"]["replicas"] == 2
    restored = project.get("validatingwebhookconfiguration", operator.name)
    assert set(restored["webhooks"][0]["clientConfig"]) == {"service"}
    assert INJECTION in restored["metadata"]["annotations"]


def test_what_others_installed_is_taken_over_and_handed_back(project):
    operator = Operator("foreign")
    project.environment()
    project.up()
    project.kubectl("apply", "-f", project.write("foreign.yaml", *operator.everything()))
    project.kubectl("rollout", "status", "deployment/manager", "-n", "foreign")
    original = project.get("mutatingwebhookconfiguration", "foreign")

    project.environment(operator.stand_in())
    project.up()
    assert project.get("pods", "-n", "foreign") is None
    project.environment(operator.stand_in("${port.other}"))
    project.up()
    operator.assert_served(project, "one")

    project.environment()
    project.up()
    assert project.get("deployment", "manager", "-n", "foreign")["spec"]["replicas"] == 2
    restored = project.get("mutatingwebhookconfiguration", "foreign")
    assert restored["webhooks"] == original["webhooks"]
    assert restored["metadata"]["annotations"] == original["metadata"]["annotations"]


def test_on_an_existing_cluster_webhooks_are_refused_and_down_hands_back(project, tmp_path):
    plain, hooked = Operator("plain"), Operator("hooked")
    project.environment()
    kubeconfig = project.json("up")["kubeconfig"]
    objects = [plain.namespace(), *plain.workload(), *hooked.everything()]
    project.kubectl("apply", "-f", project.write("theirs.yaml", *objects))

    def replicas(operator):
        return project.get("deployment", "manager", "-n", operator.name)["spec"]["replicas"]

    guest = Project(tmp_path, project.home, {"KUBECONFIG": kubeconfig})
    context = project.kubectl("config", "current-context").strip()
    cluster = {"provider": "existing", "context": context}
    guest.environment(plain.stand_in(), name="guest", cluster=cluster)
    assert "adopt: true" in guest.up(code=1)["plain-process"]["error"]
    assert replicas(plain) == 2

    adopting = [each | {"adopt": True} for each in (plain.stand_in(), hooked.stand_in("${port.b}"))]
    guest.environment(*adopting, name="guest", cluster=cluster)
    assert "must reach this machine" in guest.up(code=1)["hooked-process"]["error"]
    assert (replicas(plain), replicas(hooked)) == (0, 2)
    guest.run("down")
    assert replicas(plain) == 2


def test_an_object_that_precedes_its_webhook_fails_at_once_with_the_cure(project):
    operator = Operator("early")
    widget = operator.widget("early")
    project.environment(installed(operator, *operator.everything(), widget), operator.stand_in())
    result = project.up(code=1)["early-all"]
    assert "Move the object to a component that needs early-process" in result["error"]
    assert result["seconds"] < 20

    project.environment(
        installed(operator, *operator.everything()),
        operator.stand_in(),
        installed(operator, widget, name="samples"),
    )
    project.up()
    assert project.get(f"widgets.v1.{operator.group}", "early")["spec"]["colour"] == "red"


def test_so_does_a_deployment_whose_pods_need_the_webhook(project):
    operator = Operator("podly")
    hooks = operator.webhooks()[0]
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    hooks["webhooks"][0]["rules"] = [pods | {"operations": ["CREATE"]}]
    dashboard = operator.workload()[-1]
    dashboard["metadata"]["name"] = "dashboard"
    project.environment(
        installed(operator, operator.namespace(), *operator.workload(), operator.service(), hooks),
        installed(operator, dashboard, name="dashboard"),
        operator.stand_in(),
    )
    [error] = filter(None, (result["error"] for result in project.up(code=1).values()))
    assert "Move the object to a component that needs podly-process" in error


@pytest.mark.parametrize("name", ["simulated", "serviceless"])
def test_a_webhook_that_nothing_can_serve_fails_at_once_with_both_cures(project, name):
    operator = Operator(name)
    objects = [o for o in operator.everything() if (o["kind"], name) != ("Service", "serviceless")]
    project.environment(installed(operator, *objects, operator.widget("one")))
    result = project.up(code=1)[f"{name}-all"]
    assert "standsInFor" in result["error"]
    assert "--provider kind" in result["error"]
    assert result["seconds"] < 20


def test_a_process_that_serves_no_webhook_is_not_ready(project):
    operator = Operator("deaf")
    process = operator.stand_in(command=["sleep", "600"]) | {"timeout": "1s"}
    project.environment(installed(operator, *operator.everything()), process)
    error = project.up(code=1)["deaf-process"]["error"]
    assert "ValidatingWebhookConfiguration deaf" in error
    assert "webhookPort" in error


def test_a_misspelt_deployment_is_told_with_those_there_are(project):
    operator = Operator("typo")
    objects = installed(operator, operator.namespace(), *operator.workload())
    project.environment(objects, operator.stand_in(standsInFor="typo/manger"))
    assert "typo/manager" in project.up(code=1)["typo-process"]["error"]


def test_references_are_filled_as_a_kubelet_fills_them():
    assert expand("$(A) $$(A) $(B) $A $$", {"A": "1"}) == "1 $(A) $(B) $A $$"
