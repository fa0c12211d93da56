"""One self-contained page that draws a run, with a lane for each object."""

from collections import defaultdict
from pathlib import Path

from devenv.scenario.reports import text
from devenv.scenario.results import Result


def timeline(result: Result) -> str:
    lanes = defaultdict(list)
    for entry in result.timeline:
        lanes[entry.lane].append(entry)
    ends = [step.began + step.seconds for step in result.steps]
    duration = max([0.1, *ends, *(entry.seconds for entry in result.timeline)]) * 1.02
    return rendered(
        Path(__file__).with_name("timeline.html"),
        result=result,
        header=result.scenario.header,
        conclusion=text.conclusion(result),
        story=list(text.story(result)),
        steps=[step for step in result.steps if step.section == "steps"],
        lanes=lanes,
        duration=duration,
        percent=lambda seconds: f"{100 * seconds / duration:.2f}%",
    )


def rendered(template: Path, **values: object) -> str:
    import jinja2  # most runs save no page

    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.from_string(template.read_text(encoding="utf-8")).render(values)
