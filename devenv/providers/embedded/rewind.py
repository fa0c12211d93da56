"""Taking a running control plane back to a checkpoint, by writing to its store.

The store is only half of it: the servers hold caches, queues and timers. A rewind is proved when
they have all gone to sleep on a store that equals the checkpoint. Those whose memory would outlast
that are replaced, and if the API server is one of them, the rewind is refused.
"""

import re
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
from devenv.kube.proxy import wire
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
KEPT_BY_API_SERVER = re.compile(r"\w+admissionpolic\w+|resourcequotas|limitranges")
KEPT_BY_MANAGER = {
    # The garbage collector looks for kinds that came or went only every 30 s.
    ("added", "customresourcedefinitions.apiextensions.k8s.io"),
    ("added", "apiservices.apiregistration.k8s.io"),
    # A slice whose generation has gone back is taken for a stale copy, and never written again.
    ("changed", "endpointslices"),
}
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
    resource, place = _parse(key)
    return resource == "leases" and (
        place in node_leases or place.startswith("kube-system/apiserver-")
    )


def _parse(key: str) -> tuple[str, str]:
    """Its resource, and `[NAMESPACE/]NAME`."""
    resource, *place = key.split("/")[2:]
    if "." in resource or resource == "services":
        group, resource = resource, place.pop(0)
        resource = f"{resource}.{group}" if "." in group else resource
    return OLD_NAMES.get(resource, resource), "/".join(place)


def object_at(key: str) -> str:
    return " ".join(_parse(key))


def misled(differences: list[Difference]) -> set[str]:
    """The clients that would not forget these."""
    found = set[str]()
    for change, key in differences:
        if (resource := _parse(key)[0]) == "events":
            continue
        # They take a UID that has gone to be gone for good, and a kubelet keeps a pod's life.
        if change in ("removed", "replaced") or (change, resource) == ("changed", "pods"):
            return set(CLIENTS)
        if (change, resource) in KEPT_BY_MANAGER:
            found.add(MANAGER)
    return found


def remembering(event: Obj, lasting_names: Collection[str]) -> set[str]:
    """The clients whose memory it shows.

    Of an object that lasts, client-go drops events past 25, and the kubelet warns once. Of a node
    that does not, the node controller keeps the last heartbeat, and holds it against a namesake.
    """
    about, entries = event["involvedObject"], dig(event, "metadata", "managedFields", default=[])
    is_lasting = not about.get("uid") or about.get("name") in lasting_names
    if is_lasting == (event.get("reason") == "RegisteredNode"):
        return set()
    return {entry.get("manager") for entry in entries} & {MANAGER, "kubelet"}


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
        for passes_left in reversed(range(2 * PASSES)):
            is_late = passes_left < PASSES
            await self._stop(CLIENTS if is_late else await self._misled(checkpoint, left))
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
            if KEPT_BY_API_SERVER.fullmatch(_parse(key)[0]):
                raise InDoubt(f"the API server may remember {key}")
        return found

    async def _misled(self, checkpoint: Checkpoint, left: list[Difference]) -> set[str]:
        found = misled(left)
        places = [place for resource, place in (_parse(k) for _, k in left) if resource == "events"]
        names = {key.rpartition("/")[2] for key in checkpoint.values}
        for namespace in {place.partition("/")[0] for place in places}:
            for event in await self.client.items(EVENTS, namespace):
                if int(event["metadata"]["resourceVersion"]) > checkpoint.revision:
                    found |= remembering(event, names)
        # The garbage collector never again collects what it has seen terminating.
        changed = await each(self.store.value, [key for how, key in left if how == "changed"])
        return found | {MANAGER} if any(map(wire.is_being_deleted, changed)) else found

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
