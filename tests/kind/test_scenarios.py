"""The bundled scenarios, with the controller running as a pod."""

import pytest

from tests.kind.support import BASE_IMAGE, docker

pytestmark = pytest.mark.kind


def test_the_verdicts_are_those_of_the_embedded_provider(project):
    def kind_containers():
        return set(docker("ps", "-aq", "--filter=label=io.x-k8s.kind.cluster").split())

    before = kind_containers()
    scenarios = ("taint-effect-orphan", "duplicate-install")
    report = project.json("run", *scenarios, "--provider=kind", f"--set=baseImage={BASE_IMAGE}")
    verdicts = sorted((each["scenario"], each["verdict"]) for each in report["results"])
    assert verdicts == sorted(
        (s, verdict) for s in scenarios for verdict in ("reproduced", "fixed")
    )
    assert all(each["verdict"] == each["expected"] for each in report["results"])
    assert kind_containers() <= before
