"""What a trial of `explore` costs beside a clean run, and how soon the first finding comes.

python -m benchmarks.explore
"""

import math
import statistics

from benchmarks.measuring import compare, report, scratch_project
from tests.manual import write_files
from tests.project import ROOT

STORES = ROOT / "tests/search/stores/scenario.yaml"
RUNS, GOAL_SECONDS = 7, 60


def main():
    with scratch_project() as project:
        write_files(ROOT / "docs/exploring.md", project)
        for name, scenario in (("five actions", STORES), ("one action", "rule.yaml")):
            # One at a time, so that each has the machine to itself. The first starts the cluster.
            runs = project.json("run", scenario, "--repeat", RUNS + 1, "--jobs", 1)["results"][1:]
            log = project.json("explore", scenario, "--jobs", 1, "--budget", "2m")["log"]
            trials = [each["seconds"] for each in log if each["outcome"] != "untried"]
            clean = [each["seconds"] for each in runs]
            compare(f"a trial, {name}", [statistics.mean(trials)], clean, at_most=1.3)
        for name, arguments in (
            ("an edit", ["rule.yaml", "--profile", "mutable-crd"]),
            ("a crash", [STORES, "--set", "defect=resize-in-two-steps"]),
        ):
            told = project.json("explore", *arguments, "--budget", 2 * GOAL_SECONDS, code=None)
            first = min((each["seconds"] for each in told["findings"]), default=math.inf)
            figures = f"{first:.1f} s" if told["findings"] else f"none in {told['seconds']:.0f} s"
            figures += f", goal {GOAL_SECONDS} s"
            report(f"the first finding, {name}", figures, first <= GOAL_SECONDS)


if __name__ == "__main__":
    main()
