"""Taking pods through their life, without running them."""

import ipaddress
import itertools
import logging
import math
import time
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, condition, dig, holds, name_of, namespace_of, timestamp, uid_of
from devenv.kube.pods import SOURCES, Source
from devenv.kube.resources import EVENTS, PODS
from devenv.kube.watch import Key, Mirror, key_of, wait_until
from devenv.providers.embedded.kubelet import obstacles, status
from devenv.providers.embedded.kubelet.lifecycle import Container, Life
from devenv.providers.embedded.kubelet.loop import RETRY_SECONDS, Loop
from devenv.providers.embedded.kubelet.nodes import Node
from devenv.providers.embedded.kubelet.obstacles import Obstacle
from devenv.providers.embedded.kubelet.script import Simulation

NODE_CONTROLLER = "kube-controller-manager"  # as a manager of fields
SOURCE_WATCH_SECONDS = 60  # then the pods that still wait for it ask again
# For the pods that their node's range has no room for (RFC 6598).
SPARE_ADDRESSES = ipaddress.ip_network("100.64.0.0/10")


@dataclass
class Worker:
    """What the kubelet remembers of one pod."""

    node: Node
    life: Life
    address: str | None
    # Only a change of its own is written, so a status that someone else wrote stays till then.
    reported: Obj | None = None
    sources: dict[Source, Obj | None] | None = None
    warned: set[Obstacle] = field(default_factory=set)
    advanced: anyio.Event = field(default_factory=anyio.Event)

    def notify(self) -> None:
        self.advanced.set()
        self.advanced = anyio.Event()


