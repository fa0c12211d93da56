"""A small operator of Stores: `manager.py DEFECT`, with one of `defects.py` or with `none`.

A store has a password, users, a token, a configuration, a volume, members that cannot be changed
in place, and perhaps a Service. Its directory entry and backup plan lie in another namespace.
The sound operator uses its caches only to know when to look, and retries whatever fails.
"""

import asyncio
import os
import secrets
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from defects import DEFECTS

from devenv.kube.client import connect
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import (
    dig,
    is_terminating,
    labels_of,
    micro_timestamp,
    name_of,
    namespace_of,
)
from devenv.kube.resources import SECRETS, SERVICES, Resource
from devenv.kube.watch import Change, Mirror, key_of

STORES = Resource("example.io/v1", "Store", "stores", True)
MAPS = Resource("v1", "ConfigMap", "configmaps", True)
CHILDREN = {each.kind: each for each in (MAPS, SECRETS, SERVICES)}
LABEL, ROLE, FINALIZER = "example.io/store", "example.io/role", "example.io/cleanup"
DIRECTORY = "kube-public"
DEFECT = sys.argv[1]
assert DEFECT in ("none", *DEFECTS), f"there is no defect {DEFECT}"


def has(defect):
    assert defect in DEFECTS
    return defect == DEFECT


class Informer(Mirror):
    """As client-go's, it begins with a list that may be old."""

    def __init__(self, client, resource, labels=""):
        super().__init__(client, resource, labels=labels, on_error=print)
        self.is_synced = asyncio.Event()

    async def relist(self):
        if self.is_synced.is_set():
            changes = await super().relist()
            if has("tombstone-unhandled") and any(not change.after for change in changes):
                raise TypeError("interface conversion: DeletedFinalStateUnknown is not an Object")
            return [] if has("relist-is-silent") else changes
        query = {"resourceVersion": "0", "labelSelector": self._labels}
        listed = await self._client.request("GET", self._resource.path(), params=query)
        self.objects = {key_of(obj): obj for obj in listed["items"]}
        self.version = listed["metadata"]["resourceVersion"]
        self.is_synced.set()
        return [Change(None, obj) for obj in self.objects.values()]


class Manager:
    def __init__(self, client):
        self.client, self.queue, self.queued = client, asyncio.Queue(), set()
        self.informers = {STORES: Informer(client, STORES)}
        self.informers |= {each: Informer(client, each, LABEL) for each in CHILDREN.values()}
        self.memory = set()  # only defects remember anything

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for resource in self.informers:
                tasks.create_task(self.follow(resource))
            for informer in self.informers.values():
                await informer.is_synced.wait()
            print("watching")
            await self.work()

    async def follow(self, resource):
        async for changes in self.informers[resource]:
            for obj in (change.latest for change in changes):
                own = key_of(obj) if resource == STORES else labels_of(obj)[LABEL].split(".", 1)
                self.enqueue(tuple(own))

    def enqueue(self, key):
        if key not in self.queued:
            self.queued.add(key)
            self.queue.put_nowait(key)

    async def work(self):
        failures = Counter()
        while True:
            self.queued.remove(key := await self.queue.get())
            try:
                await Pass(self, *key).reconcile()
                del failures[key]
            except (ApiError, Unreachable) as error:
                print(f"reconciling {'/'.join(key)}: {error}")
                failures[key] += 1
                pause = min(0.005 * 2 ** min(failures[key], 10), 0.2)
                asyncio.get_running_loop().call_later(pause, self.enqueue, key)


