"""The providers, by name."""

import importlib

from devenv.events import Emit
from devenv.host.workspace import Workspace
from devenv.providers.base import Capabilities, Provider

NAMES = ("embedded", "existing", "kind")


def provider_class(name: str) -> type[Provider]:
    """Imported on demand: each brings libraries that the others do not need."""
    found: type[Provider] = getattr(
        importlib.import_module(f"{__package__}.{name}.provider"), f"{name.title()}Provider"
    )
    return found


def capabilities_of(name: str) -> Capabilities:
    return provider_class(name).capabilities


def providers_in(workspace: Workspace, emit: Emit) -> list[Provider]:
    """The provider that has something in a workspace, found without the state file."""
    present = [name for name in NAMES if (workspace.folder / name).is_dir()]
    return [provider_class(name)(workspace, emit) for name in present]
