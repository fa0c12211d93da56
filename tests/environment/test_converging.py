"""A second `up`: what it leaves alone, restores and prunes, and whose objects it refuses."""

import json

import pytest

from tests.environment import samples

MANAGED_BY = "app.kubernetes.io/managed-by"


def test_nothing_is_written_when_nothing_changed(site):
    objects = [
        site.crd(),
        site.custom(spec={"size": 1}),
        site.object("Secret", "s", stringData={"a": "b"}),
        samples.namespace(f"{site.name}-bare"),
    ]
    site.write("all.yaml", *objects)
    site.install("all.yaml")
    before = list(map(site.get, objects))

    site.install("all.yaml", state="unchanged")
    site.write("all.yaml", "# reordered\n", *reversed(objects))
    result = site.install("all.yaml", state="unchanged")

    assert list(map(site.get, objects)) == before
    assert not (result.crds.added or result.crds.changed)


def test_edits_and_deletions_are_undone_and_additions_kept(site):
    crd, gone = site.crd(shortNames=["wd"]), site.object("ConfigMap", "gone")
    edited = site.object("ConfigMap", "edited", data={"a": "1", "b": "2"})
    secret = site.object("Secret", "s", stringData={"a": "b"})
    site.install(crd, gone, edited, secret)

    for change in (
        lambda: site.delete(gone),
        lambda: site.patch(edited, {"data": {"a": "9", "theirs": "x"}}),
        lambda: site.patch(edited, {"data": {"b": None}}),
        lambda: site.patch(secret, {"data": {"a": "eA=="}}),
        lambda: site.patch(crd, {"spec": {"names": {"shortNames": None}}}),
    ):
        change()
        site.install(crd, gone, edited, secret)

    assert site.exists(gone)
    assert site.get(edited)["data"] == {"a": "1", "b": "2", "theirs": "x"}
    assert site.get(secret)["data"] == {"a": "Yg=="}
    assert site.get(crd)["spec"]["names"]["shortNames"] == ["wd"]


def test_fields_that_left_a_crd_are_removed(site):
    site.install(site.crd(shortNames=["wd"], labels={"ours": "x"}))
    site.patch(site.crd(), {"metadata": {"labels": {"theirs": "y"}}})

    site.install(site.crd())

    live = site.get(site.crd())
    assert "shortNames" not in live["spec"]["names"]
    assert live["metadata"]["labels"] == {"theirs": "y"}


def test_only_what_devenv_created_is_pruned(site):
    stays, ours, found, replaced, refused = (
        site.object("ConfigMap", name, data={"a": "b"})
        for name in ("stays", "ours", "found", "replaced", "refused")
    )
    site.create(found)
    site.install(stays, ours, found, replaced)
    site.delete(replaced)
    site.create(replaced)
    site.install(stays, refused | {"data": {"not a key": ""}}, state="failed")
    assert site.exists(ours)
    site.create(refused)

    result = site.install(stays, prune_data=True)

    assert result.notes == [f"pruned ConfigMap {site.name}/ours"]
    assert [site.exists(obj) for obj in (ours, found, replaced, refused)] == [0, 1, 1, 1]


def test_what_holds_data_is_pruned_only_when_told_to(site):
    used, unused = site.crd(), site.crd("Gadget")
    full, owned, empty = (samples.namespace(f"{site.name}-{n}") for n in ("full", "owned", "empty"))
    claim = site.object("PersistentVolumeClaim", "data", spec=samples.CLAIM)
    holders, stays = [used, full, owned, claim], site.object("ConfigMap", "stays")
    site.install(*holders, unused, empty, stays, samples.mounting(site, "data"))
    site.wait_for(claim, samples.is_bound)
    site.create(site.custom())
    site.create(site.object("Secret", "theirs", metadata={"namespace": f"{site.name}-full"}))
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": site.name}
    owner["uid"] = site.get(samples.namespace(site.name))["metadata"]["uid"]
    metadata = {"namespace": f"{site.name}-owned", "ownerReferences": [owner]}
    site.create(site.object("Secret", "owned-from-outside", metadata=metadata))

    result = site.install(stays)
    assert result.crds.removed == [unused["metadata"]["name"]]
    assert sum("--prune-data" in note for note in result.notes) == len(holders)
    assert not site.exists(empty)
    site.up()
    assert all(map(site.exists, holders)) and not site.exists(stays)

    site.up(prune_data=True)
    assert not any(map(site.exists, holders))


