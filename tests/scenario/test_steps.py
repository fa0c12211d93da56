"""Each kind of step, and the weighing of verdicts, on one real cluster."""

import base64
import itertools
import json
from functools import partial

import anyio
import pytest

from devenv.concurrency import background
from devenv.errors import BadInput, Failure
from devenv.events import ignore
from devenv.host import limits
from devenv.kube.redaction import Redactor
from devenv.scenario import judging
from devenv.scenario.expecting import Unmet
from devenv.scenario.health import ComponentDied
from devenv.scenario.results import Result
from devenv.scenario.session import opened
from devenv.scenario.temporary import pool
from devenv.spec import scenario as spec
from devenv.spec.blueprint import Overrides
from devenv.spec.documents import parse_own
from devenv.spec.problems import Problems
from devenv.spec.steps import parse_step
from tests.scenario.writing import IDLER, NODE, config_map, scenario

pytestmark = pytest.mark.anyio
HOSTILE = "a b'; touch injected; echo \"$(id)"


@pytest.fixture(scope="module")
async def environment(shared_project):
    written = scenario("s", {"expect": NODE}, components=[IDLER], vars={"my-text": HOSTILE})
    [read] = spec.read(shared_project.write("s.yaml", written), Overrides())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEVENV_HOME", str(shared_project.home))
        async with (
            pool(ignore, reuses=False) as clusters,
            clusters.lend(read.preview, ignore) as cluster,
        ):
            blueprint = read.blueprint(cluster.workspace.name, cluster.port)
            async with cluster.running(blueprint, ignore) as (environment, _):
                yield environment


@pytest.fixture(scope="module")
async def session(environment):
    async with opened(environment, Redactor()) as session:
        yield session


@pytest.fixture
def perform(session, shared_project):
    def perform(**keys):
        document = parse_own(json.dumps(keys).encode(), "step")
        problems = Problems(document, shared_project.folder)
        step = parse_step(document.value, session.environment.plan.variables, problems)
        return session.perform(step, grace=0)

    return perform


def deployment(name, replicas, **pod):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "c", "image": "x"}], **pod},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return named("Deployment", name, "apps/v1") | {"spec": spec}


def named(kind, name, api_version="v1", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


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
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": free, "status": free}}}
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


REQUEST = {"apiVersion": "devenv/v1", "kind": "Request"}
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
        (POD | {"status": {"phase": "pending"}}, "did you mean 'Pending'"),
        (POD | {"metadata": {"namespace": "defualt"}}, "did you mean 'default'"),
        (NODE | {"metadata": {"namespace": "default"}}, "in no namespace"),
        (NODE | {"status": {"conditions": [{"status": "false"}]}}, "did you mean 'False'"),
        (NODE | {"status": {"conditions": [{"type": "ready"}]}}, "did you mean 'Ready'"),
        (REQUEST | {"resource": "secret"}, "mean 'secrets'"),
        (REQUEST | {"namespace": "defualt"}, "no namespace 'defualt'.*mean 'default'"),
        (REQUEST | {"name": "default/db"}, "slash"),
        (REQUEST | {"resource": "secrets", "name": "My_DB"}, "can be called 'My_DB'"),
        (POD | {"metadata": {"name": "Web"}}, "can be called 'Web'"),
        (POD | {"kind": "Secret", "data": {"password": "in plain"}}, "under stringData"),
    ],
)
async def test_a_pattern_that_can_never_match_does_not_pass_for_absence(perform, pattern, message):
    with pytest.raises(BadInput, match=message):
        await perform(expect=pattern, count=0)


async def test_a_name_and_a_namespace_that_could_be_may_be_absent(perform):
    await perform(expect=REQUEST | {"resource": "roles", "name": "system:Reader"}, count=0)
    await perform(expect=REQUEST | {"namespace": "default", "name": "db"}, count=0)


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


async def test_a_delete_that_hangs_names_what_holds_it(perform):
    held = named("ConfigMap", "held", namespace="doomed", finalizers=["example.io/nobody"])
    await perform(apply=[named("Namespace", "doomed"), held])
    for doomed in (named("ConfigMap", "held"), named("Namespace", "doomed")):
        with pytest.raises(Unmet, match=r"ConfigMap doomed/held.* finalizers: example.io/nobody"):
            await perform(delete=doomed, within=0.1, mayFail="held")


