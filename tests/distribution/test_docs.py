"""The docs' examples work, and their links lead somewhere."""

import re

import pytest

from devenv.spec import scenario
from devenv.spec.blueprint import Blueprint, Overrides
from tests.manual import blocks, commands, write_files
from tests.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_whole_files(page, project):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for block in blocks(page, "yaml"):
        if "kind: Environment" in block:
            Blueprint.read(project.write("devenv.yaml", block), Overrides()).preview()
        elif "kind: Scenario" in block:
            scenario.read(project.write("scenario.yaml", block), Overrides())


@pytest.mark.parametrize("name", ["README.md", "docs/rewinding.md"])
def test_the_commands_of_a_page_succeed_in_order(name, project):
    write_files(ROOT / name, project)
    assert commands(ROOT / name)
    for arguments in commands(ROOT / name):
        project.run(*arguments)
