"""What is worked out from a Deployment, with no cluster."""

import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devenv.environment.stand_in import volumes, webhooks
from devenv.environment.stand_in.pod import Pod, main_container, with_ports_moved
from devenv.host.certificates import Authority, vouches_for
from devenv.host.source_files import Sources
from devenv.kube.pods import expand
from tests.operator.installation import INJECTION, Operator


def pod(**container):
    deployment = Operator("space").workload(**container)[-1]
    deployment["metadata"]["uid"] = "1"
    return Pod.of(deployment, "worker")


def test_references_are_filled_as_a_kubelet_fills_them():
    assert expand("$(A) $$(A) $(B) $A $$", {"A": "1"}) == "1 $(A) $(B) $A $"


def test_a_proxy_sidecar_is_not_taken_for_the_operator():
    containers = [{"name": "kube-rbac-proxy"}, {"name": "widgets"}]
    assert main_container({"spec": {"containers": containers}})["name"] == "widgets"


@pytest.mark.parametrize(
    ("words", "moved"),
    [
        ("--health=:8081 --webhook-port 8081", "--health=127.0.0.1:18081 --webhook-port 18081"),
        ("--probe=http://0.0.0.0:8081/healthz", "--probe=http://127.0.0.1:18081/healthz"),
        ("-addr [::]:8081 --metrics=:7000", "-addr 127.0.0.1:18081 --metrics=127.0.0.1:17000"),
        ("--metrics-bind-address=localhost:7000", "--metrics-bind-address=127.0.0.1:17000"),
        ("--qps=8081 --workers 8081 --port=7000 --metrics=:0", None),
        ("--upstream=db:8081 --cache=localhost:7000 --image=app:8081", None),
    ],
)
def test_only_the_ports_that_it_listens_on_move(words, moved):
    result = with_ports_moved(words.split(), {8081}, lambda port: port + 10_000)
    assert result == (moved or words).split()


@given(st.lists(st.text(st.characters(exclude_categories=["Nd"]))))
def test_words_without_a_number_never_move(words):
    assert with_ports_moved(words, {80}, lambda port: 1) == words


@pytest.mark.parametrize(
    ("text", "relocated"),
    [
        ("--config=/etc/app/a.yaml,/etc/app/tls", "--config=/A/a.yaml,/B"),
        ("file:///etc/app", "file:///A"),
        ("--config=manager.yaml", "--config=/C"),
        ("/etc/apple /srv/etc/app https://host/etc/app", None),
        ("--mode=data", None),
        ("/data/x", None),
        ("./data/x", "/data/x"),
    ],
)
def test_paths_under_a_mount_lead_to_its_files(text, relocated):
    places = {"/etc/app": "/A", "/etc/app/tls": "/B", "/manager.yaml": "/C", "/data": "/D"}
    assert pod().relocated(text, places, kept={"/data"}) == (relocated or text)


def test_the_downward_api_rounds_resources_up():
    own = pod(resources={"limits": {"cpu": "1500m", "memory": "1Gi"}})

    def value(resource, **fields):
        return own.downward({"resourceFieldRef": {"resource": resource, **fields}})

    assert value("limits.cpu") == "2"
    assert value("requests.cpu", divisor="1m") == "1500"
    assert value("limits.memory", divisor="1M") == "1074"
    assert own.downward({"fieldRef": {"fieldPath": "metadata.labels['app']"}}) == "space"
    assert own.downward({"fieldRef": {"fieldPath": "metadata.labels"}}) == 'app="space"'


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", "in/side"]), st.binary()), min_size=1))
def test_a_volume_shows_exactly_its_latest_files(tmp_path_factory, versions):
    (folder := tmp_path_factory.mktemp("volumes") / "one").mkdir()
    for files in versions:
        volumes.project(folder, {path: (content, 0o644) for path, content in files.items()})
    assert {path: (folder / path).read_bytes() for path in files} == files
    shown = {entry.name for entry in folder.iterdir() if not entry.name.startswith("..")}
    assert shown == {path.partition("/")[0] for path in files}
    assert len([*folder.glob("..*")]) == 2


def test_trusting_touches_only_the_chosen_hook_and_can_be_undone():
    def pem(name):
        return f"-----BEGIN CERTIFICATE-----\n{name}"

    original = Operator("ours").webhooks()[0]
    original["webhooks"] += Operator("theirs").webhooks()[0]["webhooks"]
    original = webhooks.with_bundle(original, webhooks.clients_of(original), pem("injected"))
    trusting = webhooks.trusting(original, ["ours.example.io"], pem("devenv"))
    bundles = map(webhooks.authorities, webhooks.clients_of(trusting).values())
    assert [*bundles] == [pem("devenv"), pem("injected")]
    assert INJECTION not in trusting["metadata"]["annotations"]
    assert webhooks.distrusting(trusting, {("theirs", "manager")}, pem("devenv")) == trusting
    assert webhooks.distrusting(trusting, {("ours", "manager")}, pem("devenv")) == original


def test_an_authority_vouches_for_a_certificate_of_its_own_name():
    authority, namesake = Authority("one name"), Authority("one name")
    issued = authority.issue("one name", hosts=["*.space.svc"]).certificate
    issued = ssl.PEM_cert_to_DER_cert(issued.decode())
    own, other = (each.pair.certificate.decode() for each in (authority, namesake))
    assert vouches_for(other + own, issued, "hooks.space.svc")
    assert not vouches_for(other, issued, "hooks.space.svc")
    assert not vouches_for(own, issued, "hooks.elsewhere.svc")


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("*_test.go", "a.go data/x.go"),
        ("**/*_test.go", "a.go data/x.go"),
        ("data/", "a.go a_test.go"),
        ("src/data", "a.go a_test.go"),
        ("src/data/**", "a.go a_test.go"),
        ("a", "a.go a_test.go data/x.go data/x_test.go"),
    ],
)
def test_ignoring_sources(tmp_path, pattern, left):
    (tmp_path / "src/data").mkdir(parents=True)
    for name in ("a.go", "a_test.go", "data/x.go", "data/x_test.go"):
        (tmp_path / "src" / name).touch()
    files = Sources([tmp_path / "src"], [pattern], tmp_path).files()
    assert [str(file.relative_to(tmp_path / "src")) for file in files] == left.split()
