"""The check that a component's Deployments, DaemonSets, StatefulSets and Jobs are ready."""

from collections import defaultdict
from functools import partial

import anyio

from devenv.concurrency import background, each
from devenv.environment.live import Install, Installed
from devenv.environment.ready import diagnosis, rollout
from devenv.environment.stand_in import refusals
from devenv.errors import Failure
from devenv.kube.objects import Obj, Ref, condition, is_terminating, name_of, namespace_of
from devenv.kube.resources import PODS
from devenv.kube.watch import Mirror

EXPLAINED = 5
EXPLAINING_SECONDS = 5


async def check(install: Install, installed: Installed) -> None:
    if install.component.wait:
        await _Wait(install).run()


class _Wait:
    def __init__(self, install: Install) -> None:
        self._install = install
        self._late: dict[Ref, Obj] = {}

    async def run(self) -> None:
        groups = defaultdict(set)
        for tracked in self._install.record.objects:
            if tracked.is_workload:
                groups[tracked.api_version, tracked.kind, tracked.namespace].add(tracked.name)
        # Until the nodes are Ready, a DaemonSet wants no pod and so looks complete.
        if any(kind == "DaemonSet" for _, kind, _ in groups):
            await self._install.environment.cluster_ready.wait()
        has_containers = self._install.environment.provider.capabilities.containers
        namespaces = {namespace for *_, namespace in groups if has_containers}
        with anyio.move_on_after(self._install.timeout):
            async with background(*(partial(self._watch_pods, name) for name in namespaces)):
                await each(lambda group: self._follow(*group, groups[group]), groups, len(groups))
            return
        raise Failure(await self._explain(), "To go on without it, set `wait: false`.")

    async def _follow(self, api_version: str, kind: str, namespace: str, names: set[str]) -> None:
        client = self._install.client
        waiting = set(names)
        async with Mirror(client, await client.resource(api_version, kind), namespace) as mirror:
            async for changes in mirror:
                for workload in (
                    c.after for c in changes if c.after and name_of(c.after) in waiting
                ):
                    if await self._is_ready(workload):
                        waiting.remove(name_of(workload))
                for name in [name for name in waiting if (namespace, name) not in mirror.objects]:
                    if kind != "Job":  # which may have finished, and cleaned up after itself
                        raise Failure(f"{kind} {namespace}/{name} was deleted while it started.")
                    waiting.remove(name)
                if not waiting:
                    return

    async def _is_ready(self, workload: Obj) -> bool:
        ref, client = Ref.of(workload), self._install.client
        if failure := rollout.failure(workload):
            raise Failure(
                "\n".join([f"{ref} {failure}", *await diagnosis.endings(client, workload)])
            )
        if rollout.shortfall(workload) is None:
            self._late.pop(ref, None)
            return True
        refusal = condition(workload, "ReplicaFailure").get("message", "")
        if cure := refusals.cure(self._install.environment, refusal, self._install.component.name):
            raise Failure(f"{ref} gets no pods: {refusal}", cure)
        if ref.kind == "StatefulSet":
            await self._unblock(workload)
        if ref not in self._late:
            self._install.working(f"waiting for {next(iter(self._late), ref)}")
        self._late[ref] = workload
        return False

    async def _unblock(self, workload: Obj) -> None:
        """Kubernetes waits for ever for an old pod that is broken, even when the fix is here."""
        for pod in await diagnosis.pods_of(self._install.client, workload):
            if rollout.is_blocked_by(workload, pod):
                await self._install.client.delete(
                    PODS, name_of(pod), namespace_of(pod), uid=pod["metadata"]["uid"]
                )
                self._install.note(
                    f"deleted the pod {name_of(pod)}, which kept its update from rolling out"
                )

    async def _watch_pods(self, namespace: str) -> None:
        """Fail early for a pod that cannot pull its image or keeps crashing."""
        client = self._install.client
        earlier_restarts: dict[str, int] = {}
        async with Mirror(client, PODS, namespace) as pods:
            async for changes in pods:
                for pod in (c.after for c in changes if c.after and not is_terminating(c.after)):
                    earlier = earlier_restarts.setdefault(name_of(pod), diagnosis.restarts(pod))
                    for ref, workload in list(self._late.items()):
                        if diagnosis.is_current_pod(pod, workload) and (
                            why := await diagnosis.hopeless(client, pod, earlier)
                        ):
                            raise Failure(f"{ref}: {why}")

    async def _explain(self) -> str:
        lines = []
        for ref, workload in list(self._late.items())[:EXPLAINED]:
            lines.append(f"{ref} {rollout.shortfall(workload)} after {self._install.timeout:g} s")
            with anyio.move_on_after(EXPLAINING_SECONDS):
                lines += [
                    f"  {why}" for why in await diagnosis.explain(self._install.client, workload)
                ]
        if len(self._late) > EXPLAINED:
            lines.append(f"and {len(self._late) - EXPLAINED} more")
        return "\n".join(lines) or f"the workloads could not be read in {self._install.timeout:g} s"
