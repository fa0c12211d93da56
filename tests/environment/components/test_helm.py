import json
import re

import anyio
import yaml

from devenv.concurrency import background
from devenv.kube.client import connect
from devenv.kube.objects import holds, name_of
from devenv.kube.resources import JOBS
from devenv.kube.watch import Mirror, wait_gone, wait_until
from tests.environment import samples, servers
from tests.environment.charts import SETTINGS, Charts, hook


def test_values_crds_and_a_second_up(charts, site):
    content = {"templates": [SETTINGS, site.custom()], "values": {"a": 1, "b": 1, "c": 1}}
    charts.write(crds=[site.crd()], **content)
    site.write("more.yaml", {"b": 2, "c": 2})
    values = {"valuesFiles": ["more.yaml"], "values": {"c": "0555"}}

    assert charts.install(**values).crds.added == [name_of(site.crd())]
    assert charts.values_of("chart") == {"a": 1, "b": 2, "c": "0555"}
    assert site.tool("helm", "version", "--short").startswith(f"v{charts.version}.")
    charts.install("unchanged", **values)

    charts.write(crds=[site.crd(versions=("v1", "v2"))], **content)
    assert charts.install().crds.details == {name_of(site.crd()): ["+ version v2"]}
    assert charts.values_of("chart") == content["values"]


def test_edits_and_deletions_are_undone(charts, site):
    widget, gone = site.custom(spec={"size": 1}), site.object("ServiceAccount", "gone")
    config = site.object("ConfigMap", "edited", data={"a": "1"})
    charts.write(crds=[site.crd()], templates=[widget, gone, config])
    charts.install()
    site.patch(widget, {"spec": {"size": 9}})
    site.patch(config, {"data": {"a": "9"}})
    site.delete(gone)

    charts.install()

    assert (site.get(widget)["spec"], site.get(config)["data"]) == ({"size": 1}, {"a": "1"})
    assert site.exists(gone)
    charts.install("unchanged")


def test_a_release_moves_from_helm_3_to_4(site):
    Charts(site, "3").write(templates=[SETTINGS])
    for version in ("3", "4"):
        Charts(site, version).install(values={"by": f"{version} 🎉"})
    assert Charts(site, "4").values_of("chart") == {"by": "4 🎉"}


def test_the_crds_of_a_chart_wherever_it_keeps_them(charts, site):
    kinds = ("Only", "Templated", "Hooked", "Wanted", "Unwanted", "Ignored")
    only, templated, hooked, wanted, unwanted, ignored = map(site.crd, kinds)
    charts.write("only-crds", crds=[only])
    dependencies = [{"name": n, "version": "1.0.0", "condition": f"{n}.on"} for n in ("one", "two")]
    charts.write(templates=[templated, hook(hooked)], crds=[ignored], dependencies=dependencies)
    site.write("chart/.helmignore", "/crds/all.yaml")
    charts.write("chart/charts/one", crds=[wanted])
    (site.project.folder / "chart/charts/two-1.0.0.tgz").write_bytes(
        charts.pack("two", crds=[unwanted])
    )

    results = charts.up(
        charts.component("only", chart="only-crds"),
        charts.component(values={"one": {"on": True}, "two": {"on": False}}),
    )

    assert results["only"].crds.added == [name_of(only)], results
    assert results["app"].crds.added == list(map(name_of, (hooked, templated, wanted))), results
    assert not site.exists(unwanted) and not site.exists(ignored)


def test_remote_charts_and_dependencies_use_the_users_logins(charts, site, tmp_path):
    names = ("by-url", "by-name", "dependency")
    files = {f"/{name}.tgz": charts.pack(name, templates=[SETTINGS]) for name in names}
    entries = {
        name: [{"name": name, "version": "1.0.0", "urls": [f"{name}.tgz"]}] for name in names
    }
    files["/index.yaml"] = yaml.dump({"apiVersion": "v1", "entries": entries}).encode()
    files |= servers.registry_files("oci", "1.0.0", charts.pack("oci", templates=[SETTINGS]))
    charts.write("sibling", templates=[SETTINGS])
    charts.up()
    login = ["--username", servers.USER, "--password", servers.PASSWORD]

    def users_files():
        folders = (tmp_path / "helm" / "config", site.project.folder / "chart")
        return {f: f.read_bytes() for top in folders for f in top.rglob("*") if f.is_file()}

    with servers.serving(files, login=True) as host:
        site.tool("helm", "repo", "add", "theirs", f"http://{host}", *login)
        site.tool("helm", "registry", "login", host, "--plain-http", *login)
        repositories = {"dependency": f"http://{host}", "sibling": "file://../sibling"}
        charts.write(
            dependencies=[
                {"name": name, "version": "1.0.0", "repository": repository}
                for name, repository in repositories.items()
            ]
        )
        before = users_files()
        pinned = [
            charts.component("by-url", chart="by-url", repo=f"http://{host}/", version="1.0.0"),
            charts.component("oci", chart=f"oci://{host}/charts/oci", version="1.0.0"),
            charts.component(),
        ]
        results = charts.up(
            *pinned,
            charts.component("by-name", chart="theirs/by-name"),
            charts.component("absent", chart="theirs/absent"),
        )

    assert "absent" in str(results.pop("absent").error)
    assert [result.error for result in results.values()] == [None] * 4
    assert all(charts.values_of(name) == {} for name in (*names, "oci", "sibling"))
    assert users_files() == before
    assert {result.state for result in charts.up(*pinned).values()} == {"unchanged"}  # offline


