"""The controller as a real process, and a cluster as the tests see it."""

import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import anyio
import tenacity
from node_readiness.model.rule import RULES
from prometheus_client.parser import text_string_to_metric_families

from devenv.host.ports import free_port
from devenv.kube.errors import ApiError
from devenv.kube.objects import dig, timestamp
from devenv.kube.resources import EVENTS, NODES
from devenv.kube.watch import Mirror, wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/node-readiness-controller"
CRD = ROOT / "manifests/crds/nodereadinessrules.yaml"
RELEASE = "node-readiness-controller"
NAMESPACE = "node-readiness-system"
PREFIX = "readiness.k8s.io/"
DEADLINE = 20


class NotYet(Exception):
    pass


# For what no watch can see, such as a port that opens or a schema that the server loads.
polled = tenacity.retry(
    retry=tenacity.retry_if_exception_type((NotYet, OSError)),
    wait=tenacity.wait_fixed(0.01),
    stop=tenacity.stop_after_delay(DEADLINE),
    reraise=True,
)


def free_address():
    return f"127.0.0.1:{free_port()}"


def fetch(address, path):
    """The status and the body."""
    with closing(HTTPConnection(address, timeout=DEADLINE)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


class ControllerProcess:
    def __init__(self, kubeconfig, log):
        self.kubeconfig = kubeconfig
        self.log = log
        self.process = None

    def spawn(self, *flags):
        self.kill()
        self._probes, self._metrics = free_address(), free_address()
        command = [
            *(sys.executable, "-m", "node_readiness", *flags),
            f"--health-probe-bind-address={self._probes}",
            f"--metrics-bind-address={self._metrics}",
        ]
        with self.log.open("w") as log:
            environment = os.environ | {"KUBECONFIG": str(self.kubeconfig)}
            self.process = subprocess.Popen(command, env=environment, stderr=log)

    def start(self, *flags):
        self.spawn(*flags)
        self._wait_until_ready()

    @polled
    def _wait_until_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        if self.probe("/readyz") != 200:
            raise NotYet(self.log.read_text())

    def probe(self, path):
        return fetch(self._probes, path)[0]

    @polled
    def wait_for_log(self, text):
        if text not in (log := self.log.read_text()):
            raise NotYet(f"{text!r} is not in the log:\n{log}")

    def terminate(self):
        """The exit code after SIGTERM."""
        self.process.terminate()
        return self.process.wait(DEADLINE)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def samples(self, rule):
        """The rule's metrics, by name and the values of the other labels."""
        families = text_string_to_metric_families(fetch(self._metrics, "/metrics")[1])
        return {
            " ".join([s.name.removeprefix("node_readiness_"), *s.labels.values()]): s.value
            for family in families
            for s in family.samples
            if s.labels.pop("rule", None) == rule
        }


def taint(name, effect="NoSchedule", **fields):
    return {"key": PREFIX + name, "effect": effect, **fields}


def requires(kind, status="True", default=None):
    condition = {"type": kind, "requiredStatus": status}
    return condition | {"defaultStatus": default} if default else condition


def a_rule(name="agent", **spec):
    """By default: keep the taint `name` on the nodes of pool `apps` until Agent is True."""
    defaults = {
        "conditions": [requires("Agent")],
        "enforcementMode": "continuous",
        "nodeSelector": {"matchLabels": {"pool": "apps"}},
        "taint": taint(name),
    }
    return {
        "apiVersion": RULES.api_version,
        "kind": RULES.kind,
        "metadata": {"name": name},
        "spec": defaults | spec,
    }


def a_node(name="one", labels=None, taints=(), **conditions):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"pool": "apps"} if labels is None else labels},
        "spec": {"taints": list(taints)},
        "status": {"conditions": _conditions(conditions)},
    }


def _conditions(statuses):
    return [
        {"type": kind, "status": status, "lastTransitionTime": timestamp()}
        for kind, status in statuses.items()
    ]


def taints_of(node):
    """As `NAME[=VALUE][:EFFECT]`, with NoSchedule implied, and without Kubernetes' own."""
    return {
        f"{found['key']}{'=' * ('value' in found)}{found.get('value', '')}:{found['effect']}"
        .removeprefix(PREFIX)
        .removesuffix(":NoSchedule")
        for found in dig(node, "spec", "taints", default=[])
        if not found["key"].startswith("node.kubernetes.io/")
    }  # fmt: skip


