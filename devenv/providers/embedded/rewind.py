"""Taking a running control plane back to a checkpoint, by writing to its store.

The store is only half of it: the servers hold caches, queues and timers. A rewind is proved when
they have all gone to sleep on a store that equals the checkpoint. Those whose memory would outlast
that are replaced, and if the API server is one of them, the rewind is refused.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import psutil

from devenv.concurrency import each
from devenv.host.stopping import marked, stop
from devenv.host.workspace import Workspace
from devenv.kube.client import Client
from devenv.kube.objects import Obj, dig
from devenv.kube.resources import EVENTS
from devenv.providers.base import Difference, InDoubt
from devenv.providers.embedded import controllers
from devenv.providers.embedded.servers import CLIENTS, MANAGER, wait_kubelet
from devenv.providers.embedded.store import Store, Version

MOST_DIFFERENCES = 2000  # past it, a new cluster is quicker
PASSES = 6
REST_SECONDS = 5
GLANCES = 3  # in a row at sleeping servers, since one can wake another between two looks
GLANCE_SECONDS = 0.003
HISTORY = 1000  # revisions that outlast a rewind, for watches that reconnect
# The API server applies policies a second late, and may cache quotas and limits for 30 s.
KEPT_BY_API_SERVER = ("admissionpolic", "/resourcequotas/", "/limitranges/")
# The garbage collector looks for kinds that came or went only every 30 s.
KINDS = ("/customresourcedefinitions/", "/apiservices/")
OLD_NAMES = {"minions": "nodes", "specs": "services", "controllers": "replicationcontrollers"}


@dataclass
class Checkpoint:
    revision: int  # one at which the store held just this
    values: dict[str, str]
    nodes: list[str]

    def differences(self, versions: Mapping[str, Version]) -> list[Difference]:
        """Additions first and oldest first, so that an owner goes before what it would remake."""
        leases = {f"kube-node-lease/{node}" for node in self.nodes}
        found = []
        for key in sorted(versions, key=versions.__getitem__):
            if key not in self.values:
                found.append(Difference("added", key))
            elif versions[key].modified > self.revision:
                is_namesake = versions[key].created > self.revision
                found.append(Difference("replaced" if is_namesake else "changed", key))
        found.sort(key=lambda difference: difference.change != "added")
        found += [Difference("removed", key) for key in self.values if key not in versions]
        return [each for each in found if not _is_heartbeat(each.what, leases)]


def _is_heartbeat(key: str, node_leases: Collection[str]) -> bool:
    lease = key.partition("/leases/")[2]
    return lease in node_leases or lease.startswith("kube-system/apiserver-")


def object_at(key: str) -> str:
    """As `RESOURCE [NAMESPACE/]NAME`."""
    resource, *place = key.split("/")[2:]
    if "." in resource or resource == "services":
        group, resource = resource, place.pop(0)
        resource = f"{resource}.{group}" if "." in group else resource
    return f"{OLD_NAMES.get(resource, resource)} {'/'.join(place)}"


def misled(differences: list[Difference]) -> set[str]:
    """The clients that would not forget these."""
    found = set[str]()
    for change, key in differences:
        if "/events/" in key:
            continue
        # They take a UID that has gone to be gone for good, and a kubelet keeps a pod's life.
        if change in ("removed", "replaced") or (change == "changed" and "/pods/" in key):
            return set(CLIENTS)
        if change == "added" and any(kind in key for kind in KINDS):
            found.add(MANAGER)
    return found


def is_rationed(event: Obj, lasting_names: Collection[str]) -> bool:
    """Whether it counts against a later one: client-go drops an object's events past 25."""
    about = event["involvedObject"]
    writers = (
        entry.get("manager") for entry in dig(event, "metadata", "managedFields", default=[])
    )
    is_lasting = not about.get("uid") or about.get("name") in lasting_names
    return MANAGER in writers and is_lasting and event.get("reason") != "RegisteredNode"


