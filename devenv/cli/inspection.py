"""`status`, `logs`, `kubeconfig` and `exec`."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from devenv.cli import options, output

if TYPE_CHECKING:
    from devenv.environment.status import Status


@click.command()
@options.selection
@options.output
@click.option("--all", "everything", is_flag=True, help="Show every environment.")
def status(file: Path | None, name: str | None, as_json: bool, everything: bool) -> int:
    """Show what runs and how healthy it is.

    Exits with 1 if the environment is not up or not healthy.

    \b
    devenv status
    devenv status --all -o json
    """
    from devenv.environment import locating
    from devenv.environment import status as core
    from devenv.host.workspace import Workspace

    workspaces = Workspace.all() if everything else [*filter(None, [locating.find(file, name)])]
    found = [core.status(workspace) for workspace in workspaces]
    if as_json and everything:
        output.as_json({"environments": [each.to_json() for each in found]})
    elif as_json:
        absent: object = {"name": name, "healthy": False, "components": [], "error": "it is not up"}
        output.as_json(found[0].to_json() if found else absent)
    elif not found:
        output.result("Nothing is up here. `devenv up` starts an environment.", locating.others())
    else:
        for each in found:
            _show_status(each)
    return 0 if everything or (found and found[0].is_healthy) else 1


def _show_status(status: "Status") -> None:
    state = status.state
    simulated = ", pods are simulated" if state.is_simulated else ""
    title = output.styled(status.workspace.name, bold=True)
    origin = f" from {state.file}" if state.file else ""
    output.result(title, f" ({state.provider}{simulated}){origin}")
    for health in (*status.cluster, *status.components):
        output.result(
            f"  {health.name:<24} ", output.state(health.state), f"  {health.detail}".rstrip()
        )
        for line in (*health.problems, *health.denied, *health.last_lines.splitlines()):
            output.result("      ", line)
    if not status.is_healthy and all(each.state != "pending" for each in status.components):
        output.result("`devenv up` resumes it, with its data.")


@click.command()
@click.argument("component", required=False)
@options.selection
@options.output
@click.option("--follow", is_flag=True, help="Keep printing as more arrives.")
def logs(
    component: str | None, file: Path | None, name: str | None, as_json: bool, follow: bool
) -> None:
    """Show what processes, pods and servers printed.

    With no COMPONENT, all components. An embedded cluster's servers go by their own names.

    \b
    devenv logs controller --follow
    devenv logs kube-apiserver
    """
    import anyio

    from devenv.environment import locating
    from devenv.environment import logs as core

    if as_json and follow:
        raise click.UsageError("-o json prints one object, so it cannot --follow.")
    workspace = locating.require(file, name)
    collected: dict[str, list[str]] = {}

    def show(source: str, line: str) -> None:
        if as_json:
            collected.setdefault(source, []).append(line)
        else:
            output.result(
                *([] if source == component else [output.styled(source, dim=True), " "]), line
            )

    anyio.run(core.read, workspace, component, follow, show)
    if as_json:
        output.as_json({"name": workspace.name, "logs": collected})


@click.command()
@options.selection
@options.output
def kubeconfig(file: Path | None, name: str | None, as_json: bool) -> None:
    """Print the path of the private kubeconfig.

    \b
    export KUBECONFIG="$(devenv kubeconfig)"
    """
    from devenv.environment import locating

    workspace = locating.require(file, name)
    if as_json:
        output.as_json({"name": workspace.name, "kubeconfig": str(workspace.kubeconfig)})
    else:
        output.result(workspace.kubeconfig)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@options.selection
@click.option(
    "--as", "process", metavar="COMPONENT", help="Run it in this process's place, until it ends."
)
@click.argument("command", nargs=-1, required=True)
def execute(
    file: Path | None, name: str | None, process: str | None, command: tuple[str, ...]
) -> int:
    """Run a command with KUBECONFIG, kubectl and helm set up.

    Input, output and the exit code pass through.

    \b
    devenv exec -- kubectl get pods -A
    devenv exec -- make e2e
    devenv exec --as operator -- dlv debug ./cmd -- '${pod.args}'
    """
    from devenv.environment import locating

    workspace = locating.require(file, name)
    if process:
        from devenv.cli.processes import run_instead

        return run_instead(workspace, process, command)
    environ = workspace.environ()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which exec would pass on
    try:
        os.execvpe(command[0], command, environ)
    except OSError as error:
        output.progress(f"devenv: cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