async def test_an_omitted_zero_matches_but_an_absent_parent_label_or_pointer_does_not(perform):
    await perform(apply=deployment("idle", 0))
    idle = named("Deployment", "idle", "apps/v1")
    await perform(expect=idle | {"status": {"readyReplicas": 0}}, observed=True)
    await perform(expect=idle | {"spec": {"paused": False}, "status": {"replicas": {"$lte": 1}}})
    await perform(expect=idle | {"status": {"readyReplicas": {"$not": 3}}})
    for untrue in (
        {"status": {"readyReplicas": {"$not": 0}}},
        {"spec": {"template": {"spec": {"automountServiceAccountToken": False}}}},
        {"spec": {"template": {"spec": {"nodeName": {"$not": "worker"}}}}},
        {"spec": {"template": {"metadata": {"labels": {"absent": ""}}}}},
        {"spec": {"template": {"spec": {"os": {"name": ""}}}}},
    ):
        with pytest.raises(Unmet):
            await perform(expect=idle | untrue, within=0.05)
    with pytest.raises(Unmet):
        await perform(expect=idle | {"status": {"readyReplicas": 0}}, count=0, within=0.05)


async def test_quantities_match_by_value(perform):
    quota = named("ResourceQuota", "q", namespace="kube-public")
    written = quota | {"spec": {"hard": {"cpu": "0.5", "memory": "1024Mi"}}}
    await perform(apply=written)
    await perform(patch=written)  # which changes nothing, and has not been dropped
    await perform(expect=written, within=0.05)
    with pytest.raises(Unmet):
        await perform(expect=written, count=0, within=0.05)


async def test_observed_does_not_make_a_count_of_zero_true(perform):
    with pytest.raises(Unmet):
        await perform(expect=NODE, count=0, observed=True, within=0.05)
    with pytest.raises(Unmet, match="has not observed"):
        await perform(
            expect=NODE | {"spec": {"unschedulable": True}}, count=0, observed=True, within=0.05
        )


async def test_a_name_that_several_hold_means_the_one_in_default(perform):
    other = named("ConfigMap", "twin", namespace="kube-public") | {"data": {"a": "right"}}
    await perform(apply=[config_map("twin", a="wrong"), other])
    with pytest.raises(Unmet, match="default/twin"):
        await perform(expect=config_map("twin", a="right"), within=0.05)
    await perform(expect=config_map("twin"), count=2, within=0.05)


async def test_every_part_of_a_write_reaches_the_server_or_the_step_fails(perform, shared_project):
    service = named("Service", "balanced")
    spec = {"type": "LoadBalancer", "ports": [{"name": "p", "port": 80}]}
    first, second, third = ({"loadBalancer": {"ingress": [{"hostname": h}]}} for h in "abc")
    await perform(apply=service | {"spec": spec, "status": first})
    await perform(expect=service | {"status": first}, within=0.05)
    for status, name, options in ((second, "b", {}), (third, "c", {"subresource": "status"})):
        both = service | {"status": status, "spec": {"selector": {"app": name}}}
        await perform(patch=both, **options)
        await perform(expect=both, within=0.05)
    with pytest.raises(Failure, match=r"dropped metadata\.generation"):
        await perform(patch=named("Service", "balanced", generation=7))
    gated = {"containers": [{"name": "c", "image": "x"}], "hostnameOverride": "h"}  # in alpha
    await perform(apply=named("Pod", "gated") | {"spec": gated}, fails="dropped spec.hostname")
    for metadata, count in (({"uid": "old"}, 0), ({}, 1)):
        written = named("Service", "balanced", **metadata) | {"spec": spec, "status": first}
        await perform(apply=str(shared_project.write("service.yaml", written)))
        await perform(expect=service | {"status": first}, count=count, within=0.05)


