"""Reading a CustomResourceDefinition."""

import re
from collections.abc import Iterable

from devenv.kube.client import Client
from devenv.kube.objects import Obj, condition, dig, holds, name_of
from devenv.kube.resources import Resource


def served_resources(crd: Obj) -> list[Resource]:
    """One for each served version, the stored one first."""
    spec = crd["spec"]
    names, is_namespaced = spec["names"], spec["scope"] == "Namespaced"
    return [
        Resource(
            f"{spec['group']}/{version['name']}", names["kind"], names["plural"], is_namespaced
        )
        for version in sorted(spec["versions"], key=lambda version: not version["storage"])
        if version["served"]
    ]


async def custom_resources(client: Client, crd: Obj) -> list[Obj]:
    """The metadata of all its objects. Raises ApiError if they cannot be listed."""
    if not holds(crd, "Established"):
        return []
    stored = {"spec": crd["spec"] | {"versions": [crd["spec"]["versions"][0] | {"served": True}]}}
    resource = (served_resources(crd) or served_resources(stored))[0]
    return await client.items(resource, metadata_only=True)


def is_established(crd: Obj) -> bool:
    """And under its current names: a CRD's status does not say which generation it is about."""
    accepted = dig(crd, "status", "acceptedNames", default={})
    return holds(crd, "Established") and _names(accepted) == _names(crd["spec"]["names"])


def rejection(crd: Obj, all_crds: Iterable[Obj]) -> str | None:
    """The server's reason for rejecting its names, unless the conflict has since been removed."""
    verdict = condition(crd, "NamesAccepted")
    if verdict.get("status") != "False":
        return None
    taken = {
        name
        for other in all_crds
        if other["spec"]["group"] == crd["spec"]["group"] and name_of(other) != name_of(crd)
        for name in _names(dig(other, "status", "acceptedNames", default={}))
    }
    disputed = set(re.findall(r'"([^"]+)"', verdict.get("message", "")))
    if disputed and not disputed & taken & _names(crd["spec"]["names"]):
        return None
    return f"{verdict.get('reason')}: {verdict.get('message')}"


def _names(names: Obj) -> set[str]:
    singles = (names.get(key) for key in ("plural", "singular", "kind", "listKind"))
    return {*filter(None, singles), *names.get("shortNames", [])}