def test_a_failed_install_is_not_hidden_or_retried_and_its_hooks_run_next_time(charts, site):
    charts.write(templates=[SETTINGS, hook(samples.job(site, "check", exit_code=1))])

    result = charts.install("failed", fields={"crdWait": {"policy": "best-effort"}})

    assert "check" in str(result.error)
    assert len(json.loads(site.tool("helm", "history", "app", "-n", site.name, "-ojson"))) == 1
    charts.write(templates=[SETTINGS, hook(samples.job(site, "check"))])
    charts.install()
    assert holds(site.get(samples.job(site, "check")), "Complete")


def test_a_release_that_was_killed_recovers_and_loses_nothing(charts, site):
    endless = samples.job(site, "endless")
    endless["spec"]["template"]["spec"]["nodeSelector"] = {"no": "such-node"}
    dropped = site.object("ConfigMap", "dropped")
    charts.write(templates=[site.crd(), dropped, hook(endless, "post-install")])

    async def kill_during_the_hook():
        async with (
            background(lambda: site.bring_up(charts.component(), helm=charts.version)),
            connect(site.workspace.kubeconfig) as client,
        ):
            with anyio.fail_after(60):
                await wait_until(Mirror(client, JOBS, site.name), bool)

    anyio.run(kill_during_the_hook)
    site.create(site.custom())
    charts.write(templates=[site.crd()])

    result = charts.install()

    assert "pending-install" in result.notes[0]
    assert site.exists(site.custom()) and not site.exists(dropped)


def test_data_that_leaves_a_chart_is_deleted_only_when_told_to(charts, site):
    namespace = samples.namespace(f"{site.name}-data")
    claim = site.object("PersistentVolumeClaim", "data", spec=samples.CLAIM)
    holders, unused = [site.crd(), namespace, claim], site.crd("Gadget")
    charts.write(templates=[SETTINGS, *holders, unused, samples.mounting(site, "data")])
    charts.install()
    site.create(site.custom())
    site.create(site.object("Secret", "theirs", metadata={"namespace": name_of(namespace)}))

    charts.up()
    assert "kept the release" in str(site.events) and all(map(site.exists, holders))

    charts.write(templates=[SETTINGS])
    assert charts.install().crds.removed == [name_of(unused)]
    assert all(map(site.exists, holders))

    charts.up()
    assert not site.exists(site.object("ConfigMap", "chart")) and all(map(site.exists, holders))
    charts.up(prune_data=True)
    assert not any(map(site.exists, holders))


def test_a_release_that_the_user_installed_keeps_its_data(charts, site):
    charts.write(templates=[site.crd()])
    charts.up()
    site.tool("helm", "install", "app", "chart", "-n", site.name)
    site.create(site.custom())
    charts.write(templates=[SETTINGS])

    charts.install()

    assert site.exists(site.custom())


def test_a_chart_may_hold_its_own_namespace(charts, site):
    name = f"{site.name}-own"
    charts.write(templates=[samples.namespace(name), SETTINGS])
    charts.install(namespace=name)
    charts.install("unchanged", namespace=name)
    charts.up()
    assert not site.exists(samples.namespace(name))


def test_crds_of_another_installation_are_refused_until_adopted(charts, site):
    theirs = {"app.kubernetes.io/managed-by": "their-operator"}
    site.create(site.crd(labels=theirs))
    site.create(site.crd("Gadget", labels=theirs))
    charts.write("in-crds", crds=[site.crd(versions=("v1", "v2"))])
    charts.write("templated", templates=[site.crd("Gadget", versions=("v1", "v2"))])

    def install(**fields):
        names = ("in-crds", "templated")
        return charts.up(*(charts.component(n, fields, chart=n) for n in names)).values()

    for result in install():
        assert "their-operator" in str(result.error) and "adopt: true" in str(result.error)
    for result in install(adopt=True):
        assert ["+ version v2" in lines for lines in result.crds.details.values()] == [True], result


