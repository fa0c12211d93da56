import json

import psutil
import pytest

from devenv.kube import endpoints
from tests.operator.installation import INJECTION, Operator, installed, states
from tests.project import Project


def test_webhooks_are_served_whatever_the_order_of_their_parts(project):
    operator = Operator("apart")
    project.environment(
        installed(operator, operator.crd(), *operator.webhooks(), name="hooks"),
        installed(operator, operator.namespace(), *operator.workload(), name="workload"),
        operator.stand_in(),
        installed(operator, operator.service(), name="service"),
    )
    project.up()
    assert [name for name, state in states(project.up()).items() if state != "unchanged"] == []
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


def test_a_deletion_waits_for_the_stopped_process_whose_webhook_has_to_allow_it(project):
    operator = Operator("guard")
    *rest, validating, mutating = operator.everything()
    validating["webhooks"][0]["rules"][0]["operations"] = ["CREATE", "DELETE"]
    lasting = installed(operator, *rest, validating, mutating), operator.stand_in()
    project.environment(*lasting, installed(operator, operator.widget("old"), name="widgets"))
    project.up()
    project.run("stop", "guard-process")
    project.environment(*lasting)
    project.up()
    assert project.get(f"widgets.{operator.group}", "old") is None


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

    guest = Project(tmp_path, project.home, {"KUBECONFIG": kubeconfig}, may_fork=True)
    context = project.kubectl("config", "current-context").strip()
    cluster = {"provider": "existing", "context": context}
    guest.environment(plain.stand_in(), name="guest", cluster=cluster)
    assert "adopt: true" in guest.up(code=1)["plain-process"]["error"]
    assert replicas(plain) == 2

    adopting = [each | {"adopt": True} for each in (plain.stand_in(), hooked.stand_in("${port.b}"))]
    guest.environment(*adopting, name="guest", cluster=cluster)
    assert "must reach this machine" in guest.up(code=1)["hooked-process"]["error"]
    assert (replicas(plain), replicas(hooked)) == (0, 2)
    token = guest.home / "environments/guest/processes/plain-process/serviceaccount/token"
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    review = json.dumps(review | {"spec": {"token": token.read_text()}})
    guest.run("down")
    assert replicas(plain) == 2
    # The server remembers a token that it has accepted for ten seconds. It has not seen this one.
    verdict = json.loads(project.kubectl("create", "-f-", "-ojson", input=review))["status"]
    assert "invalidated" in verdict["error"]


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


def test_an_operator_makes_its_own_certificate_and_status_tells_of_a_wrong_bundle(project):
    operator = Operator("own")
    secret = {"name": "cert", "secret": {"secretName": "manager"}}
    container = {
        "args": ["--own-certificate", "--webhook-port=8443", "--cert-dir=/etc/own"],
        "ports": [{"name": "hooks", "containerPort": 8443}],
        "volumeMounts": [{"name": "cert", "mountPath": "/etc/own"}],
    }
    objects = [
        *(operator.namespace(), operator.crd(), operator.object("v1", "Secret")),
        *(*operator.workload(volumes=[secret], **container), operator.service("hooks")),
        *(*operator.webhooks(), operator.all_rights()),
    ]
    project.environment(installed(operator, *objects), operator.manager())
    project.up()
    operator.assert_served(project, "one")
    configuration = project.get("validatingwebhookconfiguration", "own")
    bundle = project.get("secret", "manager", "-n", "own")["data"]["ca.crt"]
    assert configuration["webhooks"][0]["clientConfig"]["caBundle"] == bundle
    assert project.json("status")["healthy"]

    project.kubectl("delete", f"widgets.v1.{operator.group}", "one")
    removal = json.dumps([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}])
    project.kubectl("patch", "validatingwebhookconfiguration", "own", "--type=json", "-p", removal)
    [problem] = project.json("status", code=1)["components"][-1]["problems"]
    assert problem.startswith("ValidatingWebhookConfiguration own: it does not trust")


