"""`explore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from devenv.cli import options, output
from devenv.errors import BadInput
from devenv.events import Emit, Event, Finished

if TYPE_CHECKING:
    from devenv.search.explore.report import Finding, Report
    from devenv.spec.scenario import Scenario


@click.command()
@click.argument("wanted", metavar="SCENARIO")
@click.option(
    "--only",
    metavar="KIND,…",
    multiple=True,
    help="Of crash, refuse, lose-reply, hold, skip, stale and edit.",
)
@options.budget
@click.option("--seed", type=int, default=0, help="Orders the trials that are equally likely.")
@click.option("--jobs", type=click.IntRange(1), help="Default: 1 on kind, else at least 2.")
@options.shard
@options.junit
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="findings",
    show_default=True,
    help="For the findings and the HTML report.",
)
@click.option("--variant", help="Needed if several are meant to pass.")
@click.option(
    "-f", "--file", type=click.Path(path_type=Path), help="Use this environment file instead."
)
@options.together(options.provider, options.context, options.profiles, options.assignments)
@options.together(options.versions, options.output, options.verbose)
def explore(
    wanted: str,
    only: tuple[str, ...],
    seed: int,
    junit: Path | None,
    variant: str | None,
    file: Path | None,
    as_json: bool,
    **rest: Any,
) -> int:
    """Look for an operator's bugs, by disturbing a scenario that passes.

    Each finding is a scenario that reproduces it. The exit code is 1 if there is any.

    \b
    devenv explore scenarios/smoke.yaml
    devenv explore scenarios/smoke.yaml --only crash,edit --budget 2m
    devenv explore scenarios/smoke.yaml --shard 1/4 --junit explore.xml
    """
    from devenv.cli import running
    from devenv.cli.main import INTERRUPTED
    from devenv.environment import locating
    from devenv.host import folders
    from devenv.scenario import catalog
    from devenv.search.explore import searching
    from devenv.search.explore.report import Report

    own = {key: rest.pop(key) for key in ("out", "budget", "jobs", "shard")}
    settings = searching.Settings(kinds=searching.kinds(only), **own)
    environment = file and locating.environment_file(file)
    overrides, variants = options.overrides(**rest), [variant] if variant else []
    scenario = _one(catalog.load([wanted], overrides, environment=environment, variants=variants))
    report = Report(scenario.header.name, seed)
    part = "-{}-of-{}".format(*settings.shard) * (settings.shard[1] > 1)
    page = settings.out / f"explore-{report.scenario}{part}.html"
    if not folders.is_writable(settings.out):
        raise BadInput(
            f"cannot write to {settings.out}.", "Give --out a folder that you can write."
        )
    if junit:
        options.check_writable(junit)

    def save_page() -> None:
        settings.out.mkdir(parents=True, exist_ok=True)
        page.write_text(report.to_html(), encoding="utf-8")

    try:
        is_interrupted = running.run_until_interrupted(
            lambda emit: searching.explore(
                scenario, settings, report, _telling(emit, report, as_json)
            )
        )
    except Exception:
        if report.tried:
            save_page()
        raise
    save_page()
    if junit:
        junit.write_text(report.to_junit(), encoding="utf-8")
    if as_json:
        output.as_json(report.to_json() | {"report": str(page), "interrupted": is_interrupted})
    else:
        _show(report, page)
    return INTERRUPTED if is_interrupted else int(bool(report.findings))


def _one(variants: list["Scenario"]) -> "Scenario":
    if len({each.file for each in variants}) > 1:
        raise BadInput("that folder holds several scenarios.", "Name one.")
    passing = [each for each in variants if each.variant.verdict in (None, "passed", "fixed")]
    if len(passing) != 1 and len(variants) > 1:
        names = ", ".join(str(each.variant_name) for each in passing or variants)
        raise BadInput(f"the scenario has several variants: {names}.", "Choose one with --variant.")
    return (passing or variants)[0]


def _telling(emit: Emit, report: "Report", as_json: bool) -> Emit:
    """A line for each trial, and each finding as soon as it is confirmed."""
    from devenv.cli.progress import Told
    from devenv.search.explore.searching import Found, Tried

    def tell(event: Event) -> None:
        if isinstance(event, Tried):
            tally, entry = f"{report.tried}/{len(report.entries)}", event.entry
            emit(Finished(f"trial {tally}", entry.outcome, entry.seconds, entry.title))
        elif not isinstance(event, Found):
            emit(event)
        elif not as_json:
            emit(Told("", [[output.styled("Found: ", "red", bold=True), event.finding.summary]]))

    return tell


def _show(report: "Report", page: Path) -> None:
    from devenv.search.explore.report import MEANINGS

    if not report.is_planned:
        output.result("The clean runs were not over, so nothing was tried.")
        return
    for finding in report.findings:
        _show_finding(finding)
    output.result()
    found = f"{len(report.findings) or 'No'} finding{'s' * (len(report.findings) != 1)}"
    output.result(output.styled(found, bold=True), f" in {report.tried} trials, seed {report.seed}")
    for outcome, meaning in MEANINGS.items():
        counts = {kind: each[outcome] for kind, each in report.coverage.items() if each[outcome]}
        if counts:
            kinds = ", ".join(f"{count} {kind}" for kind, count in counts.items())
            output.result(
                f"{sum(counts.values()):>5} {meaning} ", output.styled(f"({kinds})", dim=True)
            )
    for reason, count in (+report.skipped).items():
        output.result(f"{count:>5} skipped: {reason}")
    for note in report.notes:
        output.result(output.styled("Note: ", "yellow"), note)
    output.result(f"Every trial is in {page}")


def _show_finding(finding: "Finding") -> None:
    from devenv.spec.documents import shown

    output.result()
    output.result(output.styled(finding.summary, "red", bold=True))
    output.result(f"    devenv run {shown(finding.file)}")
    if finding.also:
        kinds = ", ".join(sorted({entry.kind for entry in finding.also}))
        output.result(f"    Other trials that show it: {len(finding.also)} ({kinds})")
    for line in ["If it is by design, add to the scenario:", *finding.accept_text.splitlines()]:
        output.result("    ", output.styled(line, dim=True))
