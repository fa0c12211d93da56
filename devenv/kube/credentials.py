"""Where an API server is, and how to prove who one is: from a kubeconfig, or from inside a pod."""

import base64
import os
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from devenv.errors import Breakage
from devenv.kube.objects import Obj

LOOPBACK = ("127.0.0.1", "::1", "localhost")
POD_SECRETS = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    headers: list[tuple[str, str]]
    server_name: str | None = None
    proxy: str | None = None


async def load(kubeconfig: Path | None) -> Credentials:
    """Of a kubeconfig's current context or, given None, of the surrounding pod."""
    try:
        if kubeconfig is None:
            return _credentials(*_of_pod(), POD_SECRETS)
        config = _parse(kubeconfig.read_text(encoding="utf-8"))
        context = _named(config, "context", config["current-context"])
        user = _named(config, "user", context.get("user")) if context.get("user") else {}
        if user.keys() & {"exec", "auth-provider"}:
            user = user | await _from_plugin(config, kubeconfig.parent)
        return _credentials(_named(config, "cluster", context["cluster"]), user, kubeconfig.parent)
    except (OSError, ValueError, KeyError, TypeError) as error:
        source = kubeconfig or "the pod's credentials"
        raise Breakage(f"cannot use {source}: {type(error).__name__}: {error}") from error


def _parse(text: str) -> Obj:
    try:
        config: Obj = yaml.load(text, yaml.CSafeLoader)
    except yaml.YAMLError:  # whose message would quote a key
        raise ValueError("it is not YAML") from None
    return config


def _named(config: Obj, section: str, name: object) -> Obj:
    entries: dict[object, Obj] = {each["name"]: each[section] for each in config[f"{section}s"]}
    return entries[name] or {}


def _of_pod() -> tuple[Obj, Obj]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return {"server": server, "certificate-authority": "ca.crt"}, {"tokenFile": "token"}


async def _from_plugin(config: Obj, folder: Path) -> Obj:
    """What a credential plugin issues, as the fields of a plain user."""
    # It takes as long to import as all the rest of this client.
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config import ConfigException
    from kubernetes.aio.config.kube_config import KubeConfigLoader

    issued = Configuration()
    try:
        await KubeConfigLoader(config, config_base_path=str(folder)).load_and_set(issued)
    except ConfigException as error:
        raise ValueError(error) from error
    token = issued.api_key.get("BearerToken", "").removeprefix("Bearer ")
    if not (token or issued.cert_file):  # the library only logs a plugin's failure
        raise ValueError("its credential plugin issued nothing; log in again")
    return {"token": token, "client-certificate": issued.cert_file, "client-key": issued.key_file}


def _credentials(cluster: Obj, user: Obj, folder: Path) -> Credentials:
    def content(entry: Obj, key: str) -> bytes:
        if inline := entry.get(f"{key}-data"):
            return base64.b64decode(inline)
        return (folder / entry[key]).read_bytes() if entry.get(key) else b""

    tls = ssl.create_default_context(
        cadata=content(cluster, "certificate-authority").decode() or None
    )
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # accept the certificates that Go does
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate := content(user, "client-certificate"):
        with tempfile.NamedTemporaryFile() as file:  # ssl reads a key from nothing else
            file.write(b"\n".join([certificate, content(user, "client-key")]))
            file.flush()
            tls.load_cert_chain(file.name)
    token = user.get("token") or content(user, "tokenFile").decode().strip()
    headers = [
        ("Authorization", token and f"Bearer {token}"),
        # On loopback, compressing a large list takes longer than sending it.
        ("Accept-Encoding", "identity" if urlsplit(cluster["server"]).hostname in LOOPBACK else ""),
        ("Impersonate-User", user.get("as", "")),
        ("Impersonate-Uid", user.get("as-uid", "")),
        *(("Impersonate-Group", group) for group in user.get("as-groups") or []),
    ]
    return Credentials(
        cluster["server"].rstrip("/"),
        tls,
        [(name, value) for name, value in headers if value],
        cluster.get("tls-server-name"),
        cluster.get("proxy-url") or _proxy_for(cluster["server"]),
    )


def _proxy_for(server: str) -> str | None:
    address = urlsplit(server)
    if address.hostname in (*LOOPBACK, os.environ.get("KUBERNETES_SERVICE_HOST")):
        return None
    import urllib.request

    is_exempt = urllib.request.proxy_bypass(address.netloc)
    return None if is_exempt else urllib.request.getproxies().get(address.scheme)
