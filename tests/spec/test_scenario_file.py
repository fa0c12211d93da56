"""Scenario files that are refused before any cluster starts."""

import pytest

from devenv.errors import BadInput
from devenv.scenario import catalog
from devenv.spec.blueprint import Overrides
from tests.scenario.writing import IDLER, NODE, config_map, scenario

CHECK = {"expect": NODE}
NAMED = CHECK | {"name": "a"}
LOG = {"apiVersion": "devenv/v1", "kind": "Log"}
STALE = {"component": "idler", "when": {"resource": "nodes"}, "do": "stale", "asOf": "a"}


def running(*steps):
    return scenario("s", *steps, components=[IDLER])


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (scenario("s"), "checks nothing"),
        (scenario("s", {"apply": config_map("a")}), "checks nothing"),
        (scenario("s", {"run": "false", "mayFail": "x"}), "checks nothing"),
        (scenario("s", CHECK | {"cuont": 1}), r"s.yaml:\d+: steps\[0\].cuont: .*'count'"),
        (scenario("s", {"expct": NODE}), "did you mean 'expect'"),
        (scenario("s", CHECK | {"run": "true"}), "exactly one of"),
        (scenario("s", CHECK | {"fails": "x"}), "`fails` goes with"),
        (scenario("s", {"expect": {"kind": "Node"}}), "give apiVersion"),
        (scenario("s", {"expect": NODE | {"spec": {"$gt": 1}}}), r"did you mean '\$gte'"),
        (scenario("s", {"expect": NODE | {"spec": {"$regex": "("}}}), "regular expression"),
        (scenario("s", {"expect": NODE | {"spec": {"$gte": 3, "$lte": 1}}}), "no number is"),
        (scenario("s", CHECK, {"delete": NODE | {"spec": {"a": 1}}}), "not by spec"),
        (scenario("s", CHECK, {"delete": config_map("${x}")}, vars={"x": ""}), "name is empty"),
        (scenario("s", CHECK | {"within": "2h"}), "at most 1h"),
        (scenario("s", reproduced=[CHECK]), "both reproduced and fixed"),
        (scenario("s", reproduced=[CHECK], fixed=[]), "each take checks"),
        (scenario("s", {"expect": config_map("${nope}")}), "'nope' is not defined"),
        (scenario("s", CHECK, variants={"a": {"vars": {"typo": 1}}}), "nothing uses it"),
        (scenario("s", CHECK, variants={"a": {"profiles": ["hub"]}}), "no component has 'hub'"),
        (scenario("s", {"run": "true", "stdout": "${x}"}, vars={"x": ""}), "stdout"),
        (scenario("s", CHECK | {"count": {"$gte": 0}}), "every number"),
        (scenario("s", CHECK | {"since": "a"}), "`since` goes with"),
        (scenario("s", CHECK | {"count": 0, "capture": {"a": "kind"}}), "needs a match"),
        (scenario("s", CHECK | {"capture": {"x": "kind"}}, vars={"x": 1}), "has that name"),
        (
            scenario("s", {"expect": config_map("${x}")}, CHECK | {"capture": {"x": "kind"}}),
            r"s.yaml:\d+: steps\[0\].*'x' is not defined",
        ),
        (running({"expect": LOG | {"lnie": "a"}}), r"s.yaml:\d+: .*did you mean 'line'"),
        (running({"expect": LOG | {"component": "idle"}}), r"s.yaml:\d+: .*mean 'idler'"),
        (running({"expect": LOG | {"kind": "Logs"}}), "did you mean 'Log'"),
        (running({"expect": LOG | {"kind": "Exit", "code": "two"}}), "is a number"),
        (running({"expect": LOG | {"kind": "Request", "verb": "put"}}), "as in RBAC"),
        (running({"expect": LOG, "since": "a", "name": "a"}), r"s.yaml:\d+: .*no earlier step"),
        (running(NAMED, NAMED, {"expect": LOG, "since": "a"}), r"s.yaml:\d+: .*several earlier"),
        (running({"fault": STALE}, CHECK), r"s.yaml:\d+: steps\[0\].fault.asOf: no earlier"),
        (running({"fault": STALE | {"asof": "a"}}, CHECK), "did you mean 'asOf'"),
        (running({"heal": "idle"}, CHECK), "did you mean 'idler'"),
        (running({"restart": "idle"}, CHECK), "did you mean 'idler'"),
        (running({"simulate": {"redy": False}}, CHECK), "did you mean 'ready'"),
        (running({"delete": LOG}, CHECK), "can only be expected"),
        (scenario("../x", CHECK), "will not do"),
        (scenario("s", CHECK, environment="absent.yaml"), "there is no file"),
    ],
)
def test_refusals(project, written, message):
    with pytest.raises(BadInput, match=message):
        catalog.load([str(project.write("s.yaml", written))], Overrides())


