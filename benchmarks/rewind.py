"""What each further run costs on a warm cluster, through each interface, and what `reset` costs."""

import os
import sys

from benchmarks import inputs
from benchmarks.measuring import compare, quietly, scratch_project, seconds
from benchmarks.stock import stock_plane
from tests.project import DEVENV, ROOT
from tests.scenario.writing import NODE, scenario

FEW, MANY = 2, 12
API = "from devenv import api; assert all(r.ok for r in api.run_scenarios({!r}, **{!r}))"
FIXTURE_TESTS = """
import pytest

@pytest.mark.devenv({{"cluster": {{"provider": "embedded"}}}})
@pytest.mark.parametrize("turn", range({}))
def test_it(devenv_pristine, turn):
    assert devenv_pristine.objects("v1", "Node")
"""


def faces(file, variant, count):
    """Commands that play one variant so many times."""
    chosen = [variant] if variant else []
    return {
        "CLI": [DEVENV, "run", file, "--jobs=1", f"--repeat={count}"]
        + [f"--variant={each}" for each in chosen],
        "Python API": [
            sys.executable,
            "-c",
            API.format(str(file), {"jobs": 1, "repeat": count, "variants": chosen}),
        ],
        "pytest": [sys.executable, "-m", "pytest", "--keep-duplicates", *[file] * count]
        + [f"-k{each}" for each in chosen],
    }


def main(runs):
    bare = []
    for _ in range(runs):
        with stock_plane() as plane:
            bare.append(seconds(plane.start_api))
    with scratch_project() as project:
        options = {"env": os.environ | {"DEVENV_HOME": str(project.home)}, "cwd": project.folder}

        def further(few, many):
            return [
                (seconds(quietly, *many, **options) - seconds(quietly, *few, **options))
                / (MANY - FEW)
                for _ in range(max(1, runs // 2))
            ]

        empty = project.write("empty.yaml", scenario("empty", {"expect": NODE}))
        relabel = ROOT / "scenarios" / "relabel-strands-taint" / "scenario.yaml"
        for name, *played, goal in (
            ("empty", empty, "", 0.1),
            ("relabel", relabel, "after-fix", 0.4),
        ):
            few, many = (faces(*played, count) for count in (FEW, MANY))
            for face in few:
                compare(
                    f"further {name}: {face}", further(few[face], many[face]), bare, at_most=goal
                )
        tests = [project.write(f"test_{n}.py", FIXTURE_TESTS.format(n)) for n in (FEW, MANY)]
        commands = ([sys.executable, "-m", "pytest", each] for each in tests)
        compare("further test: devenv_pristine", further(*commands), bare, at_most=0.1)

        project.write("used.yaml", inputs.deployment("web", 5), inputs.config_map("c"))
        project.run("up")
        resets = []
        for _ in range(runs):
            project.kubectl("apply", "-f", "used.yaml")
            project.kubectl("rollout", "status", "deployment/web")
            resets.append(seconds(project.run, "reset"))
        compare("reset: the bundled environment", resets, bare, at_most=0.3)


main(int(sys.argv[1]))
