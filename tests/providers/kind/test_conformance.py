"""The same workloads on embedded and on kind, and all that is stored differently afterwards."""

import re

import pytest

from devenv.host import pins
from devenv.kube.objects import dig
from tests.project import ROOT, Project
from tests.providers.embedded.conftest import Cluster
from tests.providers.kind.support import PAUSE_IMAGE, unique_name

pytestmark = pytest.mark.kind

# Every node holds this image, and its program can be made to succeed or to fail.
PROGRAM = f"registry.k8s.io/kube-scheduler:v{pins.pinned('kubectl', pins.DEFAULT_KUBERNETES)}"
SERVES = {"image": PAUSE_IMAGE}
SUCCEEDS = {"image": PROGRAM, "command": ["kube-scheduler", "--version"]}
FAILS = {"image": PROGRAM, "command": ["kube-scheduler", "--no-such-flag"]}
RULES = [
    {"pods": {"metadata": {"name": "succeeds"}}, "exitCode": 0},
    {"pods": {"metadata": {"name": {"$regex": "^(fails|crashes)$"}}}, "exitCode": 1},
    {"pods": {"metadata": {"name": "init-fails"}}, "container": "init", "exitCode": 1},
]
WAITS = "containerStatuses[0].state.waiting.reason"
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
NEVER = {"restartPolicy": "Never"}
KEY = {"name": "present", "key": "absent"}


def pod(path, value, container=SERVES, **spec):
    """A pod's spec, and what its status shows once it has come to rest."""
    return {"containers": [{"name": "c", **container}], **spec}, path, value


def mounting(**volume):
    return pod(WAITS, "ContainerCreating", SERVES | MOUNT, volumes=[{"name": "v", **volume}])


def misconfigured(**container):
    return pod(WAITS, "CreateContainerConfigError", SERVES | container)


def init(name, container, **more):
    return {"name": name, **container, **more}


READY = ('conditions[?(@.type=="Ready")].status', "True")
ITEMS = {"items": [{"key": "absent", "path": "p"}]}
PODS = {
    "serves": pod(*READY, SERVES | {"resources": {"requests": {"cpu": "1m"}}}),
    "on-host": pod(*READY, hostNetwork=True),
    "edited": pod(*READY),
    "initialized": pod(
        *READY,
        initContainers=[init("init", SUCCEEDS), init("side", SERVES, restartPolicy="Always")],
    ),
    "gated": pod("containerStatuses[0].ready", "true", readinessGates=[{"conditionType": "a/b"}]),
    "succeeds": pod("phase", "Succeeded", SUCCEEDS, **NEVER),
    "fails": pod("phase", "Failed", FAILS, **NEVER),
    "crashes": pod(WAITS, "CrashLoopBackOff", FAILS),
    "init-fails": pod("phase", "Failed", initContainers=[init("init", FAILS)], **NEVER),
    "overdue": pod("phase", "Failed", activeDeadlineSeconds=15),
    "unused-volume": pod(*READY, volumes=[{"name": "v", "secret": {"secretName": "absent"}}]),
    "optional": pod(*READY, SERVES | {"envFrom": [{"secretRef": {"name": "a", "optional": True}}]}),
    "no-secret": mounting(secret={"secretName": "absent"}),
    "no-secret-item": mounting(secret={"secretName": "present", **ITEMS}),
    "no-item": mounting(projected={"sources": [{"configMap": {"name": "present", **ITEMS}}]}),
    "no-env": misconfigured(envFrom=[{"configMapRef": {"name": "absent"}}]),
    "no-key": misconfigured(env=[{"name": "A", "valueFrom": {"secretKeyRef": KEY}}]),
    "root": misconfigured(securityContext={"runAsNonRoot": True, "runAsUser": 0}),
    "no-variable": pod(
        WAITS,
        "CreateContainerConfigError",
        SERVES | {"volumeMounts": [{"name": "v", "mountPath": "/v", "subPathExpr": "$(A)"}]},
        volumes=[{"name": "v", "emptyDir": {}}],
    ),
    "template": pod(WAITS, "InvalidImageName", {"image": "app:<no value>"}),
    "capital": pod(WAITS, "InvalidImageName", {"image": "App"}),
    "digest": pod(WAITS, "InvalidImageName", {"image": f"app@sha256:{'a' * 40}"}),
    "sysctl": pod(
        "phase", "Failed", securityContext={"sysctls": [{"name": "net.x", "value": "1"}]}
    ),
    "windows": pod("phase", "Failed", os={"name": "windows"}),
}
# What differs between any two clusters.
VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+\.\d+\.\d+\.\d+"
    r"|(?<=kube-api-access-)\w{5}|(?<=back-off )\w+(?= restarting)|-----BEGIN(.|\n)*"
    r"|(?<=pause:)[\d.]+"  # a runtime names any one of an image's tags
)
UNCOMPARED = ("managedFields", "resourceVersion")


def leaves(value, path=""):
    if isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value):
        value = {each["type"]: each for each in value}
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in UNCOMPARED:
                yield from leaves(inner, f"{path}.{key}")
    else:
        yield path, VARYING.sub("*", str(value))


def play(cluster, name):
    cluster.run("create", "configmap", "present")
    cluster.run("create", "secret", "generic", "present")
    header = {"apiVersion": "v1", "kind": "Pod"}
    cluster.create(*(header | {"metadata": {"name": n}, "spec": p[0]} for n, p in PODS.items()))
    # The last to come to rest. A program that had only just started would miss its SIGTERM.
    cluster.wait("pod/overdue", "phase", "Failed")
    cluster.run("set", "image", "pod/edited", f"c={PAUSE_IMAGE}.1")
    cluster.wait("pod/edited", "containerStatuses[0].restartCount", 1)
    stored = {}
    for key, (_, path, value) in PODS.items():
        stored[f"pod/{key}"] = {"status": cluster.wait(f"pod/{key}", path, value)}
    stored["pod/crashes"]["status"]["containerStatuses"][0]["restartCount"] = "some"
    for event in cluster.get("events", "--field-selector=type=Warning,source=kubelet")["items"]:
        if (about := event["involvedObject"])["kind"] == "Pod":
            events = stored[f"pod/{about['name']}"].setdefault("warnings", {})
            events[event["reason"]] = [event["message"], dig(about, "fieldPath")]
    stored["node"] = cluster.get(f"node/{name}-control-plane")
    for what in ("service", "endpoints", "endpointslice"):
        stored[what] = cluster.get(f"{what}/kubernetes")
    stored["trust"] = cluster.get("-nkube-system", "configmap/extension-apiserver-authentication")
    return dict(leaves(stored))


@pytest.fixture
def stored(tmp_path_factory):
    name, stored = unique_name(), {}
    for provider in ("embedded", "kind"):
        project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home"))
        nodes = [{"role": "control-plane"}]
        project.environment(
            name=name, cluster={"provider": provider, "nodes": nodes, "simulate": RULES}
        )
        try:
            project.up()
            stored[provider] = play(Cluster(project, name), name)
        finally:
            project.run("down")
    return stored


def test_each_difference_is_in_the_manual(stored):
    embedded, kind = stored["embedded"], stored["kind"]
    manual = (ROOT / "docs/providers.md").read_text()
    table = manual.partition("### Where stored objects differ from kind's")[2].partition("\n#")[0]
    fields = re.findall(r"`([^`]+)`", "".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))
    unexplained = {
        path: (embedded.get(path), kind.get(path))
        for path in embedded | kind
        if embedded.get(path) != kind.get(path) and not any(f".{f}." in f"{path}." for f in fields)
    }
    assert unexplained == {}
