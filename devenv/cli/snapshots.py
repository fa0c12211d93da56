"""`snapshot` and `diff`."""

from pathlib import Path

import click

from devenv.cli import options, output


@click.command()
@click.argument("snapshot_name", metavar="NAME")
@options.selection
@options.output
def snapshot(snapshot_name: str, file: Path | None, name: str | None, as_json: bool) -> None:
    """Record the cluster's objects, without Secret values.

    \b
    devenv snapshot before
    """
    from devenv.cli.running import run
    from devenv.environment import locating, snapshots

    workspace = locating.require(file, name)
    count = run(lambda emit: snapshots.save(workspace, snapshot_name))
    if as_json:
        output.as_json({"name": workspace.name, "snapshot": snapshot_name, "objects": count})
    else:
        output.result(f"Recorded {count} objects as {snapshot_name}. `devenv diff` shows changes.")


@click.command()
@click.argument("before", metavar="[A", required=False)
@click.argument("after", metavar="[B]]", required=False)
@options.selection
@options.output
def diff(
    before: str | None, after: str | None, file: Path | None, name: str | None, as_json: bool
) -> None:
    """Show what was added, changed and removed.

    From the snapshot A, by default the latest, to B, by default the cluster as it is now.

    \b
    devenv diff
    devenv diff before after
    """
    from devenv.cli.running import run
    from devenv.environment import locating, snapshots

    workspace = locating.require(file, name)
    changes = run(lambda emit: snapshots.diff(workspace, before, after))
    if as_json:
        listed: dict[str, list[object]] = {"added": [], "changed": [], "removed": []}
        for ref, change, fields in changes:
            listed[change].append(ref._asdict() | {"fields": [field._asdict() for field in fields]})
        output.as_json({"name": workspace.name, **listed})
        return
    for ref, change, fields in changes:
        output.result(output.state(change, 8), ref)
        for field in fields:
            output.result("        ", field)
    if not changes:
        output.result("No differences.")
