"""Each kind of step, and the weighing of verdicts, on one real cluster."""

import itertools

import anyio
import pytest

from devenv.concurrency import background
from devenv.errors import BadInput, Failure
from devenv.events import ignore
from devenv.kube.redaction import Redactor
from devenv.scenario.judging import Judge
from devenv.scenario.recording import recording
from devenv.scenario.results import Result
from devenv.scenario.session import Session
from devenv.scenario.venue import temporary_venue
from devenv.spec import scenario as spec
from devenv.spec.blueprint import Overrides
from tests.scenarios.writing import IDLER, NODE, config_map, scenario

pytestmark = pytest.mark.anyio
HOSTILE = "a b'; touch injected; echo \"$(id)"


@pytest.fixture(scope="module")
async def session(shared_project):
    written = scenario("s", {"expect": NODE}, components=[IDLER], vars={"my-text": HOSTILE})
    [read] = spec.read(shared_project.write("s.yaml", written), Overrides())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEVENV_HOME", str(shared_project.home))
        async with temporary_venue(ignore) as venue:
            blueprint = read.blueprint(venue.workspace.name, venue.port)
            async with venue.running(blueprint, ignore) as (environment, _):
                yield Session(environment)


@pytest.fixture
def perform(session, shared_project):
    context = {"folder": shared_project.folder}
    return lambda **step: session.perform(spec.Step.model_validate(step, context=context))


async def test_apply_takes_fields_away_and_prunes_nothing(perform):
    await perform(apply=[config_map("kept", a="1"), config_map("edited", a="1", b="2")])
    await perform(apply=config_map("edited", a="1"))
    await perform(expect=config_map("edited") | {"data": {"$exactly": {"a": "1"}}}, within=1)
    await perform(expect=config_map("kept"), within=1)


async def test_a_failed_check_shows_the_nearest_object(perform):
    await perform(apply=config_map("near", colour="red", size="9"))
    with pytest.raises(Failure, match=r'default/near:\n  data.colour: wanted "blue", found "red"$'):
        await perform(expect=config_map("near", colour="blue", size="9"), within=0.1)
    with pytest.raises(Failure, match=r'metadata.name: wanted "naer", found "near"'):
        await perform(expect=config_map("naer", colour="red", size="9"), within=0.1)


async def test_counts_are_exact_and_an_empty_selection_never_passes(perform):
    assert len((await perform(expect=NODE, count=2)).objects) == 2
    with pytest.raises(Failure, match=r"exactly 1 matching Node, but after 0.1 s there are 2"):
        await perform(expect=NODE, count=1, within=0.1)
    nothing = NODE | {"metadata": {"labels": {"no": "such"}}}
    for action, extra in (("expect", {}), ("patch", {}), ("delete", {"mayFail": "no"})):
        with pytest.raises(Failure, match="labelled no=such"):
            await perform(**{action: nothing}, within=0.1, **extra)


async def test_a_misspelt_kind_or_field_is_an_error_even_with_count_zero(perform):
    for pattern, message in (
        (NODE | {"kind": "Nodes"}, "Did you mean Node"),
        (NODE | {"spec": {"tains": [{"key": "a"}]}}, "no field spec.tains; did you mean 'taints'"),
        (NODE | {"spec": {"taints": [{"efect": "a"}]}}, "no field spec.taints.efect"),
        (NODE | {"status": {"conditions": [{"status": False}]}}, "status of a Node is text"),
        (NODE | {"metadata": {"labels": {"tier": 1}}}, "tier of a Node is text"),
        (NODE | {"metadata": {"label": {"a": "b"}}}, "did you mean 'labels'"),
    ):
        with pytest.raises(BadInput, match=message):
            await perform(expect=pattern, count=0)
    await perform(expect=NODE | {"spec": {"unschedulable": True}}, count=0)


