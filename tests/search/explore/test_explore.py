"""Whole searches, as a user runs them."""

import json
import signal
from xml.etree import ElementTree

import pytest

from tests.manual import write_files
from tests.project import ROOT
from tests.scenario.test_faults import COMPONENT, OPERATOR, source
from tests.scenario.writing import config_map, scenario
from tests.search.stores.defects import DEFECTS

STORES = ROOT / "tests/search/stores/scenario.yaml"
CHECK = {"expect": config_map("copy", v="one")}


def copying(project, *steps, **fields):
    """Its operator gives up at the first error."""
    project.write("op.py", OPERATOR)
    return project.write("s.yaml", scenario("s", *steps, components=[COMPONENT], **fields))


def verdicts(project, *arguments):
    return {
        each["verdict"]
        for each in json.loads(project.run("run", *arguments, "-ojson", code=None).stdout)[
            "results"
        ]
    }


def until_a_finding(project, *arguments):
    """Ctrl-C spares the rest of the search."""
    with project.start("explore", *arguments, "-ojson") as search:
        told = []
        for line in search.stderr:
            told.append(line)
            if " finding " in line:
                search.send_signal(signal.SIGINT)
                break
        printed = search.communicate()[0]
    assert search.returncode == 130, "".join(told)
    return json.loads(printed)


@pytest.mark.parametrize(
    ("arguments", "fields", "words"),
    [
        (["--only", "crsh"], {}, "did you mean 'crash'"),
        (["--provider", "existing"], {}, "an existing one will not do"),
        (["--out", "s.yaml/findings"], {}, "cannot write to"),
        ([], {"variants": {"a": None, "b": None}}, "Choose one with --variant"),
        ([], {"accept": [{"kind": "Node"}]}, "accept[0].reason"),
        ([], {"accept": [{"reason": "fine"}]}, "would accept everything"),
    ],
)
def test_bad_input_is_refused_at_once(project, arguments, fields, words):
    file = copying(project, source("one"), CHECK, **fields)
    assert words in project.run("explore", file, *arguments, code=2).stderr
    assert not (project.folder / "findings").exists()


@pytest.mark.library
def test_a_finding_outlasts_an_interruption_and_tells_when_it_is_fixed(project):
    file = copying(project, source("one"), CHECK)
    told = until_a_finding(project, file, "--only", "refuse,skip", "--jobs", 1, "--junit", "j.xml")
    [finding] = told["findings"]
    assert finding["kind"] == "refuse" and told["untried"]
    assert (
        finding["summary"]
        == "One server error in creating ConfigMap copy leaves ConfigMap copy missing"
    )
    assert not project.processes()
    assert ElementTree.parse(project.folder / "j.xml").getroot().get("failures") == "1"
    assert finding["summary"] in (project.folder / told["report"]).read_text()

    assert verdicts(project, finding["scenario"]) == {"reproduced"}
    project.write(
        "op.py", OPERATOR.replace('print("gave up:", error.status)', "await copy(source)")
    )
    assert verdicts(project, finding["scenario"]) == {"fixed"}

    file = copying(
        project, source("one"), CHECK, accept=[finding["accept"][0] | {"reason": "meant"}]
    )
    told = project.json("explore", file, "--only", "refuse")
    assert (told["findings"], told["accepted"]) == ([], {"meant": told["trials"]})


@pytest.mark.library
@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("false", "does not pass without faults"),
        ("mkdir once 2>/dev/null && exit 1; true", "is unstable"),
    ],
)
def test_a_scenario_that_does_not_always_pass_is_refused(project, command, words):
    file = copying(project, {"run": command})
    assert words in project.run("explore", file, code=2).stderr


@pytest.mark.library
def test_the_manual_s_example_finds_the_orphaned_taint(project):
    write_files(ROOT / "docs/exploring.md", project)
    [finding] = until_a_finding(project, "rule.yaml", "--profile=mutable-crd")["findings"]
    assert "spec.taint.effect" in finding["summary"]
    assert verdicts(project, finding["scenario"]) == {"reproduced"}
    file = project.folder / finding["scenario"]
    file.write_text(file.read_text().replace("[mutable-crd]", "[]"))
    assert verdicts(project, file) == {"fixed"}


@pytest.mark.library
def test_an_edit_that_the_server_will_not_undo_is_no_finding(project):
    write_files(ROOT / "docs/exploring.md", project)
    log = project.json("explore", "rule.yaml", "--only=edit")["log"]
    [blocked] = [each for each in log if each["outcome"] == "blocked"]
    assert "spec.taint.value" in blocked["title"] and "Undo that" in blocked["detail"]


@pytest.mark.library
@pytest.mark.parametrize("kind", sorted({defect.cause for defect in DEFECTS.values()}))
def test_a_planted_defect_of_each_kind_is_found(project, kind):
    name = next(name for name, defect in DEFECTS.items() if defect.cause == kind)
    told = until_a_finding(project, STORES, "--only", kind, "--set", f"defect={name}")
    file = told["findings"][0]["scenario"]  # the search has seen it give `reproduced`
    assert verdicts(project, file, "--set", "defect=none") == {"fixed"}


@pytest.mark.library
def test_the_sound_operator_gives_no_finding(project):
    told = project.json("explore", STORES, "--budget", "2m")
    assert not told["findings"]
    assert all(counts.get("sound") for counts in told["coverage"].values())