@pytest.mark.parametrize("broken", ["a: [", "", None])
def test_a_source_that_fails_to_load_prunes_nothing(site, broken):
    one, two, three = (site.object("ConfigMap", name) for name in ("one", "two", "three"))
    file = site.write("one.yaml", one)
    loader = {"name": "loader", "manifests": "one.yaml"}
    site.up(loader, {"name": "other", "manifests": [two, three]})
    file.unlink() if broken is None else file.write_text(broken)

    # For all that devenv can tell, `three` has moved to the file that it cannot read.
    results = site.up(loader, {"name": "other", "manifests": [two], "needs": []}, prune_data=True)

    assert results["loader"].state == "failed"
    assert site.exists(one) and site.exists(three)
    site.write("one.yaml", one)
    site.up(loader, {"name": "other", "manifests": [two]})
    assert not site.exists(three)


def test_an_object_that_moves_between_components_is_not_recreated(site):
    moving, other = site.object("ConfigMap", "moving", data={"a": "b"}), site.object("Secret", "s")
    site.up({"name": "first", "manifests": [moving, other]})
    uid = site.get(moving)["metadata"]["uid"]

    site.up({"name": "first", "manifests": [other]}, {"name": "second", "manifests": [moving]})
    site.up({"name": "renamed", "manifests": [moving]})

    assert site.get(moving)["metadata"]["uid"] == uid
    assert not site.exists(other)


def test_a_renamed_component_still_removes_fields(site):
    config = site.object("ConfigMap", "a", data={"a": "1", "b": "2"})
    site.up({"name": "old", "manifests": [config, site.crd(shortNames=["wd"])]})

    site.install(config | {"data": {"a": "1"}}, site.crd())

    assert site.get(config)["data"] == {"a": "1"}
    assert "shortNames" not in site.get(site.crd())["spec"]["names"]
    site.install(config | {"data": {"a": "1"}}, site.crd(), state="unchanged")


def test_a_profile_that_is_off_prunes_nothing(site):
    config = site.object("ConfigMap", "a")
    component = {"name": "extra", "manifests": [config], "profiles": ["extra"]}
    site.up(component, profiles=("extra",))

    assert site.up(component) == {}
    assert site.exists(config)


def test_a_crd_of_another_installation_is_refused_until_adopted(site):
    site.create(site.crd(labels={MANAGED_BY: "their-operator"}))
    ours, companion = site.crd(versions=("v1", "v2")), site.object("ConfigMap", "companion")

    error = str(site.install(ours, companion, state="failed").error)
    assert "their-operator" in error and "adopt: true" in error
    assert len(site.get(ours)["spec"]["versions"]) == 1 and not site.exists(companion)

    assert list(site.install(ours, adopt=True).crds.details.values()) == [["+ version v2"]]
    site.install(site.crd(versions=("v1", "v2", "v3")))
    site.up(prune_data=True)
    assert site.exists(ours)


def test_a_key_that_leaves_string_data_leaves_the_secret(site):
    site.install(site.object("Secret", "login", stringData={"a": "1", "old": "2"}))
    site.install(secret := site.object("Secret", "login", stringData={"a": "1"}))
    assert site.get(secret)["data"] == {"a": "MQ=="}
    site.patch(secret, {"data": {"a": "Mg=="}})
    site.install(secret)
    assert site.get(secret)["data"] == {"a": "MQ=="}


