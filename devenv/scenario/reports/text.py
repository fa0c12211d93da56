"""The story of one run, as lines that any face can print or embed."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from devenv.scenario.results import Result, StepResult

WIDTH = 90
SHOWN_LINES = 4  # of the output of a step that held
LONGEST_LINE = 2000
MARKS = {"ok": "✓", "refused": "✓", "failed": "✗"}


class Line(NamedTuple):
    text: str
    role: str = ""  # heading, step, failed, refused, output, or the sign of a change


def story(result: Result) -> Iterator[Line]:
    steps = [step for step in result.steps if step.section == "steps"]
    for number, step in enumerate(steps, 1):
        yield from _step(step, f"{number:>2}.")
    if result.epilogue:
        yield Line("    Then:", "heading")
        yield from _changes(result.epilogue)
    for section in ("reproduced", "fixed"):
        if checks := [step for step in result.steps if step.section == section]:
            holds = checks[-1].outcome != "failed"
            yield Line(f"    Is it {section}? {'Yes' if holds else 'No'}:", "heading")
            for step in checks:
                # Why the other list does not hold matters only when there is no verdict.
                yield from _step(step, "   ", is_brief=not holds and result.verdict != "failed")


def conclusion(result: Result) -> str:
    """What follows the verdict."""
    if result.ok:
        return ", as expected" if result.expected == result.verdict else ""
    return f", but {result.expected} was expected" if result.expected else ""


def headline(result: Result) -> str:
    """For those who show only the start of a message."""
    return f"{result.verdict}{conclusion(result)}. {result.reason}".strip()


def plain(result: Result) -> str:
    lines = [line.text for line in story(result)]
    return "\n".join(
        [*lines, f"Verdict: {result.verdict}{conclusion(result)}", result.reason]
    ).strip("\n")


def _step(step: StepResult, number: str, is_brief: bool = False) -> Iterator[Line]:
    is_failed = step.outcome == "failed"
    yield Line(f"{number} {MARKS[step.outcome]} {step.title}", "failed" if is_failed else "step")
    detail = step.detail.splitlines() if not is_brief else []
    if step.outcome == "refused":
        detail[:1] = [f"refused: {line}" for line in detail[:1]]
    limit = 40 if is_failed else SHOWN_LINES
    if len(detail) > limit + 1:
        detail = [*detail[: limit // 2], "…", *detail[-limit // 2 :]]
    shown = [line if len(line) <= LONGEST_LINE else _shortened(line) for line in detail]
    if shown and (shown != step.detail.splitlines() or len(step.detail) > LONGEST_LINE):
        shown += [f"(all of it is in {name})" for name in step.saved]
    for line in shown:
        for part in textwrap.wrap(line, WIDTH, break_long_words=False, break_on_hyphens=False):
            yield Line(f"        {part}", "output" if step.outcome == "ok" else step.outcome)
    yield from _changes(step.story)


def _shortened(line: str) -> str:
    return f"{line[: LONGEST_LINE // 2]}…{line[-LONGEST_LINE // 2 :]}"


def _changes(lines: list[str]) -> Iterator[Line]:
    return (Line(f"        {line}", line.lstrip()[:1]) for line in lines)
