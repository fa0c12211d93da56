"""Which trials there are, in which order, and which of their alarms are one finding."""

from collections import Counter
from dataclasses import replace

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devenv.kube.objects import Ref
from devenv.search.explore import edits, faults, symptoms, trials
from devenv.search.explore.findings import Alarm, acceptance, accepting
from devenv.search.explore.history import History
from devenv.search.explore.states import Noise
from devenv.search.explore.symptoms import Symptom
from devenv.search.explore.trials import Checkpoint, Trial
from devenv.spec.scenario import Accepted
from tests.search.explore.runs import SPECS, course, run, thing, widget

KINDS = st.sampled_from(["crash", "stale", "edit"])
TRIALS = st.lists(
    st.builds(Trial, KINDS, st.text(max_size=4), st.just([]), st.integers(0, 3), st.just("")),
    unique_by=lambda trial: trial.title,
)
SYMPTOMS = st.builds(
    Symptom,
    st.sampled_from(["missing", "differs"]),
    *(st.just(""), st.just({}), st.just({})),
    st.sampled_from(["db-0", "db-1", "web-0", "${cluster}-worker"]),
    st.sampled_from(["Node", "Secret"]),
    st.sampled_from(["", "status.size", 'data["a.b"]', "spec.ports[name=web].port"]),
)
ALARMS = st.builds(
    Alarm,
    st.builds(Trial, KINDS, st.just(""), st.just([]), st.just(0), st.just("")),
    *(st.just(Checkpoint("fault")), st.just([]), st.just(History())),
    st.lists(SYMPTOMS, min_size=1, max_size=3),
)
WIDGETS = faults.Watch("op", "example.io", "widgets", "watch")
SCHEMA = {
    "type": "object",
    "required": ["mode"],
    "properties": {
        "mode": {"type": "string", "enum": ["fast", "safe", "off"]},
        "replicas": {"type": "integer", "minimum": 0, "maximum": 5000},
        "port": {"type": "integer", "minimum": 1, "maximum": 65535},
        "endpoint": {"type": "string"},
        "peer": {"type": "string"},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "tls": {"type": "object", "properties": {"on": {"type": "boolean"}}},
        "zones": {"type": "array", "items": {"type": "string"}},
    },
}


def fault_trials(*phases, watches=()):
    return faults.trials(course(*phases), Noise(), set(watches), skipped := Counter()), skipped


def armed(trial):
    return next(step["fault"] for step in trial.steps if isinstance(step, dict) and "fault" in step)


def making(*moves):
    return ({"apply": widget()}, ("user", widget()), *moves)


@given(TRIALS, st.integers(1, 5))
def test_shards_share_out_every_trial_once(planned, total):
    shares = [trials.share(planned, index + 1, total) for index in range(total)]
    assert sorted(t.title for share in shares for t in share) == sorted(t.title for t in planned)


@given(TRIALS, st.integers(), st.randoms())
def test_the_order_is_by_rank_within_a_kind_and_rests_on_the_seed_alone(planned, seed, chance):
    ordered = [*trials.ordered(planned, seed)]
    assert [*trials.ordered(chance.sample(planned, len(planned)), seed)] == ordered
    assert len(ordered) == len(planned)
    for kind in {trial.kind for trial in planned}:
        ranks = [trial.rank for trial in ordered if trial.kind == kind]
        assert ranks == sorted(ranks)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=3))
def test_each_write_gets_a_crash_that_is_aimed_at_it(names):
    writes = [("update", thing(name, data={"n": n})) for n, name in enumerate(names)]
    planned, _ = fault_trials(making(*writes))
    aims = [armed(trial) for trial in planned if trial.kind == "crash"]
    wanted = [(name, names[: n + 1].count(name)) for n, name in enumerate(names)]
    assert [(each["when"]["name"], each.get("nth", 1)) for each in aims] == wanted


