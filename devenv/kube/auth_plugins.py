"""Credentials that a kubeconfig's plugin issues, as the fields of a plain user."""

import base64
import json
import os
import subprocess
from pathlib import Path

import anyio

from devenv.kube.objects import Obj, dig

EXTENSION = "client.authentication.k8s.io/exec"
TOLD_OF_CLUSTER = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)


async def run(plugin: Obj, cluster: Obj, authority: bytes, folder: Path) -> Obj:
    """Of an `exec` entry. On a terminal the plugin may talk to the user."""
    is_interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0) and os.isatty(2)
    spec: Obj = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {entry["name"]: str(entry.get("value", "")) for entry in plugin.get("env") or []}
    name = plugin["command"]
    try:
        done = await anyio.run_process(
            [folder / name if os.sep in name else name, *map(str, plugin.get("args") or [])],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if is_interactive else subprocess.DEVNULL,
            stderr=None if is_interactive else subprocess.PIPE,
            check=False,
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise ValueError(f"cannot run {name}: {error.strerror}\n{hint}".strip()) from error
    if done.returncode:
        said = (done.stderr or b"").decode(errors="replace")
        raise ValueError(f"{name} exited with code {done.returncode}\n{said}".strip())
    try:
        status = dig(json.loads(done.stdout), "status", default={})
    except ValueError:
        status = {}
    issued = {
        "token": dig(status, "token"),
        "client-certificate-data": _encoded(dig(status, "clientCertificateData", default="")),
        "client-key-data": _encoded(dig(status, "clientKeyData", default="")),
    }
    if not any(issued.values()):
        raise ValueError(f"{name} printed no ExecCredential with a token or a certificate")
    return {key: value for key, value in issued.items() if value}


async def ask_provider(config: Obj, folder: Path) -> Obj:
    """Of an `auth-provider` entry, whose OpenID Connect token may have to be renewed."""
    # It takes as long to import as all the rest of this client.
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config import ConfigException
    from kubernetes.aio.config.kube_config import KubeConfigLoader

    issued = Configuration()
    try:
        await KubeConfigLoader(config, config_base_path=str(folder)).load_and_set(issued)
    except ConfigException as error:
        raise ValueError(error) from error
    if not (token := issued.api_key.get("BearerToken", "").removeprefix("Bearer ")):
        raise ValueError("its auth-provider issued nothing; log in again")
    return {"token": token}


def _cluster_info(cluster: Obj, authority: bytes) -> Obj:
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or []}
    return {
        **{key: cluster[key] for key in TOLD_OF_CLUSTER if cluster.get(key)},
        **({"certificate-authority-data": _encoded(authority)} if authority else {}),
        "config": extensions.get(EXTENSION),
    }


def _encoded(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
