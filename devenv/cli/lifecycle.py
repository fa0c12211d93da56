"""`up` and `down`."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from devenv.cli import options, output

if TYPE_CHECKING:
    from devenv.environment.report import Report

CRD_LINES = 12
RESET_LINES = 20
UNDOINGS = {
    "added": "discarded",
    "changed": "reverted",
    "replaced": "reverted",
    "removed": "restored",
}


@click.command()
@options.selection
@options.overriding
@options.output
@click.option("--watch", is_flag=True, help="Stay, and redo what a changed file affects.")
@click.option("--recreate", is_flag=True, help="Replace the cluster, and lose all that is in it.")
@click.option(
    "--prune-data",
    is_flag=True,
    help="Also prune CRDs, namespaces and claims that have left the files but hold data.",
)
def up(
    file: Path | None,
    name: str | None,
    as_json: bool,
    watch: bool,
    recreate: bool,
    prune_data: bool,
    **rest: Any,
) -> int:
    """Create, resume or update the environment.

    Returns when all is ready. The environment keeps running until `devenv down`.

    \b
    devenv up
    devenv up --watch
    devenv up --provider embedded --kubernetes-version 1.31
    devenv up --profile hub --set replicas=2 --name hub
    """
    from devenv.cli.running import run
    from devenv.environment import locating
    from devenv.environment import up as core
    from devenv.spec.blueprint import Blueprint

    located, overrides = locating.environment_file(file), options.overrides(**rest)
    permissions = core.Permissions(recreate, prune_data)
    if watch:
        if as_json:
            raise click.UsageError("-o json prints one object, so it cannot --watch.")
        from devenv.environment.watch import session

        shows = (partial(_show_watched, _selection(file, name)), _show_round, output.error)
        run(
            lambda emit: session.watch(
                located, overrides, name, permissions, session.Listener(emit, *shows)
            )
        )
        return 0
    blueprint = Blueprint.read(located, overrides)
    report = run(lambda emit: core.up(blueprint, name, permissions, emit))
    show_report(report, as_json, _selection(file, name))
    return report.exit_code


@click.command()
@options.selection
@options.output
@click.option("--all", "everything", is_flag=True, help="Remove every environment.")
@click.option(
    "--prune-data",
    is_flag=True,
    help="On an existing cluster, also delete CRDs, namespaces and claims that hold data.",
)
def down(
    file: Path | None, name: str | None, as_json: bool, everything: bool, prune_data: bool
) -> None:
    """Remove what devenv made.

    \b
    devenv down
    devenv down --name hub
    """
    from devenv.cli.running import run
    from devenv.concurrency import each
    from devenv.environment import down as core
    from devenv.environment import locating
    from devenv.host.workspace import Workspace

    workspaces = Workspace.all() if everything else [*filter(None, [locating.find(file, name)])]
    run(lambda emit: each(partial(core.down, emit=emit, prune_data=prune_data), workspaces))
    names = [workspace.name for workspace in workspaces]
    if as_json:
        output.as_json({"removed": names})
    else:
        nothing = f"There is nothing to remove.{locating.others()}"
        output.result(f"Removed {', '.join(names)}." if names else nothing)


@click.command()
@options.selection
@options.output
def reset(file: Path | None, name: str | None, as_json: bool) -> None:
    """Discard all that was done since `up`, and start the processes afresh.

    \b
    devenv reset
    devenv reset --name hub
    """
    from devenv.cli.running import run
    from devenv.environment import locating
    from devenv.environment import reset as core

    workspace = locating.require(file, name)
    result = run(lambda emit: core.reset(workspace, emit))
    undone = [(UNDOINGS[change], what) for change, what in result.undone]
    if as_json:
        listed = {done: [w for d, w in undone if d == done] for done in UNDOINGS.values()}
        output.as_json({"name": workspace.name, "replaced": bool(result.replaced_since), **listed})
        return
    told = [each for each in undone if not each[1].startswith(("events ", "leases "))]
    for done, what in told[:RESET_LINES]:
        output.result(f"  {done:<10}", what)
    if rest := len(told[RESET_LINES:]):
        output.result(f"  and {rest} more, which `-o json` lists")
    if result.replaced_since:
        output.result("  discarded the whole cluster, and installed the components on a new one")
    output.result(f"{workspace.name} is as `up` left it.")


def show_report(report: "Report", as_json: bool, selection: str) -> None:
    _show_errors(report)
    if as_json:
        output.as_json(report.to_json())
        return
    _show_crds(report)
    states = ", ".join(f"{result.name} {result.state}" for result in report.components)
    verdict = "is not ready" if report.errors else f"is up after {report.seconds:.1f}s"
    simulated = " (pods are simulated: no container runs)" if report.simulated else ""
    output.result("\n", output.styled(f"{report.name} {verdict}", bold=True))
    output.result(f"  cluster     {report.provider}{simulated}")
    output.result(f"  components  {states or 'none'}")
    for name, port in report.ports.items():
        output.result(f"  port        {name}: 127.0.0.1:{port}")
    output.result(f"  kubeconfig  {report.kubeconfig}\n\nNext:")
    first = "up{}    # again, once the cause is put right" if report.errors else "status{}"
    for command in (first, "exec{} -- kubectl get nodes", "logs{}", "down{}"):
        output.result("  devenv ", command.format(selection))


def _show_watched(selection: str, report: "Report") -> None:
    show_report(report, False, selection)
    output.progress("\nWatching for changes. Ctrl-C ends the watch; the environment keeps running.")


def _show_round(report: "Report") -> None:
    _show_errors(report)
    _show_crds(report)
    if report.errors:
        output.progress(f"{report.name} is not ready. Watching for a repair.")
    else:
        output.progress(f"{report.name} is up to date after {report.seconds:.1f}s.")


def _show_errors(report: "Report") -> None:
    for result in report.components:
        if result.error:
            output.error(result.error, result.name)


def _show_crds(report: "Report") -> None:
    for result in report.components:
        for change in ("added", "changed", "removed"):
            for crd in getattr(result.crds, change):
                output.result(f"{result.name}: ", output.state(change), f" CRD {crd}")
                lines = result.crds.details.get(crd, []) if change == "changed" else []
                more = [f"and {len(lines) - CRD_LINES} more"] if lines[CRD_LINES:] else []
                for line in lines[:CRD_LINES] + more:
                    output.result("    ", line)


def _selection(file: Path | None, name: str | None) -> str:
    """The options with which another command finds the same environment."""
    return (f" -f {shlex.quote(str(file))}" if file else "") + (f" --name {name}" if name else "")
