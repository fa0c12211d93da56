"""`transitions`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from devenv.cli import options, output

if TYPE_CHECKING:
    from devenv.transitions.verdicts import Findings

COLOURS = {"immutable": "green", "frozen": "cyan", "leaky": "red", "unknown": "yellow"}
WORD_WIDTH = 11


@click.command()
@click.argument("crd_file", type=click.Path(path_type=Path))
@click.argument("sample_file", type=click.Path(path_type=Path))
@click.option("--kubernetes-version", metavar="VERSION", help="Such as 1.31.")
@options.together(options.output, options.verbose)
def transitions(
    crd_file: Path, sample_file: Path, kubernetes_version: str | None, as_json: bool
) -> None:
    """Show which fields of a CRD can be set, modified and cleared.

    Each field of the sample is tried on a real API server.

    \b
    mutable     can be modified
    immutable   may be set once, then neither modified nor cleared
    frozen      may not even be set later
    leaky       cannot be modified, but can be cleared and set again
    clearable   can be cleared, but never given another value
    unknown     no trial could tell; the reason is given

    \b
    devenv transitions config/crd/widgets.yaml config/samples/widget.yaml
    """
    from devenv.cli import running
    from devenv.transitions import subject
    from devenv.transitions.survey import survey

    chosen = subject.read(crd_file, sample_file)
    findings = running.run(lambda emit: survey(chosen, kubernetes_version, emit))
    if as_json:
        identity = {key: chosen.sample[key] for key in ("apiVersion", "kind")}
        output.as_json(identity | {"fields": [found.to_json() for found in findings]})
    else:
        _show_table(findings)


def _show_table(findings: list["Findings"]) -> None:
    from devenv.transitions.verdicts import classify

    width = max(len("FIELD"), *(len(found.field) for found in findings)) + 2
    titles = "".join(title.ljust(WORD_WIDTH) for title in ("SET", "MODIFY", "CLEAR"))
    output.result(output.styled(f"{'FIELD':<{width}}{titles}VERDICT", bold=True))
    for found in findings:
        verdict, reason = classify(found)
        output.result(
            found.field.ljust(width),
            *(trial.outcome.ljust(WORD_WIDTH) for trial in (found.set, found.modify, found.clear)),
            output.styled(verdict, COLOURS.get(verdict)),
            reason and f" ({reason})",
        )