class Pods:
    def __init__(self, client: Client, nodes: dict[str, Node], tasks: TaskGroup) -> None:
        self.loop = Loop(client, PODS, self._sync, self._forget)
        self.simulation = Simulation()
        self._client = client
        self._nodes = nodes
        self._tasks = tasks
        self._workers: dict[str, Worker] = {}
        self._taken: set[str | None] = set()
        self._spare = map(str, SPARE_ADDRESSES.hosts())
        self._waiting: dict[tuple[str, Source], set[Key]] = {}

    async def start(self) -> None:
        await self._tasks.start(self.loop.run)
        self._taken |= {dig(pod, "status", "podIP") for pod in self.loop.objects.values()}

    def worker(self, key: Key) -> Worker | None:
        return self._workers.get(dig(self.loop.objects.get(key), "metadata", "uid"))

    def lose_containers(self, node: Node) -> None:
        for worker in self._workers.values():
            if worker.node is node:
                worker.life.lose_containers(time.time())
                worker.reported = None

    def clear_logs(self) -> None:
        for worker in self._workers.values():
            for run in filter(None, (container.run for container in worker.life.containers)):
                run.log, run.printed = [], None

    async def warn(self, worker: Worker, container: Container | None, warning: Obstacle) -> None:
        """Record an event, once."""
        if warning in worker.warned:
            return
        pod, node = worker.life.pod, worker.node
        about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        if container:
            listed = "containers" if container.role == "main" else "initContainers"
            about["fieldPath"] = f"spec.{listed}{{{container.spec['name']}}}"
        name = f"{name_of(pod)[:230].rstrip('.-')}.{time.time_ns():x}"
        event = {
            "metadata": {"name": name},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "type": "Warning",
            **warning._asdict(),
            "source": {"component": "kubelet", "host": node.name},
            "reportingComponent": "kubelet",
            "reportingInstance": node.name,
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), timestamp()),
            "count": 1,
        }
        worker.warned.add(warning)
        try:
            await node.client.read("POST", EVENTS.path(namespace=namespace_of(pod)), body=event)
        except (ApiError, Unreachable) as error:  # as in a namespace that is being deleted
            logging.warning("an event of %s: %s", name_of(pod), error)

    async def _sync(self, pod: Obj) -> None:
        if node := self._nodes.get(dig(pod, "spec", "nodeName")):
            try:
                await (self._mark_lost(pod) if node.is_stopped else self._advance(node, pod))
            except ApiError as error:
                if error.status != 409:
                    raise
                latest = await self._client.get(PODS, name_of(pod), namespace_of(pod))
                if latest and latest["metadata"]["uid"] == pod["metadata"]["uid"]:
                    await self._sync(latest)

    async def _advance(self, node: Node, pod: Obj) -> None:
        worker = self._worker_of(node, pod)
        life, has_ended = worker.life, pod["status"]["phase"] in status.ENDED
        life.is_over |= has_ended
        is_waiting = any(container.waiting for container in life.containers)
        if not life.is_over and (is_waiting or worker.sources is None):
            worker.sources = await self._read_sources(pod)
        life.advance(pod, self.simulation.rules_for(pod), worker.sources or {}, time.time())
        worker.notify()
        for container, warning in life.warnings:
            await self.warn(worker, container, warning)
        if not has_ended:
            await self._report(worker)
        if life.is_over:
            await self._finish_deletion(node, pod)
            return
        if any(warning.reason in ("Failed", "FailedMount") for _, warning in life.warnings):
            for source, seen in (worker.sources or {}).items():
                self._wake_on_change(pod, source, seen)
        if life.next_change < math.inf:
            self.loop.wake(key_of(pod), life.next_change - time.time())

    def _worker_of(self, node: Node, pod: Obj) -> Worker:
        if (uid := pod["metadata"]["uid"]) in self._workers:
            return self._workers[uid]
        worker = Worker(node, status.resumed(pod, time.time()), dig(pod, "status", "podIP"))
        if pod["status"]["phase"] == "Running" and not pod["spec"].get("readinessGates"):
            worker.reported = status.status_of(worker.life, node.address, worker.address)
        if uid_of(self.loop.objects.get(key_of(pod))) == uid:
            self._workers[uid] = worker
        return worker

    def _forget(self, pod: Obj) -> None:
        if worker := self._workers.pop(pod["metadata"]["uid"], None):
            self._taken.discard(worker.address)
            worker.life.is_over = True
            worker.notify()

    async def _report(self, worker: Worker) -> None:
        life, node = worker.life, worker.node
        if life.pod["spec"].get("hostNetwork"):
            worker.address = node.address
        elif not worker.address and (life.has_sandbox or any(c.run for c in life.containers)):
            worker.address = self._free_address(node)
        current = status.status_of(life, node.address, worker.address)
        if current != worker.reported or _is_marked_lost(life.pod):
            await _patch_status(node.client, life.pod, current)
            worker.reported = current

    def _free_address(self, node: Node) -> str:
        candidates = itertools.chain(node.pod_addresses(), self._spare)
        address = next(each for each in candidates if each not in self._taken)
        self._taken.add(address)
        return address

    async def _finish_deletion(self, node: Node, pod: Obj) -> None:
        if dig(pod, "metadata", "deletionGracePeriodSeconds"):
            place, uid = (name_of(pod), namespace_of(pod)), pod["metadata"]["uid"]
            if not await node.client.delete(PODS, *place, uid=uid, grace_seconds=0):
                # NodeRestriction answers from a cache, which may not have heard of the pod yet.
                self.loop.wake(key_of(pod), RETRY_SECONDS)

    async def _mark_lost(self, pod: Obj) -> None:
        """As the node controller does when a node stops being Ready."""
        if holds(pod, "Ready"):
            lost = {"conditions": [{"type": "Ready", "status": "False"}]}
            await _patch_status(self._client, pod, lost, NODE_CONTROLLER)

    async def _read_sources(self, pod: Obj) -> dict[Source, Obj | None]:
        return {
            (kind, name): await self._client.get(SOURCES[kind], name, namespace_of(pod))
            for kind, name in obstacles.sources_of(pod)
            if name not in ("", ".", "..") and not {"/", "%"} & {*name}  # no object's name
        }

    def _wake_on_change(self, pod: Obj, source: Source, seen: Obj | None) -> None:
        def has_changed(objects: dict[Key, Obj]) -> bool:
            return next(iter(objects.values()), None) != seen

        async def watch() -> None:
            kind, name = source
            mirror = Mirror(
                self._client, SOURCES[kind], namespace, name=name, on_error=logging.info
            )
            with anyio.move_on_after(SOURCE_WATCH_SECONDS):
                await wait_until(mirror, has_changed)
            for key in self._waiting.pop((namespace, source)):
                self.loop.wake(key)

        namespace = namespace_of(pod)
        if (namespace, source) not in self._waiting:
            self._tasks.start_soon(watch)
        self._waiting.setdefault((namespace, source), set()).add(key_of(pod))


def _is_marked_lost(pod: Obj) -> bool:
    """Whether its readiness was last set by the node controller, which never takes that back."""
    ready = ("fieldsV1", "f:status", "f:conditions", 'k:{"type":"Ready"}', "f:status")
    return any(
        entry.get("manager") == NODE_CONTROLLER and dig(entry, *ready) is not None
        for entry in dig(pod, "metadata", "managedFields", default=[])
    )


async def _patch_status(client: Client, pod: Obj, change: Obj, manager: str = "") -> None:
    """Fails with 409 unless `pod` is the latest. Fields that the server is too old for are lost."""

    def timed(new: Obj) -> Obj:
        is_same = condition(pod, new["type"]).get("status") == new["status"]
        return new if is_same else new | {"lastTransitionTime": timestamp()}

    if change.get("conditions"):
        change = change | {"conditions": list(map(timed, change["conditions"]))}
    await client.read(
        "PATCH",
        PODS.path(name_of(pod), namespace_of(pod), "status"),
        params={"fieldManager": manager},
        body={
            "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
            "status": change,
        },
        content_type="application/strategic-merge-patch+json",
    )
