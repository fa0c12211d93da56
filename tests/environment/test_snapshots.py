import base64
import json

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


def test_a_diff_shows_fields_and_never_a_secret(site):
    config, gone = site.object("ConfigMap", "c", data={"a": "1"}), site.object("ConfigMap", "gone")
    copy = {"annotations": {"example.io/copy": "password=first-secret"}}
    secret = site.object("Secret", "s", metadata=copy, stringData={"password": "first-secret"})
    site.install(config, gone, secret)
    site.project.run("snapshot", "before")

    secret["stringData"] = {"password": "second-secret"}
    site.install(config | {"data": {"a": "2"}}, secret, site.object("ServiceAccount", "new"))
    site.create(site.object("Lease", "noise", "coordination.k8s.io/v1"))
    site.project.run("snapshot", "after")
    live, text = site.project.json("diff", "before"), site.project.run("diff", "before", "after")

    def ours(change):
        found = (each for each in live[change] if each["namespace"] == site.name)
        by_kubernetes = ("default", "kube-root-ca.crt")
        return {each["name"]: each["fields"] for each in found if each["name"] not in by_kubernetes}

    assert (ours("added"), ours("removed")) == ({"new": []}, {"gone": []})
    assert ours("changed")["c"] == [{"path": "data.a", "before": "1", "after": "2"}]
    assert [field["path"] for field in ours("changed")["s"]] == ["data.password"]
    assert '~ data.a: "1" -> "2"' in text.stdout
    files = (*site.workspace.folder.glob("snapshots/*"), *site.workspace.folder.glob("state*"))
    seen = "".join(
        [text.stdout, json.dumps(live), str(site.events), *(f.read_text() for f in files)]
    )
    for value in ("first-secret", "second-secret"):
        assert value not in seen and base64.b64encode(value.encode()).decode() not in seen


def test_a_snapshot_that_does_not_exist_or_cannot(site):
    assert "cannot name a snapshot" in site.project.run("snapshot", "../up", code=2).stderr
    assert "there is no snapshot" in site.project.json("diff", "absent", code=2)["error"]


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
