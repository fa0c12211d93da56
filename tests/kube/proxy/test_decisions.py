import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from devenv.kube.proxy import faults, journal, wire
from devenv.kube.proxy.faults import Armed
from devenv.kube.proxy.requests import classify, subject
from devenv.kube.resources import Resource
from devenv.spec.faults import Fault

WORDS = st.from_regex(r"[a-z]{1,4}", fullmatch=True)
VERBS = st.sampled_from(["create", "update", "delete"])


@given(WORDS, WORDS, WORDS | st.just(""), st.sampled_from(["", "status"]), st.booleans())
def test_a_path_is_read_as_the_client_builds_it(plural, name, namespace, subresource, is_core):
    resource = Resource("v1" if is_core else "a.io/v1", "Kind", plural, True)
    request = classify("operator", "PUT", resource.path(name, namespace, subresource), {})
    found = [request[key] for key in ("group", "resource", "name", "namespace", "subresource")]
    assert found == [resource.group, plural, name, namespace, subresource]


@pytest.mark.parametrize(
    ("method", "path", "query", "expected"),
    [
        ("GET", "/api/v1/pods", {"watch": "0"}, "list pods"),
        ("GET", "/api/v1/pods", {"watch": "", "fieldSelector": "metadata.name=a"}, "watch pods a"),
        ("GET", "/apis/apps/v1/watch/namespaces/n/deployments", {}, "watch deployments.apps in n"),
        ("DELETE", "/api/v1/namespaces/n/pods", {}, "deletecollection pods in n"),
        ("PUT", "/api/v1/namespaces/n/finalize", {}, "update namespaces/finalize n"),
        ("POST", "/api/v1/namespaces/n/pods/p/proxy/a/b", {}, "create pods/proxy n/p"),
        ("GET", "/apis/apps/v1", {}, "get /apis/apps/v1"),
    ],
)
def test_verbs_are_those_of_rbac(method, path, query, expected):
    assert subject(classify("operator", method, path, query)) == expected


@given(st.lists(VERBS), st.integers(1, 4), st.integers(1, 4))
def test_a_fault_fires_on_the_matches_that_nth_and_times_name(verbs, nth, times):
    armed = [Armed("refuse", {"verb": "update"}, nth=nth, times=times)]
    struck = [
        i for i, verb in enumerate(verbs) if faults.strike(armed, ("refuse",), {"verb": verb})
    ]
    assert struck == [i for i, verb in enumerate(verbs) if verb == "update"][nth - 1 :][:times]


@given(st.lists(st.tuples(VERBS, st.integers(1, 3), st.integers(1, 3))), st.lists(VERBS))
def test_a_request_meets_one_fault_at_most_and_none_is_used_up_unseen(specs, verbs):
    armed = [Armed("crash", {"verb": verb}, nth=nth, times=times) for verb, nth, times in specs]
    struck = [faults.strike(armed, ("crash",), {"verb": verb, "code": 200}) for verb in verbs]
    assert all(fault.fired == struck.count(fault) <= fault.times for fault in armed)


@pytest.mark.parametrize(
    ("query", "allows"),
    [
        ({}, False),
        ({"resourceVersion": "0", "limit": "500"}, True),
        ({"resourceVersion": "0", "continue": "token"}, False),
        ({"resourceVersion": "7"}, True),
        ({"resourceVersion": "8"}, False),
        ({"resourceVersion": "5", "limit": "500"}, False),
        ({"resourceVersion": "5", "limit": "500", "resourceVersionMatch": "NotOlderThan"}, True),
        ({"resourceVersion": "5", "resourceVersionMatch": "Exact"}, False),
    ],
)
def test_old_data_is_served_only_where_the_api_allows_it(query, allows):
    assert faults.allows_old_data(classify("a", "GET", "/api/v1/pods", query), query, 7) == allows


@given(
    st.sampled_from([wire.LINES, wire.PREFIXED]),
    st.lists(st.text(max_size=300)),
    st.integers(1, 500),
)
def test_frames_come_out_whole_however_the_stream_is_cut(framing, messages, size):
    frames = [framing.error(wire.status(410, message)) for message in messages]
    stream, buffer, taken = b"".join(frames), bytearray(), []
    for at in range(0, len(stream), size):
        buffer += stream[at : at + size]
        taken += framing.take(buffer)
    assert (taken, buffer) == (frames, b"")


@given(st.binary() | st.binary().map(wire.MAGIC.__add__) | st.just(b'{"metadata": [1]}'))
def test_any_body_can_be_read(body):
    assert all(isinstance(each, bytes) for each in wire.secret_values(body))
    assert all(isinstance(each, str) for each in (*wire.identity(body), wire.message(body)))


def test_the_journal_is_bounded_and_a_reader_keeps_up_across_its_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PART_BYTES", 100)
    reader, writer, read = journal.Reader(tmp_path), journal.Writer(tmp_path), []
    for number in range(500):
        writer.write({"n": number})
        read += reader.read() if number % 7 == 2 else []
    assert read == [{"n": number} for number in range(500)]
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 400
    assert journal.Reader(tmp_path).read() == []
    kept = journal.Reader(tmp_path, from_start=True).read()
    assert len(kept) > 20 and kept == read[-len(kept) :]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"when": {"resorce": "pods"}}, "resource"),
        ({"when": {"verb": "post"}}, "as in RBAC"),
        ({"when": {"resource": "Pod"}}, "lower-case plural"),
        ({"when": {"resource": "pods/status"}}, "keys of their own"),
        ({"when": {"code": 200}}, "cannot have code"),
        ({"when": {"name": 3}}, "is text"),
        ({"when": {"verb": ["get", "list"]}}, "is text"),
        ({"when": {"kind": "ConfigMap"}}, "give `resource`"),
        ({"when": {"verb": "get"}, "code": 409}, "no API server answers a get"),
        ({"do": "crash", "status": {"message": "no"}}, "goes with refuse"),
        ({"code": 200}, "refuses with one of"),
        ({"do": "crash", "code": 500}, "goes with refuse"),
        ({"do": "hold", "times": 2}, "takes no times"),
        ({"do": "skip", "when": {"verb": "update"}}, "acts on reads"),
        ({"do": "stale"}, "needs asOf"),
        ({"asOf": "A step"}, "no other fault"),
    ],
)
def test_a_fault_that_could_not_act_as_written_is_refused(fields, problem):
    with pytest.raises(ValidationError, match=problem):
        Fault.model_validate({"component": "operator", "do": "refuse", "when": {}} | fields)


@pytest.mark.parametrize(
    ("path", "is_held"),
    [
        ("pods", True),
        ("namespaces/web/pods", True),
        ("namespaces/db/pods", False),
        ("nodes", False),
    ],
)
def test_a_lasting_fault_reaches_each_watch_that_covers_its_object(path, is_held):
    fault = Armed("hold", {"resource": "pods", "namespace": "web", "name": "api"})
    assert fault.concerns(classify("op", "GET", f"/api/v1/{path}", {"watch": "1"})) == is_held
