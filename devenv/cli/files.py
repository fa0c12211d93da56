"""`validate` and `schema`."""

from pathlib import Path
from typing import Any

import click

from devenv.cli import options, output
from devenv.errors import BadInput


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@options.file
@options.verbose
@options.overriding
@options.output
def validate(paths: tuple[Path, ...], file: Path | None, as_json: bool, **rest: Any) -> int:
    """Check environments, scenarios and manifests, with no cluster.

    With no PATH: the nearest devenv.yaml, and the scenarios under ./scenarios.

    \b
    devenv validate
    devenv validate repro.yaml config/crd
    """
    from devenv.cli.running import run
    from devenv.environment import locating
    from devenv.environment import validate as core
    from devenv.spec import formats

    chosen = [*([locating.environment_file(file)] if file or not paths else []), *paths]
    if not (file or paths):
        chosen += formats.files_below(Path("scenarios"), *formats.OWN)
    overrides = options.overrides(**rest)
    findings = run(lambda emit: core.validate(chosen, overrides, emit))
    for finding in findings:
        for warning in finding.warnings:
            output.progress(output.styled("warning: ", "yellow"), warning, "; the last one is used")
        for error in finding.errors:
            output.error(BadInput(error))
        if not as_json:
            word, colour = ("invalid", "red") if finding.errors else ("valid", "green")
            output.result(output.styled(word.ljust(8), colour), f"{finding.file} ({finding.kind})")
    is_valid = not any(finding.errors for finding in findings)
    if as_json:
        output.as_json({"valid": is_valid, "files": [vars(finding) for finding in findings]})
    return 0 if is_valid else BadInput.exit_code


@click.command()
@click.argument("format_name", type=click.Choice(["environment", "scenario"]), required=False)
@options.output
def schema(format_name: str | None, as_json: bool) -> None:
    """Print the JSON Schema of devenv's files, for editors.

    By default it accepts both an environment and a scenario.

    \b
    devenv schema > devenv.schema.json
    """
    from devenv.spec.schema import json_schema

    output.as_json(json_schema(format_name))
