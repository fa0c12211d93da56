from tests.providers.kind.support import workload

SCRIPT = """
kubectl create configmap made; kubectl get configmap made; kubectl get secrets -A
echo done; exec sleep 600
"""
ROLE = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "Role",
    "metadata": {"name": "operator"},
    "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "get"]}],
}
BINDING = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "RoleBinding",
    "metadata": {"name": "operator"},
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
    "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": "default"}],
}


def test_activity_shows_writes_and_what_was_denied(project):
    process = {"command": ["sh", "-c", SCRIPT], "ready": {"log": "^done$"}}
    project.environment(
        {"name": "rights", "manifests": [ROLE, BINDING, workload("operator", "operator")]},
        {"name": "operator", "process": process | {"standsInFor": "default/operator"}},
    )
    project.up()

    lines = project.run("activity", "operator").stdout.splitlines()
    assert [line.partition(" ")[2] for line in lines] == [
        "create configmaps default/made: 201",
        "list secrets: 403",
        'list secrets was denied; it needs {apiGroups: [""], resources: ["secrets"],'
        ' verbs: ["list"]} in a ClusterRole',
    ]
    everything = project.json("activity", "--all")
    assert ("get", "made") in [(each["verb"], each["name"]) for each in everything["requests"]]
    assert everything["denied"]["operator"][0]["rules"][0]["resources"] == ["secrets"]
    assert "The processes are operator." in project.run("activity", "rights", code=2).stderr

    with project.start("activity", "--follow") as follower:
        try:
            for _ in lines:
                follower.stdout.readline()
            kubeconfig = project.home / "environments/test/proxy/routes/operator/kubeconfig"
            project.kubectl("--kubeconfig", kubeconfig, "create", "configmap", "later")
            assert "operator create configmaps default/later: 201" in follower.stdout.readline()
            project.run("down")
            assert follower.wait(30) == 0
        finally:
            follower.kill()
    assert project.processes() == []
