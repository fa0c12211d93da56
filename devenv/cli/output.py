"""Printing. Results go to standard output, and progress and errors to standard error."""

import json
import os

import click

from devenv.errors import DevenvError
from devenv.text import without_controls

COLOURS = {
    **dict.fromkeys(("ok", "ready", "running", "downloaded", "passed", "fixed", "added"), "green"),
    **dict.fromkeys(("unverified", "blocked", "skipped", "degraded", "changed"), "yellow"),
    **dict.fromkeys(("failed", "error", "removed"), "red"),
    **dict.fromkeys(("reproduced", "finding", "duplicate"), "magenta"),
    "warning": "yellow",
}


class Styled(str):
    """Text whose escape codes are our own. In any other text they are removed."""


def plain(text: object) -> str:
    return text if isinstance(text, Styled) else without_controls(str(text))


def styled(
    text: object, colour: str | None = None, *, bold: bool = False, dim: bool = False
) -> str:
    if os.environ.get("NO_COLOR"):
        return plain(text)
    return Styled(click.style(plain(text), fg=colour, bold=bold or None, dim=dim or None))


def state(word: str, width: int = 0) -> str:
    return styled(word.ljust(width), COLOURS.get(word))


def result(*parts: object) -> None:
    click.echo("".join(map(plain, parts)))


def progress(*parts: object) -> None:
    click.echo("".join(map(plain, parts)), err=True)


def error(problem: DevenvError, subject: str = "") -> None:
    progress(styled(f"error{subject and ' in '}{subject}: ", "red", bold=True), problem.message)
    if problem.cure:
        progress(problem.cure)


def as_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))