def test_a_certificate_is_supplied_and_an_aggregated_api_and_a_later_webhook_are_served(project):
    operator = Operator("supplied")
    spec = {"secretName": "serving", "dnsNames": ["manager.supplied.svc"]}
    container = {
        "args": ["--webhook-port", "9443", "--cert-dir=/tmp/certificates"],
        "volumeMounts": [{"name": "cert", "mountPath": "/tmp/certificates"}],
    }
    volume = {"name": "cert", "secret": {"secretName": "serving"}}
    api = operator.api_service()
    api["metadata"]["annotations"] = {INJECTION: "supplied/manager"}
    objects = [
        *(operator.namespace(), operator.crd(), operator.service(), api),
        *operator.workload(volumes=[volume], **container),
        operator.object("cert-manager.io/v1", "Certificate", spec=spec),
    ]
    project.environment(installed(operator, *objects), operator.manager(network="private"))
    project.up()
    bundle = project.get("secret", "serving", "-n", "supplied")["data"]["ca.crt"]
    assert project.get("apiservice", api["metadata"]["name"])["spec"]["caBundle"] == bundle
    assert "APIResourceList" in project.kubectl("get", "--raw", f"/apis/stats.{operator.group}/v1")

    project.kubectl("create", "-f", project.write("later.yaml", *operator.webhooks()))
    trusted = "--for=jsonpath={.webhooks[0].clientConfig.caBundle}"
    for kind in ("validating", "mutating"):
        project.kubectl("wait", f"{kind}webhookconfiguration/supplied", trusted)
    operator.assert_served(project, "one")
    project.kubectl("delete", f"widgets.v1.{operator.group}", "one")

    own_slices = ("endpointslices", "-n", "supplied", "-l", endpoints.ON_HOST)
    assert project.get(*own_slices)
    project.environment()
    project.up()
    assert project.get(*own_slices) is None


def test_what_no_pod_will_answer_is_told_or_skipped(project):
    operator = Operator("unserved")
    objects = installed(operator, *operator.everything(), operator.api_service())
    project.environment(objects)
    [note] = [n for n in project.up()["unserved-all"]["notes"] if "nothing will answer" in n]
    for part in ("APIService", "ValidatingWebhookConfiguration", "CustomResourceDefinition"):
        assert part in note
    assert "unserved: skip" in note
    assert project.get("pods", "-n", "unserved")

    objects["manifests"].append(operator.widget("one", size=11))
    project.environment(objects | {"unserved": "skip"})
    project.up()
    assert project.get(f"widgets.v2.{operator.group}", "one")["spec"] == {"size": 11}
    assert project.get("apiservice", f"v1.stats.{operator.group}") is None


def test_the_webhooks_that_the_first_release_rewrote_get_their_service_back(project):
    operator = Operator("stored")
    project.environment()
    project.up()
    objects = operator.everything()
    for obj in objects[-2:]:
        [hook] = obj["webhooks"]
        original = {
            "hooks": {hook["name"]: hook["clientConfig"]},
            "annotations": {INJECTION: "a/b"},
        }
        obj["metadata"]["annotations"] = {"devenv.io/original-webhooks": json.dumps(original)}
        hook["clientConfig"] = {"url": "https://127.0.0.1:9443/"}
    project.kubectl("apply", "-f", project.write("stored.yaml", *objects))
    route = {"target": "stored/manager", "host": "127.0.0.1", "services": ["manager"]}
    file = project.home / "environments/test/stand-ins/stored-process/route.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(route))

    project.environment(operator.stand_in())
    project.up()
    operator.assert_served(project, "one")
    migrated = project.get("validatingwebhookconfiguration", "stored")
    assert migrated["webhooks"][0]["clientConfig"]["service"]["path"] == "/validate"
    assert "devenv.io/original-webhooks" not in migrated["metadata"]["annotations"]
