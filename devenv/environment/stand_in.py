"""A host process in the place of a Deployment's pods."""

import json
from dataclasses import dataclass
from pathlib import Path

import yaml

from devenv.environment.environment import Environment
from devenv.errors import Failure
from devenv.host.folders import write_private
from devenv.kube.client import Client
from devenv.kube.objects import Obj, dig, name_of, namespace_of
from devenv.kube.resources import DEPLOYMENTS, SERVICE_ACCOUNTS

TOKEN_SECONDS = 10 * 365 * 24 * 3600


@dataclass(frozen=True)
class StandIn:
    namespace: str
    deployment: str


def planned(environment: Environment) -> list[StandIn]:
    processes = [c.process for c in environment.plan.components if c.process]
    return [StandIn(*p.stands_in_for.split("/")) for p in processes if p.stands_in_for]


def make_way(stand_ins: list[StandIn], objects: list[Obj]) -> list[Obj]:
    """The objects, with no replica for a Deployment that a process stands in for."""
    replaced = {(DEPLOYMENTS.kind, each.namespace, each.deployment) for each in stand_ins}
    return [
        obj | {"spec": obj["spec"] | {"replicas": 0}}
        if (obj["kind"], namespace_of(obj), name_of(obj)) in replaced
        else obj
        for obj in objects
    ]


@dataclass(frozen=True)
class Identity:
    """What a Deployment's pods would run with."""

    namespace: str
    account: str
    account_uid: str  # a token dies with its ServiceAccount

    @classmethod
    async def of(cls, client: Client, target: str) -> "Identity":
        namespace, name = target.split("/")
        deployment = await client.get(DEPLOYMENTS, name, namespace)
        if deployment is None:
            present = await client.items(DEPLOYMENTS, metadata_only=True)
            names = ", ".join(f"{namespace_of(d)}/{name_of(d)}" for d in present) or "none"
            raise Failure(
                f"standsInFor: there is no Deployment {target}. The cluster has: {names}.",
                "Correct the name, or make this process need the component that installs it.",
            )
        pod = dig(deployment, "spec", "template", "spec")
        account_name = pod.get("serviceAccountName", "default")
        account = await client.get(SERVICE_ACCOUNTS, account_name, namespace)
        if account is None:
            raise Failure(f"{target} runs as the ServiceAccount {account_name}, which is missing.")
        return cls(namespace, account_name, account["metadata"]["uid"])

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
