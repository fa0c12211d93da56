"""`record` and `contrast`."""

import sys
from pathlib import Path
from typing import Any

import click

from devenv.cli import options, output
from devenv.errors import DevenvError


@click.command()
@click.argument("target", metavar="FILE", type=click.Path(path_type=Path))
@click.argument("command", metavar="[-- CMD...]", nargs=-1)
@options.together(options.file, options.provider, options.profiles, options.assignments)
@options.together(options.versions, options.output, options.verbose)
def record(
    target: Path, command: tuple[str, ...], file: Path | None, as_json: bool, **changes: Any
) -> None:
    """Write what a shell, or a command, does to a pristine cluster as a scenario.

    FILE must be new. It is saved as you go, and played before the command ends.

    \b
    devenv record repro.yaml
    devenv record repro.yaml -- sh report.sh
    """
    from devenv.cli import running
    from devenv.environment import locating
    from devenv.search import writing
    from devenv.search.record import recording
    from devenv.spec.blueprint import Blueprint
    from devenv.spec.documents import shown

    made = recording.Recording(writing.Output(target))
    blueprint = Blueprint.read(locating.environment_file(file), options.overrides(**changes))
    name, stdout = shown(made.output.file), sys.stderr if as_json else None
    try:
        running.run(lambda emit: recording.record(made, blueprint, command, emit, stdout))
    except (DevenvError, OSError, click.Abort):
        if not made.is_saved:
            output.progress(f"{name} could not be saved. This is what it should hold:")
            (output.progress if as_json else output.result)(writing.text(made.document))
        elif made.steps:
            output.progress(f"{name} holds the {len(made.steps)} steps so far, which are unproved.")
        raise
    if as_json:
        told = {"file": name, "steps": len(made.steps), "commandExitCode": made.exit_code}
        output.as_json(told | {"dropped": made.dropped, "loosened": made.loosened})
    else:
        steps = f"{len(made.steps)} step{'s' * (len(made.steps) > 1)}"
        output.result(f"Wrote {name}: {steps}. It replays.")


@click.command()
@click.argument("broken", type=click.Path(path_type=Path))
@click.argument("sound", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new file.")
@options.together(options.provider, options.versions, options.output, options.verbose)
def contrast(broken: Path, sound: Path, out: Path, as_json: bool, **changes: Any) -> None:
    """Join two recordings of one script into a scenario that tells a bug from its fix.

    \b
    devenv record broken.yaml --set image=v1.2.0 -- sh report.sh
    devenv record sound.yaml -- sh report.sh
    devenv contrast broken.yaml sound.yaml --out repro.yaml
    """
    from devenv.cli import running
    from devenv.search import writing
    from devenv.search.record import contrast as contrasting
    from devenv.spec.documents import shown

    made, overrides = writing.Output(out), options.overrides(assignments=(), profiles=(), **changes)
    results = running.run(lambda emit: contrasting.contrast((broken, sound), made, overrides, emit))
    if as_json:
        output.as_json({"file": shown(made.file), "results": [each.to_json() for each in results]})
    else:
        output.result(f"Wrote {shown(made.file)}: {', '.join(r.verdict for r in results)}.")
