from hypothesis import given
from hypothesis import strategies as st

from devenv.providers.embedded.rewind import Checkpoint, misled, object_at, remembering
from devenv.providers.embedded.servers import CLIENTS, MANAGER
from devenv.providers.embedded.store import Version

KEYS = st.sampled_from([f"/registry/configmaps/default/{name}" for name in "abcde"])


@given(st.sets(KEYS), st.lists(st.tuples(KEYS, st.booleans())))
def test_the_differences_are_the_keys_that_were_touched_with_the_oldest_addition_first(
    held, writes
):
    checkpoint = Checkpoint(1, dict.fromkeys(held, ""), [])
    versions, touched = dict.fromkeys(held, Version(1, 1)), set()
    for revision, (key, is_deletion) in enumerate(writes, 2):
        touched.add(key)
        created = versions.pop(key, Version(revision, 0)).created
        if not is_deletion:
            versions[key] = Version(created, revision)
    found = checkpoint.differences(versions)
    assert {key for _, key in found} == touched & (held | versions.keys())
    added = sorted(versions.keys() - held, key=versions.get)
    assert found[: len(added)] == [("added", key) for key in added]


def test_a_key_is_named_as_kubectl_would():
    assert object_at("/registry/minions/worker") == "nodes worker"
    assert object_at("/registry/services/specs/default/web") == "services default/web"
    assert object_at("/registry/example.io/widgets/default/w") == "widgets.example.io default/w"


def test_a_namespace_is_not_taken_for_the_resource_of_its_name():
    assert misled([("removed", "/registry/deployments/events/web")]) == {*CLIENTS}
    assert not misled([("changed", "/registry/deployments/pods/web")])
    assert not misled([("removed", "/registry/events/default/web.1")])


def test_the_node_controller_remembers_only_a_node_that_does_not_last():
    event = {
        "metadata": {"managedFields": [{"manager": MANAGER}]},
        "involvedObject": {"kind": "Node", "name": "by-hand", "uid": "1"},
        "reason": "RegisteredNode",
    }
    assert remembering(event, []) == {MANAGER}
    assert not remembering(event, ["by-hand"])