def test_an_error_does_not_quote_a_secret(charts, site):
    secret = site.object("Secret", "s", stringData={"password": "hunter2"}, immutable="maybe")
    charts.write(templates=[site.object("Secret", "s")])
    charts.install()
    charts.write(templates=[secret])

    error = str(charts.install("failed").error)

    assert "immutable" in error
    assert "hunter2" not in error and "aHVudGVyMg" not in error


def test_a_chart_may_render_nothing(charts, site):
    charts.write(crds=[site.crd()])
    assert charts.install().crds.added == [name_of(site.crd())]
    charts.install("unchanged")


def test_a_block_that_ends_a_secret_keeps_its_newline(charts, site):
    secret = (
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n  key: | # pem\n    a\n"
    )
    charts.write(templates=[secret, SETTINGS])
    charts.install()
    assert site.get(site.object("Secret", "a"))["data"] == {"key": "YQo="}


def test_linked_folders_and_a_comma_in_a_path(charts, site):
    charts.write(templates=[SETTINGS])
    site.write("generated/widget.yaml", site.crd())
    (crds := site.project.folder / "chart/crds").mkdir()
    (crds / "linked").symlink_to("../../generated")
    values = {"valuesFiles": [site.write("a,b.yaml", {"a": 1}).name]}
    assert charts.install(**values).crds.added == [name_of(site.crd())]
    site.write("generated/gadget.yaml", site.crd("Gadget"))
    assert charts.install(**values).crds.added == [name_of(site.crd("Gadget"))]
    assert charts.values_of("chart") == {"a": 1}


def test_a_chart_is_rendered_again_when_a_crd_appears_above_it(charts, site):
    has = f'.Capabilities.APIVersions.Has "{site.name}.example.io/v1"'
    charts.write(templates=[SETTINGS.replace('omit .Values "global"', has)])
    for above, seen in ((site.object("ConfigMap", "a"), False), (site.crd(), True)):
        charts.up(
            {"name": "above", "manifests": [above]}, charts.component(fields={"needs": ["above"]})
        )
        assert charts.values_of("chart") is seen


def test_an_error_does_not_quote_a_login(charts):
    with servers.serving({}, login=True) as address:
        login = f"{servers.USER}:{servers.PASSWORD}@"
        for source in (
            {"repo": f"http://{login}{address}"},
            {"chart": f"http://{login}{address}/a.tgz"},
        ):
            told = str(charts.install("failed", **source).error)
            assert "404" in told and servers.PASSWORD not in told


def test_drift_and_an_expired_job_cause_no_upgrade(charts, site):
    secret = site.object("Secret", "login", stringData={"password": "{{ randAlpha 9 }}"})
    job, config = samples.job(site, "once"), site.object("ConfigMap", "config", data={"a": "1"})
    job["spec"]["ttlSecondsAfterFinished"] = 0
    charts.write(templates=[secret, job, config])
    charts.install()
    password = site.get(secret)["data"]
    site.call(lambda client: wait_gone(client, JOBS, "once", site.name))
    charts.install("unchanged")
    site.delete(secret)
    site.patch(config, {"data": {"a": "2"}})

    charts.install()

    assert (site.get(secret)["data"], site.get(config)["data"]) == (password, {"a": "1"})
    assert len(json.loads(site.tool("helm", "history", "app", "-n", site.name, "-ojson"))) == 1
    assert charts.up(charts.component("renamed", release="app"))["renamed"].error is None
    assert site.get(secret)["data"] == password


def test_a_vendored_dependency_is_used_if_it_fits_and_one_that_is_off_is_not_fetched(charts, site):
    def depend(version, address):
        repository = {"repository": f"http://{address}", "version": version}
        off = {"name": "off", "condition": "off.enabled", "repository": "http://127.0.0.1:1"}
        dependencies = [{"name": "far", **repository}, off | {"version": "1.0.0"}]
        charts.write(dependencies=dependencies, values={"off": {"enabled": False}})

    old = charts.pack("far", templates=[SETTINGS], values={"is": "old"})
    new = charts.pack("far", templates=[SETTINGS], values={"is": "new"}, version="2.0.0")
    entries = {"far": [{"name": "far", "version": "2.0.0", "urls": ["far.tgz"]}]}
    index = yaml.dump({"apiVersion": "v1", "entries": entries}).encode()
    depend("^1.0.0", "127.0.0.1:1")
    (folder := site.project.folder / "chart/charts").mkdir()
    (folder / "far-1.0.0.tgz").write_bytes(old)
    charts.install()
    assert charts.values_of("far") == {"is": "old"}

    with servers.serving({"/index.yaml": index, "/far.tgz": new}) as address:
        depend("^2.0.0", address)
        charts.install()
    assert charts.values_of("far") == {"is": "new"}
    assert [file.name for file in folder.iterdir()] == ["far-1.0.0.tgz"]


