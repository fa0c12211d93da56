"""Noticing that the environment has broken, so that no verdict is drawn from a broken one."""

import itertools
from collections.abc import Collection
from typing import NoReturn

import anyio

from devenv.environment.live import LiveEnvironment
from devenv.errors import Breakage, DevenvError
from devenv.host import frozen
from devenv.host.daemons import Daemon
from devenv.kube.errors import ApiError
from devenv.kube.matching import matches
from devenv.kube.objects import Obj
from devenv.scenario.symptoms import Death, Symptoms

PAUSE_SECONDS = 0.1
PAUSES_BETWEEN_SCANS = 20  # for suspended processes, which means reading of every process


class ComponentDied(DevenvError):
    """Not a Failure, which would say that a step did not hold."""


class HealthCheck:
    def __init__(self, environment: LiveEnvironment, symptoms: Symptoms) -> None:
        self.allowed_exits: list[Obj] = []  # patterns
        self._environment = environment
        self._symptoms = symptoms

    def is_allowed(self, death: Death) -> bool:
        return any(matches(pattern, death.exit) for pattern in self.allowed_exits)

    def forgive(self, component: str) -> None:
        """Its exits so far."""
        self._symptoms.poll()
        deaths = self._symptoms.deaths
        deaths[:] = [death for death in deaths if death.exit["component"] != component]

    async def fail_on_trouble(self) -> NoReturn:
        """Raise as soon as a server or a component dies, or a server is suspended."""
        for turn in itertools.count(1):
            self.check_daemons()
            if turn % PAUSES_BETWEEN_SCANS == 0:
                self._check_not_frozen(self._servers())
            await anyio.sleep(PAUSE_SECONDS)
        raise AssertionError

    async def check(self, *, is_final: bool = False) -> None:
        """Everything, once. A step may suspend a process for a while, but not to the end."""
        workspace = self._environment.workspace
        self.check_daemons()
        self._check_not_frozen([*self._servers(), *(workspace.daemons() if is_final else ())])
        try:
            # The whole of /livez fails in a server's first second, when it already works.
            await self._environment.client.read("GET", "/livez/etcd")
        except ApiError as error:
            if error.status != 403:  # only `/livez` itself is open to every user
                raise Breakage(f"the API server is not healthy:\n{error}") from None
        await self._symptoms.refresh()
        self.check_daemons()

    def check_daemons(self) -> None:
        for daemon in self._servers():
            if not (daemon.is_running() or daemon.is_substituted()):
                raise Breakage(daemon.exit_report())
        self._symptoms.poll()
        own = {each.name for each in self._environment.plan.components}
        for death in self._symptoms.deaths:
            # The pods that a step installs are the scenario's subject, and may well crash.
            is_subject = "pod" in death.exit and death.exit["component"] not in own
            if not (is_subject or self.is_allowed(death)):
                raise ComponentDied(death.report)

    def _check_not_frozen(self, daemons: Collection[Daemon]) -> None:
        for daemon in frozen.daemons_in(self._environment.workspace.folder) & set(daemons):
            raise Breakage(f"{daemon.name} is suspended, as by SIGSTOP, and does nothing.")

    def _servers(self) -> list[Daemon]:
        workspace = self._environment.workspace
        proxy = workspace.proxy
        return [*workspace.server_daemons(), *([proxy] if proxy.log.exists() else [])]
