"""The bundled scenarios give their verdicts on the embedded provider."""

import re
import sys

import pytest
import yaml

from tests.project import ROOT

BEFORE_AND_AFTER = {"before-fix": "reproduced", "after-fix": "fixed"}
LIBRARY = {
    "taint-effect-orphan": BEFORE_AND_AFTER,
    "duplicate-install": BEFORE_AND_AFTER,
    "taint-value-ignored": BEFORE_AND_AFTER | {"corrected-in-place": "fixed"},
    "relabel-strands-taint": BEFORE_AND_AFTER,
    "dry-run-delete-strips": BEFORE_AND_AFTER,
    "stale-bootstrap-marks": BEFORE_AND_AFTER,
    "crash-loses-bootstrap-mark": BEFORE_AND_AFTER,
    "failed-write-not-retried": BEFORE_AND_AFTER,
    "tainted-and-marked": BEFORE_AND_AFTER,
    "events-forbidden": BEFORE_AND_AFTER,
    "uninstall-strands-rules": BEFORE_AND_AFTER,
    "immutability-transitions": BEFORE_AND_AFTER,
    "crd-install-modes": dict.fromkeys(("hub", "member", "labelled-member"), "passed"),
    "crd-wait-policies": {None: "passed"},
    "helm-crds-not-upgraded": {None: "passed"},
}


def run(project, *arguments):
    return project.json("run", *arguments, code=None)["results"]


def verdicts(results):
    found = {}
    for result in results:
        found.setdefault(result["scenario"], {})[result["variant"]] = result["verdict"]
    return found


def surprises(results):
    return [
        (result["scenario"], result["variant"], result["reason"], result["artifacts"])
        for result in results
        if not result["ok"]
    ]


@pytest.mark.library
def test_every_scenario_gives_its_verdicts(project):
    results = run(project)

    assert surprises(results) == []
    assert verdicts(results) == LIBRARY
    # A step can demand that an install succeeds, but not the state that it ends in.
    (policies,) = (result for result in results if result["scenario"] == "crd-wait-policies")
    lenient = [step for step in policies["steps"] if step["title"].startswith("Best-effort")]
    assert [step["detail"].splitlines()[0] for step in lenient] == ["unverified"] * 2


def test_the_first_two_hold_on_helm_3(project):
    names = ("taint-effect-orphan", "duplicate-install")
    results = run(project, *names, "--helm-version", "3")

    assert surprises(results) == []
    assert verdicts(results) == {name: LIBRARY[name] for name in names}
    assert {result["helmVersion"] for result in results} == {"3"}


def test_another_binary_is_judged_by_what_it_does(project):
    binary = project.write(
        "manager",
        """\
        #!/bin/sh
        exec "$PYTHON" -m node_readiness "$@" --reenact=dry-run-delete-strips
        """,
    )
    binary.chmod(0o755)
    project.environ["PYTHON"] = sys.executable

    names = ("dry-run-delete-strips", "stale-bootstrap-marks")
    results = run(project, *names, "--variant", "after-fix", "--set", f"controller={binary}")

    assert verdicts(results) == {
        "dry-run-delete-strips": {"after-fix": "reproduced"},
        "stale-bootstrap-marks": {"after-fix": "fixed"},
    }


def test_the_docs_list_every_scenario_with_its_source():
    page = (ROOT / "docs/library.md").read_text()
    listed = dict(re.findall(r"^\| `([\w-]+)` \| \[.*?\]\((.*?)\)", page, re.MULTILINE))

    files = [yaml.safe_load(file.read_text()) for file in ROOT.glob("scenarios/*/scenario.yaml")]
    assert listed == {file["name"]: file["source"] for file in files}
