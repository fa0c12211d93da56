"""The webhook, as the API server calls it. A number is that of upstream's defect."""

import base64
import json

import pytest
import yaml
from node_readiness.model.rule import RULES
from node_readiness.webhook import review

from devenv.host.certificates import Authority
from devenv.kube.client import connect
from devenv.kube.errors import ApiError
from tests.controller.harness import (
    CHART,
    NAMESPACE,
    Cluster,
    a_rule,
    free_address,
    requires,
    taint,
)

pytestmark = pytest.mark.anyio

SELECTS_ALL = a_rule("all", nodeSelector={})


@pytest.fixture(scope="module")
def webhook(plane, tmp_path_factory):
    """The chart's configuration, pointed at the host, and the flags that serve it there."""
    folder, address, authority = tmp_path_factory.mktemp("tls"), free_address(), Authority("test")
    served = authority.issue("webhook", hosts=["127.0.0.1"])
    (folder / "tls.crt").write_bytes(served.certificate)
    (folder / "tls.key").write_bytes(served.key)
    output = plane.run(
        *("helm", "template", "ours", CHART, "--show-only=templates/webhook.yaml"),
        "--set=webhook.enabled=true,validatingWebhook.enabled=true",
        f"--set-json=nodeReadinessRules=[{json.dumps({'name': 'all', **SELECTS_ALL['spec']})}]",
    ).stdout
    [configuration] = [obj for obj in yaml.safe_load_all(output) if "webhooks" in obj]
    [hook] = configuration["webhooks"]
    hook["clientConfig"] = {
        "url": f"https://{address}{hook['clientConfig']['service']['path']}",
        "caBundle": base64.b64encode(authority.pair.certificate).decode(),
    }
    flags = "--enable-webhook", f"--webhook-bind-address={address}", f"--webhook-cert-dir={folder}"
    return configuration, flags


@pytest.fixture
async def guarded(cluster, controller, webhook):
    configuration, flags = webhook
    controller.start(*flags)
    await cluster.add(configuration)
    await cluster.until_answer(SELECTS_ALL, is_admitted=False)
    yield cluster
    resource = await cluster.client.resource_of(configuration)
    await cluster.client.delete(resource, configuration["metadata"]["name"])
    await cluster.until_answer(a_rule("any", nodeSelector={}), is_admitted=True)


def zoned(name, operator, *zones, **spec):
    selector = {"matchExpressions": [{"key": "zone", "operator": operator, "values": zones}]}
    return a_rule(name, **{"nodeSelector": selector, "taint": taint("shared")} | spec)


async def test_all_violations_are_told_together(guarded):
    await guarded.add(zoned("first", "In", "a"))
    spec = {"conditions": [requires("A", default="False")], "conditionPolicy": "anyOf"}
    with pytest.raises(ApiError) as refusal:
        await guarded.add(zoned("second", "Near", "b", enforcementMode="bootstrap-only", **spec))
    for text in ("'Near' is not one of", "anyOf", "conditions[0].defaultStatus", "rule 'first'"):
        assert text in str(refusal.value)


async def test_rules_may_share_a_taint_only_on_disjoint_nodes_246(guarded):
    await guarded.add(zoned("first", "In", "a", "b"), zoned("apart", "NotIn", "a", "b", "c"))
    with pytest.raises(ApiError, match="conflicts with rule 'first'"):
        await guarded.add(zoned("second", "In", "b", "c"))
    await guarded.add(zoned("second", "In", "b", "c", taint=taint("shared", "PreferNoSchedule")))


async def test_a_dry_run_is_admitted_and_rechecked_when_it_would_enforce_435(guarded):
    await guarded.add(zoned("early", "In", "a", dryRun=True), zoned("first", "In", "a"))
    await guarded.add(zoned("late", "In", "a", dryRun=True))
    with pytest.raises(ApiError, match="conflicts with rule 'first'"):
        await guarded.edit("late", dryRun=False)


async def test_the_charts_own_rule_gets_in_and_can_gain_and_lose_its_finalizer(guarded):
    metadata = {"name": "all", "annotations": {"meta.helm.sh/release-name": "ours"}}
    await guarded.enforce(SELECTS_ALL | {"metadata": metadata})
    with pytest.raises(ApiError, match="nodeSelector must not be empty"):
        await guarded.client.patch(RULES, "all", {"spec": {"dryRun": True}})
    await guarded.remove("all")


async def test_creating_a_rule_that_evicts_brings_a_warning(guarded, plane):
    warnings = []
    async with connect(plane.kubeconfig, warnings.append) as client:
        for mode in ("continuous", "bootstrap-only"):
            rule = a_rule(mode, enforcementMode=mode, taint=taint(mode, "NoExecute"))
            await Cluster(client).add(rule, a_rule("harmless"))
    assert [warning.split()[0] for warning in warnings] == ["CAUTION:", "NOTE:"]


async def test_a_rule_is_refused_when_the_others_cannot_be_listed(plane):
    plane.run("kubectl", "create", "serviceaccount", "powerless", "-n", NAMESPACE)
    async with connect(plane.kubeconfig_of("powerless")) as client:
        response = await review(client, {"operation": "CREATE", "object": a_rule()})
    assert not response["allowed"]
    assert "cannot list the rules" in response["status"]["message"]