def test_tags_and_globals_switch_on_the_dependencies_of_a_dependency(charts):
    switches = {"tagged": {"tags": ["extra"]}, "wanted": {"condition": "global.wanted"}}
    files = {f"/{name}.tgz": charts.pack(name, templates=[SETTINGS]) for name in switches}
    entries = {n: [{"name": n, "version": "1.0.0", "urls": [f"{n}.tgz"]}] for n in switches}
    files["/index.yaml"] = yaml.dump({"apiVersion": "v1", "entries": entries}).encode()
    with servers.serving(files) as address:
        place = {"version": "1.0.0", "repository": f"http://{address}"}
        charts.write(
            "middle",
            dependencies=[{"name": name, **place, **how} for name, how in switches.items()],
            values={"tags": {"extra": False}, "global": {"wanted": False}},
        )
        middle = {"name": "middle", "version": "1.0.0", "repository": "file://../middle"}
        charts.write(dependencies=[middle])
        charts.install(values={"tags": {"extra": True}, "global": {"wanted": True}})
    assert [charts.values_of(name) for name in switches] == [{}, {}]


def test_objects_of_a_kind_that_is_not_served_can_be_excluded(charts, site):
    foreign = site.object("ServiceMonitor", "metrics", "monitoring.example.io/v1")
    charts.write(templates=[SETTINGS, foreign])
    plain = {"name": "plain", "manifests": [foreign, site.object("Secret", "s")], "needs": []}
    results = charts.up(charts.component(), plain)
    assert all("no matches for kind" in str(result.error) for result in results.values())

    exclude = {"exclude": [{"kind": "ServiceMonitor"}]}
    results = charts.up(charts.component(fields=exclude, values={"a": 1}), plain | exclude)
    assert [result.error for result in results.values()] == [None, None]
    assert charts.values_of("chart") == {"a": 1}


def test_kustomize_is_given_its_flags_or_the_error_names_them(charts, site):
    charts.write("overlay/charts/tiny", templates=[SETTINGS], values={"a": 1})
    site.write("shared.env", "a=1")
    generated = [{"name": "shared", "envs": ["../shared.env"]}]
    kustomization = {"helmCharts": [{"name": "tiny"}], "configMapGenerator": generated}
    site.write("overlay/kustomization.yaml", kustomization)
    component = {
        "name": "app",
        "manifests": "overlay",
        "namespace": site.name,
        "kustomizeFlags": [],
    }
    while error := charts.up(component)["app"].error:
        flag = re.search(r"add (\S+) to the component's `kustomizeFlags`", error.cure)[1]
        assert flag not in component["kustomizeFlags"]
        component["kustomizeFlags"].append(flag)
    assert len(component["kustomizeFlags"]) == 2 and charts.values_of("tiny") == {"a": 1}


def test_an_unknown_field_in_crds_is_a_warning(charts, site):
    for versions in (("v1",), ("v1", "v2")):
        crd = site.crd(versions=versions, spec={"descriptions": "a typo"})
        charts.write(crds=[crd])
        charts.install()
        assert len(site.get(crd)["spec"]["versions"]) == len(versions)
    assert "unknown field" in str(site.events)


def test_what_helmignore_names_changes_nothing(charts, site):
    charts.write(templates=[SETTINGS])
    site.write("chart/.helmignore", "*.swp\nnotes/\n")
    charts.install()
    for path in (".values.yaml.swp", "notes/deep/a.md", "templates/.draft"):
        site.write(f"chart/{path}", "a")
    charts.install("unchanged")


def test_a_retry_drops_the_fields_of_a_failed_install_and_a_hook_may_become_an_object(charts, site):
    config, former = (
        site.object("ConfigMap", name, data={"a": "1"}) for name in ("config", "former")
    )
    failing = hook(samples.job(site, "check", exit_code=1), "post-install")
    charts.write(templates=[config | {"data": {"a": "1", "bad": "1"}}, hook(former), failing])
    charts.install("failed")
    charts.write(templates=[config, former])
    charts.install()
    assert site.get(config)["data"] == {"a": "1"}
    site.delete(former)
    charts.install()
    assert site.exists(former)
