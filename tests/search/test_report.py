"""From a report's commands to a small scenario, as the manual shows it."""

import pytest
import yaml

from tests import manual
from tests.project import ROOT
from tests.providers.kind.support import BASE_IMAGE

PAGE = ROOT / "docs/reproducing.md"
LIBRARYS = ROOT / "scenarios/taint-effect-orphan/scenario.yaml"
ON_KIND = ["--provider=kind", f"--set=baseImage={BASE_IMAGE}"]


@pytest.mark.parametrize(
    "options",
    [pytest.param([], marks=pytest.mark.library), pytest.param(ON_KIND, marks=pytest.mark.kind)],
    ids=["embedded", "kind"],
)
def test_the_report_ends_as_a_short_file_that_tells_the_bug_from_its_fix(project, options):
    manual.write_files(PAGE, project)
    for arguments in manual.commands(PAGE):
        if not (options and arguments[0] == "run"):
            project.run(*arguments)
    text = (project.folder / "repro.yaml").read_text()
    assert len(text.splitlines()) <= len(LIBRARYS.read_text().splitlines())
    steps = yaml.safe_load(text)["steps"]
    edits = [step["patch"]["spec"].get("taint") for step in steps if "patch" in step]
    assert edits[-2:] == [{"effect": "NoExecute"}, {"effect": "NoSchedule"}]
    results = project.json("run", "repro.yaml", *options)["results"]
    assert [each["verdict"] for each in results] == ["reproduced", "fixed"]