async def test_for_sees_a_flicker_between_two_events(perform):
    await perform(apply=config_map("lamp", state="on"))
    await perform(expect=config_map("lamp", state="on"), **{"for": "50ms"})

    async def flicker():
        while True:
            await perform(patch=config_map("lamp", state="off"))
            await perform(patch=config_map("lamp", state="on"))

    with pytest.raises(Failure, match="after holding for"):
        async with background(flicker):
            await perform(expect=config_map("lamp", state="on"), **{"for": "20s"})


async def test_observed_refuses_a_stale_status_and_shows_both_numbers(perform):
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "dials.example.io"},
        "spec": {
            "group": "example.io",
            "scope": "Cluster",
            "names": {"kind": "Dial", "plural": "dials"},
            "versions": [version | {"schema": schema}],
        },
    }
    dial = {"apiVersion": "example.io/v1", "kind": "Dial", "metadata": {"name": "d"}}
    await perform(apply=[dial | {"spec": {"n": 1}}, crd])
    await perform(patch=dial | {"status": {"observedGeneration": 1}}, subresource="status")
    await perform(expect=dial, observed=True, within=1)
    await perform(patch=dial | {"spec": {"n": 2}})
    with pytest.raises(Failure, match="observedGeneration: wanted 2, found 1"):
        await perform(expect=dial, observed=True, within=0.1)


async def test_a_status_patch_merges_conditions_as_kubectl_does(perform):
    conditions = [{"type": "example.io/Agent", "status": "True"}]
    await perform(patch=NODE | {"status": {"conditions": conditions}}, subresource="status")
    both = [*conditions, {"type": "Ready", "status": "True"}]
    await perform(expect=NODE | {"status": {"conditions": both}}, count=2, within=1)


async def test_fails_demands_its_refusal_and_may_fail_allows_only_its_own(perform):
    await perform(apply=config_map("frozen", a="1") | {"immutable": True})
    edit = config_map("frozen", a="2")
    assert "immutable" in (await perform(patch=edit, fails="is immutable")).refusal
    assert not (await perform(patch=config_map("frozen", a="1"), mayFail="is immutable")).refusal
    with pytest.raises(Failure, match="refused, but not with 'quota'"):
        await perform(patch=edit, mayFail="quota")
    with pytest.raises(Failure, match="it succeeded"):
        await perform(run="echo is immutable", fails="is immutable")


async def test_an_edit_that_a_missing_webhook_guards_fails_at_once_with_the_cures(perform):
    guarded = config_map("guarded")
    guarded["metadata"]["labels"] = labels = {"guarded": "yes"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "guard.example.io",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [rule | {"operations": ["UPDATE"]}],
        "objectSelector": {"matchLabels": labels},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    identity = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "guard"}}
    configuration = identity | {"kind": "ValidatingWebhookConfiguration", "webhooks": [webhook]}
    await perform(apply=[guarded, configuration])
    with pytest.raises(Failure, match=r"(?s)not found.*standsInFor"), anyio.fail_after(20):
        for turn in itertools.count():  # nothing shows when the server has loaded a webhook
            await perform(patch=config_map("guarded", turn=str(turn)), within=600)
    with pytest.raises(Failure, match="refused, but not with 'standsInFor'"):
        await perform(patch=config_map("guarded", turn="last"), fails="standsInFor")


POD = {"apiVersion": "v1", "kind": "Pod"}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (NODE | {"status": {"conditions": {"type": "Ready"}}}, "conditions of a Node is a list"),
        (NODE | {"status": {"nodeInfo": [{"osImage": "x"}]}}, "is a map"),
        (NODE | {"metadata": {"ownerReferences": [{"knd": "x"}]}}, "did you mean 'kind'"),
        (NODE | {"metadata": {"labels": {"a": "two words"}}}, "cannot read Node"),
        (NODE | {"metadata": {"labels": {"": "a"}}}, "cannot read Node"),
        (NODE | {"status": {"capacity": {"cpu": {"$gte": 1}}}}, "is text"),
        (POD | {"spec": {"enableServiceLinks": "true"}}, "true or false"),
        (POD | {"spec": {"priority": {"$not": {"$regex": "1"}}}}, "is a number"),
        (POD | {"kind": "Secret", "stringData": {"a": "b"}}, "never returns"),
    ],
)
async def test_a_pattern_that_can_never_match_does_not_pass_for_absence(perform, pattern, message):
    with pytest.raises(BadInput, match=message):
        await perform(expect=pattern, count=0)


