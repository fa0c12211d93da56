"""Stock kubectl and Helm are the oracle: after the same edits, the cluster stores the same."""

import itertools
import json
import textwrap

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from devenv.kube.objects import name_of, without
from tests.environment import samples

NUMBERS = itertools.count()
# What the server allots, and each tool's own bookkeeping.
ALLOTTED = {"clusterIP", "clusterIPs", "nodePort", "creationTimestamp"}
BOOKKEEPING = ("kubectl.kubernetes.io/", "deployment.kubernetes.io/", "meta.helm.sh/release-names")


def on_a_cluster(examples):
    quick = [Phase.explicit, Phase.generate]
    return settings(max_examples=examples, phases=quick, suppress_health_check=list(HealthCheck))


def some(**fields):
    """Any of these keys, each of which may also be left blank."""
    return st.fixed_dictionaries({}, optional={k: st.none() | v for k, v in fields.items()})


words = st.sampled_from(["a", "b", "0755", "yes", "two\nlines\n", "🎉 {{ x }}"])
maps = st.dictionaries(st.sampled_from("xyz"), words, max_size=2)
marks = st.dictionaries(st.sampled_from("xyz"), st.sampled_from("ab"), max_size=2)
probes = st.sampled_from([{"tcpSocket": {"port": 80}}, {"exec": {"command": ["true"]}}])
containers = some(
    env=st.lists(st.sampled_from("AB"), unique=True).map(
        lambda names: [{"name": name, "value": name} for name in sorted(names)]
    ),
    args=st.lists(words, min_size=1, max_size=2),
    livenessProbe=probes,
    resources=st.sampled_from([{}, {"limits": {"cpu": "0.5"}}]),
).map(lambda fields: [samples.CONTAINERS[0] | fields])
volumes = st.sampled_from([{"emptyDir": {}}, {"configMap": {"name": "config"}}])
pods = st.builds(
    lambda c, v: {"containers": c, "volumes": [{"name": "v", **v}]}, containers, volumes
)
deployments = st.builds(
    lambda pod, rest: {
        "replicas": 0,
        "selector": {"matchLabels": {"app": "a"}},
        "template": {"metadata": {"labels": {"app": "a"}}, "spec": pod},
        **rest,
    },
    pods,
    some(strategy=st.just({"type": "Recreate"}), minReadySeconds=st.integers(1, 2)),
)
services = st.fixed_dictionaries(
    {"ports": st.sampled_from([[{"port": 80}], [{"port": 81, "name": "web"}]])},
    optional={"type": st.sampled_from(["ClusterIP", "NodePort"]), "selector": marks},
)
widgets = some(size=st.integers(1, 2), options=some(a=words), tags=st.lists(words), free=maps)
WIDGET = {
    "properties": {
        "size": {"type": "integer"},
        "options": {"type": "object", "properties": {"a": {"type": "string"}}},
        "tags": {"type": "array", "items": {"type": "string"}},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    }
}
contents = st.fixed_dictionaries(
    {"labels": marks, "config": maps, "app": deployments, "service": services, "widget": widgets}
)


def objects_of(site, content):
    objects = [
        site.object("ConfigMap", "config", data=content["config"]),
        site.object("Deployment", "app", "apps/v1", spec=content["app"]),
        site.object("Service", "service", spec=content["service"]),
        site.custom(spec=content["widget"]),
    ]
    return [
        o | {"metadata": {"name": o["metadata"]["name"], "labels": content["labels"]}}
        for o in objects
    ]


def stored(site, objects, namespace):
    """By name."""

    async def read(client):
        return [
            await client.get(await client.resource_of(o), name_of(o), namespace) for o in objects
        ]

    return {name_of(live): essence(live) for live in site.call(read) if live}


def essence(live):
    def told(value):
        if isinstance(value, dict):
            return {key: told(item) for key, item in value.items() if key not in ALLOTTED}
        return list(map(told, value)) if isinstance(value, list) else value

    annotations = live["metadata"].get("annotations", {})
    return told(without(live, "metadata", "status")) | {
        "labels": live["metadata"].get("labels", {}),
        "annotations": {k: v for k, v in annotations.items() if not k.startswith(BOOKKEEPING)},
    }


def twin_namespaces(site):
    names = [f"{site.name}-{next(NUMBERS)}-{side}" for side in ("ours", "stock")]
    for name in names:
        site.create(samples.namespace(name))
    site.forget()
    return names


