"""Objects that move between components stay the very same objects."""

import pytest

from tests.environment import samples
from tests.environment.charts import hook


@pytest.mark.parametrize("order", [("plain", "one", "two"), ("two", "one", "plain")], ids="-".join)
def test_between_manifests_and_charts(charts, site, order):
    moving, uids = site.object("ConfigMap", "moving", data={"a": "1"}), set()
    for home in ("plain", "one", "two", "one", "plain", "two", None):
        held = {n: [site.object("ConfigMap", n), *[moving] * (n == home)] for n in order}
        components = {"plain": {"name": "plain", "manifests": held["plain"]}}
        for name in ("one", "two"):
            charts.write(name, templates=held[name])
            components[name] = charts.component(name, {"needs": None}, chart=name)
        results = charts.up(*map(components.get, order))
        assert [result.error for result in results.values()] == [None] * 3
        uids.add(live["metadata"]["uid"] if (live := site.get(moving)) else None)
        assert (len(uids), bool(live)) == ((1, True) if home else (2, False))


def test_a_chart_replaces_a_component_of_manifests(charts, site):
    kept, dropped = (site.object("ConfigMap", name, data={"a": "1"}) for name in ("k", "d"))
    charts.up({"name": "old", "manifests": [site.crd(), kept, dropped]})
    before = site.get(kept)["metadata"]["uid"]
    site.create(site.custom())
    charts.write(templates=[site.crd(), kept])
    charts.install()
    assert site.get(kept)["metadata"]["uid"] == before
    assert (site.exists(site.custom()), site.exists(dropped)) == (True, False)


@pytest.mark.parametrize("home", ["chart", "manifests"])
def test_a_crd_outlives_the_release_that_it_has_left(charts, site, home):
    charts.write(templates=[site.crd(), dropped := site.object("ConfigMap", "dropped")])
    charts.up(charts.component("old"))
    site.create(site.custom())
    charts.write(templates=[site.crd()])
    new = charts.component("new") if home == "chart" else {"name": "new", "manifests": [site.crd()]}
    for state in ("ready", "unchanged"):
        assert charts.up(new, prune_data=True)["new"].state == state
        assert (site.exists(site.custom()), site.exists(dropped)) == (True, False)


def test_what_has_left_does_not_keep_its_successor_out(charts, site):
    charts.write(templates=[site.object("ConfigMap", "chart")])
    port = {"port": 80, "nodePort": 30000 + int(site.name.rpartition("-")[2])}
    for name in ("old", "new"):
        service = site.object("Service", name, spec={"type": "NodePort", "ports": [port]})
        chart = charts.component(fields={"needs": None})
        assert charts.up({"name": name, "manifests": [service]}, chart)[name].state == "ready"


def test_two_charts_cannot_both_have_one_object(charts, site):
    for name in ("one", "two"):
        charts.write(name, templates=[site.object("ConfigMap", "common")])
    both = [charts.component(name, {"needs": None}, chart=name) for name in ("one", "two")]
    assert "invalid ownership metadata" in str(charts.up(*both)["two"].error)


def test_a_release_that_another_component_still_has_is_not_uninstalled(charts, site):
    charts.write(templates=[settings := site.object("ConfigMap", "settings")])
    hub, member = (charts.component(n, {"profiles": [n]}, release="app") for n in ("hub", "member"))
    for profile in ("hub", "member"):
        charts.up(hub, member, profiles=(profile,))
    before = site.get(settings)["metadata"]["uid"]
    charts.up(hub, profiles=("hub",))
    assert site.get(settings)["metadata"]["uid"] == before


def test_an_adopted_release_stays_when_it_leaves_the_file(charts, site):
    charts.write(templates=[settings := site.object("ConfigMap", "settings")])
    charts.up()
    site.tool("helm", "install", "app", "chart", "-n", site.name)
    charts.install()
    charts.up()
    assert site.exists(settings)


def test_a_field_that_only_the_old_home_set_goes(charts, site):
    for home in ("plain", "one", "two", "plain"):
        moving = site.object("ConfigMap", "moving", data={"all": "1", home: "1"})
        held = {
            n: [site.object("ConfigMap", n), *[moving] * (n == home)]
            for n in ("plain", "one", "two")
        }
        for name in ("one", "two"):
            charts.write(name, templates=held[name])
        results = charts.up(
            {"name": "plain", "manifests": held["plain"]},
            *(charts.component(name, chart=name) for name in ("one", "two")),
        )
        assert [result.error for result in results.values()] == [None] * 3
        live = site.get(moving)
        assert live["data"] == moving["data"]
        assert ("annotations" in live["metadata"]) == (home != "plain")


def test_an_object_is_whole_after_a_move_into_a_chart_that_failed_at_first(charts, site):
    moving, stays = (
        site.object("ConfigMap", name, data={"a": "1"}) for name in ("moving", "stays")
    )
    charts.up({"name": "plain", "manifests": [moving, stays]})
    for exit_code in (1, 0):
        charts.write(templates=[moving, hook(samples.job(site, "check", exit_code))])
        result = charts.up({"name": "plain", "manifests": [stays]}, charts.component())["app"]
        assert (bool(result.error), site.get(moving)["data"]) == (bool(exit_code), {"a": "1"})


def test_a_departing_release_waits_for_the_chart_that_takes_its_objects(charts, site):
    secret = site.object("Secret", "login", stringData={"a": "b"})
    port = {"port": 80, "nodePort": 30000 + int(site.name.rpartition("-")[2])}
    for name in ("old", "new"):
        service = site.object("Service", name, spec={"type": "NodePort", "ports": [port]})
        charts.write(name, templates=[secret, service])
    charts.up(charts.component("old", chart="old"))
    uid = site.get(secret)["metadata"]["uid"]

    assert charts.up(charts.component("new", chart="mistyped"))["new"].state == "failed"
    assert charts.up(charts.component("new", chart="new"))["new"].error is None

    assert site.get(secret)["metadata"]["uid"] == uid
    assert site.tool("helm", "list", "-q", "-n", site.name).split() == ["new"]


def test_a_chart_that_takes_what_another_still_has_is_not_passed_over(charts, site):
    both = [charts.component(name, {"needs": None}, chart=name) for name in ("one", "two")]
    common = {n: site.object("ConfigMap", "common", data={"of": n}) for n in ("one", "two")}
    charts.write("two", templates=[common["two"]])
    for held, is_refused in (([], False), ([common["one"]], True), ([], False)):
        charts.write("one", templates=[site.object("ConfigMap", "one"), *held])
        assert ("is also in the release" in str(charts.up(*both)["two"].error)) == is_refused
    assert site.get(common["two"])["data"] == {"of": "two"}
