"""The verbs of the Kubernetes API."""

import difflib
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import tenacity

from devenv.kube.errors import ApiError, UnknownKind, is_throttled
from devenv.kube.objects import Obj, group_of, name_of, namespace_of
from devenv.kube.resources import NAMESPACES, PODS, Resource, api_path

if TYPE_CHECKING:
    from devenv.kube.transport import Transport

PAGE_SIZE = 500
FOLLOW_SECONDS = 24 * 3600
LONGEST_LINE = 2**20
JSON = "application/json"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
PatchType = Literal["merge", "strategic-merge", "json"]


class Listing(NamedTuple):
    items: list[Obj]
    resource_version: str


@asynccontextmanager
async def connect(
    kubeconfig: Path | None, on_warning: Callable[[str], None] = lambda warning: None
) -> AsyncIterator["Client"]:
    """A client for a kubeconfig's current context or, given None, for the surrounding pod."""
    # The HTTP stack takes a fifth of a second to import: time that a server can spend booting.
    from devenv.kube.transport import open_transport

    async with open_transport(kubeconfig, on_warning) as transport:
        yield Client(transport)


class Client:
    def __init__(self, transport: "Transport") -> None:
        self.transport = transport
        self._resources: dict[tuple[str, str], Resource] = {}

    @tenacity.retry(
        retry=tenacity.retry_if_exception(is_throttled),
        wait=tenacity.wait_random_exponential(0.2, max=2),
        stop=tenacity.stop_after_attempt(10),
        reraise=True,
    )
    async def read(self, method: str, path: str, **options: Any) -> bytes:
        """Any request, with the options of `Transport.open`."""
        async with self.transport.open(method, path, **options) as response:
            return await response.read()

    async def request(self, method: str, path: str, **options: Any) -> Obj:
        answer: Obj = json.loads(await self.read(method, path, **options))
        return answer

    async def version(self) -> str:
        return str((await self.request("GET", "/version"))["gitVersion"])

    async def pod_log(self, pod: Obj, container: str, lines: int) -> str:
        path = PODS.path(name_of(pod), namespace_of(pod), "log")
        log = await self.read("GET", path, params={"container": container, "tailLines": lines})
        return log.decode(errors="replace")

    @asynccontextmanager
    async def pod_lines(
        self, pod: Obj, container: str, *, follow: bool = True, from_start: bool = True
    ) -> AsyncIterator[AsyncIterator[str]]:
        """Of its log, which is open once the block is entered."""
        path = PODS.path(name_of(pod), namespace_of(pod), "log")
        params = {"container": container, "follow": follow and "true"}
        params["tailLines"] = not from_start and "0"
        async with self.transport.open("GET", path, params=params, seconds=FOLLOW_SECONDS) as log:
            yield _lines(log.content.iter_any())

    async def revision(self, resource: Resource = NAMESPACES, namespace: str = "") -> str:
        """Where the cluster's store is now, as a resourceVersion."""
        listed = await self.request("GET", resource.path(namespace=namespace), params={"limit": 1})
        return str(listed["metadata"]["resourceVersion"])

    async def served(self, api_version: str) -> list[Resource]:
        """What one API version serves now. Asking for one alone, no broken API gets in the way."""
        try:
            listed = (await self.request("GET", api_path(api_version))).get("resources") or []
        except ApiError as error:
            if error.status != 404:
                raise
            listed = []
        served = [
            Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
            for entry in listed
            if "/" not in entry["name"]
        ]
        self._resources = {
            key: each for key, each in self._resources.items() if key[0] != api_version
        }
        self._resources.update({(api_version, found.kind): found for found in served})
        return served

    async def resource(self, api_version: str, kind: str) -> Resource:
        if (api_version, kind) not in self._resources:
            kinds = [found.kind for found in await self.served(api_version)]
            if kind not in kinds:
                near = difflib.get_close_matches(kind, kinds, 1)
                raise UnknownKind(api_version, kind, f"Did you mean {near[0]}?" if near else "")
        return self._resources[api_version, kind]

    async def served_as(self, api_version: str, kind: str) -> Resource:
        """As `resource`, but in another version of its group if that one is no longer served."""
        try:
            return await self.resource(api_version, kind)
        except UnknownKind:
            group = group_of(api_version)
            told = await self._unless_absent("GET", f"/apis/{group}") if group else None
            for version in told["versions"] if told else []:
                for found in await self.served(version["groupVersion"]):
                    if found.kind == kind:
                        return found
            raise

    async def resource_of(self, obj: Obj) -> Resource:
        return await self.resource(obj["apiVersion"], obj["kind"])

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Obj | None:
        return await self._unless_absent("GET", resource.path(name, namespace))

    async def listing(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> Listing:
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE_SIZE}
        accept = METADATA_LIST if metadata_only else JSON
        # The items of a built-in kind's list do not say what they are.
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        items: list[Obj] = []
        while True:
            page = await self.request(
                "GET", resource.path(namespace=namespace), params=params, accept=accept
            )
            items += [item | identity for item in page.get("items") or []]
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                return Listing(items, page["metadata"].get("resourceVersion", ""))

    async def items(
        self, resource: Resource, namespace: str = "", *, none_if: int = 0, **selection: Any
    ) -> list[Obj]:
        """The objects of `listing`, or none if it is refused with the status `none_if`."""
        try:
            return (await self.listing(resource, namespace, **selection)).items
        except ApiError as error:
            if error.status != none_if:
                raise
            return []

    async def create(self, obj: Obj, *, dry_run: bool = False) -> Obj:
        path = (await self.resource_of(obj)).path(namespace=namespace_of(obj) or "default")
        return await self.request("POST", path, params={"dryRun": dry_run and "All"}, body=obj)

    async def replace(self, obj: Obj, *, subresource: str = "", dry_run: bool = False) -> Obj:
        path = await self._path_of(obj, subresource)
        return await self.request("PUT", path, params={"dryRun": dry_run and "All"}, body=obj)

    async def apply(self, obj: Obj, manager: str, *, dry_run: bool = False) -> Obj:
        """Server-side apply, taking over any field that another manager set differently."""
        return await self.request(
            "PATCH",
            await self._path_of(obj, ""),
            params={"fieldManager": manager, "force": "true", "dryRun": dry_run and "All"},
            body=obj,
            content_type="application/apply-patch+yaml",
        )

    async def patch(
        self,
        resource: Resource,
        name: str,
        patch: Obj | list[Obj],
        namespace: str = "",
        *,
        patch_type: PatchType = "merge",
        subresource: str = "",
        dry_run: bool = False,
    ) -> Obj:
        """A `metadata.resourceVersion` in the patch makes it conditional: 409 if outdated."""
        return await self.request(
            "PATCH",
            resource.path(name, namespace, subresource),
            params={"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {}),
            body=patch,
            content_type=f"application/{patch_type}-patch+json",
        )

    async def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str = "",
        *,
        uid: str | None = None,
        grace_seconds: int | None = None,
    ) -> bool:
        """Ask for deletion, dependents included. False if there was no such object."""
        options = {
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid},
        }
        path = resource.path(name, namespace)
        return await self._unless_absent("DELETE", path, body=options) is not None

    async def _path_of(self, obj: Obj, subresource: str) -> str:
        resource = await self.resource_of(obj)
        return resource.path(name_of(obj), namespace_of(obj) or "default", subresource)

    async def _unless_absent(self, method: str, path: str, **options: Any) -> Obj | None:
        try:
            return await self.request(method, path, **options)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        rest = rest[:LONGEST_LINE]
        for line in lines:
            yield line.decode(errors="replace").removesuffix("\r")
    if rest:
        yield rest.decode(errors="replace")
