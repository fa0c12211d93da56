"""JUnit XML, for CI servers."""

import re
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from devenv.scenario.reports import text
from devenv.scenario.results import Result

# No escape lets XML 1.0 hold these.
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
    classname: str
    name: str
    seconds: float
    outcome: Literal["failure", "error", "skipped"] | None
    message: str
    text: str


def document(results: list[Result]) -> str:
    return of_cases([*map(_case, results)])


def of_cases(cases: list[Case]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="devenv")
    for classname, name, seconds, outcome, message, said in cases:
        case = ElementTree.SubElement(
            suite, "testcase", classname=classname, name=name, time=f"{seconds:.3f}"
        )
        if outcome:
            ElementTree.SubElement(case, outcome, message=message).text = said
        else:
            ElementTree.SubElement(case, "system-out").text = said
    outcomes: list[str | None] = [case.outcome for case in cases]
    for element in (root, suite):
        element.set("tests", str(len(cases)))
        element.set("time", f"{sum(case.seconds for case in cases):.3f}")
        for attribute, tag in (
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(outcomes.count(tag)))
    ElementTree.indent(root)
    body = FORBIDDEN.sub("", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def _case(result: Result) -> Case:
    message = text.headline(result)
    name, outcome = result.scenario.header.name, _outcome(result)
    return Case(name, result.label, result.seconds, outcome, message, text.plain(result))


def _outcome(result: Result) -> Literal["failure", "error", "skipped"] | None:
    if result.verdict == "skipped":
        return "skipped"
    return None if result.ok else "error" if result.verdict == "error" else "failure"
