"""The docs' examples work, and their links lead somewhere."""

import re

import pytest

from devenv.spec import scenario
from devenv.spec.blueprint import Blueprint, Overrides
from tests.manual import blocks, commands, write_files
from tests.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The examples that need an operator, Docker or minutes run beside their feature's tests.
NAMES = "README comparison faults installs providers rewinding scenarios simulation tools"
LEADS = [page for page in PAGES if page.stem in NAMES.split()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_whole_files(page, project):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for block in blocks(page, "yaml"):
        if "kind: Environment" in block:
            Blueprint.read(project.write("devenv.yaml", block), Overrides()).preview()
        elif "kind: Scenario" in block:
            scenario.read(project.write("scenario.yaml", block), Overrides())


@pytest.mark.parametrize("page", LEADS, ids=lambda page: page.name)
def test_the_first_example_of_a_page_succeeds(page, project):
    write_files(page, project)
    lead = commands(page, slice(1))
    assert lead
    for arguments in lead:
        project.run(*arguments)