async def test_fails_is_not_met_by_a_name_an_echo_or_a_time_out(perform):
    await perform(apply=config_map("immutable-test", a="b"))
    stuck = {
        "name": "app",
        "timeout": 1,
        "manifests": [deployment("app", 1, nodeSelector={"a": "b"})],
    }
    for step in (
        {"apply": config_map("immutable-test") | {"dtaa": {"a": "c"}}, "fails": "immutable"},
        {"apply": named("Namespace", "Immutable"), "fails": "Immutable"},
        {"patch": config_map("immutable-test") | {"frozen": False}, "fails": "frozen:false"},
        {"run": "kubectl get configmap is-immutable", "fails": "immutable"},
        {"run": "echo denied; kill -9 $$", "fails": "denied"},
        {"install": stuck, "fails": "unschedulable"},
    ):
        with pytest.raises(Unmet):
            await perform(**step)


async def test_a_secret_is_matched_and_captured_by_its_text(perform):
    secret = named("Secret", "login")
    await perform(apply=secret | {"data": {"user": base64.b64encode(b"admin").decode()}})
    capture = {"first": "metadata.uid", "user": "stringData.user"}
    await perform(expect=secret | {"stringData": {"user": "admin"}}, capture=capture)
    await perform(run='echo "$user" | wc -c', capture={"length": "stdout"})
    await perform(
        expect=named("Secret", "login", uid="${first}"), count={"$lte": "${length}", "$gte": 1}
    )
    with pytest.raises(Unmet, match=r"stringData\.user differs$"):
        await perform(expect=secret | {"stringData": {"user": "root"}}, within=0.05)
    with pytest.raises(BadInput, match="did you mean 'uid'"):
        await perform(expect=secret, capture={"second": "metadata.uuid"}, within=0.05)


async def test_a_capture_that_no_environment_can_hold_spares_other_commands(perform):
    await perform(run=r"printf 'a\0b'", capture={"binary": "stdout"})
    await perform(run="true")
    with pytest.raises(BadInput, match="zero byte"):
        await perform(run='echo "$binary"')


async def test_a_long_output_is_searched_whole_and_quoted_in_part(perform):
    command = "seq 1 900000; exit $code"
    outcome = await perform(run=f"code=0; {command}", stdout=r"^614000\n614001$")
    assert outcome.stdout.count("\n") == 900000
    await perform(run=f"code=1; {command}", fails="700000")
    with pytest.raises(Unmet, match=r"(?s)\n1\n2\n.*bytes in all.*\n900000$") as caught:
        await perform(run=f"code=0; {command}", stdout="^$")
    assert len(str(caught.value)) < 10_000


LOG = {"apiVersion": "devenv/v1", "kind": "Log", "component": "idler"}
EXIT = LOG | {"kind": "Exit"}


async def test_lines_and_exits_are_counted_since_a_step(perform, session):
    started = LOG | {"line": {"$regex": "^pid"}}
    await perform(restart="idler", name="first")
    await perform(restart="idler", name="second")
    await perform(expect=started, since="first", count=2, within=1)
    [line] = (await perform(expect=started, since="second", count=1, within=1)).objects
    with pytest.raises(Unmet, match="at most 1 matching Log"):
        await perform(expect=started, since="first", count={"$lte": 1}, within=600)
    with pytest.raises(Unmet, match="no other Exit"):  # what devenv ends has not exited
        await perform(expect=EXIT | {"code": 1}, within=0.05)
    await perform(run=f"kill -9 {line['line'].split()[1]}")
    with pytest.raises(ComponentDied), anyio.fail_after(20):
        await session.health.fail_on_trouble()
    await perform(expect=EXIT | {"code": 137, "signal": 9})
    await session.health.check()
    await perform(start="idler")


async def test_an_exit_on_the_way_up_is_a_refusal_unless_it_is_looked_for(perform):
    def dying(*command):
        return {"name": "dying", "process": {"command": command, "ready": {"log": "never"}}}

    await perform(install=dying("sh", "-c", "exit 4"), fails="code 4")
    await perform(expect=EXIT | {"component": "dying", "code": 4}, count=1, within=1)
    await perform(start="dying")
    with pytest.raises(Failure, match="no such executable"):
        await perform(install=dying("./absent"))
    await perform(expect=EXIT | {"component": "dying"}, count=2, within=1)


