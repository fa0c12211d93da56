"""A stand-in's ServiceAccount, and tokens that end when the stand-in does."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from devenv.environment.stand_in import webhooks
from devenv.environment.stand_in.record import Record
from devenv.errors import Failure
from devenv.host.folders import write_private
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.kubeconfig import current
from devenv.kube.objects import Obj, Ref, name_of, uid_of
from devenv.kube.resources import DEPLOYMENTS, LEASES, SECRETS, SERVICE_ACCOUNTS
from devenv.kube.watch import Mirror, wait_until

TOKEN_SECONDS = 10 * 365 * 24 * 3600
DEFAULT_ACCOUNT_SECONDS = 30
ACCOUNTS = "system:serviceaccounts"
ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


@dataclass(frozen=True)
class Account:
    client: Client
    record: Record
    name: str
    # A token dies with its ServiceAccount, and with the Secret that it is bound to.
    uid: str
    anchor_uid: str

    @classmethod
    async def of(cls, client: Client, record: Record, deployment: Obj, name: str) -> "Account":
        accounts = Mirror(client, SERVICE_ACCOUNTS, record.namespace, name=name)
        with anyio.move_on_after(DEFAULT_ACCOUNT_SECONDS):  # a new namespace soon gets its default
            await wait_until(accounts, lambda found: found or name != "default")
        for account in accounts.objects.values():
            anchor = await _anchor(client, record, deployment)
            return cls(client, record, name, uid_of(account), uid_of(anchor))
        raise Failure(
            f"{Ref.of(deployment)} runs as the ServiceAccount {name}, which is missing.",
            "Add it to the manifests: no pod could start without it either.",
        )

    async def token(self, audience: str) -> str:
        """For the API server, if the audience is empty."""
        spec: Obj = {"expirationSeconds": TOKEN_SECONDS, "audiences": [*filter(None, [audience])]}
        if self.anchor_uid:
            anchor = {"apiVersion": "v1", "kind": SECRETS.kind, "name": _anchor_name(self.record)}
            spec["boundObjectRef"] = anchor
        path = SERVICE_ACCOUNTS.path(self.name, self.record.namespace, "token")
        return str(
            (await self.client.request("POST", path, body={"spec": spec}))["status"]["token"]
        )

    def write_kubeconfig(self, file: Path, token: str) -> None:
        admin = current(self.record.workspace.kubeconfig)
        settings = admin.settings | {"user": self.name, "namespace": self.record.namespace}
        write_private(file, admin._replace(settings=settings, user={"token": token}).as_text())

    async def may_elect(self) -> bool:
        """True also if the cluster will not say."""
        namespace = self.record.namespace
        lease = {"namespace": namespace, "group": LEASES.group, "resource": LEASES.plural}
        user = f"system:serviceaccount:{namespace}:{self.name}"
        # A review adds none of the groups that a token brings.
        groups = [ACCOUNTS, f"{ACCOUNTS}:{namespace}", "system:authenticated"]
        spec = {"user": user, "groups": groups, "resourceAttributes": lease | {"verb": "create"}}
        with suppress(ApiError):
            review = await self.client.request("POST", ACCESS_REVIEWS, body={"spec": spec})
            return bool(review["status"]["allowed"])
        return True


async def revoke_tokens(client: Client, record: Record) -> None:
    try:
        await client.delete(SECRETS, _anchor_name(record), record.namespace)
    except ApiError as error:
        if not _is_own_webhook(record, error):
            raise


def _anchor_name(record: Record) -> str:
    return f"devenv-{record.workspace.name}-{record.name}"


async def _anchor(client: Client, record: Record, deployment: Obj) -> Obj | None:
    if present := await client.get(SECRETS, _anchor_name(record), record.namespace):
        return present
    owner = {"apiVersion": "apps/v1", "kind": DEPLOYMENTS.kind, "name": name_of(deployment)}
    metadata = {
        "name": _anchor_name(record),
        "namespace": record.namespace,
        "ownerReferences": [owner | {"uid": uid_of(deployment)}],
    }
    anchor = {"apiVersion": "v1", "kind": SECRETS.kind, "type": "devenv.io/token-anchor"}
    try:
        return await client.apply(anchor | {"metadata": metadata}, webhooks.MANAGER)
    except ApiError as error:
        if not _is_own_webhook(record, error):
            raise
        return None


def _is_own_webhook(record: Record, error: ApiError) -> bool:
    """One on Secrets may need the very process. Only a cluster that ends with `down` calls it."""
    return bool(record.host) and "webhook" in error.message
