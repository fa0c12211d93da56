"""What an environment's processes and pods printed."""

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
from devenv.host.daemons import Daemon, LogReader
from devenv.host.workspace import Workspace
from devenv.kube.client import Client, connect
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, dig, label_query, labels_of, name_of, name_query
from devenv.kube.resources import PODS
from devenv.providers.registry import provider_class
from devenv.spec.problems import suggestion

Show = Callable[[str, str], None]  # a source, and one line of it
FOLLOW_PAUSE_SECONDS = 0.1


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
    reader = LogReader(daemon, from_start=True)
    while True:
        is_last = not (follow and daemon.log.exists())
        for line in reader.new_lines(is_ended=is_last):
            show(daemon.name, line)
        if is_last:
            return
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
    try:
        async with client.pod_lines(pod, name, follow=follow) as lines:
            async for line in lines:
                show(source, line)
    except ApiError as error:
        show(source, f"({error})")
