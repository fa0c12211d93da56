"""Each case beside its baseline, in one run and on the same binaries."""

import subprocess
import sys

import click

from benchmarks import embedded
from benchmarks.measuring import scratch_project

IN_PROCESS = ("chart", "bundled", "commands", "charts", "faces", "idle", "scale", "first")
CASES = (*IN_PROCESS, "crds", "controller", "proxy", "reload", "rewind", "soak", "shrink")
CASES += ("explore", "kind")


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
@click.option("--runs", default=5, help="How many runs a median is taken of.")
@click.option("--crds", type=click.Path(exists=True), help="A folder of real CRDs to install.")
def main(cases, runs, crds):
    with scratch_project() as project:
        project.run("up")  # fills the cache
    python = [sys.executable, "-m"]
    programs = {
        "crds": [*python, "benchmarks.crds", *filter(None, [crds])],
        "controller": [*python, "benchmarks.controller"],
        "proxy": [*python, "benchmarks.proxy"],
        "rewind": [*python, "benchmarks.rewind", str(runs)],
        "soak": [*python, "benchmarks.soak"],
        "reload": [*python, "benchmarks.reload"],
        "shrink": [*python, "benchmarks.shrink"],
        "explore": [*python, "benchmarks.explore"],
        "kind": [*python, "tests.kind_equipment", "--", *python, "benchmarks.kind"],
    }
    for case in cases or CASES:
        if case in IN_PROCESS:
            getattr(embedded, case)(runs)
        else:
            subprocess.run(programs[case], check=True)


main()