def test_a_deletion_amid_a_change_comes_first_and_like_writes_are_skipped():
    members = [("create", thing(f"member-{n}")) for n in range(10)]
    planned, skipped = fault_trials(making(*members[:5], ("delete", thing("old")), *members[5:]))
    crashes = [trial for trial in trials.ordered(planned, 0) if trial.kind == "crash"]
    assert (armed(crashes[0])["when"]["name"], len(crashes)) == ("old", 4)
    assert +skipped == {"writes that are like earlier ones": 7}


def test_no_step_waits_for_an_operator_whose_events_are_held():
    ending = ({"delete": widget()}, ("user deletes", widget()))
    planned, _ = fault_trials(making(), ending, watches=[WIDGETS])
    skips = [trial for trial in planned if trial.kind == "skip"]
    assert len(skips) == 3
    for trial in skips[1:]:
        assert [s["wait"] for s in trial.steps if isinstance(s, dict) and "delete" in s] == [False]


def test_lasting_errors_end_with_a_restart_so_that_no_back_off_is_taken_for_a_bug():
    writes = [("create", thing(name)) for name in "ab"]
    planned, _ = fault_trials(making(*writes), ({"delete": widget()}, ("user deletes", widget())))
    [outage] = [trial for trial in planned if "times" in armed(trial)]
    healing = outage.steps.index({"heal": "op"})
    assert outage.steps[healing - 1 : healing + 2 : 2] == [{"stop": "op"}, {"start": "op"}]


def test_a_process_that_the_scenario_has_stopped_is_not_restarted():
    planned, _ = fault_trials(({"stop": "op"},), making(), watches=[WIDGETS])
    assert not planned


@given(SPECS, SPECS)
def test_a_merge_patch_turns_one_spec_into_the_other(old, new):
    def merged(target, patch):
        if not isinstance(patch, dict):
            return patch
        target = target if isinstance(target, dict) else {}
        both = target | {key: merged(target.get(key), patch[key]) for key in patch}
        return {key: value for key, value in both.items() if value is not None}

    assert merged(old, edits.merge_patch(old, new)) == new


def test_edits_cover_the_schema_and_stay_within_it():
    spec = {"mode": "fast", "replicas": 2, "port": 80, "peer": "10.0.0.1:53", "labels": {"a": "b"}}
    made = course(({"apply": widget()}, ("user", widget(spec=spec))))
    [subject] = edits.subjects(made)
    found = edits.candidates(made, subject, {"properties": {"spec": SCHEMA}})
    specs = [edit.value["spec"] for edit in found]

    def values(key):
        return [each.get(key) for each in specs if each.get(key) != spec.get(key)]

    for each in specs:
        jsonschema.validate(each, SCHEMA)
    assert [edit.new for edit in found[:2]] == values("mode") == ["safe", "off"]
    assert set(values("replicas")) == {None, 0, 1, 3}
    assert {1, 65535} <= set(values("port"))
    assert (values("peer"), values("endpoint")) == ([None], [])
    assert {"on": False} in values("tls") and {} in values("labels") and values("zones")


@pytest.mark.parametrize(("source", "is_secret"), [("all.yaml", True), (widget(), False)])
def test_a_file_s_secrets_are_not_written_out_for_a_finding(source, is_secret):
    login = thing("login", "Secret")
    made = course(({"apply": source}, ("user", login), ("user", widget(spec={"n": 1}))))
    applied = made.phases[0].history.applied
    applied[0] = applied[0]._replace(is_secret=True)
    [subject] = edits.subjects(made)
    edit = edits.Edit(edits.CHANGE, "spec.n", 2, {"spec": {"n": 2}}, 0)
    assert edits.trial(made, subject, edit).first.is_secret == is_secret


@pytest.mark.parametrize(
    ("verb", "bases"), [("user", [(1, False)]), ("update", [(0, False), (1, True)])]
)
def test_two_paths_are_compared_before_the_operator_has_done_work_for_others(verb, bases):
    job = thing("work", "Job")
    made = course(making(), ({"apply": job}, ("user", job), (verb, job)))
    assert [(each.base, each.is_used) for each in edits.subjects(made)] == bases


