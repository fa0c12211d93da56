"""Noticing that the environment has broken, so that no verdict is drawn from a broken one."""

from typing import NoReturn

import anyio

from devenv.environment.inventory import find
from devenv.environment.ready import diagnosis, rollout
from devenv.errors import Breakage, DevenvError
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, is_terminating, name_of
from devenv.kube.resources import PODS
from devenv.scenario.session import Session

PAUSE_SECONDS = 0.1


class ComponentDied(DevenvError):
    """Not a Failure, which would say that a step did not hold."""


class Health:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._restarts: dict[str, int] = {}

    async def begin(self) -> None:
        self._restarts = {name_of(pod): diagnosis.restarts(pod) for pod in await self._pods()}

    async def fail_on_exit(self) -> NoReturn:
        """Raise as soon as a server or a process dies."""
        while True:
            self._check_daemons()
            await anyio.sleep(PAUSE_SECONDS)

    async def check(self) -> None:
        """Everything, once: before a verdict stands."""
        self._check_daemons()
        client = self._session.environment.client
        try:
            await client.read("GET", "/livez")
        except ApiError as error:
            raise Breakage(f"the API server is not healthy:\n{error}") from None
        for pod in await self._pods():
            for container in diagnosis.containers_of(pod):
                ended = container["state"].get("terminated", {}).get("exitCode")
                if ended or diagnosis.restarts(pod) > self._restarts.get(name_of(pod), 0):
                    lines = await diagnosis.last_lines(client, pod, container["name"])
                    raise ComponentDied(f"the pod {name_of(pod)} crashed. Its last lines:\n{lines}")

    def _check_daemons(self) -> None:
        workspace = self._session.environment.workspace
        for daemon in workspace.server_daemons():
            if not daemon.is_running():
                raise Breakage(daemon.exit_report())
        for daemon in self._session.daemons():
            if not daemon.is_running():
                raise ComponentDied(daemon.exit_report())

    async def _pods(self) -> list[Obj]:
        """Those of the environment's own long-running workloads."""
        environment = self._session.environment
        if not environment.provider.capabilities.containers:
            return []
        pods = []
        for component in environment.plan.components:
            for tracked in environment.state.objects_of(component.name):
                is_lasting = rollout.keeps_running(tracked.api_version, tracked.kind)
                if is_lasting and (workload := await find(environment.client, tracked)):
                    present = await environment.client.items(PODS, tracked.namespace)
                    pods += [pod for pod in present if diagnosis.is_current_pod(pod, workload)]
        return [pod for pod in pods if not is_terminating(pod)]