def annotations_of(node):
    found = dig(node, "metadata", "annotations", default={})
    return {key.removeprefix(PREFIX): found[key] for key in found if key.startswith(PREFIX)}


def evaluations_of(status):
    return {entry["nodeName"]: entry for entry in status.get("nodeEvaluations", [])}


class Cluster:
    def __init__(self, client):
        self.client = client
        self._probes = 0

    async def add(self, *objects):
        """Apply them in order. Unlike a POST, that need not wait for a new CRD to age."""
        return [await self.client.apply(obj, "test") for obj in objects][-1]

    async def add_nodes(self, *nodes):
        for node in nodes:
            await self.client.create(node)

    async def enforce(self, rule):
        """Add a rule, and return it once it is swept."""
        await self.add(rule)
        return await self.swept(rule["metadata"]["name"])

    async def edit(self, name, **spec):
        await self.client.patch(RULES, name, {"spec": spec})
        return await self.swept(name)

    async def remove(self, name):
        await self.client.delete(RULES, name)
        await self.until(RULES, lambda rules: name not in rules)

    async def report(self, node, **statuses):
        patch = {"status": {"conditions": _conditions(statuses)}}
        await self.client.patch(
            NODES, node, patch, patch_type="strategic-merge", subresource="status"
        )

    async def label(self, node, **labels):
        await self.client.patch(NODES, node, {"metadata": {"labels": labels}})

    async def set_taints(self, node, *taints):
        await self.client.patch(NODES, node, {"spec": {"taints": taints}})

    async def node(self, name="one"):
        return await self.client.get(NODES, name)

    async def taints(self, name="one"):
        return taints_of(await self.node(name))

    async def until(self, resource, is_done):
        """Wait until the objects, by name, pass a check. Returns them."""
        mirror = Mirror(self.client, resource)

        def by_name():
            return {name: obj for (_, name), obj in mirror.objects.items()}

        with anyio.move_on_after(DEADLINE):
            await wait_until(mirror, lambda _: is_done(by_name()))
            return by_name()
        seen = {name: [obj.get("spec"), obj.get("status")] for name, obj in by_name().items()}
        raise AssertionError(f"timed out; last saw {seen}")

    async def until_taints(self, **wanted):
        await self.until(NODES, lambda now: all(taints_of(now[n]) == wanted[n] for n in wanted))

    async def until_status(self, name, is_done):
        rules = await self.until(RULES, lambda rules: is_done(rules[name].get("status", {})))
        return rules[name]["status"]

    async def swept(self, name):
        def is_swept(rules):
            observed = dig(rules[name], "status", "observedGeneration")
            return observed == rules[name]["metadata"]["generation"]

        return (await self.until(RULES, is_swept))[name]

    async def passed(self, name="one"):
        """The node after a whole pass that began later than every change to it so far.

        This is how a test knows that nothing more will happen. A new rule that every node
        satisfies writes to none, and lists a node only when its pass is over.
        """
        self._probes += 1
        probe = f"probe-{self._probes}"
        selector = {"matchLabels": {"probe": probe}}
        await self.label(name, probe=probe)
        await self.add(a_rule(probe, nodeSelector=selector, conditions=[requires("No", "Unknown")]))
        await self.until_status(probe, lambda status: name in status.get("appliedNodes", []))
        return await self.node(name)

    async def events(self, node, last):
        """The controller's events about a node, oldest first, once one has the reason `last`."""
        uid = (await self.node(node))["metadata"]["uid"]

        def ours(events):
            about = [e for e in events.values() if e["involvedObject"].get("uid") == uid]
            found = [event for event in about if event.get("reportingComponent") == RELEASE]
            return sorted(found, key=lambda event: event["eventTime"])

        return ours(await self.until(EVENTS, lambda now: last in (e["reason"] for e in ours(now))))

    @polled
    async def until_answer(self, rule, *, is_admitted):
        """Wait until a change to the API server's validation is in force, by trying a rule."""
        try:
            await self.client.apply(rule, "test", dry_run=True)
        except ApiError as error:
            if is_admitted:
                raise NotYet(error) from error
        else:
            if not is_admitted:
                raise NotYet("the rule is still admitted")

    async def clear(self):
        for resource in (NODES, RULES):
            await self.client.read("DELETE", resource.path())
        for rule in await self.client.items(RULES):
            with suppress(ApiError):  # a running controller may have been quicker
                unguarded = {"metadata": {"finalizers": None}}
                await self.client.patch(RULES, rule["metadata"]["name"], unguarded)
        await self.until(RULES, lambda rules: not rules)
