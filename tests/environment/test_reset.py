from tests.scenario.writing import IDLER, config_map


def test_reset_says_what_it_discards_and_follows_the_last_up(project):
    component = {"name": "base", "manifests": [config_map("ours", value="v${value}")]}
    project.environment(component, IDLER, vars={"value": "default"})
    assert "is not up" in project.run("reset", code=2).stderr
    project.run("up", "--set", "value=1.30")
    ours = project.get("configmap", "ours")["metadata"]["uid"]
    project.kubectl("create", "configmap", "mine")
    project.kubectl("delete", "configmap", "ours")
    project.run("stop", "idler")

    told = project.run("reset").stdout
    assert "discarded configmaps default/mine" in told
    assert "restored  configmaps default/ours" in told
    assert project.get("configmap", "mine") is None
    assert project.get("configmap", "ours")["metadata"]["uid"] == ours
    assert project.run("logs", "idler").stdout.count("pid") == 2
    assert {each["state"] for each in project.up("--set", "value=1.30").values()} == {"unchanged"}

    # What was made before a later `up` goes too, and that `up`'s options hold.
    project.kubectl("create", "configmap", "mine")
    project.run("up", "--set", "value=1.40")
    assert project.json("reset")["replaced"]
    assert project.get("configmap", "mine") is None
    assert project.get("configmap", "ours")["data"] == {"value": "v1.40"}
    assert not project.json("reset")["replaced"]