def test_an_aggregated_role_is_left_to_its_controller(site):
    selector = {"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}
    fields = {"aggregationRule": {"clusterRoleSelectors": [selector]}, "rules": []}
    site.install(
        role := site.object("ClusterRole", site.name, "rbac.authorization.k8s.io/v1", **fields)
    )
    site.wait_for(role, lambda live: live.get("rules"))
    site.install(role, state="unchanged")


def test_what_a_controller_sets_is_no_drift_and_what_a_person_sets_is(charts, site):
    plain, charted = (site.object("Secret", name, stringData={"ca": "none"}) for name in "pc")
    charts.write(templates=[charted])
    components = [{"name": "plain", "manifests": [plain]}, charts.component()]
    charts.up(*components)

    for manager, state, ca in (
        ("injector", "unchanged", "eA=="),
        ("kubectl-edit", "ready", "bm9uZQ=="),
    ):
        patch = json.dumps({"data": {"ca": "eA==" if manager == "injector" else "eQ=="}})
        for name in "pc":
            site.tool(
                "kubectl",
                "patch",
                "secret",
                name,
                "-n",
                site.name,
                f"--field-manager={manager}",
                "-p",
                patch,
            )
        assert [result.state for result in charts.up(*components).values()] == [state, state]
        assert [site.get(secret)["data"]["ca"] for secret in (plain, charted)] == [ca, ca]


def test_what_would_take_a_claim_or_a_kept_object_along_stays(site):
    stays, owner, marked = (site.object("ConfigMap", name) for name in ("stays", "owner", "marked"))
    home = samples.namespace(f"{site.name}-home")
    lodger = site.object("ConfigMap", "lodger", metadata={"namespace": f"{site.name}-home"})
    site.install(stays, owner, marked, home, lodger)
    site.patch(marked, {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    between = site.create(site.object("Secret", "between", metadata=owned_by(site.get(owner))))
    claim = site.object("PersistentVolumeClaim", "data", metadata=owned_by(between))
    site.create(claim | {"spec": samples.CLAIM})
    site.create(samples.mounting(site, "data"))
    site.wait_for(claim, samples.is_bound)

    notes = "\n".join(site.install(stays, lodger, state="unchanged").notes)
    assert f"kept ConfigMap {site.name}/owner, which holds PersistentVolumeClaim" in notes
    assert all(map(site.exists, (owner, marked, home)))

    site.install(stays, lodger, prune_data=True)
    assert [site.exists(obj) for obj in (owner, marked, home)] == [False, True, True]


def owned_by(owner):
    reference = {
        key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")
    }
    return {"ownerReferences": [reference]}


def test_a_failed_component_that_leaves_the_file_leaves_the_status(site):
    site.install(site.crd(), site.object("ConfigMap", "BAD_NAME"), state="failed")
    site.create(site.custom())
    site.up()
    assert site.exists(site.custom())
    assert site.project.json("status")["components"] == []


def test_an_object_is_pruned_after_its_version_is_no_longer_served(site):
    old = site.custom() | {"apiVersion": f"{site.name}.example.io/v0"}
    site.install(site.crd(versions=("v0", "v1")), old)
    site.install(site.crd())
    assert not site.exists(site.custom())


def test_an_object_that_was_only_named_is_not_ours(site):
    site.tool("kubectl", "create", "serviceaccount", "theirs", "-n", site.name)
    account, stays = site.object("ServiceAccount", "theirs"), site.object("ConfigMap", "stays")
    site.install(account, stays)
    site.install(account | {"automountServiceAccountToken": False}, stays)
    assert site.get(account)["automountServiceAccountToken"] is False
    site.install(stays, state="unchanged")
    assert site.exists(account)


def test_edits_are_undone_after_a_renaming_and_go_with_their_field(site):
    config = site.object("ConfigMap", "a", data={"a": "1", "b": "1"})
    site.up({"name": "old", "manifests": [config]})
    site.install(config)
    site.patch(config, {"data": {"a": "9"}})
    site.install(config)
    assert site.get(config)["data"] == config["data"]

    site.patch(config, {"data": {"b": "9", "theirs": "9"}})
    site.install(config | {"data": {"a": "1"}})
    assert site.get(config)["data"] == {"a": "1", "theirs": "9"}


def test_anothers_sidecar_outlasts_edits(site):
    def app(**spec):
        containers = [samples.CONTAINERS[0] | {"args": []}]
        found = samples.workload(site, "Deployment", "app", containers=containers)
        return found | {"spec": found["spec"] | {"replicas": 0, **spec}}

    site.install(app())
    sidecar = {"template": {"spec": {"containers": [{"name": "sidecar", "image": "a"}]}}}
    site.create(site.object("Deployment", "app", "apps/v1", spec=sidecar))
    for edit in ({"minReadySeconds": 1}, {"strategy": {"type": "Recreate"}}):
        site.install(app(**edit))
        assert len(site.get(app())["spec"]["template"]["spec"]["containers"]) == 2


def test_an_owner_stays_while_what_it_owns_is_wanted(site):
    owner, owned = (site.object("ConfigMap", name, data={"a": "1"}) for name in ("owner", "owned"))
    site.install(owner, owned)
    site.patch(owned, {"metadata": owned_by(site.get(owner))})
    (note,) = site.install(owned, state="unchanged", prune_data=True).notes
    assert note == f"kept ConfigMap {site.name}/owner, which holds ConfigMap {site.name}/owned"


def test_an_object_may_move_into_a_component_that_is_switched_off(site):
    moving, stays = (site.object("Secret", name) for name in ("moving", "stays"))
    site.install(moving, stays)
    site.up(
        {"name": "app", "manifests": [stays]}, {"name": "b", "manifests": [moving], "profiles": "x"}
    )
    assert site.exists(moving)


def test_restoring_an_edit_leaves_an_autoscaler_its_replicas(site):
    app = samples.workload(site, "Deployment", "app")
    app["spec"] |= {"replicas": 1, "minReadySeconds": 0, "revisionHistoryLimit": 3}
    site.install(app)
    site.create(site.object("Deployment", "app", "apps/v1", spec={"replicas": 2}))
    site.patch(app, {"spec": {"revisionHistoryLimit": 4}})
    site.install(app)
    assert site.get(app)["spec"].items() >= {"replicas": 2, "revisionHistoryLimit": 3}.items()


@pytest.mark.parametrize("needs", [{}, {"needs": []}], ids=["in-turn", "side-by-side"])
def test_of_two_definitions_the_later_wins_and_then_nothing_is_written(site, needs):
    shared, other = site.object("ConfigMap", "shared"), site.object("ConfigMap", "other")

    def up(first, second, **options):
        one = {"name": "one", "manifests": [shared | {"data": first}]}
        two = {"name": "two", "manifests": [shared | {"data": second} if second else other]}
        components = one, two | needs | {"profiles": ["two"]}
        results = site.up(*components, **{"profiles": ("two",)} | options)
        assert not any(result.error for result in results.values())
        stored = site.get(shared)
        again = site.up(*components, **{"profiles": ("two",)} | options)
        assert {result.state for result in again.values()} == {"unchanged"}
        assert site.get(shared) == stored
        return stored["data"]

    assert up({"x": "1", "w": "1"}, {"x": "2", "w": "2"}) == {"x": "2", "w": "2"}
    first = {"x": "0", "w": "1", "z": "1"}
    assert up(first, {"x": "2", "w": "2"}) == {"x": "2", "w": "2", "z": "1"}
    assert up(first, {"x": "2"}) == {"x": "2", "w": "1", "z": "1"}
    assert up(first, {"x": "2"}, profiles=()) == first
    assert up(first, {"x": "2"}) == first | {"x": "2"}
    assert up(first, None) == first


def test_an_override_may_leave_with_a_required_field(charts, site):
    def web(image):
        labels, pod = {"app": "web"}, {"containers": [{"name": "c", "image": image}]}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
        return site.object("Deployment", "web", "apps/v1", spec=spec)

    def image():
        return site.get(web(""))["spec"]["template"]["spec"]["containers"][0]["image"]

    charts.write(templates=[web("one")])
    base, override = charts.component(), {"name": "override", "manifests": [web("two")]}
    charts.up(base, override)
    assert {result.state for result in charts.up(base, override).values()} == {"unchanged"}
    assert image() == "two"
    assert [result.error for result in charts.up(base).values()] == [None]
    assert image() == "one"


def test_an_item_that_was_renamed_by_hand_is_not_doubled(site):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    container = {"name": "c", "image": "app", "env": env, "ports": [{"containerPort": 80}]}
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    web = site.object("Deployment", "web", "apps/v1", spec=spec)

    def after(*edits):
        at = "/spec/template/spec/containers/0"
        patch = [{"op": "replace", "path": at + path, "value": value} for path, value in edits]
        site.tool(
            "kubectl",
            "-n",
            site.name,
            "patch",
            "deploy/web",
            "--type=json",
            "-p",
            json.dumps(patch),
        )
        site.install(web)
        site.install(web, state="unchanged")
        return site.get(web)["spec"]["template"]["spec"]["containers"]

    site.install(web)
    before = site.get(web)["spec"]["template"]["spec"]["containers"]
    assert after(("/name", "d")) == before
    assert after(("/env/0/name", "X"), ("/ports/0/containerPort", 81)) == before
    added = {"name": "OTHER", "value": "3"}
    assert added in after(("/env/0", added))[0]["env"]
