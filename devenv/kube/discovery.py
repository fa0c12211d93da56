"""Everything that a cluster serves."""

from collections.abc import Iterator

from devenv.concurrency import each
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj
from devenv.kube.resources import Resource, api_path

# Aggregated discovery (Kubernetes 1.30 and later) answers for all groups at once, and marks a
# broken aggregated API as stale instead of failing.
AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


async def served_versions(client: Client) -> set[tuple[str, str]]:
    """The API version and plural of every resource in a named group."""
    return {(found.api_version, found.plural) for found, _ in await _discover(client, "/apis")}


async def watchable_resources(client: Client) -> list[Resource]:
    """Each kind that can be listed and watched, once, in its preferred version."""
    preferred: dict[tuple[str, str], Resource] = {}
    for resource, verbs in [*await _discover(client, "/api"), *await _discover(client, "/apis")]:
        if {"list", "watch"} <= set(verbs):
            preferred.setdefault((resource.group, resource.kind), resource)
    preferred.pop(("events.k8s.io", "Event"), None)  # a second view of the core group's events
    return list(preferred.values())


async def _discover(client: Client, root: str) -> list[tuple[Resource, list[str]]]:
    answer = await client.request("GET", root, accept=AGGREGATED)
    if answer["kind"] == "APIGroupDiscoveryList":
        return [found for group in answer.get("items") or [] for found in _resources_of(group)]
    api_versions = answer.get("versions") or [
        version["groupVersion"] for group in answer["groups"] for version in group["versions"]
    ]
    lists = await each(lambda api_version: _discover_one(client, api_version), api_versions)
    return [found for resources in lists for found in resources]


async def _discover_one(client: Client, api_version: str) -> list[tuple[Resource, list[str]]]:
    """As servers before 1.30 must be asked."""
    try:
        entries = (await client.request("GET", api_path(api_version))).get("resources") or []
    except ApiError as error:
        if error.status not in (404, 503):  # it has just gone, or is a broken aggregated API
            raise
        return []
    return [
        (Resource(api_version, entry["kind"], entry["name"], entry["namespaced"]), entry["verbs"])
        for entry in entries
        if "/" not in entry["name"]
    ]


def _resources_of(group: Obj) -> Iterator[tuple[Resource, list[str]]]:
    for version in group.get("versions") or []:  # in order of preference
        if version.get("freshness") == "Stale":
            continue
        api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
        for entry in version.get("resources") or []:
            if kind := (entry.get("responseKind") or {}).get("kind"):
                is_namespaced = entry["scope"] == "Namespaced"
                yield Resource(api_version, kind, entry["resource"], is_namespaced), entry["verbs"]