def test_a_name_may_be_repeated_where_nothing_is_in_doubt(project):
    written = running(NAMED, {"expect": LOG, "since": "a"}, NAMED)
    [loaded] = catalog.load([str(project.write("s.yaml", written))], Overrides())
    assert [step.name for step in loaded.preview_script.steps] == ["a", None, "a"]


def test_shards_cover_everything_once(project):
    for name in "abc":
        project.write(f"{name}.yaml", scenario(name, CHECK, variants={"x": {}, "y": {}}))
    loaded = catalog.load([str(project.folder)], Overrides(), helm_versions=["3", "4"])
    shares = [catalog.shard(loaded, index, 5) for index in range(1, 6)]
    assert len(loaded) == 12
    assert sorted(id(each) for share in shares for each in share) == sorted(map(id, loaded))
    with pytest.raises(BadInput, match="is empty"):
        catalog.shard(loaded, 13, 13)


def test_no_shard_gets_only_skipped_scenarios_while_there_are_others(project):
    for name, requires in zip("abcd", [[], ["containers"]] * 2, strict=True):
        project.write(f"{name}.yaml", scenario(name, CHECK, requires=requires))
    loaded = catalog.load([str(project.folder)], Overrides())
    shares = [[each.header.name for each in catalog.shard(loaded, index, 2)] for index in (1, 2)]
    assert shares == [["a", "b"], ["c", "d"]]


def test_a_refused_run_leaves_no_empty_report(project):
    project.write("scenarios/a.yaml", scenario("a", CHECK))
    project.run("run", "--shard", "2/2", "--junit", "junit.xml", code=2)
    assert not (project.folder / "junit.xml").exists()


def test_list_prefers_the_users_scenarios_to_the_bundled_ones(project):
    assert "taint-effect-orphan" in project.run("list").stdout
    project.write(
        "scenarios/a/mine.yaml", scenario("mine", CHECK, variants={"x": None}, source="u")
    )
    project.write("scenarios/a/manifest.yaml", config_map("a"))
    for name in ("up", "again"):
        (project.folder / "scenarios/a" / name).symlink_to("../..")
    [listed] = project.json("list")["scenarios"]
    assert (listed["name"], listed["variants"], listed["source"]) == ("mine", ["x"], "u")


def test_running_nothing_is_no_success(project):
    (project.folder / "scenarios").mkdir()
    assert "no scenario" in project.json("run", code=2)["error"]
    project.write("scenarios/s.yaml", scenario("s", CHECK, requires=["containers"]))
    [result] = project.json("run", code=1)["results"]
    assert result["verdict"] == "skipped"
    assert "requires containers" in result["reason"]
    project.run("run", "--bisect", code=125)
    project.run("run", "--variant", "absent", code=2)


def test_what_the_provider_cannot_do_is_skipped_with_the_reason(project):
    on_kind = {"environment": {"cluster": {"provider": "kind"}}}
    pods = {"name": "pods", "manifests": [config_map("a")]}
    for written in (
        scenario("a", {"simulate": {"ready": False}}, CHECK) | on_kind,
        scenario("b", {"expect": LOG | {"component": "pods"}}, components=[pods]),
        scenario("c", {"heal": "idler"}, CHECK, components=[IDLER | {"providers": ["kind"]}]),
    ):
        project.write(f"scenarios/{written['name']}.yaml", written)
    a, b, c = (each["reason"] for each in project.json("run", code=1)["results"])
    assert "simulates pods" in a and "requires containers" in b and "component idler" in c


def test_a_report_that_cannot_be_written_is_refused_before_the_run(project):
    project.write("s.yaml", scenario("s", CHECK))
    assert "cannot write" in project.json("run", "s.yaml", "--junit=s.yaml/x", code=2)["error"]


def test_a_broken_scenario_is_not_passed_over(project):
    project.write("scenarios/good.yaml", scenario("good", CHECK))
    project.write("scenarios/bad.yaml", "apiVersion: devenv/v1\nkind: Scenario\nsteps: [\n")
    assert "scenarios/bad.yaml:4" in project.run("run", code=2).stderr
    project.run("run", "--bisect", code=125)
