"""A process's request as an object, in the terms of RBAC and the audit log."""

import re
from collections.abc import Mapping

from devenv.kube.objects import Obj

FIELDS = (
    *("apiVersion", "kind", "component", "time", "code", "verb"),
    *("group", "version", "resource", "subresource", "namespace", "name"),
    *("path", "dryRun", "resourceVersion", "denied", "fault"),  # only where they apply
)
READS = ("get", "list", "watch")
WRITES = ("create", "update", "patch", "delete", "deletecollection")
VERB_OF = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update"}
NAMESPACE_SUBRESOURCES = ("status", "finalize")
# Calls that change nothing, or that recur for as long as a process runs.
ROUTINE_GROUPS = ("authentication.k8s.io", "authorization.k8s.io", "coordination.k8s.io")
NAME_SELECTOR = re.compile(r"(?:^|,)metadata\.name==?([^,]+)")


def classify(component: str, method: str, path: str, query: Mapping[str, str]) -> Obj:
    """What the API server makes of a method and a URL: its RequestInfo."""
    request: Obj = {"apiVersion": "devenv/v1", "kind": "Request", "component": component}
    match path.strip("/").split("/"):
        case ["api", version, *parts] if parts:
            group = ""
        case ["apis", group, version, *parts] if parts:
            pass
        case _:
            nothing = ("group", "version", "resource", "subresource", "namespace", "name")
            return request | {"verb": method.lower(), **dict.fromkeys(nothing, ""), "path": path}
    verb, namespace = VERB_OF.get(method, method.lower()), ""
    if parts[0] == "watch" and parts[1:]:
        verb, parts = "watch", parts[1:]
    if parts[0] == "namespaces" and parts[2:] and parts[2] not in NAMESPACE_SUBRESOURCES:
        namespace, parts = parts[1], parts[2:]
    resource, name, subresource = [*parts, "", ""][:3]
    if verb == "get" and not name:
        verb = "watch" if is_set(query, "watch") else "list"
        selected = NAME_SELECTOR.search(query.get("fieldSelector", ""))
        name = selected[1] if selected else ""
    elif verb == "delete" and not name:
        verb = "deletecollection"
    request |= {"verb": verb, "group": group, "version": version, "resource": resource}
    request |= {"subresource": subresource, "namespace": namespace, "name": name}
    return request | {"dryRun": True} if query.get("dryRun") else request


def is_set(query: Mapping[str, str], flag: str) -> bool:
    return query.get(flag, "false").lower() not in ("false", "0")


def is_notable(request: Obj) -> bool:
    """Whether it is a write that is not routine, was denied, or met a fault."""
    is_write = request["verb"] in WRITES and request["group"] not in ROUTINE_GROUPS
    return is_write or request["code"] in (401, 403) or "fault" in request


def resource_of(request: Obj) -> str:
    return ".".join(filter(None, [request["resource"], request["group"]]))


def subject(request: Obj) -> str:
    """Such as `update deployments.apps/status web/api`."""
    target = (
        "/".join(filter(None, [resource_of(request), request["subresource"]])) or request["path"]
    )
    namespace, name = request["namespace"], request["name"]
    which = "/".join(filter(None, [namespace, name])) if name else namespace and f"in {namespace}"
    return " ".join(filter(None, [request["verb"], target, which]))


def describe(request: Obj) -> str:
    dry_run = " (dry run)" if request.get("dryRun") else ""
    fault = f" (fault: {request['fault']})" if "fault" in request else ""
    return f"{subject(request)}{dry_run}: {request['code'] or 'no reply'}{fault}"
