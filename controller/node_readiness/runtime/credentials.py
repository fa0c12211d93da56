"""Who the process is: `$KUBECONFIG` if that is set, else the pod that it runs in."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import yaml

from devenv.kube.client import Client, connect

POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class NoCredentials(Exception):
    pass


@asynccontextmanager
async def log_in() -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(connect(_kubeconfig()))
        except Exception as error:
            raise NoCredentials(f"{error}\nSet KUBECONFIG to one file, or run in a pod.") from error
        yield client


def own_namespace() -> str:
    if not (kubeconfig := _kubeconfig()):
        return POD_NAMESPACE.read_text().strip()
    config = yaml.safe_load(kubeconfig.read_bytes())
    contexts = {entry["name"]: entry["context"] for entry in config["contexts"]}
    return str(contexts[config["current-context"]].get("namespace", "default"))


def _kubeconfig() -> Path | None:
    return Path(path) if (path := os.environ.get("KUBECONFIG")) else None
