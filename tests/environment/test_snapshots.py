import base64
import json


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
