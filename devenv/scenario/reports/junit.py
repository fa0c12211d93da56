"""JUnit XML, for CI servers."""

import re
from xml.etree import ElementTree

from devenv.scenario.reports import text
from devenv.scenario.results import Result

# No escape lets XML 1.0 hold these.
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def document(results: list[Result]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="devenv")
    for result in results:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=result.scenario.header.name,
            name=result.label,
            time=f"{result.seconds:.3f}",
        )
        if tag := _outcome(result):
            message = f"{result.verdict}{text.conclusion(result)}. {result.reason}".strip()
            ElementTree.SubElement(case, tag, message=message).text = text.plain(result)
        else:
            ElementTree.SubElement(case, "system-out").text = text.plain(result)
    outcomes = [_outcome(result) for result in results]
    for element in (root, suite):
        element.set("tests", str(len(results)))
        element.set("time", f"{sum(result.seconds for result in results):.3f}")
        for attribute, tag in (
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(outcomes.count(tag)))
    ElementTree.indent(root)
    body = FORBIDDEN.sub("", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def _outcome(result: Result) -> str | None:
    if result.verdict == "skipped":
        return "skipped"
    return None if result.ok else "error" if result.verdict == "error" else "failure"
