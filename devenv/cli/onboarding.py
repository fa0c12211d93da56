"""`init` and `doctor`."""

import shutil
import sys
import textwrap
from pathlib import Path

import click

from devenv.cli import options, output

NAME_WIDTH = 13
STATE_WIDTH = 8


@click.command()
@click.option("--name", help="The environment's name. Default: the folder's.")
@click.option(
    "--provider",
    type=click.Choice(["kind", "embedded"]),
    help="What to run on. Default: what suits the repository and this machine.",
)
@options.verbose
@options.output
def init(name: str | None, provider: str | None, as_json: bool) -> None:
    """Write a first devenv.yaml and scenario.

    Reads this folder's manifests, charts, Dockerfiles, build scripts, programs and samples.
    Marks each guess, and overwrites nothing.

    \b
    devenv init
    devenv init --provider kind --name widgets
    """
    from devenv.cli.running import run
    from devenv.host.workspace import Workspace
    from devenv.onboarding import init as core

    name = name and Workspace.named(name).name
    outcome = run(lambda emit: core.init(Path.cwd(), name, provider, emit))
    if as_json:
        return output.as_json(vars(outcome))
    output.result(output.styled(f"Wrote {' and '.join(outcome.written)}", bold=True))
    for path in outcome.kept:
        output.result(f"  kept        {path}, which was there already")
    output.result(f"  provider    {outcome.provider}, because {outcome.reason}")
    output.result(f"  components  {', '.join(outcome.components) or 'none was recognised'}")
    for guess in outcome.guesses:
        output.result("  ", output.styled("guess       ", "yellow"), guess)
    return output.result("\nNext:\n  devenv up --watch\n  devenv run")


@click.command()
@options.file
@options.provider
@options.verbose
@options.output
def doctor(file: Path | None, provider: str | None, as_json: bool) -> int:
    """Check this machine, and change nothing.

    Exits with 3 if something would keep the environment from coming up.

    \b
    devenv doctor
    devenv doctor --provider kind
    """
    import anyio

    from devenv.environment import locating
    from devenv.errors import Breakage
    from devenv.onboarding import doctor as core
    from devenv.spec.blueprint import Overrides

    findings = anyio.run(core.examine, locating.environment_file(file), Overrides(provider))
    is_fit = all(finding.state != "failed" for finding in findings)
    if as_json:
        output.as_json({"ok": is_fit, "checks": [vars(finding) for finding in findings]})
    else:
        margin = NAME_WIDTH + STATE_WIDTH
        for finding in findings:
            state = output.state(finding.state, STATE_WIDTH)
            lines = _wrapped(f"{finding.detail}\n{finding.cure}", margin)
            output.result(finding.name.ljust(NAME_WIDTH), state, f"\n{' ' * margin}".join(lines))
    return 0 if is_fit else Breakage.exit_code


def _wrapped(text: str, margin: int) -> list[str]:
    """For a terminal alone: in a log, whole lines are easier to search."""
    is_terminal = sys.stdout.isatty()
    width = max(shutil.get_terminal_size().columns - margin, 20) if is_terminal else len(text)
    whole_words = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [part for line in text.splitlines() for part in whole_words.wrap(line)]
