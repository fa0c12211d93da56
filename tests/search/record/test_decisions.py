"""Which requests become which steps, and which checks become verdicts. No cluster is needed."""

import base64
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devenv.kube.matching import matches
from devenv.kube.objects import dig
from devenv.kube.redaction import Redactor
from devenv.kube.resources import SECRETS, Resource
from devenv.kube.schemas import Schema
from devenv.kube.watch import Change
from devenv.scenario import refusal
from devenv.scenario.recording import Moment
from devenv.search import patterns
from devenv.search.record import composing, contrast, patches, wording
from devenv.search.record.placeholders import Command, Variables
from devenv.search.record.tap import Write
from devenv.spec import scenario
from devenv.spec.blueprint import Overrides

WIDGETS = Resource("example.io/v1", "Widget", "widgets", True)
KEYS = st.sampled_from(["a", "b", "c/d", "e~"])
SCALARS = st.sampled_from(["x", "${y}", "", 0, 7, True])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6
)
MAPS = st.dictionaries(KEYS, VALUES)


def merged(value, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    value = value if isinstance(value, dict) else {}
    inner = value | {key: merged(value.get(key), part) for key, part in patch.items()}
    return {key: part for key, part in inner.items() if part is not None}


def widget(name, revision=1, **fields):
    metadata = {"name": name, "namespace": "default", "resourceVersion": str(revision)}
    metadata |= {"uid": f"{revision:08}-0000-0000-0000-000000000000"}
    return {"apiVersion": "example.io/v1", "kind": "Widget", "metadata": metadata, **fields}


def steps_of(writes, moments=(), redactor=None):
    take = composing.Take("run-1", {}, writes, [*moments], [], redactor or Redactor(), (), (0, 0))
    return composing.steps(take)


def read(steps):
    """As a run reads them."""
    header = {"apiVersion": "devenv/v1", "kind": "Scenario", "name": "a", "environment": {}}
    document = header | {"steps": composing.with_a_check(steps)}
    return scenario.parse(document, Path("a.yaml"), Overrides())[0].preview_script.steps


@given(st.lists(st.tuples(st.sampled_from("pq"), st.none() | MAPS, st.booleans()), max_size=6))
def test_the_steps_end_where_the_requests_did_and_each_refusal_is_one(wishes):
    stored, writes = {}, []
    for revision, (name, spec, is_refused) in enumerate(wishes, 1):
        before = stored.get(name)
        verb = "create" if not before else "delete" if spec is None else "update"
        sent = None if verb == "delete" else widget(name, revision, spec=spec or {})
        write = Write(verb, WIDGETS, name, "default", "", sent, before, sent, revision=revision)
        if is_refused:
            write = replace(write, after=None, code=422, refusal=f"rule {'z' * revision} says no")
        else:
            stored[name] = sent
        writes.append(write)

    replayed, refusals = {}, 0
    for step in read(steps_of(writes)) if writes else ():
        if getattr(step, "fails", None):
            refusals += 1
        elif step.action == "apply":
            replayed[step.sources[0]["metadata"]["name"]] = step.sources[0]["spec"]
        elif step.action == "patch":
            name = step.patch["metadata"]["name"]
            replayed[name] = merged(replayed[name], step.patch["spec"])
        elif step.action == "delete":
            del replayed[step.selection["metadata"]["name"]]
    assert replayed == {name: obj["spec"] for name, obj in stored.items() if obj}
    assert refusals == sum(is_refused for *_, is_refused in wishes)


@given(MAPS, MAPS)
def test_a_check_of_a_reaction_holds_after_it(earlier, later):
    created, reacted = widget("p", 2, status=earlier), widget("p", 3, status=later)
    write = Write("create", WIDGETS, "p", "default", sent=widget("p"), after=created, revision=1)
    moment = Moment(0, write.ref, created, reacted, Change(created, reacted), 3, WIDGETS)
    for check in read(steps_of([write], [moment]))[1:]:
        assert matches(check.pattern, reacted)


@given(MAPS, MAPS, st.integers(1, 6))
def test_patterns_only_ever_say_what_is_so(before, after, most):
    pattern = patterns.changed(before, after)
    assert matches(pattern, after)
    assert matches(patterns.shortened(pattern, most), after)
    assert matches(patterns.borne_out(pattern, before), before)


@given(MAPS, MAPS)
def test_a_difference_is_a_patch_that_touches_nothing_else(before, after):
    patch, _ = patches.difference(before, after, Schema({}, {}))
    assert merged(before, patch) == after
    assert all(before.get(key) != after.get(key) for key in patch)


@given(MAPS, KEYS, KEYS, VALUES)
def test_json_patches(spec, one, other, value):
    here, there = (f"/spec/{key.replace('~', '~0').replace('/', '~1')}" for key in (one, other))
    add, move = {"op": "add", "path": here, "value": value}, {"op": "move", "from": here}
    done = patches.json_patched({"spec": spec}, [add, move | {"path": there}])
    assert done == {"spec": {k: v for k, v in spec.items() if k != one} | {other: value}}
    is_refused = patches.json_patched({"spec": spec}, [{"op": "remove", "path": here}]) is None
    assert is_refused == (one not in spec)


@given(st.lists(st.text("jkq+%é", min_size=5, max_size=9), min_size=1, max_size=3), st.booleans())
def test_no_secret_value_is_written_and_equal_ones_stay_equal(values, is_refused):
    data = {f"n{n}": base64.b64encode(value.encode()).decode() for n, value in enumerate(values)}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": data}
    first = Write("create", SECRETS, "s", sent=secret)
    first = replace(first, code=409, refusal=f"no {values[0]} here") if is_refused else first
    copy = Write("create", WIDGETS, "p", sent=widget("p", spec={"url": f"u:{values[0]}@h", **data}))
    steps = steps_of([first, copy], redactor=Redactor([secret]))
    text = json.dumps(steps, ensure_ascii=False)
    assert not any(value in text for value in (*values, *data.values()))
    assert steps[1]["apply"]["spec"]["url"] == "u:placeholder-1@h"
    if not is_refused:
        assert len({*steps[0]["apply"]["stringData"].values()}) == len({*values})


@settings(max_examples=25)
@given(st.lists(st.sampled_from([*"$`\\\"' \n;*", "${a}", "run-1", "END"])).map("".join))
def test_text_stays_text_in_a_command(text):
    command = Command(
        ["sh", "-c", 'printf "%s\\0" "$1"; cat', "-", text], {"a": text}, is_json=True
    )
    line = Variables("run-1", (), (0, 0)).written({"run": command})["run"]
    done = subprocess.check_output(["/bin/sh", "-ec", line], env={"cluster": "next"}, text=True)
    word, stdin = done.split("\0")
    assert word == json.loads(stdin)["a"] == text.replace("run-1", "next")


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ('Rule.x.io "a" is invalid: spec.e: Invalid value: "string": it is set', "it is set"),
        ('Pod "a" is invalid: [spec.a: Required value, spec.b: Required value]', "Required value"),
        ('admission webhook "a.io" denied the request: too large (7 > 5)', "too large"),
        ('pods "a" is forbidden: exceeded quota: q, requested: pods=1', "exceeded quota: q"),
        (
            'admission webhook "a.io" denied the request: held since 2030-01-01T00:00:00Z',
            "held since",
        ),
    ],
)
def test_the_reason_of_a_refusal(message, reason):
    assert wording.reason(message) == reason
    assert refusal.is_reason(reason, message)


