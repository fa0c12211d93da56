"""Installing CRDs with `devenv up`, beside kubectl on the same kind of cluster in the same run.

python -m benchmarks.crds [FOLDER] [--rounds 3]

Without a folder it makes 38 CRDs of its own, as large as those of well-known operators.
"""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import yaml

from tests.environment.samples import crd
from tests.project import Project

FIELD_COUNTS = [2400] * 6 + [300] * 12 + [80] * 20
GOALS = {"first": 2, "unchanged": 10}


def write_crds(folder: Path) -> Path:
    def field(number: int) -> dict:
        return {"type": "string", "description": f"Field {number}. " + "It is described. " * 10}

    folder.mkdir()
    for index, count in enumerate(FIELD_COUNTS):
        groups = {
            f"group{start}": {
                "type": "object",
                "properties": {f"field{n}": field(n) for n in range(start, start + 10)},
            }
            for start in range(0, count, 10)
        }
        definition = crd(
            f"group{index % 4}.example.io", f"Kind{index}", spec={"properties": groups}
        )
        (folder / f"{index}.yaml").write_text(yaml.dump(definition, Dumper=yaml.CSafeDumper))
    return folder


def with_devenv(project: Project, folder: Path) -> None:
    project.environment({"name": "crds", "manifests": [str(folder)]})
    project.run("up")


def with_kubectl(project: Project, folder: Path) -> None:
    workspace = project.home / "environments" / "test"
    environ = {"KUBECONFIG": workspace / "kubeconfig", "KUBECACHEDIR": workspace / "kubectl-cache"}
    for verb in (["apply", "--server-side"], ["wait", "--for=condition=Established"]):
        command = [workspace / "bin" / "kubectl", *verb, "--recursive", "--filename", folder]
        subprocess.run(command, env=os.environ | environ, check=True, stdout=subprocess.DEVNULL)


def cpu_seconds(project: Project) -> float:
    """Of the commands that have ended, and of the cluster's servers."""
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(commands[:2]) + sum(sum(server.cpu_times()[:2]) for server in project.processes())


def measure(install, folder: Path) -> dict[str, tuple[float, float]]:
    """Elapsed and CPU seconds of each install, on a new cluster that is already up."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch, "project"), Path(scratch, "home"))
        project.environment()
        try:
            project.run("up")
            figures = {}
            for case in GOALS:
                cpu, began = cpu_seconds(project), time.monotonic()
                install(project, folder)
                figures[case] = (time.monotonic() - began, cpu_seconds(project) - cpu)
            return figures
        finally:
            project.run("down")


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", default=3, show_default=True, help="The median is shown.")
def main(folder: Path | None, rounds: int) -> None:
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder.resolve() if folder else write_crds(Path(scratch, "crds"))
        for _ in range(rounds):
            for install in (with_devenv, with_kubectl):
                for case, figures in measure(install, folder).items():
                    samples[case, install].append(figures)
    print(f"{'':10}{'devenv (CPU)':>20}{'kubectl (CPU)':>20}{'faster':>9}{'goal':>6}")
    for case, goal in GOALS.items():
        ours, theirs = (
            [statistics.median(column) for column in zip(*samples[case, install], strict=True)]
            for install in (with_devenv, with_kubectl)
        )
        cells = "".join(f"{f'{wall:.2f} s ({cpu:.1f} s)':>20}" for wall, cpu in (ours, theirs))
        print(f"{case:10}{cells}{theirs[0] / ours[0]:>8.1f}x{goal:>5}x")


if __name__ == "__main__":
    main()
