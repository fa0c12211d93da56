import pytest

from devenv.environment.ready import rollout
from devenv.kube.resources import EVENTS, JOBS, NODES
from devenv.kube.watch import wait_gone
from tests.environment import samples
from tests.environment.charts import hook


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


def expiring(job):
    return job | {"spec": job["spec"] | {"ttlSecondsAfterFinished": 0}}


def test_a_job_that_has_expired_does_not_run_again(site):
    job = expiring(samples.job(site, "migrate"))
    site.install(job)
    site.call(lambda client: wait_gone(client, JOBS, "migrate", site.name))

    site.install(job, state="unchanged")
    site.install(job, site.object("ConfigMap", "more"))
    site.up({"name": "renamed", "manifests": [job]})

    events = site.call(
        lambda client: client.items(EVENTS, site.name, fields="reason=SuccessfulCreate")
    )
    assert len(events) == 1


def test_a_job_that_failed_and_expired_has_not_completed(charts, site):
    slow = samples.job(site, "slow")
    slow["spec"]["completions"] = 3
    charts.write(templates=[expiring(samples.job(site, "migrate", 3)), hook(slow, "post-install")])
    assert "migrate failed: BackoffLimitExceeded" in str(charts.install("failed").error)
    assert "migrate failed" in str(charts.install("failed").error)


def test_a_paused_deployment_is_not_waited_for(site):
    app = samples.workload(site, "Deployment", "app")
    app["spec"]["paused"] = True
    assert site.install(app).notes == [
        f"Deployment {site.name}/app is paused, so it is not waited for"
    ]


def test_each_workload_that_cannot_start_is_named(site):
    container = samples.CONTAINERS[0]
    needy = [container | {"envFrom": [{"secretRef": {"name": "absent"}}]}]
    pod = {"containers": samples.CONTAINERS, "nodeSelector": {"no": "such-node"}}
    error = site.install(
        samples.workload(site, "Deployment", "bad", containers=[container | {"image": "a:<b>"}]),
        samples.workload(site, "Deployment", "needy", containers=needy),
        site.object("Pod", "bare", spec=pod),
        state="failed",
    ).error
    assert all(text in str(error) for text in ("InvalidImageName", "/needy", "/bare is Pending"))


def test_up_fails_if_what_was_ready_has_broken_by_its_end(site):
    site.write("operator.sh", "echo up; until [ -e stop ]; do sleep 0.05; done; echo fatal; exit 1")
    app = samples.workload(site, "Deployment", "app")
    wreck = (
        f"touch stop; kubectl -n {site.name} delete deployment app;"
        ' until [ -e "${DEVENV_PROCESS%/*}/operator/exit" ]; do sleep 0.05; done;'
        " echo up; exec sleep 600"
    )
    site.write("wreck.sh", wreck)
    results = site.up(
        {"name": "app", "manifests": [app]},
        *(
            {"name": name, "process": {"command": ["sh", f"{name}.sh"], "ready": {"log": "up"}}}
            for name in ("operator", "wreck")
        ),
    )
    site.up()
    assert [result.state for result in results.values()] == ["failed", "failed", "ready"]
    assert "fatal" in str(results["operator"].error) and "deleted" in str(results["app"].error)


def test_a_job_that_was_not_waited_for_has_not_thereby_completed(site):
    site.install(job := samples.job(site, "broken", exit_code=1), wait=False)
    site.install(job, state="failed")
