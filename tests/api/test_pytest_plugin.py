import os
import subprocess
import sys

SCENARIO = """
    apiVersion: devenv/v1
    kind: Scenario
    name: colours
    variants:
      right: {vars: {wanted: "${colour}"}}
      wrong: {vars: {wanted: blue}}
    vars: {colour: red}
    steps:
      - name: Look at the colour
        expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: paint}, data: {is: "${wanted}"}}
        within: 100ms
"""
PAINT = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "paint"},
    "data": {"is": "${colour}"},
}


def pytest_in(project, *arguments, code=0):
    environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--strict-markers", *arguments],
        cwd=project.folder,
        env=environ | {"DEVENV_HOME": str(project.home)},
        text=True,
        capture_output=True,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def with_scenario(project):
    project.environment({"name": "paint", "manifests": [PAINT]}, vars={"colour": "red"})
    project.write("e2e/colours.yaml", SCENARIO)


def test_a_run_that_does_not_use_it_imports_nothing_more(project):
    project.write("chart/values.yaml", "kind: Scenario\nsteps: [a]\n")
    project.write(
        "test_unrelated.py",
        """
        import sys
        def test_modules():
            ours = {name for name in sys.modules if name.startswith("devenv")}
            assert ours == {"devenv", "devenv.pytest_plugin"}
        """,
    )
    assert "1 passed" in pytest_in(project)


def test_only_scenarios_are_collected_and_only_where_they_are_wanted(project):
    with_scenario(project)
    project.write("e2e/quoting.yaml", PAINT | {"data": {"scenario": SCENARIO}})
    project.write("e2e/template.yaml", "{{ not yaml")
    project.write("e2e/scenario.yaml", "another: tool's file\n")
    project.write("other/unwanted.yaml", SCENARIO)
    project.write("data/named.yaml", SCENARIO)
    project.write("pytest.ini", "[pytest]\ndevenv_scenarios = e2e/*\n")
    listed = pytest_in(project, "--collect-only", "e2e", "data/named.yaml", "other").splitlines()
    assert {line for line in listed if "::" in line} == {
        f"{file}::colours[{variant}]"
        for file in ("e2e/colours.yaml", "data/named.yaml")
        for variant in ("right", "wrong")
    }


def test_a_broken_scenario_is_reported_with_its_line(project):
    with_scenario(project)
    project.write("e2e/misspelt.yaml", SCENARIO.replace("within", "withn"))
    project.write("e2e/unclosed.yaml", SCENARIO.replace("red}", "red"))
    project.write("e2e/unversioned.yaml", SCENARIO.replace("devenv/v1", "devnev/v1"))
    printed = pytest_in(project, code=2)
    assert "unversioned.yaml:2: apiVersion" in printed
    assert "misspelt.yaml:12: steps[0].withn: unknown key" in printed
    assert "unclosed.yaml:" in printed
    assert "devenv/spec" not in printed


def test_a_misspelt_variable_does_not_pass_in_silence(project):
    with_scenario(project)
    project.write("test_fixture.py", "def test_it(devenv_pristine): pass")
    for target in ("e2e", "test_fixture.py"):
        printed = pytest_in(project, target, "--devenv-set", "color=x", code=1)
        assert "did you mean 'colour'" in printed
        assert "BadInput" not in printed


def test_scenarios_and_fixtures_under_xdist(project):
    with_scenario(project)
    project.write(
        "e2e/real.yaml",
        SCENARIO.replace("name: colours", "name: real\n    requires: [containers]"),
    )
    project.write(
        "test_paint.py",
        """
        def test_unmet(devenv_shared):
            pattern = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "paint"}}
            devenv_shared.expect(pattern | {"data": {"is": "pink"}}, within=0.1)
        """,
    )
    printed = pytest_in(project, "-n2", "-rfs", "--devenv-set", "colour=green", code=1)
    assert "2 failed, 1 passed, 2 skipped" in printed
    assert "FAILED e2e/colours.yaml::colours[wrong]" in printed
    assert "✗ Look at the colour" in printed
    assert "colours[wrong] - Failed: failed" in printed
    assert "it requires containers" in printed
    unmet = next(part for part in printed.split("\n__") if "def test_unmet" in part)
    assert "data.is" in unmet and "green" in unmet
    assert "devenv/api" not in printed and "anyio" not in printed
    assert not any(project.home.glob("environments/*"))


def test_a_failed_test_shows_the_last_lines_and_saves_evidence_without_secrets(project):
    secret = PAINT | {"kind": "Secret", "data": None, "stringData": {"a": "hunter2"}}
    process = {"command": ["sh", "-c", "echo why hunter2; exec sleep 600"], "ready": {"log": "why"}}
    project.environment({"name": "s", "manifests": [secret]}, {"name": "op", "process": process})
    project.write("test_it.py", "def test_it(devenv_pristine): assert False")
    assert "why (hidden)" in pytest_in(project, "--devenv-artifacts=saved", code=1)
    assert (project.folder / "saved/test_it.py.test_it/logs/op.log").read_text() == "why (hidden)\n"
