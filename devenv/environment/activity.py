"""What an environment's processes have asked of the API server. It is quick to import."""

from devenv.errors import BadInput
from devenv.host.workspace import Workspace
from devenv.kube.proxy import denials as stored
from devenv.kube.proxy import route_folder
from devenv.kube.proxy.denials import Denial
from devenv.kube.proxy.journal import Reader


def processes(workspace: Workspace, only: str | None = None) -> list[str]:
    routes = route_folder(workspace.proxy.folder, "").glob("*/")
    names = sorted(folder.name for folder in routes)
    if only and only not in names:
        known = f"The processes are {', '.join(names)}." if names else "`devenv up` starts them."
        raise BadInput(f"{only!r} is no running process, and only their requests are seen.", known)
    return [only] if only else names


def reader(workspace: Workspace, *, from_start: bool = False) -> Reader:
    """Of all requests: from now on, or from the oldest that is kept."""
    return Reader(workspace.proxy.folder, from_start=from_start)


def denials(workspace: Workspace, component: str) -> list[Denial]:
    """One for each right that the process was last found to lack."""
    denied = stored.load(route_folder(workspace.proxy.folder, component)).values()
    return [*{str((each.rules, each.namespace)): each for each in denied}.values()]


def forget_denials(workspace: Workspace, component: str) -> None:
    """For a new start, which may no longer make those requests."""
    (route_folder(workspace.proxy.folder, component) / stored.FILE).unlink(missing_ok=True)
