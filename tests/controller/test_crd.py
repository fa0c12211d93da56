"""What the API server makes of the CRD, with no controller and no webhook involved."""

import pytest
from node_readiness.model.rule import RULES

from devenv.kube.errors import ApiError
from tests.controller.harness import CHART, CRD, a_rule, requires, taint

pytestmark = pytest.mark.anyio

FULL = {
    "conditions": [requires("Agent", default="False"), requires("Disk")],
    "conditionPolicy": "anyOf",
    "taint": taint("agent", value="pending"),
}
EXISTS = [{"key": "gpu", "operator": "Exists"}]


def keyed(key):
    return {"taint": {"key": key, "effect": "NoSchedule"}}


def test_the_chart_ships_the_one_source():
    assert {file.name: file.read_text() for file in (CHART / "crds").iterdir()} == {
        CRD.name: CRD.read_text()
    }


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (keyed("example.io/agent"), "must start with 'readiness.k8s.io/'"),
        (keyed("agent"), "exactly one '/' separator"),
        (keyed("readiness.k8s.io/a/b"), "exactly one '/' separator"),
        (keyed("readiness.k8s.io/"), "1-63 characters"),
        (keyed("readiness.k8s.io/" + "a" * 64), "1-63 characters"),
        (keyed("readiness.k8s.io/a b"), "must consist of alphanumeric characters"),
        (keyed("readiness.k8s.io/-a"), "must start and end with an alphanumeric character"),
        (keyed("readiness.k8s.io/a."), "must start and end with an alphanumeric character"),
        ({"conditions": []}, "at least 1 items"),
        ({"conditions": [requires("A"), requires("A", "False")]}, "uplicate"),
        # Upstream #418, with the default written and implied.
        (FULL | {"conditions": [requires("A"), requires("B", default="True")]}, "must differ"),
        (FULL | {"conditions": [requires("A", "Unknown")]}, "must differ"),
    ],
)
async def test_a_bad_rule_is_refused(cluster, spec, message):
    with pytest.raises(ApiError, match=message):
        await cluster.add(a_rule(**spec))


@pytest.mark.parametrize(
    "spec",
    [
        keyed("readiness.k8s.io/a"),
        keyed("readiness.k8s.io/A-b_c." + "9" * 57),
        {"nodeSelector": {}, "conditions": [requires("Agent", default="True")]},
    ],
)
async def test_a_good_rule_is_stored_without_defaults(cluster, spec):
    assert (await cluster.add(a_rule(**spec)))["spec"] == a_rule(**spec)["spec"]


@pytest.mark.parametrize(
    ("spec", "edit", "field"),
    [
        ({}, {"conditions": [requires("Agent", "False")]}, "conditions"),
        ({}, {"conditions": [requires("Agent"), requires("Disk")]}, "conditions"),
        ({}, {"conditions": [requires("Agent", default="False")]}, "conditions"),
        (FULL, {"conditions": [requires("Agent"), requires("Disk")]}, "conditions"),
        ({}, {"conditionPolicy": "anyOf"}, "conditionPolicy"),
        (FULL, {"conditionPolicy": "allOf"}, "conditionPolicy"),
        (FULL, {"conditionPolicy": None}, "conditionPolicy"),
        ({}, {"enforcementMode": "bootstrap-only"}, "enforcementMode"),
        ({}, {"nodeSelector": {"matchLabels": {"pool": "other"}}}, "nodeSelector"),
        ({}, {"nodeSelector": {"matchLabels": None}}, "nodeSelector"),
        ({}, {"nodeSelector": {"matchExpressions": EXISTS}}, "nodeSelector"),
        ({}, {"taint": {"key": "readiness.k8s.io/other"}}, "taint key"),
        ({}, {"taint": {"effect": "NoExecute"}}, "taint effect"),  # upstream #164
        (FULL, {"taint": {"value": "ready"}}, "taint value"),
        (FULL, {"taint": {"value": None}}, "taint value"),
    ],
)
async def test_a_frozen_field_cannot_be_set_changed_or_cleared(cluster, spec, edit, field):
    await cluster.add(a_rule(**spec))
    with pytest.raises(ApiError, match=f"{field} is immutable"):
        await cluster.client.patch(RULES, "agent", {"spec": edit})


async def test_removing_a_parent_is_no_way_around(cluster):
    await cluster.add(a_rule())
    parents = ["conditions", "enforcementMode", "nodeSelector", "taint"]
    for spec in [None, *({parent: None} for parent in parents), {"taint": {"effect": None}}]:
        with pytest.raises(ApiError, match="Required value"):
            await cluster.client.patch(RULES, "agent", {"spec": spec})


async def test_the_mutable_fields_can_change(cluster):
    await cluster.add(a_rule())
    edits = [
        *({"conditionPolicy": policy} for policy in ("allOf", None)),
        *({"dryRun": dry_run} for dry_run in (True, False, None)),
        *({"taint": {"timeAdded": time}} for time in ("2030-01-01T00:00:00Z", None)),
        {"taint": {"value": "pending"}},
    ]
    for edit in edits:
        rule = await cluster.client.patch(RULES, "agent", {"spec": edit})
    assert rule["metadata"]["generation"] == 1 + len(edits)


async def test_kubectl_shows_columns_and_selects_by_field(cluster, plane):
    await cluster.add(a_rule("a"), a_rule("b", enforcementMode="bootstrap-only", dryRun=True))
    fields = (
        "spec.dryRun=true,spec.enforcementMode=bootstrap-only,spec.taint.key=readiness.k8s.io/b"
    )
    table = plane.run("kubectl", "get", "nrr", f"--field-selector={fields}").stdout
    assert [line.split()[:-1] for line in table.splitlines()] == [
        ["NAME", "MODE", "TAINT", "EFFECT", "DRYRUN"],
        ["b", "bootstrap-only", "readiness.k8s.io/b", "NoSchedule", "true"],
    ]
