"""Options that several commands share."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from devenv.errors import BadInput

if TYPE_CHECKING:
    from devenv.spec.blueprint import Overrides

F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file = click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    help="The environment file. Default: the nearest devenv.yaml upward, else the bundled one.",
)
name = click.option("--name", help="The environment's name, in place of the one in the file.")
verbose = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, help="Show tracebacks with errors."
)
output = click.option(
    "-o",
    "--output",
    "as_json",
    type=click.Choice(["text", "json"]),
    default="text",
    callback=lambda context, parameter, value: value == "json",
    help="With json, print one object, on failure too.",
)
provider = click.option(
    "--provider", type=click.Choice(["kind", "embedded", "existing"]), help="What to run on."
)
context = click.option("--context", help="The kubeconfig context, for the existing provider.")
profiles = click.option(
    "--profile", "profiles", multiple=True, help="Switch on the components of this profile."
)
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Give a variable a value."
)
versions = together(
    click.option("--kubernetes-version", metavar="VERSION", help="Such as 1.31."),
    click.option("--helm-version", metavar="VERSION", help="3 or 4, or an exact version."),
)


def _seconds(context: click.Context, parameter: click.Parameter, text: str) -> float:
    from devenv.spec.fields import seconds

    try:
        if duration := seconds(text):
            return duration
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    raise click.BadParameter("it must be above zero")


budget = click.option(
    "--budget",
    metavar="TIME",
    default="10m",
    show_default=True,
    callback=_seconds,
    help="Stop after this long, with what has been found.",
)


def _shard(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise click.BadParameter("write it as I/N, with I from 1 to N")
    return int(match[1]), int(match[2])


def check_writable(report: Path) -> None:
    """Before the run, and not when there are results to lose."""
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        is_new = not os.path.lexists(report)
        report.open("a").close()
        if is_new:  # should the run be refused, CI servers choke on an empty report
            report.unlink()
    except OSError as error:
        raise BadInput(f"cannot write {report}: {error.strerror}") from error


shard = click.option(
    "--shard", metavar="I/N", default="1/1", callback=_shard, help="Run one share of N."
)
junit = click.option(
    "--junit", type=click.Path(path_type=Path, dir_okay=False), help="Write JUnit XML."
)

# Which environment a command is about.
selection = together(file, name, verbose)
# What changes in its file. Pass these on to `overrides`.
overriding = together(provider, context, profiles, assignments, versions)


def overrides(
    *, assignments: tuple[str, ...], profiles: tuple[str, ...], **rest: Any
) -> "Overrides":
    from devenv.spec.blueprint import Overrides
    from devenv.spec.variables import parse_assignment

    named = tuple(profile for option in profiles for profile in option.split(","))
    return Overrides(variables=dict(map(parse_assignment, assignments)), profiles=named, **rest)
