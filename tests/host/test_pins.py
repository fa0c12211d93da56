import pytest
from hypothesis import given
from hypothesis import strategies as st

from devenv.host import pins
from devenv.spec.cluster import Cluster

MINORS = [f"1.{minor}" for minor in range(31, 39)]


def origins(binary, version, platform):
    return pins.origins(binary, pins.pinned(binary, version), platform)


@pytest.mark.parametrize("platform", pins.PLATFORMS)
def test_every_platform_has_a_source_of_each_tool(platform):
    wanted = [("kubectl", minor) for minor in MINORS]
    wanted += [("helm", "3"), ("helm", "4"), ("etcd", "3.5"), ("etcd", "3.6")]
    wanted += [("kind", version) for version in pins.VERSIONS["kind"]]
    with_servers = MINORS if platform.startswith("linux") else MINORS[:4]
    wanted += [(server, minor) for server in pins.SERVERS for minor in with_servers]
    assert [each for each in wanted if not origins(*each, platform)] == []


def test_the_defaults_of_linux_on_x86_are_all_hashed_packages():
    wanted = [(b, minor) for b in (*pins.SERVERS, "kubectl") for minor in MINORS[:4]]
    wanted += [("helm", "3"), ("helm", "4"), ("etcd", "3.4"), ("kind", ""), ("bwrap", "")]
    for binary, version in wanted:
        package = origins(binary, version, "linux-64")[0]
        assert pins.hashed_file(package.name, pins.pinned(binary, version))


@given(st.integers(20, 45), st.sampled_from(["", ".0", ".14", ".4+k3s1", ".9-eks-5e0fdde"]))
def test_kubectl_is_within_one_minor_version_of_the_cluster(minor, rest):
    chosen = pins.pinned("kubectl", f"v1.{minor}{rest}")
    assert abs(int(chosen.split(".")[1]) - minor) <= 1


@pytest.mark.parametrize(
    ("cluster", "kubectl"),
    [("1.31.14", "1.31.4"), ("1.33.7", "1.33.4"), ("1.35", "1.34.3"), ("1.36.1", "1.36.3")],
)
def test_kubectl_is_a_packaged_one_where_the_skew_allows(cluster, kubectl):
    assert pins.pinned("kubectl", cluster) == kubectl


@pytest.mark.parametrize("version", ["1", "2", "2.34"])
def test_a_version_that_is_no_minor_version_of_kubernetes_is_refused(version):
    with pytest.raises(ValueError, match="there is no Kubernetes"):
        Cluster(kubernetesVersion=version)
