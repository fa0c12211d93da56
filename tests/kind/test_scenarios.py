"""The whole library, with the controller running as a pod."""

import pytest

from tests.kind.support import BASE_IMAGE, docker

pytestmark = pytest.mark.kind


def test_the_verdicts_are_those_of_the_embedded_provider(project):
    def kind_containers():
        return set(docker("ps", "-aq", "--filter=label=io.x-k8s.kind.cluster").split())

    before = kind_containers()
    results = project.json("run", "--provider=kind", f"--set=baseImage={BASE_IMAGE}", code=None)[
        "results"
    ]
    assert [each for each in results if not each["ok"] or each["verdict"] == "skipped"] == []
    verdicts = [each["verdict"] for each in results if each["scenario"] == "taint-effect-orphan"]
    assert verdicts == ["reproduced", "fixed"]
    replaced = [each for each in results if "replaced" in "".join(each["notes"])]
    assert len(replaced) < len(results) / 4, replaced  # the cluster is reused
    assert kind_containers() <= before
