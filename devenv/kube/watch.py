"""List, then watch: the one way in which anything here waits for the cluster."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import NamedTuple, Self

import anyio

from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable, is_throttled
from devenv.kube.objects import Obj, name_of, name_query, namespace_of
from devenv.kube.resources import Resource

WATCH_SECONDS = 300
RESUME_SECONDS = 0.05  # something on the way may end every watch at once
Key = tuple[str, str]  # namespace, name


def key_of(obj: Obj) -> Key:
    return namespace_of(obj), name_of(obj)


class Change(NamedTuple):
    before: Obj | None
    after: Obj | None

    @property
    def latest(self) -> Obj:
        """The object as it is now or, if deleted, as it last was."""
        return self.after or self.before or {}


class Mirror:
    """A live copy of some objects of one kind. It advances only while it is iterated.

        async with Mirror(client, PODS, labels="app=web") as pods:
            async for changes in pods:
                ...  # pods.objects is current

    The first batch is the listing, even an empty one; after it comes one batch for each event.
    A watch that is cut off, as by a load balancer, is resumed. When the server has forgotten the
    mirror's place (410), a new listing brings the difference.
    Any other error is raised, unless there is an `on_error` to hear of it: then the mirror retries.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str = "",
        *,
        name: str = "",
        labels: str = "",
        fields: str = "",
        since: str = "",  # a resource version: in place of the listing, the events after it
        on_error: Callable[[Exception], None] | None = None,
    ) -> None:
        self.objects: dict[Key, Obj] = {}
        self._client = client
        self._resource = resource
        self._namespace = namespace
        self._labels = labels
        self._fields = ",".join(filter(None, [fields, name and name_query(name)]))
        self._on_error = on_error
        self.version = since
        self._batches = self._follow()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._batches.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Change]:
        return await anext(self._batches)

    async def _follow(self) -> AsyncGenerator[list[Change]]:
        failures = 0
        while True:
            try:
                if not self.version:
                    yield await self.relist()
                async with aclosing(self._watch()) as changes:
                    async for change in changes:
                        failures = 0
                        yield [change]
                await anyio.sleep(RESUME_SECONDS)
            except (ApiError, Unreachable) as error:
                if isinstance(error, ApiError) and not is_throttled(error):
                    self.version = ""
                    if error.status == 410:
                        continue
                if self._on_error:
                    self._on_error(error)
                elif not is_throttled(error):
                    raise
                failures += 1
                await anyio.sleep(min(0.05 * 2 ** min(failures, 10), 2))

    async def relist(self) -> list[Change]:
        """For a caller that cannot spare the connection of a watch."""
        items, self.version = await self._client.listing(
            self._resource, self._namespace, labels=self._labels, fields=self._fields
        )
        known, self.objects = self.objects, {key_of(obj): obj for obj in items}
        changes = (Change(known.get(key), self.objects.get(key)) for key in known | self.objects)
        return [change for change in changes if change.before != change.after]

    async def _watch(self) -> AsyncGenerator[Change]:
        params = {
            "watch": "true",
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
            "labelSelector": self._labels,
            "fieldSelector": self._fields,
        }
        path = self._resource.path(namespace=self._namespace)
        is_open = False
        try:
            async with self._client.transport.open(
                "GET", path, params=params, seconds=WATCH_SECONDS + 30
            ) as response:
                is_open = True
                async for line in response.content:
                    event = json.loads(line)
                    obj = event["object"]
                    if event["type"] == "ERROR":
                        raise ApiError(obj["code"], obj.get("reason", ""), obj.get("message", ""))
                    self.version = obj["metadata"]["resourceVersion"]
                    key = key_of(obj)
                    if event["type"] == "DELETED":
                        yield Change(self.objects.pop(key, obj), None)
                    elif event["type"] != "BOOKMARK":
                        before, self.objects[key] = self.objects.get(key), obj
                        yield Change(before, obj)
        except Unreachable:
            if not is_open:  # else the next request tells whether the server is there
                raise


async def wait_until(mirror: Mirror, is_done: Callable[[dict[Key, Obj]], object]) -> None:
    """Follow a mirror until its objects satisfy `is_done`. The caller sets the deadline."""
    async with mirror:
        async for _ in mirror:
            if is_done(mirror.objects):
                return


async def wait_gone(client: Client, resource: Resource, name: str, namespace: str = "") -> None:
    await wait_until(Mirror(client, resource, namespace, name=name), lambda objects: not objects)
