"""`shrink`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from devenv.cli import options, output
from devenv.errors import BadInput
from devenv.events import Emit, Event, Finished, Working

if TYPE_CHECKING:
    from devenv.search.shrink.shrinking import Report


@click.command()
@click.argument("wanted", metavar="SCENARIO")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new file.")
@click.option("--variant", help="The variant that shows the bug. The others keep their verdicts.")
@options.budget
@click.option(
    "--tries",
    type=click.IntRange(1),
    help="Runs without the bug after which the scenario is refused. Default: up to 10.",
)
@click.option(
    "-f", "--file", type=click.Path(path_type=Path), help="Use this environment file instead."
)
@options.together(options.provider, options.profiles, options.assignments, options.versions)
@options.together(options.output, options.verbose)
def shrink(
    wanted: str,
    out: Path,
    variant: str | None,
    budget: float,
    tries: int | None,
    file: Path | None,
    as_json: bool,
    **rest: Any,
) -> int:
    """Remove from a scenario all that its bug does not need.

    Steps, objects, fields, nodes and components go while each variant gives the same verdict for
    the same reason. The best file so far is always saved.

    \b
    devenv shrink recorded.yaml --out repro.yaml
    devenv shrink flaky.yaml --out repro.yaml --tries 30 --budget 1h
    """
    from devenv.cli import running
    from devenv.cli.main import INTERRUPTED
    from devenv.environment import locating
    from devenv.providers.registry import capabilities_of
    from devenv.scenario import catalog, runner
    from devenv.search import writing
    from devenv.search.shrink import shrinking
    from devenv.spec.problems import suggestion

    environment = file and locating.environment_file(file)
    variants = catalog.load([wanted], options.overrides(**rest), environment=environment)
    if len({each.file for each in variants}) > 1:
        raise BadInput(f"{wanted} holds several scenarios.", "Name one.")
    if variant and variant not in (known := variants[0].header.variants):
        raise BadInput(f"--variant {variant}: no such variant; {suggestion(variant, known)}")
    if capabilities_of(variants[0].preview.cluster.provider).shared:
        raise BadInput(
            "shrink needs a pristine cluster for each trial, so an existing one will not do.",
            "Pass --provider embedded or --provider kind.",
        )
    saved, report = writing.Output(out), shrinking.Report()
    settings = shrinking.Settings(budget, variant, tries)

    async def work(emit: Emit) -> None:
        def quietly(event: Event) -> None:
            """The runs have no rows of their own, but downloads do."""
            if type(event) not in (Working, Finished):
                emit(event)

        async with runner.opened(runner.Settings(evidence=False), quietly) as player:
            await shrinking.shrink(player, variants, saved.file, saved.save, settings, report, emit)

    is_interrupted = running.run_until_interrupted(work)
    if as_json:
        output.as_json(_to_json(report, out))
    else:
        _show(report, out)
    return INTERRUPTED * is_interrupted


def _to_json(report: "Report", out: Path) -> dict[str, Any]:
    return {
        "scenario": str(out) if report.verdicts else None,
        "stepsBefore": report.steps_before,
        "steps": report.steps,
        "removed": report.removed,
        "verdicts": [{"variant": k, "verdict": v} for k, v in report.verdicts.items()],
        "runs": report.runs,
        "complete": report.is_complete,
        "confirmed": report.is_confirmed,
        "notes": report.notes,
    }


def _show(report: "Report", out: Path) -> None:
    from devenv.search.shrink.shrinking import counted

    if not report.verdicts:
        output.result("The scenario had not shown its bug yet, so nothing was written.")
        return
    size = f"{report.steps} of {report.steps_before} steps"
    output.result(output.styled(out, bold=True), f": {size}; removed {counted(report.removed)}")
    for variant, verdict in report.verdicts.items():
        output.result("  ", f"{variant}: " if variant else "", output.state(verdict))
    if not report.is_complete:
        output.result("It is the best so far. Shrink it again to go on, with a larger --budget.")
    if not report.is_confirmed:
        output.result("Its last trial had shortened waits. Check it with `devenv run`.")
