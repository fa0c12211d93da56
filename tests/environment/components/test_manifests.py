import base64
import json
import ssl
from contextlib import ExitStack

import pytest

from devenv.events import Working
from devenv.host.certificates import Authority
from devenv.host.ports import free_port
from devenv.kube.resources import Resource
from tests.environment import samples, servers

JOBS = Resource("batch/v1", "Job", "jobs", True)


def test_any_document_order_works_the_first_time(site):
    fresh = f"{site.name}-fresh"
    pod = site.object("Pod", "bare", metadata={"namespace": fresh})
    pod["spec"] = {"containers": samples.CONTAINERS}
    widget = site.custom(metadata={"namespace": fresh}, spec={"size": 3})
    site.write("all.yaml", widget, pod, site.crd(), samples.namespace(fresh))

    result = site.install("all.yaml")

    assert result.crds.added == [f"widgets.{site.name}.example.io"]
    assert site.get(widget)["spec"] == {"size": 3}
    assert site.get(pod)["spec"]["serviceAccountName"] == "default"


def test_every_kind_of_source(site):
    def config(name):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}

    site.write("folder/deep/a.yml", config("folder"), "# nothing\n")
    site.write("folder/README.md", "not: a manifest")
    site.write("folder/x_internal.yaml", config("excluded"))
    site.write("globbed/b.json", json.dumps(config("json")))
    site.write("list.yaml", {"apiVersion": "v1", "kind": "List", "items": [config("listed")]})
    site.write("overlay/kustomization.yaml", {"namePrefix": "my-", "resources": ["base.yaml"]})
    site.write("overlay/base.yaml", config("built"))
    with servers.serving({"/c.json": json.dumps(config("url")).encode()}, login=True) as host:
        url = f"http://{servers.USER}:{servers.PASSWORD}@{host}/c.json"
        sources = ["folder", "glob*/*.json", "list.yaml", "overlay", url, config("inline")]
        site.install(*sources, namespace=site.name, exclude="*_internal*")

    names = site.tool("kubectl", "get", "cm", "-n", site.name, "-o=name").split()
    found = {name.partition("/")[2] for name in names} - {"kube-root-ca.crt"}
    assert found == {"folder", "json", "listed", "my-built", "url", "inline"}


def test_a_source_that_cannot_be_used_fails_its_component_alone(site):
    site.write("empty.yaml", "# all gone\n")
    site.write("template.yaml", "kind: ConfigMap\nmetadata: {{ .Values.x }}\n")
    typo = site.crd()
    typo["spec"]["scop"] = "Cluster"
    with servers.serving({}) as host:
        cases = {
            "glob": ("nothing/*.yaml", 2, "matches nothing"),
            "empty": ("empty.yaml", 2, "no object in"),
            "template": ("template.yaml", 2, "template.yaml:2"),
            "url": (f"http://me:hunter2@{host}/a.yaml?token=hunter2", 1, "404"),
            "kind": (site.object("ConfigMp", "a"), 1, "Did you mean ConfigMap?"),
            "no-crd": (site.custom(kind="Gadget"), 1, "crdWait.crds"),
            "field": (site.object("ConfigMap", "a", dta={"a": "b"}), 1, ".dta"),
            "crd-field": (typo, 1, "spec.scop"),
            "secret": (site.object("Secret", "s", stringData={"pin": 8675309}), 2, "in quotes"),
        }
        results = site.up(
            *({"name": name, "manifests": [case[0]], "needs": []} for name, case in cases.items()),
            {"name": "sound", "manifests": [site.object("ConfigMap", "sound")], "needs": []},
            {"name": "dependent", "manifests": [site.object("ConfigMap", "b")], "needs": "glob"},
        )

    for name, (_, code, text) in cases.items():
        assert (results[name].state, results[name].error.exit_code) == ("failed", code), name
        assert text in str(results[name].error)
    assert (results["sound"].state, results["dependent"].state) == ("ready", "blocked")
    assert "hunter2" not in str(results) and "8675309" not in str(results)


def test_a_large_crd_applies_and_is_updated(site):
    def large(*fields):
        described = {"type": "string", "description": "word " * 30_000}
        return site.crd(spec={"properties": dict.fromkeys(fields, described)})

    site.install(large("a", "b"))
    result = site.install(large("a", "b", "c"))

    assert list(result.crds.details.values()) == [["+ field .spec.c (in v1)"]]
    assert "annotations" not in site.get(large())["metadata"]


