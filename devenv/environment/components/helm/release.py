"""A Helm release, as the cluster records it."""

from dataclasses import dataclass

from devenv.kube.client import Client
from devenv.kube.objects import Obj, labels_of, name_of
from devenv.kube.resources import SECRETS


@dataclass(frozen=True)
class Release:
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    async def last_revision(self, client: Client) -> Obj | None:
        """The metadata of the Secret in which Helm keeps it."""
        revisions = await client.items(
            SECRETS, self.namespace, labels=f"owner=helm,name={self.name}", metadata_only=True
        )
        return max(revisions, key=lambda secret: int(labels_of(secret)["version"]), default=None)

    async def recover(self, client: Client) -> str | None:
        """Forget a revision that an interruption left pending, and say which it was.

        The next install adopts whatever that revision had made, so no object is deleted.
        """
        last = await self.last_revision(client)
        if last is None or not (status := labels_of(last)["status"]).startswith("pending-"):
            return None
        await client.delete(SECRETS, name_of(last), self.namespace)
        return status
