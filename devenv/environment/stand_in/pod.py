"""What a Deployment's pods would run with."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio
import yaml

from devenv.errors import Failure
from devenv.host.folders import write_private
from devenv.kube.client import Client
from devenv.kube.objects import Obj, Ref, annotations_of, dig, name_of, namespace_of
from devenv.kube.resources import DEPLOYMENTS, SERVICE_ACCOUNTS
from devenv.kube.watch import Mirror, wait_until

TOKEN_SECONDS = 10 * 365 * 24 * 3600
DEFAULT_ACCOUNT_SECONDS = 30
# In a Deployment, these describe its image's file system.
HOST_VARIABLES = {"HOME", "KUBECONFIG", "PATH", "TMPDIR"}


async def find_deployment(client: Client, target: str) -> Obj:
    namespace, name = target.split("/")
    if deployment := await client.get(DEPLOYMENTS, name, namespace):
        return deployment
    present = await client.items(DEPLOYMENTS, metadata_only=True)
    names = ", ".join(f"{namespace_of(each)}/{name_of(each)}" for each in present) or "none"
    raise Failure(
        f"standsInFor: there is no Deployment {target}. The cluster has: {names}.",
        "Correct the name, or make this process need the component that installs it.",
    )


@dataclass(frozen=True)
class Pod:
    namespace: str
    account: str
    account_uid: str  # a token dies with its ServiceAccount
    variables: dict[str, str]
    omitted: list[str]  # variables whose values are not in the Deployment itself

    @classmethod
    async def of(cls, client: Client, deployment: Obj) -> "Pod":
        namespace, template = namespace_of(deployment), deployment["spec"]["template"]
        account = template["spec"].get("serviceAccountName", "default")
        fields = {
            "metadata.name": f"{name_of(deployment)}-stand-in",
            "metadata.namespace": namespace,
            "spec.serviceAccountName": account,
        }
        container = main_container(template)
        variables: dict[str, str] = {}
        omitted = ["those of envFrom"] if container.get("envFrom") else []
        for entry in container.get("env", []):
            if entry["name"] in HOST_VARIABLES:
                continue
            if "valueFrom" not in entry:
                variables[entry["name"]] = expand(entry.get("value", ""), variables)
            elif (field := dig(entry, "valueFrom", "fieldRef", "fieldPath")) in fields:
                variables[entry["name"]] = fields[field]
            else:
                omitted.append(entry["name"])
        uid = await _account_uid(client, deployment, account)
        return cls(namespace, account, uid, variables, omitted)

    async def write_kubeconfig(self, client: Client, administrators: Path, file: Path) -> Path:
        issued = await client.request(
            "POST",
            SERVICE_ACCOUNTS.path(self.account, self.namespace, "token"),
            body={"spec": {"expirationSeconds": TOKEN_SECONDS}},
        )
        config = yaml.load(administrators.read_bytes(), yaml.CSafeLoader)
        config["users"] = [{"name": self.account, "user": {"token": issued["status"]["token"]}}]
        config["contexts"][0]["context"].update(user=self.account, namespace=self.namespace)
        return write_private(file, json.dumps(config, indent=2))


def main_container(template: Obj) -> Obj:
    """The operator's, among sidecars."""
    name = annotations_of(template).get("kubectl.kubernetes.io/default-container", "manager")
    containers: list[Obj] = dig(template, "spec", "containers") or [{}]
    return next((each for each in containers if each.get("name") == name), containers[0])


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `$(NAME)` as a kubelet does: an unknown name stays, and `$$(NAME)` escapes."""

    def fill(match: re.Match[str]) -> str:
        is_escaped, name = match.groups()
        return match[0][1:] if is_escaped else variables.get(name, match[0])

    return re.sub(r"\$(\$)?\(([\w.-]+)\)", fill, text)


async def _account_uid(client: Client, deployment: Obj, name: str) -> str:
    accounts = Mirror(client, SERVICE_ACCOUNTS, namespace_of(deployment), name=name)
    with anyio.move_on_after(DEFAULT_ACCOUNT_SECONDS):  # a new namespace soon gets its default
        await wait_until(accounts, lambda found: found or name != "default")
    for account in accounts.objects.values():
        return str(account["metadata"]["uid"])
    raise Failure(
        f"{Ref.of(deployment)} runs as the ServiceAccount {name}, which is missing.",
        "Add it to the manifests: no pod could start without it either.",
    )
