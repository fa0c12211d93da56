"""Starting, using and removing an embedded environment."""

import json
import os
import statistics
import sys
import time

import anyio

from benchmarks import inputs
from benchmarks.measuring import compare, quietly, report, scratch_project, seconds
from benchmarks.stock import stock_plane
from devenv.events import ignore
from devenv.host import pins, toolchain
from tests.project import DEVENV, ROOT, fetch_tools

IDLE_SECONDS = 30


def chart(runs):
    """Two nodes, a chart with a CRD, and one custom resource."""

    def script(plane):
        plane.start_api()
        plane.start_controllers()
        helm, kubectl = plane.tools["helm"], plane.tools["kubectl"]
        for command in (
            [helm, "install", "widgets", "./widgets"],
            [kubectl, "wait", "--for=condition=Established", "crd/widgets.example.io"],
            [kubectl, "apply", "-f", "widget.yaml"],
        ):
            quietly(*command, env=plane.environ, cwd=project.folder)

    ours, baseline = [], []
    with scratch_project() as project:
        widget = {"apiVersion": "example.io/v1", "kind": "Widget", "metadata": {"name": "w"}}
        project.write("widget.yaml", widget)
        project.environment(
            inputs.write_chart(project, "widgets", ["widget"]),
            {"name": "widget", "manifests": ["widget.yaml"]},
        )
        for _ in range(runs):
            ours.append(seconds(project.run, "up"))
            project.run("down")
            with stock_plane() as plane:
                baseline.append(seconds(script, plane))
    compare("up: a chart and a resource", ours, baseline, faster=3.5)


def bundled(runs):
    """The bundled environment, beside a bare etcd and API server."""
    ups, downs, baseline = [], [], []
    with scratch_project() as project:
        for _ in range(runs):
            ups.append(seconds(project.run, "up"))
            downs.append(seconds(project.run, "down"))
            with stock_plane() as plane:
                baseline.append(seconds(plane.start_api))
    compare("up: the bundled environment", ups, baseline, at_most=0.55)
    compare("down", downs, baseline, at_most=0.25)


def commands(runs):
    """The quick commands, beside `kubectl get namespaces`."""
    with scratch_project() as project:
        project.environment()
        environ = os.environ | {
            "DEVENV_HOME": str(project.home),
            "KUBECONFIG": project.json("up")["kubeconfig"],
            "KUBECACHEDIR": str(project.folder / "cache"),
        }
        kubectl = [fetch_tools()["kubectl"], "get", "namespaces"]
        for command in ("status", "kubeconfig", "exec -- true", "--help"):
            pairs = [
                [
                    seconds(quietly, *each, env=environ, cwd=project.folder)
                    for each in ([DEVENV, *command.split()], kubectl)
                ]
                for _ in range(runs * 4)
            ]
            compare(command, *zip(*pairs, strict=True), at_most=2)


def faces(runs):
    """One scenario through each interface."""
    variant = "taint-effect-orphan", "before-fix"
    script = "from devenv import api; assert api.run_scenarios({!r}, variants=[{!r}])[0].ok"
    commands = {
        "CLI": [DEVENV, "run", variant[0], "--variant", variant[1]],
        "Python API": [sys.executable, "-c", script.format(*variant)],
        "pytest": [
            sys.executable,
            "-m",
            "pytest",
            ROOT / "scenarios" / variant[0],
            "-k",
            variant[1],
        ],
    }
    with scratch_project() as project:
        options = {"env": os.environ | {"DEVENV_HOME": str(project.home)}, "cwd": project.folder}
        rounds = [[seconds(quietly, *c, **options) for c in commands.values()] for _ in range(runs)]
    for face, times in zip(commands, zip(*rounds, strict=True), strict=True):
        report(f"a scenario through {face}", f"{statistics.median(times):.2f} s")


def idle(runs):
    """What the bundled environment costs while nothing happens."""
    with scratch_project() as project:
        project.run("up")
        processes = project.processes()
        time.sleep(10)  # past the start-up
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(IDLE_SECONDS)
        load = (sum(sum(process.cpu_times()[:2]) for process in processes) - before) / IDLE_SECONDS
        megabytes = resident_megabytes(project)
        own = sum(process.memory_full_info().uss for process in processes) / 1e6
    figures = f"{load:.1%} of a core and {megabytes:.0f} MB ({own:.0f} unshared), goal 10% and 700"
    report("idle", figures, load < 0.1 and megabytes < 700)


def charts(runs):
    """Eight independent charts with three CRDs each on a running cluster, beside helmfile."""
    source = pins.Source(("helmfile",), pins.EVERYWHERE, "", "", pins.Package("helmfile"))
    pins.SOURCES.append(source)
    helmfile = anyio.run(toolchain.find, "helmfile", "1.5.2", ignore)
    ours, baseline = [], []
    with scratch_project() as project:
        names = [f"chart{index}" for index in range(8)]
        components = [inputs.write_chart(project, n, [n + s for s in "abc"]) for n in names]
        project.write(
            "helmfile.yaml", {"releases": [{"name": n, "chart": f"./{n}"} for n in names]}
        )
        for _ in range(runs):
            project.environment()
            project.run("up", "--recreate")
            baseline.append(seconds(project.run, "exec", "--", helmfile, "sync"))
            project.run("up", "--recreate")
            project.environment(*components)
            ours.append(seconds(project.run, "up"))
    compare("eight charts", ours, baseline, faster=2)


def first(runs):
    """The very first `up`, with an empty cache. It depends on the network."""
    with scratch_project() as project:
        project.environ["DEVENV_CACHE"] = str(project.folder / "cache")
        report("the very first up", f"{seconds(project.run, 'up'):.1f} s")


def scale(runs):
    """Ten times the usual size, beside the usual size. Each is one `up` from nothing."""
    cases = {
        "objects": (200, lambda n: (1, [inputs.config_map(f"c{i}") for i in range(n)])),
        "CRDs": (30, lambda n: (1, [inputs.crd(f"kind{i}") for i in range(n)])),
        "nodes": (100, lambda n: (n, [inputs.config_map("c")])),
        "pods": (500, lambda n: (10, [inputs.deployment(f"d{i}", 50) for i in range(n // 50)])),
    }
    fixed = statistics.median(_grown(1, [inputs.config_map("c")])[0] for _ in range(3))
    report("the start alone", f"{fixed:.1f} s")
    for name, (usual, make) in cases.items():
        (time1, memory1), (time10, memory10) = (_grown(*make(n)) for n in (usual, usual * 10))
        report(
            f"{usual * 10} {name} beside {usual}",
            f"{time10:.1f} s and {memory10:.0f} MB beside {time1:.1f} s and {memory1:.0f} MB;"
            f" past the start, {time10 - fixed:.1f} s beside {time1 - fixed:.1f} s",
        )


def _grown(workers, objects):
    with scratch_project() as project:
        project.write("objects.json", "\n".join(map(json.dumps, objects)))
        nodes = [{"role": "control-plane"}, {"role": "worker", "count": workers}]
        project.environment(
            {"name": "objects", "manifests": ["objects.json"], "timeout": "15m"},
            cluster={"provider": "embedded", "nodes": nodes},
        )
        return seconds(project.run, "up"), resident_megabytes(project)


def resident_megabytes(project):
    return sum(process.memory_info().rss for process in project.processes()) / 1e6