async def test_simulated_pods_fail_as_they_are_scripted(perform):
    pod = named("Pod", "doomed")
    await perform(simulate={"pods": {"metadata": pod["metadata"]}, "runsFor": 0.1, "exitCode": 3})
    containers = [{"name": "c", "image": "x"}]
    await perform(apply=pod | {"spec": {"restartPolicy": "Never", "containers": containers}})
    await perform(expect=pod | {"status": {"phase": "Failed"}})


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
    daemon = session.environment.workspace.process("idler")
    before = len(daemon.output().splitlines())
    await perform(stop="idler")
    assert not daemon.is_running()
    await session.health.check()
    await perform(start="idler")
    await perform(restart="idler")
    assert daemon.is_running()
    assert len(set(daemon.output().splitlines())) == before + 2
    with pytest.raises(BadInput, match="did you mean 'idler'"):
        await perform(stop="idle")


def later(command, cue="it looks"):
    """A step after which something else acts: by default, once the wrong list has held."""
    wait = f"until grep -q '^{cue}' progress; do sleep 0.05; done"
    return {"run": f"({wait}; kubectl {command}) >/dev/null 2>&1 &"}


def there(name, **options):
    return {"expect": config_map(name), **options}


SEEN = {"expect": NODE, "for": 0.01}
UNSEEN = there("never", within=0.2)
NEVER = there("never")


@pytest.fixture
def judge(environment, project):
    async def judge(*steps, **lists):
        written = scenario("s", *steps, components=[IDLER], **lists)
        [read] = spec.read(project.write("s.yaml", written), Overrides())
        async with opened(environment, Redactor()) as session:
            with (
                (project.folder / "progress").open("w", buffering=1) as progress,
                anyio.fail_after(judging.WITHIN_SECONDS - 1),
            ):
                tell = partial(print, file=progress)
                verdict = await judging.Judge(session, result := Result(read), tell).verdict()
        return f"{verdict}: {result.reason}".removesuffix(": ")

    return judge


@pytest.mark.parametrize(
    ("steps", "reproduced", "fixed", "verdict"),
    [
        ([], [SEEN], [there("never", count=1)], "reproduced"),
        ([], [SEEN, UNSEEN], [SEEN], "fixed"),
        ([], [SEEN], [SEEN], "failed: both lists hold"),
        ([], [UNSEEN], [UNSEEN], "failed: neither list holds"),
        ([later("create cm a")], [there("a")], [there("a", count=0)], "reproduced"),
        ([later("create cm b")], [there("b", count=0)], [there("b")], "fixed"),
        (
            [{"apply": config_map("c")}, later("delete cm c")],
            [there("c", count=0)],
            [there("c")],
            "reproduced",
        ),
        (
            [later("create cm d")],
            [{"run": "kubectl get cm d"}],
            [{"run": "kubectl get cm d", "fails": "not found"}],
            "reproduced",
        ),
        # What was seen to happen is proof, and does not wait for the other list.
        ([later("create cm e", "seeking")], [NEVER], [there("e")], "fixed"),
        (
            [later("create cm g", "cue"), there("g") | {"name": "cue"}],
            [{"expect": NODE}],
            [NEVER],
            "reproduced",
        ),
    ],
)
async def test_the_verdict_is_the_list_that_holds_once_the_other_has_had_its_time(
    judge, steps, reproduced, fixed, verdict
):
    assert await judge(*steps, reproduced=reproduced, fixed=fixed) == verdict


async def test_an_absence_that_ends_a_scenario_has_to_last(judge):
    steps = [later("create cm f", "cue"), there("f", count=0, within=4) | {"name": "cue"}]
    assert (await judge(*steps)).startswith("failed")


async def test_kinds_that_no_file_is_left_to_watch_are_still_recorded(environment, monkeypatch):
    monkeypatch.setattr(limits, "can_open", lambda more: False)
    async with opened(environment, Redactor()) as session:
        await environment.client.create(named("Namespace", "listed"))
        assert await session.recorder.has_seen("Namespace", "listed")


async def test_a_slip_in_a_check_that_is_never_reached_is_an_error(judge):
    slip = {"expect": {"apiVersion": "example.io/v1", "kind": "Wdget"}}
    with pytest.raises(BadInput, match="Wdget"):
        await judge(reproduced=[UNSEEN, slip], fixed=[SEEN])
