"""The chart, through Helm. A number is that of upstream's defect."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from node_readiness import cli
from node_readiness.model.rule import RULES

from devenv.kube.resources import DEPLOYMENTS
from tests.controller.harness import (
    CHART,
    DEADLINE,
    NAMESPACE,
    RELEASE,
    a_node,
    a_rule,
)

pytestmark = pytest.mark.anyio

SWITCHES = ("metrics", "webhook", "validatingWebhook", "podDisruptionBudget")
EVERYTHING = {switch: {"enabled": True} for switch in SWITCHES} | {
    "nodeReadinessRules": [{"name": "agent", **a_rule()["spec"]}],
    "image": {"reference": "example.test/controller:1", "tag": "ignored"},
    "extraArgs": ["--reenact=taint-value-ignored"],
    "nameOverride": "renamed",
}


def sets(values):
    return [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]


@pytest.fixture(scope="module")
def rendered(plane):
    output = plane.run("helm", "template", "full", CHART, "-n", NAMESPACE, *sets(EVERYTHING)).stdout
    return [obj for obj in yaml.safe_load_all(output) if obj]


def test_it_passes_lint(plane):
    plane.run("helm", "lint", "--strict", CHART)


async def test_the_api_server_takes_every_object_and_each_has_the_charts_labels(cluster, rendered):
    for obj in rendered:
        await cluster.client.apply(obj, "test", dry_run=True)
        assert obj["metadata"]["labels"]["app.kubernetes.io/name"] == RELEASE
    assert RULES.kind in {obj["kind"] for obj in rendered}


def test_both_pods_are_locked_down_and_have_flags_that_the_controller_takes(rendered):
    pods = [o["spec"]["template"]["spec"] for o in rendered if o["kind"] in ("Deployment", "Job")]
    flags = []
    for pod in pods:
        [container] = pod["containers"]
        assert container["image"] == "example.test/controller:1"
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        flags.append(cli.main.make_context("controller", container["args"]).params)
    manager, hook = flags
    assert manager["leader_elect"] and manager["enable_webhook"] and hook["deletes_rules"]
    assert manager["reenact"] == ["taint-value-ignored"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "replicas"),
        ({"nodeReadinessRules": [{"name": "agent"}]}, "nodeSelector"),
        ({"validatingWebhook": {"enabled": True}}, "needs webhook.enabled"),
    ],
)
def test_bad_values_fail_to_render(plane, values, message):
    assert message in plane.run("helm", "template", CHART, *sets(values), check=False).stderr


async def test_only_a_second_live_installation_is_refused_440(cluster, plane):
    """The first installation, with the CRD applied ahead of the guard, is the shared fixture's."""
    template = {
        "metadata": {"labels": {"app": "bare"}},
        "spec": {"containers": [{"name": "app", "image": "example.test/app"}]},
    }
    selector = {"matchLabels": {"app": "bare"}}
    unlabelled = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "bare"}}
    await cluster.add(
        unlabelled | {"spec": {"replicas": 0, "selector": selector, "template": template}}
    )

    install = ("helm", "install", "second", CHART, "-n", "default")
    refusal = plane.run(*install, check=False).stderr
    assert f"Deployment {NAMESPACE}/{RELEASE}-manager" in refusal
    assert len(await cluster.client.items(DEPLOYMENTS, "default")) == 1

    plane.run(*install, "--set=crds.preInstallCheck=false")
    plane.run("helm", "upgrade", "second", CHART, "-n", "default", "--reset-values")
    plane.run("helm", "uninstall", "second", "-n", "default", "--no-hooks")


async def test_the_hooks_command_ends_only_when_rules_and_taints_are_gone_388(
    cluster, plane, running
):
    await cluster.add_nodes(a_node())
    await cluster.enforce(a_rule("a"))
    await cluster.enforce(a_rule("b"))
    kubeconfig = plane.kubeconfig_of(f"{RELEASE}-cleanup")
    subprocess.run(
        [sys.executable, "-m", "node_readiness", "--delete-rules"],
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        check=True,
        timeout=DEADLINE,
    )
    assert await cluster.client.items(RULES) == []
    assert await cluster.taints() == set()
