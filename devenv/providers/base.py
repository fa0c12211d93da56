"""All that the rest of devenv knows of a provider."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from anyio.abc import TaskStatus

from devenv.errors import BadInput, Breakage
from devenv.events import Emit
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.spec.cluster import Cluster
from devenv.spec.simulation import Rule

CLUSTER = "cluster"  # the subject of a provider's events


@dataclass(frozen=True)
class Capabilities:
    containers: bool  # pods really run
    shared: bool  # others use the cluster, and it outlives the environment
    starts_fast: bool = False  # so several may run at once
    simulates: bool = False  # pods can be scripted
    stops_nodes: bool = False
    rewinds_components: bool = False  # a checkpoint may hold them, and JSON can hold it


Checkpoint = dict[str, Any]  # a cluster's contents at one moment, in its provider's own terms


class Difference(NamedTuple):
    """Of a cluster from a checkpoint."""

    change: Literal["added", "changed", "replaced", "removed"]
    what: str


class InDoubt(Breakage):
    """A rewind cannot be proved. The cluster may be anywhere between the two states."""


class HostAddress(NamedTuple):
    """Where the API server finds this machine."""

    host: str
    # Unless `host` leads to loopback by itself: the subnet whose calls have to be passed on.
    relayed_subnet: str = ""


class Provider(ABC):
    name: ClassVar[str]
    capabilities: ClassVar[Capabilities]

    def __init__(self, workspace: Workspace, emit: Emit) -> None:
        self.workspace = workspace
        self.emit = emit

    @property
    def folder(self) -> Path:
        """The provider's own files. It exists for exactly as long as there is something to undo."""
        return self.workspace.folder / self.name

    @abstractmethod
    def definition(self, cluster: Cluster) -> dict[str, Any]:
        """The settings that only a new cluster can change. Refuses those it cannot honour."""

    @abstractmethod
    async def start(self, cluster: Cluster, *, task_status: TaskStatus[None]) -> bool:
        """Create or resume the cluster, and write the workspace's kubeconfig.

        Calls `task_status.started()` as soon as the API answers, and returns once the whole
        cluster is ready: False if it already was. A creation that fails is rolled back.
        """

    async def wait_launched(self) -> None:
        """Until other work in this process would no longer hold up `start`."""
        return

    @abstractmethod
    async def destroy(self) -> None:
        """Remove the cluster and `folder`, from whatever state they are in."""

    async def checkpoint(self, *, at_rest: bool) -> Checkpoint:
        """`at_rest` first lets the controllers finish, which makes each rewind quicker."""
        raise BadInput(f"the {self.name} provider cannot rewind.")

    async def rewind(self, checkpoint: Checkpoint) -> list[Difference]:
        """Of a cluster whose processes have been stopped. Returns what it has undone."""
        raise BadInput(f"the {self.name} provider cannot rewind.")

    async def learn_kinds(self, client: Client, *, wait: bool) -> None:
        """Have Kubernetes' controllers know of every CRD now, if that can be hastened."""
        return

    async def host_address(self) -> HostAddress | None:
        """Of a started cluster. None if its API server cannot reach this machine."""
        return None

    async def reaches(self, host: str, port: int) -> bool:
        """Whether the API server can connect to that address in the cluster."""
        return True

    async def load_image(self, reference: str) -> bool:
        """Make a local Docker image available to the nodes. False if it already was."""
        raise BadInput(f"the {self.name} provider cannot load images.")

    async def simulate(self, rules: Sequence[Rule]) -> None:
        """Add rules, for the pods that exist too. Returns once their statuses show it."""
        raise BadInput(f"the {self.name} provider cannot simulate pods.")

    async def stop_node(self, name: str) -> None:
        """As if it lost power. Returns once the Node is no longer Ready."""
        raise BadInput(f"the {self.name} provider cannot stop nodes.")

    async def start_node(self, name: str) -> None:
        """Returns once the Node is Ready."""
        raise BadInput(f"the {self.name} provider cannot start nodes.")