@dataclass
class Rewinder:
    workspace: Workspace
    folder: Path
    store: Store
    client: Client
    _stopped: set[str] = field(default_factory=set)
    _restored: dict[str, int] = field(default_factory=dict)  # keys, and at which revision
    _processes: list[psutil.Process] = field(default_factory=list)

    async def rewind(self, checkpoint: Checkpoint) -> list[Difference]:
        """Returns what it has undone. Raises InDoubt."""
        undone = left = await self._differences(checkpoint)
        await self._stop(await self._rationing(checkpoint, left))
        for passes_left in reversed(range(2 * PASSES)):
            await self._stop(CLIENTS if passes_left < PASSES else misled(left))
            await each(lambda difference: self._undo(checkpoint, difference), left)
            is_at_rest = await self.rest()
            if not (left := await self._differences(checkpoint)) and is_at_rest:
                break
            if not is_at_rest and self._stopped == {*CLIENTS}:
                raise InDoubt("the API server does not come to rest")
            await self._stop(() if is_at_rest else CLIENTS)
        else:
            raise InDoubt(f"something keeps writing {left[0].what if left else 'to it'}")
        checkpoint.revision = self.store.revision
        if undone and checkpoint.revision > HISTORY:
            await self.store.compact(checkpoint.revision - HISTORY)
        if self._stopped:
            await controllers.start(self.workspace, self.folder, self.client, self._stopped)
            await wait_kubelet(self.client, checkpoint.nodes[0])
        return undone

    async def rest(self) -> bool:
        """Until no server has a thread that wants to run. Unlike quiet, that holds under load."""
        if not self._processes:
            watched = [self.workspace.server(name).folder for name in ("kube-apiserver", *CLIENTS)]
            self._processes = marked(watched)
        glances, seen = 0, self.store.revision
        with anyio.move_on_after(REST_SECONDS):
            while glances < GLANCES:
                await anyio.sleep(GLANCE_SECONDS)
                is_asleep = all(map(_is_asleep, self._processes))
                # etcd's own timers never sleep. An answer shows that it has got round to us.
                is_quiet = seen == (seen := await self.store.current_revision())
                glances = glances + 1 if is_asleep and is_quiet else 0
        return glances == GLANCES

    async def _differences(self, checkpoint: Checkpoint) -> list[Difference]:
        versions = await self.store.versions()
        for key, revision in self._restored.items():
            if key in versions and versions[key].modified == revision:
                versions[key] = Version(0, 0)
        found = checkpoint.differences(versions)
        if len(found) > MOST_DIFFERENCES:
            raise InDoubt(f"{len(found)} objects differ")
        for _, key in found:
            if any(kind in key for kind in KEPT_BY_API_SERVER):
                raise InDoubt(f"the API server may remember {key}")
        return found

    async def _rationing(self, checkpoint: Checkpoint, found: list[Difference]) -> list[str]:
        spaces = {key.split("/")[-2] for _, key in found if "/events/" in key}
        names = {key.rpartition("/")[2] for key in checkpoint.values}
        for namespace in spaces:
            for event in await self.client.items(EVENTS, namespace):
                is_new = int(event["metadata"]["resourceVersion"]) > checkpoint.revision
                if is_new and is_rationed(event, names):
                    return [MANAGER]
        return []

    async def _undo(self, checkpoint: Checkpoint, difference: Difference) -> None:
        """One key to a revision, as ever: a watch that resumes within one would miss the rest."""
        change, key = difference
        if change in ("added", "replaced"):
            await self.store.delete(key)
        if change != "added":
            self._restored[key] = await self.store.put(key, checkpoint.values[key])

    async def _stop(self, names: Collection[str]) -> None:
        # Only Linux shows threads, without which nothing shows that a controller has finished.
        if running := {*(names if psutil.LINUX else CLIENTS)} - self._stopped:
            await stop(*(self.workspace.server(name).folder for name in running))
            self._stopped |= running


def _is_asleep(process: psutil.Process) -> bool:
    try:
        threads = [*Path(f"/proc/{process.pid}/task").iterdir()] if psutil.LINUX else []
        states = ((each / "stat").read_bytes().rpartition(b") ")[2][:1] for each in threads)
        return all(state in b"SZ" for state in states)
    except OSError:  # it has been stopped, or one of its threads has just ended
        return not process.is_running()
