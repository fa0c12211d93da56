"""Taking a running environment back to how `up` left it."""

from dataclasses import dataclass, field
from pathlib import Path

from devenv.environment import checkpoint, up
from devenv.environment.processes import control, election
from devenv.environment.state import State, locked
from devenv.errors import BadInput, DevenvError
from devenv.events import Emit, Notice, Working
from devenv.host import frozen
from devenv.host.stopping import stop
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.providers.base import CLUSTER, Difference, Provider
from devenv.providers.registry import providers_in
from devenv.spec.blueprint import Blueprint


@dataclass
class Reset:
    undone: list[Difference] = field(default_factory=list)
    replaced_since: str = ""  # why it took a new cluster, which discards everything


async def reset(workspace: Workspace, emit: Emit) -> Reset:
    async with locked(workspace, emit):
        state = State.load(workspace)
        provider = next(iter(providers_in(workspace, emit)), None)
        if provider and provider.capabilities.shared:
            raise BadInput(
                f"{workspace.name} is on an existing cluster, which is not devenv's to reset.",
                "`devenv down` removes what devenv made there, and `devenv up` makes it again.",
            )
        if not (provider and state.file and (options := checkpoint.last_options(workspace))):
            raise BadInput(
                f"nothing tells how {workspace.name} was brought up.",
                "Run `devenv up` once, with its usual options.",
            )
        for name in control.names(state):
            control.check_vacant(workspace.process(name))
        result = await _rewind(provider, state)
        if result.replaced_since:
            blueprint = Blueprint.read(Path(state.file), options)
            blueprint.preview()  # a broken file ends it here
            emit(Notice(CLUSTER, f"it is replaced, since {result.replaced_since}"))
            permissions = up.Permissions(recreate=True)
            async with up.running(workspace, state, blueprint, emit, permissions) as (_, report):
                report.raise_first_error()
        return result


async def _rewind(provider: Provider, state: State) -> Reset:
    workspace, emit = provider.workspace, provider.emit
    if not provider.capabilities.rewinds_components:
        return Reset(replaced_since=f"{provider.name} cannot be rewound")
    if not (found := checkpoint.load(provider, state)):
        return Reset(replaced_since="the components are not those of its first `up`")
    stored, then = found
    emit(Working(CLUSTER, "rewinding"))
    inputs = {name: workspace.process(name).inputs for name in stored.processes}
    frozen.resume(workspace.folder)
    await stop(workspace.processes, workspace.scratch)
    for name in stored.processes:
        workspace.process(name).mark_stopped()
    try:
        undone = await provider.rewind(stored.cluster)
    except DevenvError as doubt:
        return Reset(replaced_since=doubt.message)
    state.components, state.ledger = then.components, then.ledger
    state.save(workspace)
    stored.save(provider)
    async with connect(workspace.kubeconfig) as client:
        for name in stored.processes:
            await election.release_locks(workspace, client, name, is_rewound=True)
    await control.start_as_built(workspace, stored.processes, inputs, emit)
    return Reset(undone)
