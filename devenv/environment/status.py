"""What runs, and how healthy it is. It imports little, to answer about as fast as kubectl."""

import json
import subprocess
from dataclasses import dataclass, field
from typing import Any

from devenv.environment import activity
from devenv.environment.ledger import Entry
from devenv.environment.ready import rollout
from devenv.environment.state import ComponentRecord, State
from devenv.host import locks
from devenv.host.daemons import Daemon
from devenv.host.workspace import Workspace
from devenv.kube.objects import name_of
from devenv.kube.resources import USABLE, api_path

PROBE_SECONDS = 5
GOOD = ("ready", "running", "unverified")


@dataclass
class Health:
    name: str
    state: str
    detail: str = ""
    exit_code: int | None = None
    last_lines: str = ""
    problems: list[str] = field(default_factory=list)  # of the API server's calls to a process
    denied: list[str] = field(default_factory=list)  # its requests, each with the missing rule

    def to_json(self) -> dict[str, Any]:
        ending = {"exitCode": self.exit_code, "lastLines": self.last_lines.splitlines()}
        told = {"detail": self.detail, "problems": self.problems, "denied": self.denied}
        return {"name": self.name, "state": self.state, **told, **ending}


@dataclass
class Status:
    workspace: Workspace
    state: State
    cluster: list[Health]
    components: list[Health]

    @property
    def is_healthy(self) -> bool:
        return all(health.state in GOOD for health in (*self.cluster, *self.components))

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.workspace.name,
            "provider": self.state.provider,
            "simulated": self.state.is_simulated,
            "kubeconfig": str(self.workspace.kubeconfig),
            "file": self.state.file,
            "healthy": self.is_healthy,
            "ports": self.state.ports,
            "cluster": [health.to_json() for health in self.cluster],
            "components": [health.to_json() for health in self.components],
        }


def status(workspace: Workspace) -> Status:
    state = State.load(workspace)
    readiness = _Query(workspace, USABLE)
    paths = {_list_path(w) for name in state.components for w in _workloads(state, name)}
    workloads = {path: _Query(workspace, path) for path in paths}
    from devenv.host import frozen  # while kubectl runs

    suspended = {daemon.name for daemon in frozen.daemons_in(workspace.folder)}
    servers = map(_of_daemon, workspace.server_daemons())
    is_ready, answer = readiness.answer()
    api = Health("api", "ready") if is_ready else Health("api", "failed", answer)
    live = {path: query.answer() for path, query in workloads.items()}
    items = {path: json.loads(text)["items"] for path, (is_read, text) in live.items() if is_read}
    components = [
        _of_component(workspace, name, record, _workloads(state, name), items if is_ready else None)
        for name, record in state.components.items()
    ]
    components += [
        Health(name, "interrupted") for name in state.planned if name not in state.components
    ]
    for health in components:
        if health.state == "interrupted" and locks.is_held(workspace.folder):
            health.state, health.detail = "pending", "another devenv command is at work"
    cluster = [api, *servers]
    for health in (each for each in (*cluster, *components) if each.name in suspended):
        health.state, health.detail = "failed", "is suspended, as by SIGSTOP"
    if quoting := [health for health in (*cluster, *components) if health.last_lines]:
        from devenv.environment import secrets  # slow to import

        redactor = secrets.current(workspace) if is_ready else secrets.remembered(workspace)
        for health in quoting:
            health.last_lines = redactor.text(health.last_lines)
    return Status(workspace, state, cluster, components)


class _Query:
    """A read through kubectl, which starts faster than our own client. Several run at once."""

    def __init__(self, workspace: Workspace, path: str) -> None:
        command = ["kubectl", "get", "--raw", path, f"--request-timeout={PROBE_SECONDS}s"]
        self._process = None
        if workspace.kubeconfig.exists() and (workspace.bin / "kubectl").exists():
            self._process = subprocess.Popen(
                command,
                env=workspace.environ() | {"GOGC": "400"},  # collecting is a third of its work
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )

    def answer(self) -> tuple[bool, str]:
        if self._process is None:
            return False, "its kubeconfig or its kubectl is missing"
        output, error = self._process.communicate()
        return (False, error.strip()) if self._process.returncode else (True, output)


def _workloads(state: State, name: str) -> list[Entry]:
    return [e for e in state.objects_of(name) if rollout.keeps_running(e.api_version, e.kind)]


def _list_path(workload: Entry) -> str:
    return (
        f"{api_path(workload.api_version)}/namespaces/{workload.namespace}/{workload.kind.lower()}s"
    )


def _of_daemon(daemon: Daemon) -> Health:
    if daemon.is_running():
        return Health(daemon.name, "running")
    return Health(daemon.name, "failed", daemon.ending(), daemon.exit_code(), daemon.tail(5))


def _of_process(workspace: Workspace, daemon: Daemon, state: str) -> Health:
    from devenv.environment.stand_in import calls
    from devenv.environment.stand_in.record import Record

    name = daemon.name
    if daemon.is_substituted():
        return Health(name, state, "`devenv exec --as` is running a command in its place")
    if not daemon.is_running():
        if daemon.was_stopped() and state in GOOD:
            return Health(name, "stopped", f"`devenv start {name}` starts it")
        return _of_daemon(daemon) if daemon.log.exists() else Health(name, state, "never started")
    problems = []
    proxy = workspace.proxy
    if proxy.folder.exists() and not proxy.is_running():  # 0.1 started processes without one
        problems.append(f"the proxy that takes its requests {proxy.ending()}")
    if stand_in := Record.all(workspace).get(name):
        problems += calls.problems(stand_in)
    is_degraded = problems and state in GOOD
    return Health(name, "degraded" if is_degraded else state, "running", problems=problems)


def _of_component(
    workspace: Workspace,
    name: str,
    record: ComponentRecord,
    workloads: list[Entry],
    items: dict[str, Any] | None,
) -> Health:
    state = "ready" if record.state == "unchanged" else record.state
    daemon = workspace.process(name)
    if record.kind == "process" and daemon.folder.exists():
        health = _of_process(workspace, daemon, state)
        health.denied = [*map(str, activity.denials(workspace, name))]
        return health
    if items is None:
        return Health(name, "unknown", "the cluster does not answer")
    if state not in GOOD:
        return Health(name, state)
    for workload in workloads:
        listed = items.get(_list_path(workload), [])
        found = [obj | {"kind": workload.kind} for obj in listed if name_of(obj) == workload.name]
        if problem := rollout.shortfall(found[0]) if found else "is missing":
            return Health(name, "degraded", f"{workload} {problem}")
    return Health(name, state)