def test_a_conflict_that_the_client_retried_is_no_step():
    old, new = widget("p", spec={"a": 1}), widget("p", 2, spec={"a": 2})
    won = Write("update", WIDGETS, "p", sent=new, before=old, after=new)
    lost = replace(won, after=None, code=409, refusal="the object has been modified; try again")
    assert [step.get("fails") for step in steps_of([lost, won]) if "patch" in step] == [None]
    assert steps_of([lost])[-1]["fails"] == "the object has been modified"


def recording(names, refused=(), seen=()):
    steps = []
    for name in names:
        step = {"name": f"Create {name}", "apply": patterns.reference(widget(name))}
        steps.append(step | ({"fails": "no"} if name in refused else {}))
        steps += [{"expect": patterns.reference(widget(f"of-{name}"))}] * (name in seen)
    return steps


NAMES = st.lists(st.sampled_from("pqrs"), min_size=1, unique=True)


@given(NAMES, NAMES)
def test_both_recordings_keep_their_order_when_joined(one, other):
    stages = contrast.aligned(recording(one), recording(other))
    for names in (one, other):
        joined = iter(dig(stage.actions[-1], "apply", "metadata", "name") for stage in stages)
        assert all(name in joined for name in names)


@given(NAMES, *[st.sets(st.sampled_from("pqrs"))] * 3)
def test_each_verdict_list_holds_on_its_own_side_alone(names, refused, by_broken, by_sound):
    sides = recording(names, (), by_broken), recording(names, refused, by_sound)
    stages = contrast.aligned(*sides)
    lists = contrast.judged(stages, *(contrast.recalled(stages, side) for side in contrast.SIDES))
    worlds = [
        {f"of-{name}" for name in seen if name in names} | ({*names} - gone)
        for seen, gone in ((by_broken, set()), (by_sound, refused))
    ]
    assert (lists is None) == (worlds[0] == worlds[1])

    def holds(checks, world):
        return all(
            (step["expect"]["metadata"]["name"] in world) == (step.get("count") != 0)
            for step in checks
        )

    for world, verdict in zip(worlds, ("reproduced", "fixed"), strict=True) if lists else ():
        assert [each for each in ("reproduced", "fixed") if holds(lists[each], world)] == [verdict]
        assert holds([step for step in lists["steps"] if "expect" in step], world)
        assert not any("fails" in step for step in lists["steps"])
