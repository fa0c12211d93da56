"""The objects that a step means: by kind, and by name, namespace or labels."""

from dataclasses import dataclass

import tenacity

from devenv.errors import BadInput
from devenv.kube.client import Client
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import Obj, dig, label_query
from devenv.kube.resources import Resource

DISCOVERY_SECONDS = 2  # a CRD that a command has just made takes a moment to be served


@dataclass(frozen=True)
class Selection:
    resource: Resource
    name: str
    namespace: str  # all of them, if empty
    labels: dict[str, str]

    @classmethod
    async def of(cls, client: Client, written: Obj) -> "Selection":
        """From the parts of a pattern that are plain text. Operators are left to matching."""
        name, namespace, labels = (
            dig(written, "metadata", key) for key in ("name", "namespace", "labels")
        )
        resource = await _served(client, written)
        plain = labels.items() if isinstance(labels, dict) else ()
        return cls(
            resource,
            name if isinstance(name, str) else "",
            namespace if isinstance(namespace, str) and resource.namespaced else "",
            {key: value for key, value in plain if isinstance(value, str) and key[:1] != "$"},
        )

    def __str__(self) -> str:
        name = f" {self.name}" if self.name else ""
        labels = f" labelled {label_query(self.labels)}" if self.labels else ""
        return f"{self.resource.kind}{name}{labels}" + (self.namespace and f" in {self.namespace}")


async def _served(client: Client, written: Obj) -> Resource:
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(UnknownKind),
        wait=tenacity.wait_fixed(0.05),
        stop=tenacity.stop_after_delay(DISCOVERY_SECONDS),
        reraise=True,
    )
    try:
        resource: Resource = await retrying(client.resource_of, written)
    except UnknownKind as error:
        raise BadInput(error.message, error.cure) from None
    return resource
