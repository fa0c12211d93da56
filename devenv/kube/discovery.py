"""Everything that a cluster serves."""

from collections.abc import Iterator

from devenv.errors import Breakage
from devenv.kube.client import Client
from devenv.kube.objects import Obj
from devenv.kube.resources import Resource

# Aggregated discovery answers for all groups at once, and marks a broken aggregated API as stale
# instead of failing.
AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


async def served_versions(client: Client) -> set[tuple[str, str]]:
    """The API version and plural of every resource in a named group."""
    return {(found.api_version, found.plural) for found, _ in await _discover(client, "/apis")}


async def request_targets(client: Client) -> list[Obj]:
    """Each resource and subresource, in each version, by the fields of a request for it."""
    return [
        {
            "group": group["metadata"].get("name", ""),
            "version": version["version"],
            "resource": entry["resource"],
            "subresource": part.get("subresource", ""),
            "namespaced": entry["scope"] == "Namespaced",
        }
        for root in ("/api", "/apis")
        for group in await _groups(client, root)
        for version in group.get("versions") or []
        for entry in version.get("resources") or []
        for part in [entry, *(entry.get("subresources") or [])]
    ]


async def watchable_resources(client: Client) -> list[Resource]:
    """Each kind that can be listed and watched, once, in its preferred version."""
    preferred: dict[tuple[str, str], Resource] = {}
    for resource, verbs in [*await _discover(client, "/api"), *await _discover(client, "/apis")]:
        if {"list", "watch"} <= set(verbs):
            preferred.setdefault((resource.group, resource.kind), resource)
    preferred.pop(("events.k8s.io", "Event"), None)  # a second view of the core group's events
    return list(preferred.values())


async def _discover(client: Client, root: str) -> list[tuple[Resource, list[str]]]:
    return [found for group in await _groups(client, root) for found in _resources_of(group)]


async def _groups(client: Client, root: str) -> list[Obj]:
    answer = await client.request("GET", root, accept=AGGREGATED)
    if answer["kind"] != "APIGroupDiscoveryList":
        raise Breakage("this server is older than Kubernetes 1.30, which devenv needs.")
    return answer.get("items") or []


def _resources_of(group: Obj) -> Iterator[tuple[Resource, list[str]]]:
    for version in group.get("versions") or []:  # in order of preference
        if version.get("freshness") == "Stale":
            continue
        api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
        for entry in version.get("resources") or []:
            if kind := (entry.get("responseKind") or {}).get("kind"):
                is_namespaced = entry["scope"] == "Namespaced"
                yield Resource(api_version, kind, entry["resource"], is_namespaced), entry["verbs"]
