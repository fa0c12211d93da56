"""Printing the story of each run, and the table of verdicts."""

import textwrap
from collections.abc import Iterator

from devenv.cli import output
from devenv.cli.progress import Told
from devenv.events import Emit, Event, Finished
from devenv.providers.registry import capabilities_of
from devenv.scenario.reports import text
from devenv.scenario.results import Judged, Result

COLOURS = {
    "+": "green",
    "-": "red",
    "~": "cyan",
    "!": "yellow",
    "*": "magenta",
    "x": "red",
    "failed": "red",
    "refused": "yellow",
}


def telling(emit: Emit, as_json: bool) -> Emit:
    """Turn each result into its story as it arrives. With JSON, a line of progress is enough."""

    def tell(event: Event) -> None:
        if not isinstance(event, Judged):
            emit(event)
        elif as_json:
            emit(Finished(event.subject, event.result.verdict, event.result.seconds))
        else:
            emit(Told(event.subject, list(_story(event.result))))

    return tell


def show_summary(results: list[Result]) -> None:
    width = max(len(result.label) for result in results)
    for result in results:
        mark = output.styled("✓", "green") if result.ok else output.styled("✗", "red")
        verdict = output.state(result.verdict, 10)
        output.result(mark, f" {result.label:<{width}}  ", verdict, f" {result.seconds:5.1f}s")
    unexpected = sum(not result.ok for result in results)
    skipped = sum(result.verdict == "skipped" for result in results)
    if skipped == len(results):
        output.result("No scenario ran.")
    else:
        counts = [f"{len(results) - unexpected - skipped} as expected", f"{unexpected} unexpected"]
        output.result(", ".join(counts + [f"{skipped} skipped"] * bool(skipped)))


def _story(result: Result) -> Iterator[list[str]]:
    header, provider = result.scenario.header, result.scenario.preview.cluster.provider
    simulated = "" if capabilities_of(provider).containers else ", with simulated pods"
    yield [output.styled(result.label, bold=True), f" (on {provider}{simulated})"]
    for line in [*textwrap.wrap(header.description, 92), *filter(None, [header.source])]:
        yield ["    ", output.styled(line, dim=True)]
    for said, role in text.story(result):
        yield [
            output.styled(
                said, COLOURS.get(role), bold=role == "heading", dim=role in ("output", ">")
            )
        ]
    yield ["    Verdict: ", output.state(result.verdict), text.conclusion(result)]
    after = [*result.reason.splitlines(), *(f"Note: {note}" for note in result.notes)]
    if result.artifacts:
        after.append(f"Evidence: {result.artifacts}")
    if result.kept:
        after.append(f"Enter it:  devenv exec --name {result.kept} -- kubectl get all -A")
        after.append(f"Remove it: devenv down --name {result.kept}")
    yield from (["    ", line] for line in after)
    yield []