def test_a_repeated_key_is_a_warning_and_the_last_wins(site):
    site.write("a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {k: x, k: z}")

    (note,) = site.install("a.yaml", namespace=site.name).notes

    assert "a.yaml:4" in note and "'k' appears twice" in note
    assert site.get(site.object("ConfigMap", "a"))["data"] == {"k": "z"}


def test_a_generated_name_adds_no_copy(site):
    job = samples.job(site, "", generateName="migrate-")
    site.install(job)
    site.install(job, site.object("ConfigMap", "more"))

    (only,) = site.call(lambda client: client.items(JOBS, site.name))
    assert only["metadata"]["name"].startswith("migrate-")


def test_a_broken_aggregated_api_does_not_break_the_rest(site):
    group = f"broken.{site.name}.example.io"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": site.name, "name": "absent"}, "insecureSkipTLSVerify": True}
    broken = site.object("APIService", f"v1.{group}", "apiregistration.k8s.io/v1", spec=spec)
    del broken["metadata"]["namespace"]
    site.create(broken)
    try:
        site.wait_for(broken, lambda service: service["status"].get("conditions"))
        site.install(site.custom(), site.crd())
        site.project.run("snapshot", "with-a-broken-api")
    finally:
        site.delete(broken)


def test_install_modes_take_their_own_subset_of_one_folder(site):
    crds = {kind: site.crd(kind) for kind in ("Cluster", "Work", "Property")}
    for kind, crd in crds.items():
        site.write(f"crds/{kind.lower()}.yaml", crd)
    site.create(site.crd("Work", labels={"team": "theirs"}))
    modes = {
        "member": (["cluster*", "property*"], {"mode": "member"}),
        "arc": (["cluster*", "property*"], {"mode": "member", "arc": "true"}),
        "hub": (["property*"], {"mode": "hub"}),
    }
    components = [
        {"name": mode, "profiles": mode, "manifests": "crds", "exclude": exclude, "labels": labels}
        for mode, (exclude, labels) in modes.items()
    ]

    for mode, (_, labels) in modes.items():
        result = site.up(*components, profiles=(mode,))[mode]
        assert result.crds.changed == [crds["Work"]["metadata"]["name"]]
        live = site.get(crds["Work"])["metadata"]["labels"]
        assert live.items() >= {"team": "theirs", **labels}.items()
        assert site.exists(crds["Cluster"]) == (mode == "hub")
    assert not site.exists(crds["Property"])


@pytest.fixture
def guarded(site, tmp_path):
    """Registers a webhook for the site's Secrets. Returns a function that makes it listen."""
    authority, port = Authority("test"), free_port()
    pair = authority.issue("webhook", hosts=["127.0.0.1"])
    (tmp_path / "pair.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair.pem")
    bundle = base64.b64encode(authority.pair.certificate).decode()
    hook = {
        "name": "secrets.example.io",
        "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": bundle},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
            | {"operations": ["CREATE"]}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind, version = "ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"
    site.create(site.object(kind, site.name, version, {"namespace": None}, webhooks=[hook]))

    async def until_in_force(client):  # no status says so
        with pytest.raises(Exception, match="failed calling webhook"):
            while True:
                await client.create(site.object("Secret", "probe"), dry_run=True)

    site.call(until_in_force)
    with ExitStack() as stack:
        yield lambda verdict: stack.enter_context(servers.webhook(port, tls, verdict))


def test_a_late_webhook_is_waited_for_and_a_denial_is_not(site, guarded):
    reviewed, listening = [], []

    def verdict(secret):
        reviewed.append(secret["metadata"]["name"])
        return f"too weak: {secret['data']}, hunter2" if "data" in secret else ""

    def listen_after_a_retry(event):
        if isinstance(event, Working) and "retrying" in event.activity and not listening:
            listening.append(guarded(verdict))

    site.install(site.object("Secret", "late"), on=listen_after_a_retry)
    weak = site.object("Secret", "weak", stringData={"password": "hunter2"})
    error = str(site.install(weak, state="failed").error)

    assert reviewed == ["late", "weak"]
    assert "too weak" in error
    assert "hunter2" not in error and base64.b64encode(b"hunter2").decode() not in error


def test_more_crds_than_the_server_has_files_for_are_warned_of(site, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda which: (101, 101))
    assert site.install(site.crd()).notes == []
    assert "needs 102 open files" in site.install(site.crd(), site.crd("Gadget")).notes[0]
