import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from devenv.errors import BadInput
from devenv.kube.matching import matches, mismatches, search

scalars = st.booleans() | st.integers(0, 2) | st.sampled_from(["a", "b"])
keys = st.sampled_from("xyz")
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8
)


@st.composite
def part_of(draw, value):
    """Some of a map's keys, and some of a list's items in any order."""
    if isinstance(value, dict):
        return {key: draw(part_of(item)) for key, item in value.items() if draw(st.booleans())}
    if isinstance(value, list) and value:
        kept = draw(st.permutations(value))[: draw(st.integers(1, len(value)))]
        return [draw(part_of(item)) for item in kept]
    return value


@given(values, st.data())
def test_any_part_of_a_value_matches_it(value, data):
    assert matches(data.draw(part_of(value)), value)


@given(values, values)
def test_not_is_the_opposite(pattern, value):
    assert matches({"$not": pattern}, value) != matches(pattern, value)


@given(values, values)
def test_exactly_is_equality_of_json(one, other):
    assert matches({"$exactly": one}, one)
    is_same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert matches({"$exactly": one}, other) == is_same


items = st.dictionaries(keys, st.integers(0, 1), min_size=1)


@given(st.lists(items, min_size=1, max_size=4), st.lists(items, max_size=5))
def test_lists_agree_with_trying_every_assignment(wanted, actual):
    possible = any(
        all(want.items() <= item.items() for want, item in zip(wanted, chosen, strict=True))
        for chosen in itertools.permutations(actual, len(wanted))
    )
    assert matches(wanted, actual) == possible


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ([{"type": "Ready"}], [{"type": "A"}, {"type": "Ready", "x": 1}, {"type": "B"}], True),
        (["a", "a"], ["a", "b"], False),
        ({"a": []}, {}, True),
        ({"a": None}, {"a": []}, True),
        ({"a": []}, {"a": [1]}, False),
        ({"a": None}, {"a": False}, False),
        ({"a": None}, {"a": 0}, False),
        ({"a": {}}, {}, False),
        ({"a": True}, {"a": 1}, False),
        ({"a": "1"}, {"a": 1}, False),
        ({"status": {"n": {"$gte": 1}}}, {}, False),
        ({"n": {"$gte": 1, "$lte": 3}}, {"n": 3}, True),
        ({"n": {"$gte": 1, "$lte": 3}}, {"n": 4}, False),
        ({"n": {"$gte": 0}}, {"n": "7"}, False),
        ({"s": {"$regex": "^a.c"}}, {"s": "abcd"}, True),
        ({"s": {"$regex": ".*"}}, {}, False),
        ({"$exactly": [1, 2]}, [2, 1], False),
        ({"$exactly": {"a": 1}}, {"a": 1, "b": 2}, False),
    ],
)
def test_examples(pattern, value, expected):
    assert matches(pattern, value) is expected


def test_a_mismatch_names_each_field():
    found = mismatches({"spec": {"a": 1, "b": 2, "c": 3}}, {"spec": {"a": 1, "b": 5}})
    assert list(map(str, found)) == ["spec.b: wanted 2, found 5", "spec.c: wanted 3, found nothing"]


def test_a_runaway_expression_is_refused_and_lets_other_threads_hear_ctrl_c(monkeypatch):
    monkeypatch.setattr("devenv.kube.matching.SEARCH_SECONDS", 0.5)
    turns = 0
    with ThreadPoolExecutor() as pool:
        running = pool.submit(matches, {"$regex": "^(a|aa)+$"}, "a" * 80 + "b")
        while not wait([running], 0.001).done:
            turns += 1
    assert turns > 3
    with pytest.raises(BadInput, match="took more than"):
        running.result()


@given(
    st.lists(st.sampled_from([*"ab.*+?|()^$", "[^a]", r"\b", r"\s", "{2}"]), max_size=6),
    st.text("ab \n", max_size=6),
    st.booleans(),
)
def test_an_expression_means_what_it_does_in_python(parts, text, by_line):
    try:
        found = re.search("".join(parts), text, re.MULTILINE * by_line)
    except re.error:
        reject()
    assert search("".join(parts), text, by_line=by_line) == (found and found.start())