@on_a_cluster(8)
@given(edits=st.lists(contents, min_size=3, max_size=3))
def test_manifests_are_stored_as_by_kubectl_apply(site, edits):
    site.create(site.crd(spec=WIDGET))
    site.create(site.custom("served"))
    ours, stock = twin_namespaces(site)
    for content in edits:
        objects = objects_of(site, content)
        site.write("all.yaml", *objects)
        site.tool("kubectl", "apply", "-n", stock, "-f", "all.yaml")
        component = {"name": "app", "manifests": "all.yaml", "namespace": ours}
        assert site.up(component)["app"].error is None
        assert stored(site, objects, ours) == stored(site, objects, stock)
    assert site.up(component)["app"].state == "unchanged"


def test_repeated_variables_and_ports_come_and_go(site):
    def app(*values, ports=(80,)):
        env = [{"name": "A", "value": value} for value in values]
        ports = [{"name": f"p{n}", "containerPort": port} for n, port in enumerate(ports)]
        container = samples.CONTAINERS[0] | {"env": env, "ports": ports}
        return samples.workload(site, "Deployment", "app", containers=[container])

    steps = [app("1", "2"), app("1", "3", ports=(80, 80)), app("4"), app("4", "5"), app("4", "5")]
    for name, wanted in zip("aaabc", steps, strict=True):
        assert site.up({"name": name, "manifests": [wanted], "wait": False})[name].error is None
        (want,), (got,) = (
            o["spec"]["template"]["spec"]["containers"] for o in (wanted, site.get(wanted))
        )
        assert got["env"] == want["env"]
        assert [port["name"] for port in got["ports"]] == [port["name"] for port in want["ports"]]
    assert "hides previous definition" in str(site.events)


lines = st.lists(st.sampled_from(["echo one \\", "  two", "", "# x", "a: b"]), max_size=3)
blocks = st.builds(
    lambda style, lines: f"{style}\n" + textwrap.indent("\n".join(["start", *lines]), " " * 8),
    st.sampled_from(["|", "|-", "|+", ">", ">-", ">+"]),
    lines,
)
scalars = blocks | st.sampled_from(["plain text", "'{{`{{ x }}`}}'", '"{{ .Release.Revision }}"'])
SHAPES = [
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME\ndata:\n  text: TEXT\n",
    "apiVersion: v1\nkind: ConfigMap\ndata:\n  text: TEXT\nmetadata: {name: NAME, annotations: }\n",
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME\n  annotations:\n"
    "    helm.sh/hook: pre-install,pre-upgrade\ndata:\n  text: TEXT\n  after: it\n",
    "apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: ConfigMap\n"
    "  metadata: {name: NAME-first}\n  data: &data\n    text: TEXT\n"
    "- {apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {<<: *data, more: x}}\n",
]
templates = st.fixed_dictionaries(
    {name: st.tuples(st.just(shape), scalars) for name, shape in zip("abcd", SHAPES, strict=True)}
)


@pytest.mark.parametrize("labels", [{}, {"added": "by-devenv"}], ids=["as-it-is", "rewritten"])
@on_a_cluster(2)
@given(edits=st.lists(st.tuples(templates, st.sampled_from("abd")), min_size=2, max_size=2))
def test_charts_are_stored_as_by_helm(charts, site, labels, edits):
    ours, stock = twin_namespaces(site)
    for documents, absent in edits:
        texts = [
            shape.replace("NAME", name).replace("TEXT", text)
            for name, (shape, text) in documents.items()
            if name != absent
        ]
        charts.write(version=f"1.0.{next(NUMBERS)}")
        (site.project.folder / "chart/templates").mkdir(exist_ok=True)
        (site.project.folder / "chart/templates/all.yaml").write_text("---\n".join(texts))
        charts.install(namespace=ours, fields={"labels": labels})
        site.tool("helm", "upgrade", "--install", "app", "chart", "-n", stock)
        objects = [site.object("ConfigMap", name) for name in (*documents, "d-first")]
        expected = stored(site, objects, stock)
        for obj in expected.values():
            obj["labels"] |= labels
        assert stored(site, objects, ours) == expected
    history = site.tool("helm", "history", "app", "-n", ours, "-ojson")
    assert [revision["status"] for revision in json.loads(history)] == ["superseded", "deployed"]