async def test_a_port_may_be_a_number_or_a_name(perform):
    ports = [{"targetPort": 1}, {"targetPort": "web"}]
    await perform(expect=POD | {"kind": "Service", "spec": {"ports": ports}}, count=0)


async def test_what_cannot_be_judged_is_no_refusal(perform, shared_project):
    shared_project.write("check.sh", "true")
    for step in (
        {"run": "./check.sh", "fails": "denied"},
        {"apply": config_map("invalid") | {"kind": "ConfigMapp"}, "fails": "invalid"},
        {"patch": NODE | {"metadata": {"labels": {"pool": None}}, "spec": {"unschedulable": True}}},
    ):
        with pytest.raises(BadInput):
            await perform(**step)
    await perform(apply=config_map("a") | {"kind": "Absent"}, fails="no matches for kind")


async def test_a_delete_that_hangs_names_the_finalizer(perform):
    held = config_map("held")
    await perform(apply=held | {"metadata": {"name": "held", "finalizers": ["example.io/nobody"]}})
    with pytest.raises(Failure, match=r"ConfigMap default/held .* finalizers: example.io/nobody"):
        await perform(delete=held, within=0.1)


async def test_commands_get_variables_as_text_and_stop_at_the_first_failure(
    perform, shared_project
):
    assert (await perform(run='printf %s "${my_text}"')).stdout == HOSTILE
    assert not (shared_project.folder / "injected").exists()
    await perform(run="kubectl get nodes", stdout=r"-worker +Ready")
    for step in ({"run": "false\ntrue"}, {"run": "echo a", "stdout": "b"}):
        with pytest.raises(Failure):
            await perform(**step)
    with pytest.raises(BadInput, match="could not be run"):
        await perform(run="kubctl get pod x", fails="not found")
    with pytest.raises(Failure, match="still running"):
        await perform(run="sleep 60", within=0.1, mayFail="x")


async def test_processes_stop_start_and_restart(perform, session):
    [daemon] = session.daemons()
    await perform(stop="idler")
    assert not daemon.is_running()
    assert session.daemons() == []
    await perform(start="idler")
    await perform(restart="idler")
    assert daemon.is_running()
    assert len(set(daemon.output().splitlines())) == 3
    with pytest.raises(BadInput, match="did you mean 'idler'"):
        await perform(stop="idle")


SEEN = {"expect": NODE}
UNSEEN = {"expect": config_map("never"), "within": 0.2}
NOT_YET = {"expect": config_map("late"), "count": 0}
LATE = [
    {"run": "kubectl get configmap late || kubectl create configmap late", "within": 30},
    {"expect": config_map("late")},
]


@pytest.mark.parametrize(
    ("reproduced", "fixed", "verdict", "reason"),
    [
        ([SEEN], [{"expect": config_map("never"), "count": 1}], "reproduced", ""),
        ([SEEN, UNSEEN], [SEEN], "fixed", ""),
        ([SEEN], [SEEN], "failed", "both lists hold"),
        ([UNSEEN], [UNSEEN], "failed", "neither list holds"),
        (LATE, [NOT_YET], "reproduced", ""),  # a state that merely passed is no verdict
    ],
)
async def test_the_verdict_is_the_list_that_holds(
    session, project, reproduced, fixed, verdict, reason
):
    written = scenario(
        "s", reproduced=reproduced, fixed=fixed, variants={"v": {"verdict": "fixed"}}
    )
    [read] = spec.read(project.write("s.yaml", written), Overrides())
    result = Result(read)
    async with recording(session.environment.client, Redactor()) as recorder:
        judge = Judge(session, recorder, result, lambda title: None)
        assert await judge.verdict(read.script(read.preview.variables)) == verdict
    assert result.reason == reason
