"""What an environment's processes and pods printed."""

import os
from collections.abc import Callable
from functools import partial

import anyio

from devenv.concurrency import each, task_group
from devenv.environment import secrets
from devenv.environment.inventory import find
from devenv.environment.ledger import Entry
from devenv.environment.ready import rollout
from devenv.environment.state import State
from devenv.errors import BadInput
from devenv.host.daemons import Daemon
from devenv.host.workspace import Workspace
from devenv.kube.client import Client, connect
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, dig, label_query, labels_of, name_of, name_query, namespace_of
from devenv.kube.resources import PODS
from devenv.providers.registry import provider_class
from devenv.spec.problems import suggestion

Show = Callable[[str, str], None]  # a source, and one line of it
FOLLOW_PAUSE_SECONDS = 0.1
FOLLOW_SECONDS = 24 * 3600


async def read(workspace: Workspace, component: str | None, follow: bool, shown: Show) -> None:
    """Of one component or server or, given None, of all components."""
    state = State.load(workspace)
    daemons = {daemon.name: daemon for daemon in workspace.daemons()}
    if component and component not in (known := state.components | daemons):
        raise BadInput(f"there is no component {component!r}; {suggestion(component, known)}")
    async with secrets.following(workspace) as redactor, task_group() as tasks:

        def show(source: str, line: str) -> None:
            shown(source, redactor.text(line))

        for name in [component] if component else state.components:
            if name in daemons:
                tasks.start_soon(_read_daemon, daemons[name], follow, show)
            elif component or provider_class(state.provider).capabilities.containers:
                tasks.start_soon(_read_pods, workspace, state.objects_of(name), follow, show)


async def _read_daemon(daemon: Daemon, follow: bool, show: Show) -> None:
    while daemon.log.exists():  # one whose build failed has none
        with daemon.log.open(errors="replace") as log:
            line = ""
            while True:
                while (line := line + log.readline()).endswith("\n"):
                    show(daemon.name, line.removesuffix("\n"))
                    line = ""
                if not (follow and daemon.log.exists()):
                    if line:
                        show(daemon.name, line)
                    return
                if not os.path.samestat(os.fstat(log.fileno()), daemon.log.stat()):
                    break  # it has been rotated
                await anyio.sleep(FOLLOW_PAUSE_SECONDS)


async def _read_pods(workspace: Workspace, entries: list[Entry], follow: bool, show: Show) -> None:
    async with connect(workspace.kubeconfig) as client:
        readers = []
        for entry in (e for e in entries if rollout.is_workload(e.api_version, e.kind)):
            if workload := await find(client, entry):
                labels = label_query(labels_of(dig(workload, "spec", "template")))
                named = name_query(entry.name) if entry.kind == PODS.kind else ""
                readers += [
                    partial(_read_container, client, pod, container["name"], follow, show)
                    for pod in await client.items(
                        PODS, entry.namespace, labels=labels, fields=named
                    )
                    for container in pod["spec"]["containers"]
                ]
        await each(lambda reader: reader(), readers, limit=len(readers) if follow else 1)


async def _read_container(client: Client, pod: Obj, name: str, follow: bool, show: Show) -> None:
    source = f"{name_of(pod)}/{name}"
    path = PODS.path(name_of(pod), namespace_of(pod), "log")
    params = {"container": name, "follow": follow and "true"}
    try:
        async with client.transport.open("GET", path, params=params, seconds=FOLLOW_SECONDS) as log:
            async for line in log.content:
                show(source, line.decode(errors="replace").removesuffix("\n"))
    except ApiError as error:
        show(source, f"({error})")