class Pass:
    """One reconciliation of one store."""

    def __init__(self, manager, namespace, name):
        self.client, self.memory, self.informers = manager.client, manager.memory, manager.informers
        self.namespace, self.name, self.label = namespace, name, f"{namespace}.{name}"
        self.cached = self.informers[STORES].objects.get((namespace, name))

    async def reconcile(self):
        self.store = await self.client.get(STORES, self.name, self.namespace)
        self.children = {
            (obj["kind"], name_of(obj)): obj
            for resource in CHILDREN.values()
            for obj in await self.client.items(resource, labels=f"{LABEL}={self.label}")
        }
        if has("namesake-cleaned-up") and self.cached and is_terminating(self.cached):
            await self.delete(*self.children.values())
            if not (self.store and is_terminating(self.store)):
                return
        if not self.store:
            return
        is_held = FINALIZER in dig(self.store, "metadata", "finalizers", default=[])
        if is_terminating(self.store):
            if is_held:
                await self.clean_up()
            return
        if not is_held:
            await self.set_finalizer(True)
        await self.register()
        await self.provide_credentials()
        await self.provide_configuration()
        await self.provide_members()
        await self.provide_service()
        await self.provide_backup()
        await self.report()

    async def clean_up(self):
        if has("cleanup-tried-once") and self.remembers("cleaning"):
            return
        self.remember("cleaning")
        if has("finalizer-removed-first"):
            await self.set_finalizer(False)
        if has("absent-is-an-error"):
            await self.client.request("DELETE", SERVICES.path(self.name, self.namespace))
        if has("backup-left-behind"):
            self.children.pop(("ConfigMap", f"{self.label}.backup"), None)
        await self.delete(*self.children.values())
        if not has("finalizer-removed-first"):
            await self.set_finalizer(False)

    async def register(self):
        entry = self.child("ConfigMap", self.label, DIRECTORY, data={"size": self.spec["size"]})
        if has("exists-is-an-error") and not (self.remembers("registered") or self.was_ready):
            await self.client.create(entry)
            self.remember("registered")
        else:
            await self.ensure(entry)

    async def provide_credentials(self):
        key, cache = (self.namespace, f"{self.name}-auth"), self.informers[SECRETS]
        found = self.children.get(("Secret", key[1]))
        if has("password-from-cache") and found and not self.remembers(("seen", self.generation)):
            await asyncio.sleep(0.3 * (key not in cache.objects))  # "enough for the cache"
            self.remember(("seen", self.generation))
            if dig(cache.objects.get(key), "metadata", "uid") is None:
                found = await self.delete(found)
        if not found:
            password = {"password": secrets.token_hex(8)}
            await self.client.create(self.child("Secret", key[1], stringData=password))
        if not (found and has("users-seeded-once")):
            await self.ensure(self.child("ConfigMap", f"{self.name}-users", data={"admin": "all"}))
        has_token = any(labels_of(obj).get(ROLE) == "token" for obj in self.children.values())
        if has("token-made-twice"):
            has_token = self.remembers("token") or self.was_ready
        if not has_token:
            token = self.child("ConfigMap", "", role="token", data={"for": self.name})
            del token["metadata"]["name"]
            token["metadata"]["generateName"] = f"{self.name}-token-"
            await self.client.create(token)
            self.remember("token")

    async def provide_configuration(self):
        name, settings = f"{self.name}-config", self.spec.get("settings", {})
        if has("settings-merged"):
            earlier = dig(self.children.get(("ConfigMap", name)), "data", "settings", default="")
            settings = dict(line.split("=", 1) for line in earlier.splitlines()) | settings
        text = "".join(f"{key}={value}\n" for key, value in sorted(settings.items()))
        await self.ensure(self.child("ConfigMap", name, data={"settings": text}))

    async def provide_members(self):
        data = {"size": self.spec["size"], "logLevel": self.spec.get("logLevel", "info")}
        replicas = self.spec["replicas"]
        if has("replicas-from-cache") and self.cached:
            replicas = self.cached["spec"]["replicas"]
        names = [f"{self.name}-{number}" for number in range(replicas)]
        members = [obj for obj in self.children.values() if labels_of(obj).get(ROLE) == "member"]
        compared = ["size"] if has("log-level-frozen") else list(data)
        outdated = [m for m in members if any(m["data"][key] != data[key] for key in compared)]
        await self.delete(*(m for m in members if m in outdated or name_of(m) not in names))
        volume = self.child("ConfigMap", f"{self.name}-volume", data={"size": data["size"]})
        is_new = ("ConfigMap", name_of(volume)) not in self.children
        if is_new or outdated or not has("resize-in-two-steps"):
            await self.ensure(volume)
        for name in names:
            if ("ConfigMap", name) not in self.children:
                member = self.child("ConfigMap", name, role="member", data=data, immutable=True)
                await self.client.create(member)
        self.members = len(names)

    async def provide_service(self):
        found = self.children.get(("Service", self.name))
        if self.spec.get("expose") and not found:
            wanted = self.child("Service", self.name, spec={"ports": [{"port": 5432}]})
            with suppress(*[ApiError] * has("error-unchecked")):
                found = await self.client.create(wanted)
            print("serving at", found["spec"]["clusterIP"])
        elif found and not (self.spec.get("expose") or has("service-kept")):
            await self.delete(found)

    async def provide_backup(self):
        name, backup = f"{self.label}.backup", self.spec.get("backup")
        if backup is not None:
            keep = backup["keep"] if has("optional-field-assumed") else backup.get("keep", 7)
            await self.ensure(self.child("ConfigMap", name, DIRECTORY, data={"keep": str(keep)}))
        elif found := self.children.get(("ConfigMap", name)):
            await self.delete(found)

    async def report(self):
        status = {"observedGeneration": self.generation, "phase": "Ready", "members": self.members}
        if has("status-has-a-clock") and not self.members:
            status["idleSince"] = micro_timestamp()
        if has("status-not-retried") and self.remembers(("reported", self.generation)):
            return
        self.remember(("reported", self.generation))
        if self.store.get("status") != status:
            await self.client.replace(self.store | {"status": status}, subresource="status")

    @property
    def spec(self):
        return self.store["spec"]

    @property
    def generation(self):
        return self.store["metadata"]["generation"]

    @property
    def was_ready(self):
        return "status" in self.store

    def remember(self, what):
        self.memory.add((self.store["metadata"]["uid"], what))

    def remembers(self, what):
        return (self.store["metadata"]["uid"], what) in self.memory

    def child(self, kind, name, namespace=None, role=None, **body):
        labels = {LABEL: self.label} | ({ROLE: role} if role else {})
        metadata = {"name": name, "namespace": namespace or self.namespace, "labels": labels}
        if not namespace:
            owner = {"apiVersion": STORES.api_version, "kind": STORES.kind, "name": self.name}
            owner |= {"uid": self.store["metadata"]["uid"], "controller": True}
            metadata["ownerReferences"] = [owner]
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **body}

    async def ensure(self, wanted):
        if not (found := self.children.get((wanted["kind"], name_of(wanted)))):
            await self.client.create(wanted)
        elif found.get("data") != wanted["data"]:
            await self.client.replace(found | {"data": wanted["data"]})

    async def delete(self, *objects):
        for obj in objects:
            resource, uid = CHILDREN[obj["kind"]], obj["metadata"]["uid"]
            await self.client.delete(resource, name_of(obj), namespace_of(obj), uid=uid)
            del self.children[obj["kind"], name_of(obj)]

    async def set_finalizer(self, is_wanted):
        metadata = self.store["metadata"]
        kept = [each for each in metadata.get("finalizers", []) if each != FINALIZER]
        metadata = metadata | {"finalizers": kept + [FINALIZER] * is_wanted}
        self.store = await self.client.replace(self.store | {"metadata": metadata})


async def main():
    async with connect(Path(os.environ["KUBECONFIG"])) as client:
        await Manager(client).run()


try:
    asyncio.run(main())
except ExceptionGroup as group:
    traceback.print_exception(error := group.exceptions[0])
    print(f"panic: {error!r}")
    sys.exit(2)
