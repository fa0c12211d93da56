import pytest

from devenv.environment.ready import rollout
from devenv.kube.resources import NODES
from tests.installs import samples


def test_dependents_start_only_when_every_kind_of_workload_is_ready(site):
    apps = [
        samples.workload(site, k, k.lower()) for k in ("Deployment", "DaemonSet", "StatefulSet")
    ]
    site.install(*apps, samples.job(site, "job"))

    deployment, daemons, stateful = (site.get(app)["status"] for app in apps)
    assert deployment["availableReplicas"] == stateful["availableReplicas"] == 1
    assert daemons["numberAvailable"] == daemons["desiredNumberScheduled"] > 0
    assert site.get(samples.job(site, "job"))["status"]["succeeded"] == 1


def test_a_stateful_set_recovers_from_a_broken_revision(site):
    broken = samples.workload(site, "StatefulSet", "db", nodeSelector={"no": "such-node"})
    site.install(broken, wait=False)
    site.wait_for(site.object("Pod", "db-0"), bool)
    assert (
        "deleted the pod db-0" in site.install(samples.workload(site, "StatefulSet", "db")).notes[0]
    )


def test_a_time_out_says_why(site):
    nodes = site.call(lambda client: client.items(NODES))
    (tainted,) = (node for node in nodes if node["spec"].get("taints"))
    pinned = {"nodeSelector": {"kubernetes.io/hostname": tainted["metadata"]["name"]}}
    tight = f"{site.name}-tight"
    quota = site.object("ResourceQuota", "none", metadata={"namespace": tight})
    over_quota = samples.workload(site, "Deployment", "greedy")
    over_quota["metadata"]["namespace"] = tight
    site.create(samples.namespace(tight))
    site.create(quota | {"spec": {"hard": {"pods": "0"}}})
    site.wait_for(quota, lambda quota: quota.get("status"))
    cases = {
        "taint": {"manifests": [samples.workload(site, "Deployment", "a", **pinned)], "timeout": 3},
        "quota": {"manifests": [over_quota], "timeout": 3},
        "job": {"manifests": [samples.job(site, "broken", exit_code=7)]},
        "unwaited": {"manifests": [samples.workload(site, "Deployment", "b", **pinned)]}
        | {"wait": False},
    }

    results = site.up(*({"name": name, "needs": [], **case} for name, case in cases.items()))

    assert "unschedulable" in str(results["taint"].error)
    assert tainted["spec"]["taints"][0]["key"] in str(results["taint"].error)
    assert "exceeded quota" in str(results["quota"].error)
    assert f"Job {site.name}/broken failed: BackoffLimitExceeded" in str(results["job"].error)
    assert "exit code 7" in str(results["job"].error)
    assert results["unwaited"].state == "ready"


def test_a_job_that_was_edited_runs_again(site):
    site.install(samples.job(site, "migrate", exit_code=1), wait=False)

    result = site.install(samples.job(site, "migrate"))

    assert result.notes == [f"replaced Job {site.name}/migrate, which has changed"]
    site.up()
    assert not site.exists(samples.job(site, "migrate"))


READY = {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}


@pytest.mark.parametrize(
    ("spec", "status", "shortfall"),
    [
        ({}, {}, None),
        ({}, {"observedGeneration": 1}, "is at generation 2, but its observedGeneration is 1"),
        ({}, {"updatedReplicas": 1}, "has 1 of 2 pods updated"),
        ({}, {"availableReplicas": 1}, "has 1 of 2 pods available"),
        ({}, {"replicas": 3}, "has 1 old pods left"),
        ({"updateStrategy": {"type": "OnDelete"}}, {"updatedReplicas": 0}, None),
        ({"updateStrategy": {"rollingUpdate": {"partition": 1}}}, {"updatedReplicas": 1}, None),
    ],
)
def test_a_rollout_is_judged_by_its_current_status(spec, status, shortfall):
    workload = {"kind": "StatefulSet", "metadata": {"generation": 2}}
    workload |= {"spec": {"replicas": 2} | spec, "status": READY | status}
    assert rollout.shortfall(workload) == shortfall
