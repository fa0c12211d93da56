"""Where an API server is, and how to prove who one is: from a kubeconfig, or from inside a pod."""

import base64
import os
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from devenv.errors import Breakage
from devenv.kube import auth_plugins, http_proxy
from devenv.kube.kubeconfig import current
from devenv.kube.objects import Obj

if TYPE_CHECKING:
    import aiohttp

# Beside one of these, kubectl does not run an `exec` plugin.
STATIC_LOGINS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
POD_SECRETS = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    headers: list[tuple[str, str]]
    server_name: str | None = None
    proxy: str | None = None  # an HTTP one, which each request names
    socks_proxy: str | None = None

    def connector(self) -> "aiohttp.TCPConnector":
        """With no limit: watches hold connections, and callers bound the rest."""
        if self.socks_proxy:
            from devenv.kube import socks  # the controller's image does without its library

            return socks.connector(self.socks_proxy)
        import aiohttp

        return aiohttp.TCPConnector(limit=0)


async def load(kubeconfig: Path | None) -> Credentials:
    """Of a kubeconfig's current context or, given None, of the surrounding pod."""
    try:
        if kubeconfig is None:
            return _credentials(*_of_pod(), POD_SECRETS)
        context, folder = current(kubeconfig), kubeconfig.parent
        cluster, user = context.cluster, context.user
        if user.get("exec") and not any(map(user.get, STATIC_LOGINS)):
            authority = _content(cluster, "certificate-authority", folder)
            user = user | await auth_plugins.run(user["exec"], cluster, authority, folder)
        elif user.get("auth-provider"):
            user = user | await auth_plugins.ask_provider(context.as_config(), folder)
        return _credentials(cluster, user, folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        source = kubeconfig or "the pod's credentials"
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Breakage(f"cannot use {source}: {cause}") from error


def _of_pod() -> tuple[Obj, Obj]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return {"server": server, "certificate-authority": "ca.crt"}, {"tokenFile": "token"}


def _content(entry: Obj, key: str, folder: Path) -> bytes:
    if inline := entry.get(f"{key}-data"):
        return base64.b64decode(inline)
    return (folder / entry[key]).read_bytes() if entry.get(key) else b""


def _credentials(cluster: Obj, user: Obj, folder: Path) -> Credentials:
    server = cluster["server"].rstrip("/")
    server = server if "://" in server else f"http://{server}"
    is_local = http_proxy.is_loopback(server)
    extra = user.get("as-user-extra") or {}
    headers = [
        ("Authorization", _authorization(user, folder) if server.startswith("https:") else ""),
        # On loopback, compressing a large list takes longer than sending it.
        ("Accept-Encoding", "identity" if is_local or cluster.get("disable-compression") else ""),
        ("Impersonate-User", user.get("as", "")),
        ("Impersonate-Uid", user.get("as-uid", "")),
        *(("Impersonate-Group", group) for group in user.get("as-groups") or []),
        *((f"Impersonate-Extra-{quote(key, safe='')}", v) for key in extra for v in extra[key]),
    ]
    proxy = cluster.get("proxy-url") or http_proxy.proxy_for(server, os.environ)
    is_socks = bool(proxy and proxy.startswith("socks5"))
    tls = _tls(cluster, user, folder)
    tls.server_name = cluster.get("tls-server-name") if is_socks else None
    return Credentials(
        server,
        tls,
        [(name, value) for name, value in headers if value],
        cluster.get("tls-server-name"),
        None if is_socks else proxy,
        proxy if is_socks else None,
    )


def _authorization(user: Obj, folder: Path) -> str:
    try:
        token = _content(user, "tokenFile", folder).decode().strip() or user.get("token")
    except OSError:
        if not (token := user.get("token")):
            raise
    if token or not user.get("username"):
        return f"Bearer {token}" if token else ""
    login = f"{user['username']}:{user.get('password', '')}"
    return f"Basic {base64.b64encode(login.encode()).decode()}"


class _Context(ssl.SSLContext):
    server_name: str | None = None  # the SOCKS connector ignores the one that a request names

    def wrap_bio(self, *streams: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*streams, **options)


def _tls(cluster: Obj, user: Obj, folder: Path) -> _Context:
    tls = _Context(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an authority need be no root
    if authority := _content(cluster, "certificate-authority", folder):
        tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
    else:
        tls.load_default_certs()
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate := _content(user, "client-certificate", folder):
        with tempfile.NamedTemporaryFile() as file:  # ssl reads a key from nothing else
            file.write(b"\n".join([certificate, _content(user, "client-key", folder)]))
            file.flush()
            tls.load_cert_chain(file.name)
    return tls
