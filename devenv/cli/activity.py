"""`activity`."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from devenv.cli import options, output

FOLLOW_PAUSE_SECONDS = 0.1


@click.command()
@click.argument("component", required=False)
@options.selection
@options.output
@click.option("--follow", is_flag=True, help="Keep printing as more arrives.")
@click.option("--all", "everything", is_flag=True, help="Also show reads, watches and Leases.")
def activity(
    component: str | None,
    file: Path | None,
    name: str | None,
    as_json: bool,
    follow: bool,
    everything: bool,
) -> None:
    """Show what processes wrote to the cluster, and what they were denied.

    With no COMPONENT, all processes.

    \b
    devenv activity
    devenv activity controller --follow
    """
    from devenv.environment import activity as core
    from devenv.environment import locating
    from devenv.kube.objects import Obj
    from devenv.kube.proxy.requests import describe, is_notable

    if as_json and follow:
        raise click.UsageError("-o json prints one object, so it cannot --follow.")
    workspace = locating.require(file, name)
    processes = core.processes(workspace, component)
    journal = core.reader(workspace, from_start=True)

    def news() -> list[Obj]:
        chosen = (each for each in journal.read() if component in (None, each["component"]))
        return [each for each in chosen if everything or is_notable(each)]

    if as_json:
        denied = {each: [*map(asdict, core.denials(workspace, each))] for each in processes}
        return output.as_json({"name": workspace.name, "requests": news(), "denied": denied})
    explained: set[str] = set()
    while True:
        for request in news():
            clock = time.strftime("%H:%M:%S", time.localtime(request["time"]))
            source = clock if component else f"{clock} {request['component']}"
            colour = None if 0 < request["code"] < 400 else "red"
            output.result(
                output.styled(source, dim=True), " ", output.styled(describe(request), colour)
            )
        for process in processes:
            for line in (f"{process}: {denial}" for denial in core.denials(workspace, process)):
                if line not in explained:
                    explained.add(line)
                    output.result(output.styled(line, "yellow"))
        if not (follow and workspace.folder.exists()):
            return None
        time.sleep(FOLLOW_PAUSE_SECONDS)
