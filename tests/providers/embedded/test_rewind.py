from hypothesis import given
from hypothesis import strategies as st

from devenv.providers.embedded.rewind import Checkpoint, object_at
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
