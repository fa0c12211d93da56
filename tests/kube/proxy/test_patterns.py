"""Patterns of symptoms that could never match, and so would always be absent."""

import pytest

from devenv.errors import BadInput
from devenv.kube.discovery import request_targets
from devenv.scenario.misspelling import check_request
from devenv.spec import symptoms


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ({"kind": "Request", "fault": "crsh"}, "did you mean 'crash'"),
        ({"kind": "Request", "code": 2000}, "never 2000"),
        ({"kind": "Request", "path": "/api/v1/pods"}, "has no path"),
        ({"kind": "Exit", "code": -9}, "from 0 to 255"),
    ],
)
def test_an_impossible_value_is_refused(pattern, problem):
    [(_, found)] = symptoms.problems(pattern, {})
    assert problem in found


@pytest.mark.anyio
async def test_a_request_for_what_the_server_lacks_is_refused(site):
    targets = await request_targets(site.admin)
    check_request({"resource": "deployments", "subresource": "scale", "namespace": "a"}, targets)
    for pattern, problem in [
        ({"subresource": "stauts"}, "did you mean 'status'"),
        ({"resource": "pods", "subresource": "scale"}, "for pods there is no subresource"),
        ({"resource": "deployments", "group": ""}, "apps"),
        ({"version": "v9"}, "no version"),
        ({"resource": "nodes", "namespace": "default"}, "in no namespace"),
    ]:
        with pytest.raises(BadInput, match=problem):
            check_request(pattern, targets)