@given(ALARMS, ALARMS)
def test_sharing_a_cause_is_mutual(one, other):
    assert one.has_cause_of(one)
    assert one.has_cause_of(other) == other.has_cause_of(one)


def test_replicas_and_resources_share_a_cause_but_a_stale_status_joins_nothing():
    history = run(("user", widget("db")), ("user", widget("web")))
    assert Ref.of(widget("web")) in history.resources

    def alarm(missing):
        status = Symptom("differs", "", {}, {}, "db", "Widget", "status.phase")
        found = [Symptom("missing", "", {}, {}, missing, "Secret"), status]
        return Alarm(Trial("crash", "", [], 0, ""), Checkpoint("fault"), [], history, found)

    assert alarm("db-0").has_cause_of(alarm("web-1"))
    assert not alarm("db-0").has_cause_of(alarm("db-login"))


def failing(stem, *fields, history=None):
    found = [Symptom("differs", "", {}, {}, "db", "Widget", field) for field in fields]
    history = history or run(("update", thing("config")))
    return Alarm(Trial("skip", "", [], 0, stem), Checkpoint("fault"), [], history, found)


def test_a_status_that_is_left_behind_is_one_cause_whichever_field_shows_it_first():
    unready = failing("a", "status.phase", "status.observedGeneration")
    assert unready.has_cause_of(failing("b", "status.members", "status.observedGeneration"))
    assert not unready.has_cause_of(failing("b", "spec.size", "status.observedGeneration"))


def test_a_field_that_should_be_absent_or_have_another_value_is_one_cause():
    kept = failing("a", "data.settings")
    [symptom] = kept.symptoms
    other = replace(kept, symptoms=[replace(symptom, effect="leaves it a instead of b")])
    assert kept.has_cause_of(other)


def test_sleeping_through_a_fault_is_one_cause_whatever_is_left_undone():
    slept = run(("user", widget()))
    small, lone = (failing("a", field, history=slept) for field in ("spec.size", "spec.replicas"))
    assert small.has_cause_of(lone)
    assert not small.has_cause_of(failing("a", "spec.replicas"))
    assert not small.has_cause_of(failing("b", "spec.replicas", history=slept))


def panicking(line, *, exits=True):
    deaths = [{"kind": "Log", "line": line}, *[{"kind": "Exit", "code": 2}] * exits]
    history = History(deaths=[each | {"component": "op"} for each in deaths])
    checkpoint = Checkpoint("fault", cause="It")
    found = symptoms.at(checkpoint, history, Noise())
    return Alarm(Trial("refuse", "", [], 0, ""), checkpoint, [], history, found)


def test_panics_are_told_apart_by_their_words():
    first, second = (panicking(f"panic: index {n} out of range") for n in (1, 2))
    assert first.has_cause_of(second)
    assert not first.has_cause_of(panicking("panic: assignment to entry in nil map"))


@pytest.mark.parametrize(
    ("line", "exits"),
    [
        ("panic: nil map", True),
        ('E0101 "Observed a panic" panic="nil map" stacktrace=<', False),
        ('ERROR Observed a panic {"name": "db", "panic": "nil map", "stacktrace": "…"}', False),
    ],
)
def test_a_panic_is_quoted_and_its_file_looks_for_the_exit_if_there_is_one(line, exits):
    alarm = panicking(line, exits=exits)
    [symptom] = alarm.symptoms
    assert alarm.summary == "It makes op panic with “nil map”"
    assert symptom.seen["expect"]["kind"] == ("Exit" if exits else "Log")


@given(st.lists(ALARMS, min_size=1, max_size=3), SYMPTOMS)
def test_the_suggested_entries_accept_those_symptoms_and_no_other_object_s(alarms, other):
    entries = [Accepted(reason="by design", **entry) for entry in acceptance(alarms)]
    seen = [(alarm.trial, symptom) for alarm in alarms for symptom in alarm.symptoms]
    assert all(accepting(entries, *each) for each in seen)
    if (other.kind, other.name) not in {(symptom.kind, symptom.name) for _, symptom in seen}:
        assert not accepting(entries, alarms[0].trial, other)
