"""A Helm release, as the cluster records it."""

from dataclasses import dataclass

from devenv.concurrency import each
from devenv.environment.objects.inventory import release_of
from devenv.kube.client import Client
from devenv.kube.objects import Obj, labels_of, name_of
from devenv.kube.resources import CLAIMS, CRDS, NAMESPACES, SECRETS, VOLUMES


@dataclass(frozen=True)
class Release:
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Release":
        return cls(*text.split("/"))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def key(self) -> str:
        """In `State.created`."""
        return f"helm.sh/Release/{self}"

    async def last_revision(self, client: Client) -> Obj | None:
        revisions = await self._revisions(client)
        return max(revisions, key=lambda secret: int(labels_of(secret)["version"]), default=None)

    async def forget(self, client: Client) -> None:
        """`helm uninstall` would run hooks, and delete CRDs and namespaces whatever they hold."""
        for revision in await self._revisions(client):
            await client.delete(SECRETS, name_of(revision), self.namespace)

    async def recover(self, client: Client) -> str | None:
        """Forget a revision that an interruption left unfinished, and say how it was left.

        The next install adopts whatever that revision had made, so no object is deleted.
        """
        if (last := await self.last_revision(client)) is None:
            return None
        status, version = labels_of(last)["status"], labels_of(last)["version"]
        is_unfinished = status.startswith("pending-") or status == "uninstalling"
        # After a failed first install Helm would upgrade, and skip the install hooks.
        if is_unfinished or (status, version) == ("failed", "1"):
            await client.delete(SECRETS, name_of(last), self.namespace)
        return status if is_unfinished else None

    async def holders(self, client: Client, namespaces: set[str]) -> list[Obj]:
        """Its objects that can hold data. The cluster is asked, since it may predate our record."""
        places = [(resource, "") for resource in (CRDS, NAMESPACES, VOLUMES)]
        places += [(CLAIMS, name) for name in {self.namespace, *namespaces} - {""}]
        helms = "app.kubernetes.io/managed-by=Helm"
        found = await each(lambda place: client.items(*place, labels=helms, none_if=403), places)
        return [obj for objects in found for obj in objects if release_of(obj) == str(self)]

    async def _revisions(self, client: Client) -> list[Obj]:
        """The metadata of the Secrets in which Helm keeps them."""
        labels = f"owner=helm,name={self.name}"
        return await client.items(SECRETS, self.namespace, labels=labels, metadata_only=True)
