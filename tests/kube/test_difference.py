from hypothesis import given
from hypothesis import strategies as st

from devenv.kube import crd_changes, snapshot
from devenv.kube.difference import field_changes
from tests.environment import samples

KEYS = st.sampled_from(["name", "type", "a", "b.c"])
VALUES = st.recursive(
    st.integers(2, 4) | st.sampled_from(["x", "y"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


def test_heartbeats_and_bookkeeping_are_not_changes():
    def node(moment):
        metadata = {"name": "n", "resourceVersion": moment, "managedFields": [{"time": moment}]}
        status = {"conditions": [{"type": "Ready", "lastHeartbeatTime": moment}]}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}

    assert snapshot.quiet(node("1"), b"key") == snapshot.quiet(node("2"), b"key")


def test_what_matters_in_a_changed_crd():
    def crd(versions, rule, **properties):
        spec = {"properties": properties, "x-kubernetes-validations": [{"rule": rule}]}
        return samples.crd("example.io", "Widget", versions, spec)

    parts = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}}
    before = crd(("v1", "v1beta1"), "self.a > 0", a={"maximum": 5}, old={"type": "string"})
    after = crd(("v1", "v2"), "self.a > 1", a={"maximum": 9}, parts=parts)

    assert crd_changes.describe(before, before) == []
    assert crd_changes.describe(before, after) == [
        "+ version v2",
        "- version v1beta1",
        "+ rule on .spec: self.a > 1 (in v1)",
        "+ field .spec.parts (in v1)",
        "- rule on .spec: self.a > 0 (in v1)",
        "- field .spec.old (in v1)",
        "~ maximum: 5 -> 9 of .spec.a (in v1)",
    ]


def test_items_of_a_list_are_told_apart_by_name():
    before = {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]}
    after = {"env": [{"name": "B", "value": "2"}, {"name": "A", "value": "1"}]}
    assert list(map(str, field_changes(before, after))) == ['~ env[name=B].value: "1" -> "2"']


@given(VALUES, VALUES)
def test_a_diff_is_empty_only_for_equals_and_reverses(before, after):
    forward = [(path, repr(old), repr(new)) for path, old, new in field_changes(before, after)]
    backward = [(path, repr(old), repr(new)) for path, new, old in field_changes(after, before)]
    assert bool(forward) == (before != after)
    assert sorted(forward) == sorted(backward)
