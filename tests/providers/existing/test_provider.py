"""The existing provider, on an embedded cluster that it reaches through a credential plugin."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.environment.samples import CLAIM
from tests.project import Project

PLUGIN = """\
#!/bin/sh
token=$(cat "$(dirname "$0")/token") || { echo "please sign in" >&2; exit 1; }
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
         "status": {"token": "%s"}}' "$token"
"""


def crd(group):
    version = {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version | {"schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }


def plain(kind, name, api_version="v1", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


@pytest.fixture(scope="module")
def owner(shared_project):
    """The cluster, as its administrator sees it."""
    shared_project.environment(name="staging")
    shared_project.up()
    shared_project.kubectl("create", "serviceaccount", "guest")
    binding = ("--clusterrole=cluster-admin", "--serviceaccount=default:guest")
    shared_project.kubectl("create", "clusterrolebinding", "guest", *binding)
    return shared_project


@pytest.fixture
def guest(owner, project):
    """A user whose kubeconfig is in two files, and names its plugin by a relative path."""
    clusters = yaml.safe_load(Path(owner.run("kubeconfig").stdout.strip()).read_text())["clusters"]
    project.write("kube/token", owner.kubectl("create", "token", "guest"))
    project.write("kube/plugin", PLUGIN).chmod(0o755)
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./plugin",
        "interactiveMode": "Never",
    }
    contexts = [{"name": "staging", "context": {"cluster": "staging", "user": "guest"}}]
    files = {
        project.write(
            "main", {"clusters": clusters, "contexts": contexts, "current-context": "staging"}
        ),
        project.write("kube/users", {"users": [{"name": "guest", "user": {"exec": plugin}}]}),
    }
    before = {file: file.read_bytes() for file in files}
    project.environ["KUBECONFIG"] = os.pathsep.join(map(str, files))
    yield project
    assert {file: file.read_bytes() for file in files} == before


def declare(guest, *components):
    guest.environment(*components, cluster={"provider": "existing", "context": "staging"})


def objects(*listed, **fields):
    return {"name": "objects", "manifests": list(listed), **fields}


def write_chart(guest, name, *templates):
    guest.write(f"{name}/Chart.yaml", {"apiVersion": "v2", "name": name, "version": "1.0.0"})
    guest.write(f"{name}/templates/all.yaml", *templates)
    return {"name": name, "helm": {"chart": name}}


def test_only_a_named_context_is_used(guest):
    guest.environment(cluster={"provider": "existing"})
    assert "needs a context" in guest.run("up", code=2).stderr
    assert "did you mean 'staging'" in guest.run("up", "--context=stagin", code=2).stderr
    guest.up("--context=staging")
    assert "serviceaccount:default:guest" in guest.kubectl("auth", "whoami")


def test_reset_is_refused_and_discards_nothing(guest):
    declare(guest)
    guest.up()
    guest.kubectl("create", "configmap", "made-by-hand")
    assert "not devenv's to reset" in guest.run("reset", code=2).stderr
    assert guest.get("configmap", "made-by-hand")


def test_a_failing_plugin_is_quoted(guest):
    (guest.folder / "kube/token").unlink()
    declare(guest)
    assert "please sign in" in guest.run("up", code=3).stderr
    assert not any(guest.home.glob("environments/*"))


def test_an_image_is_refused_with_the_cure(guest):
    declare(guest, {"name": "image", "image": {"name": "app"}})
    assert "Push it to a registry" in guest.run("up", code=2).stderr


def test_anothers_object_changes_only_when_adopted_and_is_never_deleted(owner, guest):
    owner.kubectl("create", "configmap", "theirs", "--from-literal=by=owner")
    wanted = plain("ConfigMap", "theirs") | {"data": {"by": "guest"}}
    declare(guest, objects(wanted))
    assert "adopt: true" in guest.run("up", code=1).stderr
    assert owner.get("configmap/theirs")["data"] == {"by": "owner"}
    declare(guest, objects(wanted, adopt=True))
    guest.up()
    guest.run("down")
    assert owner.get("configmap/theirs")["data"] == {"by": "guest"}


def test_down_removes_manifests_and_releases(owner, guest):
    guest.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "app", "version": "1.0.0"})
    guest.write("chart/crds/crd.yaml", crd("a.example.io"))
    guest.write("chart/templates/all.yaml", plain("ConfigMap", "app"))
    chart = {"name": "app", "helm": {"chart": "chart", "namespace": "app"}}
    declare(guest, chart, objects(plain("Widget", "ours", "a.example.io/v1", namespace="app")))
    guest.up()
    assert "kept" not in guest.run("down").stderr
    assert owner.get("crd/widgets.a.example.io") is None
    assert "app" not in owner.kubectl("get", "configmaps/app", "-napp", "--ignore-not-found")
    assert owner.run("exec", "--", "helm", "list", "-Aq").stdout.strip() == ""
    owner.kubectl("wait", "--for=delete", "namespace/app", "--timeout=60s")


def test_down_keeps_a_crd_and_a_namespace_that_hold_anothers_object(owner, guest):
    ours = plain("Widget", "ours", "b.example.io/v1", namespace="common")
    declare(guest, objects(crd("b.example.io"), plain("Namespace", "common"), ours))
    guest.up()
    theirs = plain("Widget", "theirs", "b.example.io/v1", namespace="common")
    owner.kubectl("create", "-f-", input=json.dumps(theirs))
    told = guest.run("down").stderr
    assert "kept CustomResourceDefinition widgets.b.example.io" in told
    assert "kept Namespace common" in told
    left = owner.get("widgets.b.example.io", "-ncommon")["items"]
    assert [widget["metadata"]["name"] for widget in left] == ["theirs"]
    assert owner.get("namespace/common")["status"]["phase"] == "Active"


def test_custom_resources_go_before_what_their_controller_needs(owner, guest):
    held = plain("Widget", "held", "c.example.io/v1", finalizers=["example.io/controller"])
    declare(guest, objects(crd("c.example.io"), plain("ServiceAccount", "controller"), held))
    guest.up()
    widget = "widgets.c.example.io/held"
    with guest.start("down", stdout=subprocess.DEVNULL) as down:
        owner.kubectl("wait", "--for=jsonpath={.metadata.deletionTimestamp}", widget)
        assert owner.get("serviceaccount/controller")
        owner.kubectl("patch", widget, "--type=merge", '-p={"metadata": {"finalizers": []}}')
        assert down.wait() == 0
    assert owner.get("serviceaccount/controller", "crd/widgets.c.example.io") is None


def test_a_teammate_s_environment_of_the_same_name_is_another_s(owner, guest, tmp_path):
    declare(guest, objects(plain("ConfigMap", "team") | {"data": {"by": "first"}}))
    guest.up()
    teammate = Project(tmp_path / "checkout", tmp_path / "home", guest.environ, may_fork=True)
    declare(teammate, objects(plain("ConfigMap", "team") | {"data": {"by": "second"}}))
    assert "did not create it" in teammate.run("up", code=1).stderr
    teammate.run("down")
    assert owner.get("configmap/team")["data"] == {"by": "first"}


@pytest.mark.parametrize("helm", ["--helm-version=3", "--helm-version=4"])
def test_hooks_replace_nothing_of_another_s_and_go_with_down(owner, guest, helm):
    hook = plain("ConfigMap", "hook", annotations={"helm.sh/hook": "pre-install,pre-upgrade"})
    declare(guest, write_chart(guest, "hooked", hook))
    owner.kubectl("create", "configmap", "hook", "--from-literal=by=owner")
    assert "did not create it" in guest.run("up", helm, code=1).stderr
    assert owner.get("configmap/hook")["data"] == {"by": "owner"}
    owner.kubectl("delete", "configmap", "hook")
    guest.up(helm)
    guest.run("exec", "--", "helm", "upgrade", "hooked", "hooked")
    write_chart(guest, "hooked", hook | {"data": {"by": "guest"}})
    guest.up(helm)
    assert owner.get("configmap/hook")["data"] == {"by": "guest"}
    guest.run("down")
    assert owner.get("configmap/hook") is None


def test_a_release_outlives_a_failed_adoption(owner, guest):
    declare(guest, write_chart(guest, "theirs", plain("ConfigMap", "released")) | {"adopt": True})
    owner.run("exec", "--", "helm", "install", "theirs", guest.folder / "theirs")
    write_chart(guest, "theirs", '{{ fail "broken" }}')
    guest.up(code=1)
    assert "kept the release" in guest.run("down").stderr
    owner.run("exec", "--", "helm", "uninstall", "theirs")


def test_anothers_release_of_the_same_name_is_never_touched(owner, guest):
    chart = write_chart(guest, "namesake", plain("ConfigMap", "namesake") | {"data": {"a": "b"}})
    declare(guest, chart)
    guest.up()
    for command in (["uninstall", "namesake"], ["install", "namesake", guest.folder / "namesake"]):
        owner.run("exec", "--", "helm", *command)
    theirs = owner.get("configmap/namesake", "secret/sh.helm.release.v1.namesake.v1")

    assert "did not install it" in guest.run("up", code=1).stderr
    assert "kept the release" in guest.run("down").stderr
    assert owner.get("configmap/namesake", "secret/sh.helm.release.v1.namesake.v1") == theirs
    owner.run("exec", "--", "helm", "uninstall", "namesake")


def test_hooks_with_random_names_go_with_down(owner, guest):
    hook = {"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "hook-failed"}
    about = {"annotations": hook, "labels": {"random": "a"}}
    named = plain("ConfigMap", "hook-{{ randNumeric 6 }}", **about)
    generated = named | {"metadata": {"generateName": "hook-", **about}}
    for more in ([], [plain("ConfigMap", "second")]):
        declare(guest, write_chart(guest, "random", named, generated, *more))
        guest.up("--helm-version=3")
    assert len(owner.get("configmaps", "-lrandom")["items"]) == 4
    guest.run("down")
    assert not (owner.get("configmaps", "-lrandom") or {}).get("items")


def test_down_keeps_a_bound_claim_unless_told_otherwise(owner, guest):
    annotations = {"volume.kubernetes.io/selected-node": "staging-worker"}
    for name, options in (("kept", []), ("pruned", ["--prune-data"])):
        claim = plain("PersistentVolumeClaim", name, annotations=annotations) | {"spec": CLAIM}
        declare(guest, objects(claim))
        guest.up()
        owner.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", f"pvc/{name}")
        assert ("holds a volume" in guest.run("down", *options).stderr) == (name == "kept")
    owner.kubectl("wait", "--for=delete", "pvc/pruned")
    assert "deletionTimestamp" not in owner.get("pvc/kept")["metadata"]
    declare(guest, objects(claim | {"metadata": claim["metadata"] | {"name": "kept"}}))
    guest.up()  # it is still this environment's


def test_a_hook_that_anothers_release_has_replaced_stays(owner, guest):
    hook = plain("ConfigMap", "common-hook", annotations={"helm.sh/hook": "pre-install"})
    declare(guest, write_chart(guest, "ours", hook))
    guest.up()
    owner.run("exec", "--", "helm", "install", "others", guest.folder / "ours")
    guest.run("down")
    assert owner.get("configmap/common-hook")
    owner.run("exec", "--", "helm", "uninstall", "others")
