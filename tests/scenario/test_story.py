import pytest

from devenv.scenario import story


@pytest.mark.parametrize(
    ("api_version", "told"),
    [
        ("example.io/v1", ["~ status.replicas: 1 -> 2"]),
        ("kueue.x-k8s.io/v1beta1", ["~ status.replicas: 1 -> 2"]),
        ("snapshot.storage.k8s.io/v1", ["~ status.replicas: 1 -> 2"]),
        ("networking.k8s.io/v1", None),
        ("apps/v1", None),
    ],
)
def test_the_status_of_a_custom_resource_is_told_whatever_its_group(api_version, told):
    obj = {"apiVersion": api_version, "kind": "Thing", "metadata": {"name": "one"}}
    assert story.describe(*(obj | {"status": {"replicas": n}} for n in (1, 2))) == told
