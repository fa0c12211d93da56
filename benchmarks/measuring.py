"""Timing, and printing a case beside its baseline."""

import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.project import Project


def seconds(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def quietly(*command, **options):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder) / "project", Path(folder) / "home")
        project.folder.mkdir()
        try:
            yield project
        finally:
            project.run("down", "--all")


def compare(case, ours, baseline, *, faster=None, at_most=None):
    """Print the medians and their ratio, against a goal of `faster` times or of `at_most` times."""
    ours, baseline = statistics.median(ours), statistics.median(baseline)
    if faster:
        ratio, is_met = f"{baseline / ours:.1f}x faster, goal {faster}x", baseline / ours >= faster
    else:
        ratio, is_met = (
            f"{ours / baseline:.2f}x its time, goal {at_most}x",
            ours / baseline <= at_most,
        )
    report(case, f"{ours:.3f} s beside {baseline:.3f} s: {ratio}", is_met)


def report(case, figures, is_met=None):
    print(
        f"{case:<34} {figures}{ {True: ', met', False: ', MISSED', None: ''}[is_met] }", flush=True
    )
