"""What is removed next, what is held back, and what counts as the same reason: no cluster."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devenv.search.shrink import reasons
from devenv.search.shrink.choosing import RISK, Level, Part, Search, is_within, tries
from devenv.search.shrink.draft import Draft
from devenv.search.shrink.parts import parts_of
from devenv.search.shrink.reasons import Reason
from devenv.search.shrink.relevance import Relevance
from devenv.spec import scenario as spec
from devenv.spec.blueprint import Overrides
from tests.project import ROOT
from tests.scenario.writing import IDLER, config_map, scenario

LIBRARY = sorted(ROOT.glob("scenarios/*/scenario.yaml"))
LISTS = {
    "reproduced": [{"expect": config_map("db-copy", v="1")}],
    "fixed": [{"expect": config_map("db-copy", v="2")}],
}


def searched(parts, holds):
    """What is removed in the end, and after how many trials."""
    search, trials = Search(parts), 0
    while group := search.next_group():
        trials += 1
        assert trials < 50 * len(parts)
        if holds(search.without(group)):
            search.could_go(group)
        else:
            search.could_not_go(group)
    return search.removed, trials


def steps_with(chances):
    return [Part(Level.STEP, (("steps", n),), chance) for n, chance in enumerate(chances)]


def drafted(folder, written):
    return Draft(spec.parse(written, folder / "a.yaml", Overrides())[0], folder / "a.yaml")


def parts(draft, is_witnessed=True, first_late_step=0, simulates=False):
    reason = Reason(unmet=[("fixed", 0)], first_late_step=first_late_step)
    return parts_of(draft.value, Relevance(draft.value, [reason], is_witnessed), (), simulates)


def removable_steps(found):
    steps = [part for part in found if part.level == Level.STEP]
    return {part.places[0][1]: sorted(at[1] for at in part.takes) for part in steps}


@given(st.lists(st.tuples(st.floats(0.001, 0.9), st.booleans()), min_size=1, max_size=40))
def test_just_what_is_needed_stays_however_wrong_the_guesses(steps):
    needed = {("steps", n) for n, (_, is_needed) in enumerate(steps) if is_needed}
    removed, _ = searched(steps_with(chance for chance, _ in steps), needed.isdisjoint)
    assert removed == {("steps", n) for n in range(len(steps))} - needed


@given(st.integers(1, 12), st.randoms())
def test_what_is_left_has_passed_a_trial_even_if_the_bug_follows_no_rule(size, random):
    answers = {frozenset(): True}
    removed, _ = searched(
        steps_with([0.1] * size), lambda gone: answers.setdefault(gone, random.random() < 0.5)
    )
    assert answers[removed]


@given(st.sets(st.integers(0, 24), min_size=5, max_size=5))
def test_good_guesses_cost_one_trial_and_one_for_each_needed_step(needed):
    guessed = steps_with(0.6 if n in needed else 0.01 for n in range(25))
    assert searched(guessed, {("steps", n) for n in needed}.isdisjoint)[1] == 6


@given(st.sets(st.tuples(*[st.integers(0, 2)] * 3), max_size=5))
def test_a_field_is_opened_only_if_it_is_needed(needed):
    places = {
        (a, b, c)[:n] for a in range(3) for b in range(3) for c in range(3) for n in (1, 2, 3)
    }
    removed, _ = searched(
        [Part(Level.FIELD, (place,), 0.1) for place in sorted(places)],
        lambda gone: not any(is_within(place, gone) for place in needed),
    )
    assert {p for p in places if len(p) == 3 and not is_within(p, removed)} == needed


def test_a_step_is_tried_again_when_what_broke_without_it_has_gone():
    search = Search(found := steps_with([0.6, 0.6]))
    search.could_not_go(found[:1], broken=("steps", 1))
    search.could_go(found[1:])
    assert search.next_group() == found[:1]


@given(st.integers(2, 8), st.integers(0, 6))
def test_a_rarer_bug_is_given_enough_runs(hits, misses):
    assert (1 - hits / (hits + misses)) ** tries(hits, hits + misses) <= RISK
    assert tries(hits, hits + misses) <= tries(hits, hits + misses + 1)


@pytest.fixture(scope="module", params=LIBRARY, ids=lambda file: file.parent.name)
def library(request):
    draft = Draft(spec.read(request.param, Overrides())[0], Path("/elsewhere/small.yaml"))
    return spec.read(request.param, Overrides())[0].document.value, draft, parts(draft)


@settings(max_examples=10)
@given(st.randoms())
def test_no_removal_edits_the_verdict_lists_or_fills_in_a_variable(library, random):
    original, draft, found = library
    smaller = draft.without(Search(found).without(p for p in found if random.random() < 0.2))
    for key in ("reproduced", "fixed"):
        assert [step for step in smaller.get(key, []) if not {"apply", "install"} & set(step)] == [
            step for step in original.get(key, []) if not {"apply", "install"} & set(step)
        ]
    assert "preview" not in str(smaller)
    assert len(smaller["steps"]) <= len(original["steps"])


def test_a_draft_that_loses_nothing_is_as_it_was_written():
    for file in LIBRARY:
        original = spec.read(file, Overrides())[0]
        assert Draft(original, file).without(()) == original.document.value


def test_a_step_goes_with_those_that_use_it_and_never_from_under_a_verdict_list(tmp_path):
    log = {"apiVersion": "devenv/v1", "kind": "Log", "component": "idler"}
    steps = [
        {"install": IDLER},
        {"name": "first", "run": "echo 1", "capture": {"a-b": "stdout"}},
        {"run": "echo $a_b", "capture": {"c": "stdout"}},
        {"apply": config_map("x", v="${c}")},
        {"expect": log, "since": "first"},
        {"run": "echo 2", "capture": {"kept": "stdout"}},
    ]
    lists = LISTS | {"fixed": [{"expect": config_map("x", v="${kept}")}]}
    draft = drafted(tmp_path, scenario("a", *steps, **lists))
    assert removable_steps(parts(draft)) == {0: [4], 1: [2, 3, 4], 2: [3], 3: [], 4: []}


def test_with_no_sound_variant_what_may_be_the_cause_is_held_back(tmp_path):
    steps = [
        {"apply": config_map("source", w="a")},
        {"apply": config_map("db", w="b")},
        {"apply": config_map("other", w="c")},
        {"delete": config_map("source")},
        {"patch": config_map("db", w="d")},
    ]
    draft = drafted(tmp_path, scenario("a", *steps, **LISTS))
    assert removable_steps(parts(draft)) == {n: [] for n in range(5)}
    late = parts(draft, is_witnessed=False, first_late_step=2)
    assert removable_steps(late) == {0: [], 1: [], 2: [], 3: [0]}
    assert 1 not in removable_steps(parts(draft, is_witnessed=False))


@pytest.mark.parametrize(
    ("needed", "simulates", "left"),
    [
        ({3, 5}, False, {3, 5}),
        ({3, 5}, True, {3, 4, 5}),  # the pods run before the edit
        ({3}, True, {3}),
        ({5, 7}, True, {5, 6, 7}),  # the edit is seen before it is undone
        ({7}, True, {7}),
    ],
)
def test_a_wait_stays_for_as_long_as_it_keeps_two_steps_from_racing(needed, simulates, left):
    file = ROOT / "scenarios/taint-effect-orphan/scenario.yaml"
    draft = Draft(spec.read(file, Overrides())[0], file)
    found = parts(draft, simulates=simulates)
    removed, _ = searched(found, {("steps", n) for n in needed}.isdisjoint)
    assert set(draft.kept_steps(removed)) == left


def test_the_wait_for_pods_stays_after_a_patch_that_does_not_name_their_labels(tmp_path):
    labelled = {"metadata": {"labels": {"app": "web"}}}
    web = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    pods = {"apiVersion": "v1", "kind": "Pod", **labelled, "status": {"phase": "Running"}}
    steps = [
        {"apply": web | {"spec": {"template": labelled}}},
        {"patch": web | {"spec": {"replicas": 5}}},
        {"expect": pods},
        {"patch": config_map("web", w="new")},
    ]
    lists = {"reproduced": [{"expect": pods, "count": 0}], "fixed": [{"expect": pods}]}
    draft = drafted(tmp_path, scenario("a", *steps, **lists))
    needed = {("steps", n) for n in (0, 1, 3)}
    removed, _ = searched(parts(draft, simulates=True), needed.isdisjoint)
    assert draft.kept_steps(removed) == [0, 1, 2, 3]


def test_a_detour_does_not_take_another_step_s_wait_with_it(tmp_path):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}}
    steps = [
        {"apply": service},
        {"patch": config_map("db", w="new")},
        {"expect": config_map("db"), "observed": True},
        {"patch": config_map("db", w="old")},
        {"delete": service},
    ]
    draft = drafted(tmp_path, scenario("a", *steps, **LISTS))
    removed, _ = searched(parts(draft), {("steps", 1), ("steps", 3)}.isdisjoint)
    assert draft.kept_steps(removed) == [1, 2, 3]


def test_a_file_is_written_out_only_once_it_loses_something_and_a_secret_never(project):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    project.write("all/a.yaml", config_map("a", v="${HOME}"), config_map("b"))
    project.write("all/c.yaml", config_map("c"), secret | {"stringData": {"key": "hunter2"}})
    project.write("all/d.yaml", config_map("d"))
    draft = drafted(project.folder, scenario("a", {"apply": "all"}, **LISTS))
    at = ("steps", 0, "apply", 0)
    assert draft.without({(*at, 2)})["steps"] == [{"apply": ["all/a.yaml", "all/c.yaml"]}]
    assert draft.without({(*at, 0, 1), (*at, 2)})["steps"] == [
        {"apply": [config_map("a", v="$${HOME}"), "all/c.yaml"]}
    ]
    assert "hunter2" not in str(draft.value)


def test_a_complaint_is_the_same_whatever_the_wait_and_the_bystanders():
    def of(seconds, *lines):
        first = f"wanted at least one matching ConfigMap copy, but after {seconds} s there are 0"
        return reasons.complaint("\n".join([first, *lines]))

    stranger = ["nearest is ConfigMap default/a:", '  metadata.name: wanted "copy", found "a"']
    assert of(30, *stranger) == of(1.2, "there is no other object of that kind")
    wrong = [
        of(seconds, "nearest is ConfigMap default/copy:", f'  data.v: wanted "2", found {found}')
        for seconds, found in ((30, '"1"'), (2, '"1"'), (2, '"0"'))
    ]
    assert wrong[0] == wrong[1] != wrong[2] != of(30, *stranger)


FACTS = st.dictionaries(st.integers(0, 3), st.frozensets(st.sampled_from("abc"), min_size=1))


@given(FACTS, FACTS)
def test_both_runs_of_the_original_agree_with_what_is_learnt_from_them(first, second):
    learnt = reasons.shared(first, second)
    assert reasons.agree(learnt, first) and reasons.agree(learnt, second)
    assert (learnt.keys() == first.keys()) == reasons.agree(first, second)
