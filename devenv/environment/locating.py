"""Which file, and which environment, a command means.

An environment belongs to the file that it was made from. When a second checkout's file asks for
a name that is taken, its environment gets a suffix, so neither can reach the other by accident.
"""

import hashlib
from pathlib import Path

from devenv.environment.state import State
from devenv.errors import BadInput
from devenv.host import folders
from devenv.host.workspace import Workspace


def environment_file(chosen: Path | None) -> Path:
    """The chosen file, else the nearest upward, else the bundled one."""
    if chosen:
        return (chosen / folders.ENVIRONMENT_FILE if chosen.is_dir() else chosen).resolve()
    return folders.nearest_environment(Path.cwd())


def workspace_for(file: Path, declared_name: str, name: str | None) -> Workspace:
    """Where the file's environment is, or will be."""
    plain = Workspace.named(name or declared_name)
    if plain.name == declared_name:
        suffix = hashlib.sha256(bytes(file)).hexdigest()[:6]
        suffixed = Workspace.named(f"{declared_name[:33]}-{suffix}")
        if suffixed.folder.exists() or not is_open_to(State.load(plain), file):
            return suffixed
    elif not is_open_to(state := State.load(plain), file):
        raise _taken(plain, state)
    return plain


def is_open_to(state: State, file: Path) -> bool:
    return state.file in ("", str(file))


def find(chosen: Path | None, name: str | None) -> Workspace | None:
    """The environment that exists for these options."""
    file = environment_file(chosen)
    if name:
        workspace = Workspace.named(name)
        state = State.load(workspace)
        if not is_open_to(state, file) and _is_another_checkouts(state, file):
            workspace = workspace_for(file, state.declared_name, name)
        return workspace if workspace.folder.exists() else None
    states = {workspace: State.load(workspace) for workspace in Workspace.all()}
    own = [each for each, state in states.items() if state.is_default and state.file == str(file)]
    if len(own) == 1:
        return own[0]
    # The name in the file decides if it has changed, or if the state was lost.
    workspace = workspace_for(file, _declared_name(file), None)
    return workspace if workspace.folder.exists() else None


def require(chosen: Path | None, name: str | None) -> Workspace:
    if (workspace := find(chosen, name)) and workspace.kubeconfig.exists():
        return workspace
    raise BadInput(
        f"{name or f'the environment of {environment_file(chosen)}'} is not up.",
        f"Run `devenv up`.{others()}",
    )


def others() -> str:
    """To follow the news that an environment is not there: its file may have moved."""
    names = ", ".join(workspace.name for workspace in Workspace.all())
    return f" Other environments, which --name chooses: {names}." if names else ""


def _is_another_checkouts(state: State, file: Path) -> bool:
    is_bundled = file.is_relative_to(folders.bundled()) and not Path.cwd().is_relative_to(
        folders.bundled()
    )
    return (
        not is_bundled and Path(state.file).exists() and _declared_name(file) == state.declared_name
    )


def _declared_name(file: Path) -> str:
    from devenv.spec import documents  # commands that find their state never pay for YAML

    name = documents.read_own(file).value.get("name")
    return str(name) if isinstance(name, str) else ""


def _taken(workspace: Workspace, state: State) -> BadInput:
    return BadInput(
        f"the environment {workspace.name} belongs to {state.file}.",
        "Choose another --name, or pass that file with -f.",
    )
