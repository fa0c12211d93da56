"""Scenario files that are refused before any cluster starts."""

import pytest

from devenv.errors import BadInput
from devenv.scenario import catalog
from devenv.spec.blueprint import Overrides
from tests.scenarios.writing import NODE, config_map, scenario

CHECK = {"expect": NODE}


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
        (scenario("s", CHECK, {"delete": NODE | {"spec": {"a": 1}}}), "not by spec"),
        (scenario("s", CHECK, {"delete": config_map("${x}")}, vars={"x": ""}), "name is empty"),
        (scenario("s", CHECK | {"within": "2h"}), "at most 1h"),
        (scenario("s", reproduced=[CHECK]), "both reproduced and fixed"),
        (scenario("s", reproduced=[CHECK], fixed=[]), "each take checks"),
        (scenario("s", {"expect": config_map("${nope}")}), "'nope' is not defined"),
        (scenario("s", CHECK, variants={"a": {"vars": {"typo": 1}}}), "nothing uses it"),
        (scenario("s", CHECK, variants={"a": {"profiles": ["hub"]}}), "no component has 'hub'"),
        (scenario("s", {"run": "true", "stdout": "${x}"}, vars={"x": ""}), "stdout"),
        (scenario("../x", CHECK), "will not do"),
        (scenario("s", CHECK, environment="absent.yaml"), "there is no file"),
    ],
)
def test_refusals(project, written, message):
    with pytest.raises(BadInput, match=message):
        catalog.load([str(project.write("s.yaml", written))], Overrides())


def test_shards_cover_everything_once(project):
    for name in "abc":
        project.write(f"{name}.yaml", scenario(name, CHECK, variants={"x": {}, "y": {}}))
    loaded = catalog.load([str(project.folder)], Overrides(), helm_versions=["3", "4"])
    shares = [catalog.shard(loaded, index, 5) for index in range(1, 6)]
    assert len(loaded) == 12
    assert sorted(id(each) for share in shares for each in share) == sorted(map(id, loaded))
    with pytest.raises(BadInput, match="is empty"):
        catalog.shard(loaded, 13, 13)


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


def test_a_report_that_cannot_be_written_is_refused_before_the_run(project):
    project.write("s.yaml", scenario("s", CHECK))
    assert "cannot write" in project.json("run", "s.yaml", "--junit=s.yaml/x", code=2)["error"]


def test_a_broken_scenario_is_not_passed_over(project):
    project.write("scenarios/good.yaml", scenario("good", CHECK))
    project.write("scenarios/bad.yaml", "apiVersion: devenv/v1\nkind: Scenario\nsteps: [\n")
    assert "scenarios/bad.yaml:4" in project.run("run", code=2).stderr
    project.run("run", "--bisect", code=125)
