"""The whole library, with the controller running as a pod."""

import pytest

from tests.project import ROOT
from tests.providers.kind.support import BASE_IMAGE, docker

pytestmark = pytest.mark.kind


def test_the_verdicts_are_those_of_the_embedded_provider(project):
    def kind_containers():
        return set(docker("ps", "-aq", "--filter=label=io.x-k8s.kind.cluster").split())

    before = kind_containers()
    results = project.json("run", "--provider=kind", f"--set=baseImage={BASE_IMAGE}", code=None)[
        "results"
    ]
    assert [each for each in results if not each["ok"]] == []
    # A fault is for a process, and here the controller is a pod.
    files = ROOT.glob("scenarios/*/scenario.yaml")
    faulting = {file.parent.name for file in files if " fault:" in file.read_text()}
    assert {each["scenario"] for each in results if each["verdict"] == "skipped"} == faulting
    verdicts = [each["verdict"] for each in results if each["scenario"] == "taint-effect-orphan"]
    assert verdicts == ["reproduced", "fixed"]
    replaced = [each for each in results if "replaced" in "".join(each["notes"])]
    assert len(replaced) < len(results) / 4, replaced  # the cluster is reused
    assert kind_containers() <= before
