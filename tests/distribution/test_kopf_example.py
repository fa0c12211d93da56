import pytest

from tests.operator.example import assert_reloads_live, copy_example


@pytest.fixture
def example(project):
    copy_example(project)
    assert project.json("init")["provider"] == "embedded"
    return project


def test_from_the_bare_folder_to_passing_scenarios(example):
    verdicts = {each["scenario"]: each["verdict"] for each in example.json("run")["results"]}
    assert verdicts == {"greeting": "passed", "smoke": "passed"}


def test_from_the_bare_folder_to_a_controller_that_reloads(example):
    assert_reloads_live(example)
