"""A pod's life under rules, on a clock of the test's own."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from devenv.providers.embedded.kubelet import images, status
from devenv.providers.embedded.kubelet.lifecycle import Life
from devenv.providers.embedded.kubelet.script import EXIT_CODE, script_of
from devenv.spec.simulation import Rule

START = 1_000_000
JOB = {"ownerReferences": [{"kind": "Job"}]}
INIT = [{"name": "init", "image": "a"}, {"name": "side", "image": "a", "restartPolicy": "Always"}]


def pod(policy="Always", metadata=None, **spec):
    return {
        "metadata": {"name": "p", "namespace": "n", "uid": "u", **(metadata or {})},
        "spec": {"containers": [{"name": "c", "image": "a"}], "restartPolicy": policy, **spec},
    }


def dumped(*rules):
    return [Rule.model_validate(rule).model_dump() for rule in rules]


def story(subject, *rules, life=None, now=START, steps=6):
    """At each moment when the pod changes: the seconds passed, and its main container's state."""
    life, told = life or Life(subject, now), []
    while now < math.inf and len(told) < steps:
        life.advance(subject, dumped(*rules), {}, now)
        (container,) = status.status_of(life, "host", "pod")["containerStatuses"]
        ((kind, state),) = container["state"].items()
        told.append((now - START, life.phase, state.get("exitCode", state.get("reason", kind))))
        now = life.next_change
    return told


def test_a_slow_start_and_a_late_failure():
    assert story(pod("Never"), {"startsAfter": "2s", "runsFor": "10s", "exitCode": 1}) == [
        (0, "Pending", "ContainerCreating"),
        (2, "Running", "running"),
        (12, "Failed", 1),
    ]


def test_the_back_off_doubles_up_to_a_minute():
    told = story(pod(), {"exitCode": 1}, steps=9)
    assert [seconds for seconds, _, _ in told] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    assert {step[1:] for step in told} == {("Running", "CrashLoopBackOff")}


@pytest.mark.parametrize(
    ("subject", "rule", "end"),
    [
        (pod("Never", JOB), {"logs": "x"}, (0, "Succeeded", 0)),
        (pod("Never", JOB), {"runsFor": "forever"}, (0, "Running", "running")),
        (pod("OnFailure", JOB, initContainers=INIT), {"runsFor": 3}, (3, "Succeeded", 0)),
        (pod("OnFailure", {"annotations": {EXIT_CODE: "7"}}), {}, (0, "Failed", 7)),
        (pod("Always", {"annotations": {EXIT_CODE: "7"}}), {}, (0, "Running", "running")),
        (pod("Never", activeDeadlineSeconds=5), {}, (5, "Failed", 143)),
        (pod(initContainers=INIT), {"container": "init", "runsFor": 4}, (4, "Running", "running")),
    ],
)
def test_where_a_pod_comes_to_rest(subject, rule, end):
    assert story(subject, rule)[-1] == end


@pytest.mark.parametrize(("lingers", "end"), [(5, (5, "Succeeded", 0)), (50, (30, "Failed", 137))])
def test_a_deleted_pod_has_its_grace_period(lingers, end):
    life = Life(pod(), START)
    story(pod(), life=life)
    deleted = pod(metadata={"deletionTimestamp": "now", "deletionGracePeriodSeconds": 30})
    assert story(deleted, {"stopsAfter": lingers}, life=life) == [(0, "Running", "running"), end]


def test_the_last_rule_decides_the_life_and_answers_add_up():
    first = {"ready": False, "logs": "hello", "exec": [{"command": "a|b", "code": 1}]}
    rules = dumped(first, {"exec": {"command": "b", "code": 2}})
    script = script_of(pod(), pod()["spec"]["containers"][0], rules)
    assert (script.ready, script.logs) == (True, "hello")
    assert [script.answer(command)["code"] for command in ("run a", "run b")] == [1, 2]


RULES = st.fixed_dictionaries(
    {},
    optional={
        "container": st.sampled_from(["c", "init", "side"]),
        "startsAfter": st.integers(0, 3),
        "ready": st.booleans(),
        "runsFor": st.integers(0, 3),
        "exitCode": st.integers(0, 1),
    },
)


@given(
    st.sampled_from(["Always", "OnFailure", "Never"]),
    st.lists(RULES, max_size=3),
    st.integers(1, 6),
)
def test_a_kubelet_that_restarts_reads_back_the_containers_it_reported(policy, rules, steps):
    def containers(life):
        told = status.status_of(life, "host", "pod")
        listed = told["initContainerStatuses"] + told["containerStatuses"]
        keys = ("ready", "restartCount", "lastState")
        return told["phase"], [[*each["state"], *map(each.get, keys)] for each in listed]

    subject = pod(policy, initContainers=INIT)
    life = Life(subject, START)
    story(subject, *rules, life=life, steps=steps)
    stored = subject | {"status": status.status_of(life, "host", "pod")}
    assert containers(status.resumed(stored, START + 100)) == containers(life)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"pods": {"labels": {"a": "b"}}}, "cannot select by labels"),
        ({"pods": {"metadata": {"lables": {}}}}, "did you mean 'labels'"),
        ({"pods": {"status": {"phase": "Running"}}}, "cannot select by status"),
        ({"pods": {"kind": "Deployment"}}, "selects pods"),
        ({"runsFor": "forever", "exitCode": 1}, "has no exitCode"),
        ({"runsFor": "always"}, "not a duration"),
        ({"exec": [{"command": "("}]}, "not a regular expression"),
    ],
)
def test_a_rule_that_could_do_nothing_is_refused(rule, message):
    with pytest.raises(ValidationError, match=message):
        Rule.model_validate(rule)


@pytest.mark.parametrize(
    ("reference", "full"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("team/app:V1_2", "docker.io/team/app:V1_2"),
        ("localhost/a__b", "localhost/a__b:latest"),
        ("[::1]:5000/a/b-c:1", "[::1]:5000/a/b-c:1"),
        (f"Reg.io/a@sha256:{'0' * 64}", f"Reg.io/a@sha256:{'0' * 64}"),
        ("ko://example.io/cmd", "ko://example.io/cmd"),
    ],
)
def test_image_references_in_full(reference, full):
    assert images.normalized(reference) == full


@pytest.mark.parametrize("reference", ["app:", "/app", "a//b", "a:1:2", "${IMAGE}", "a:1+b", "A"])
def test_invalid_image_references(reference):
    with pytest.raises(ValueError, match="invalid reference format"):
        images.normalized(reference)


@given(st.text("aA1./:_-@", max_size=12))
def test_a_reference_in_full_stays_as_it_is(reference):
    try:
        full = images.normalized(reference)
    except ValueError:
        return
    assert images.normalized(full) == full
