"""The lines and the exits of the components' containers, where containers really run."""

from contextlib import suppress

from anyio.abc import TaskGroup, TaskStatus

from devenv.environment.inventory import find
from devenv.environment.live import LiveEnvironment
from devenv.environment.ready import diagnosis, rollout
from devenv.errors import DevenvError
from devenv.kube.objects import Obj, dig, is_terminating, labels_of, name_of, namespace_of
from devenv.kube.pods import container_statuses
from devenv.kube.resources import PODS
from devenv.kube.watch import Mirror
from devenv.scenario.symptoms import Symptoms

NODE_STOPPED = "Unknown"  # the reason that a kubelet gives for what ended while it was away


class Pods:
    """Those of the components' long-running workloads."""

    def __init__(self, environment: LiveEnvironment, symptoms: Symptoms, tasks: TaskGroup) -> None:
        self._environment, self._symptoms, self._tasks = environment, symptoms, tasks
        self._workloads: dict[str, list[Obj]] = {}
        self._watched: set[str] = set()  # namespaces
        self._followed: set[str] = set()  # containers, by id
        self._ended: set[str] = set()

    async def add(self, component: str, *, is_new: bool) -> None:
        """Of one that is not new, what has happened so far is passed over."""
        environment = self._environment
        if not environment.provider.capabilities.containers:
            return
        held = environment.state.objects_of(component)
        running = [each for each in held if rollout.keeps_running(each.api_version, each.kind)]
        found = [await find(environment.client, each) for each in running]
        self._workloads[component] = [*filter(None, found)]
        for namespace in set(map(namespace_of, self._workloads[component])):
            for pod in await environment.client.items(PODS, namespace):
                if self._component_of(pod) == component:
                    await self._look_at(pod, is_past=not is_new)
            if namespace not in self._watched:
                self._watched.add(namespace)
                self._tasks.start_soon(self._watch, namespace)

    async def refresh(self) -> None:
        """A watch may lag, and a verdict must not."""
        for namespace in list(self._watched):
            for pod in await self._environment.client.items(PODS, namespace):
                await self._look_at(pod)

    async def _watch(self, namespace: str) -> None:
        # A server that does not answer is for the health check to report.
        mirror = Mirror(self._environment.client, PODS, namespace, on_error=lambda error: None)
        async with mirror:
            async for changes in mirror:
                for pod in filter(None, (change.after for change in changes)):
                    await self._look_at(pod)

    def _component_of(self, pod: Obj) -> str | None:
        for component, workloads in self._workloads.items():
            for workload in workloads:
                labels = labels_of(dig(workload, "spec", "template"))
                is_labelled = labels.items() <= labels_of(pod).items()
                if is_labelled and namespace_of(pod) == namespace_of(workload):
                    return component
        return None

    async def _look_at(self, pod: Obj, is_past: bool = False) -> None:
        if not (component := self._component_of(pod)):
            return
        initial = [each["name"] for each in pod["spec"].get("initContainers", [])]
        for status in container_statuses(pod):
            name, identity = status["name"], status.get("containerID")
            if identity and identity not in self._followed and "waiting" not in status["state"]:
                self._followed.add(identity)
                await self._tasks.start(self._follow, component, pod, name, is_past)
            for state in ("lastState", "state"):
                ended = dig(status, state, "terminated")
                if not ended or ended.get("containerID") in self._ended:
                    continue
                code = ended["exitCode"]
                is_meant = is_terminating(pod) or (name in initial and not code)
                report = ""
                if not (is_past or is_meant or ended.get("reason") == NODE_STOPPED):
                    report = f"the pod {name_of(pod)} crashed. Its last lines:\n"
                    with suppress(DevenvError):
                        report += await diagnosis.last_lines(self._environment.client, pod, name)
                if report and ended.get("containerID") not in self._ended:
                    where = {"pod": name_of(pod), "container": name}
                    self._symptoms.add_death(component, report, code=code, **where)
                self._ended.add(ended.get("containerID"))

    async def _follow(
        self, component: str, pod: Obj, name: str, is_past: bool, *, task_status: TaskStatus[None]
    ) -> None:
        client, is_open = self._environment.client, False
        with suppress(DevenvError):  # the pod has gone, or its node has
            async with client.pod_lines(pod, name, from_start=not is_past) as lines:
                is_open = True
                task_status.started()
                async for line in lines:
                    self._symptoms.add(
                        "Log", component, line=line, pod=name_of(pod), container=name
                    )
        if not is_open:
            task_status.started()
