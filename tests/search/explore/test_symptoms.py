"""Whether two runs differ, and that the checks which say so tell them apart."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devenv.kube.matching import matches
from devenv.search.explore import symptoms
from devenv.search.explore.facts import facts_of, pattern_of
from devenv.search.explore.trials import Checkpoint, Reference
from tests.search.explore.runs import SPECS, learnt, run, then, thing, widget

MADE = ("user", widget(spec={"key": "example.io/held"}))


def found(seen, *samples, role="fault"):
    return symptoms.at(Checkpoint(role, Reference([], [*samples])), seen, learnt(*samples))


def effects(*arguments, **options):
    return [each.effect for each in found(*arguments, **options)]


def holds(check, history):
    objects = [change.after for change in history.alive.values()] + history.requests
    count = sum(matches(check["expect"], each) for each in objects)
    return matches(check.get("count", {"$gte": 1}), count)


def shuffled(value, chance):
    if isinstance(value, dict):
        return {k: shuffled(v, chance) for k, v in chance.sample([*value.items()], len(value))}
    if isinstance(value, list):  # within an item that has no key, order does count
        return chance.sample(value, len(value))
    return value


def making(spec, name="child"):
    return run(("create", thing(name, spec=spec)))


@given(SPECS)
def test_an_object_matches_the_pattern_of_each_of_its_facts(spec):
    obj = thing("a", spec=spec)
    assert all(matches(pattern_of(fact), obj) for fact in facts_of(obj))


@given(SPECS, st.integers())
def test_order_makes_no_difference(spec, seed):
    assert not found(making(shuffled(spec, random.Random(seed))), making(spec))


@given(st.lists(SPECS, min_size=1, max_size=4))
def test_no_clean_run_differs_from_the_clean_runs(specs):
    samples = [*map(making, specs)]
    assert not any(found(each, *samples) for each in samples)


@given(*[st.dictionaries(st.sampled_from("abc"), st.sampled_from("xyz"))] * 2)
def test_a_difference_is_found_and_its_checks_tell_the_runs_apart(one, other):
    seen, clean = making(one), making(other)
    assert bool(found(seen, clean)) == (one != other)
    for each in found(seen, clean):
        assert holds(each.seen, seen) and not holds(each.seen, clean)
        assert holds(each.sound, clean) and not holds(each.sound, seen)


def test_a_value_that_varies_is_not_compared_but_has_to_be_there():
    samples = [making({"token": token, "size": 1}) for token in "ab"]
    assert not found(making({"token": "c", "size": 1}), *samples)
    assert effects(making({"size": 1}), *samples) == ["leaves ConfigMap child without spec.token"]


def test_keys_that_vary_are_not_compared():
    samples = [making({"pods": {name: 1}, "size": 1}) for name in "ab"]
    assert not found(making({"pods": {"c": 1}, "size": 1}), *samples)
    assert found(making({"pods": {"c": 1}, "size": 2}), *samples)


@pytest.mark.parametrize("metadata", [{"generateName": "job-"}, {}])
def test_objects_with_drawn_names_are_counted(metadata):
    def jobs(*ends):
        return run(*(("create", thing(f"job-{end}", metadata=metadata)) for end in ends))

    samples = jobs("bcdfg"), jobs("hjklm")
    assert not found(jobs("npqrs"), *samples)
    [symptom] = found(twice := jobs("npqrs", "tvwxz"), *samples)
    assert symptom.effect == "leaves 2 of ConfigMap job-* instead of 1"
    assert holds(symptom.seen, twice) and holds(symptom.sound, samples[0])


def test_a_short_hash_in_a_name_is_drawn_only_if_clean_runs_differ_in_it():
    def owned(end):
        metadata = {"ownerReferences": [{"uid": "elsewhere"}]}
        return run(("create", thing(f"job-{end}", metadata=metadata)))

    assert not found(owned("83a01"), owned("27ff0"), owned("c41d9"))
    assert found(owned("83a01"), owned("27ff0"), owned("27ff0"))


def test_what_awaits_the_garbage_collector_is_gone():
    owner = widget()
    child = thing("c", metadata={"ownerReferences": [{"uid": owner["metadata"]["uid"]}]})
    ended = run(("user", owner), ("create", child), ("user deletes", owner))
    assert not found(ended, role="ended")


def test_only_what_speaks_of_a_deleted_resource_is_left_of_it():
    node = thing("worker", "Node")
    ended = run(
        ("user", node),
        MADE,
        ("create", thing("db-backup")),
        ("create", thing("shared-dbs")),
        ("patch", node | {"spec": {"taints": [{"key": "example.io/held"}], "other": 1}}),
        ("user deletes", MADE[1]),
    )
    assert effects(ended, role="ended") == [
        "leaves ConfigMap db-backup behind",
        "leaves Node worker with {key: example.io/held} in spec.taints",
    ]
    assert effects(run(MADE), role="ended") == ["leaves Widget db terminating for ever"]
    assert not found(run(MADE), role="gone")


def test_what_was_there_before_the_resource_is_not_left_of_it():
    space = thing("team", "Namespace")
    labelled = "update", thing("team", "Namespace", {"labels": {"example.io/depth": "0"}})
    life = ("user", widget()), ("user deletes", widget())
    assert not found(run(("user", space), labelled, *life), role="ended")
    assert found(run(("user", space), life[0], labelled, life[1]), role="ended")


def test_what_belongs_to_an_object_that_used_the_resource_is_not_left_of_it():
    job = thing("work", "Job", spec={"queue": "db"})
    owned = {"ownerReferences": [{"uid": job["metadata"]["uid"]}]}
    ended = run(
        MADE,
        ("user", job),
        ("create", thing("ticket", metadata=owned, data={"queue": "db"})),
        ("update", job | {"spec": {"queue": "db", "admittedBy": "db"}}),
        ("user deletes", MADE[1]),
    )
    assert not found(ended, role="gone")


def test_a_lagging_view_may_make_things_for_a_while_but_destroy_nothing():
    def clean():
        return run(MADE, ("create", thing("a")), ("create", thing("b")), ("delete", thing("b")))

    passing = ("create", thing("b")), ("delete", thing("b"))
    assert not found(then(clean(), *passing, fault="stale"), clean())
    assert effects(then(clean(), *passing, fault="crash"), clean()) == [
        "makes op delete and remake ConfigMap b"
    ]
    lost = then(clean(), ("delete", thing("a")), ("create", thing("a")), fault="stale")
    [symptom] = found(lost, clean())
    assert holds(symptom.seen, lost) and holds(symptom.sound, clean())


def test_what_is_wanted_must_not_be_made_twice_even_within_one_action():
    once = ("create", thing("a"))
    twice = then(None, once, ("delete", thing("a")), ("create", thing("a")), fault="hold")
    assert effects(twice, run(once)) == ["makes op delete and remake ConfigMap a"]


def test_a_password_must_not_be_drawn_again_and_is_never_written():
    def secret(mark):
        return thing("login", "Secret", data={"password": f"(hidden {mark})"})

    samples = [then(run(("create", secret(mark)))) for mark in "ab"]
    assert not found(then(run(("create", secret("c")))), *samples)
    [symptom] = found(then(run(("create", secret("c"))), ("update", secret("d"))), *samples)
    assert symptom.effect == "gives Secret login a new data.password"
    assert "hidden" not in json.dumps([symptom.seen, symptom.sound, symptom.captures])


def test_a_status_may_tell_of_an_edit_but_must_follow_it():
    def status(**fields):
        return "update", widget(status=fields)

    direct = run(MADE, status(size=2, edits=0))
    before = run(MADE, status(size=1, edits=0))
    assert not found(then(before, status(size=2, edits=1)), direct, role="edit")
    assert effects(then(before, status(size=1, edits=1)), direct, role="edit") == [
        "leaves Widget db with status.size 1 instead of 2"
    ]


def test_an_operator_may_keep_what_the_last_good_spec_made():
    refusal = ("update", widget(status={"error": "the size is invalid"}))
    before = run(MADE, ("create", thing("a")), ("create", thing("b")))
    assert not found(then(before, refusal), run(MADE, ("create", thing("a")), refusal), role="edit")
    assert found(then(before), run(MADE, ("create", thing("a"))), role="edit")


@pytest.mark.parametrize(("usual", "rate", "is_busy"), [(0, 2, 1), (2, 4, 0), (2, 8, 1), (0, 1, 0)])
def test_writes_are_endless_only_beside_the_clean_heartbeat(usual, rate, is_busy):
    def beating(rate):
        history = run(*[("update", thing("a"))] * (1 + 4 * rate))
        times = [each | {"time": -n / (rate or 1)} for n, each in enumerate(history.requests)]
        return replace(history, requests=times[::-1])

    assert [each.trouble for each in found(beating(rate), beating(usual))] == ["busy"] * is_busy
