import pytest

from devenv.environment.processes.election import is_pod_of


def pod_of(deployment):
    return f"{deployment}-7d4b9c6f58-"[:58] + "x2k4z"


@pytest.mark.parametrize("length", [1, 46, 47, 56, 57, 58, 100])
def test_a_pod_is_known_by_its_name_however_much_of_it_was_cut(length):
    deployment = "a" * length
    assert is_pod_of(deployment, pod_of(deployment))
    assert not is_pod_of(deployment, pod_of(f"b{deployment}"))
    assert not is_pod_of(deployment[:40], pod_of(f"{deployment[:40]}-webhook"))
