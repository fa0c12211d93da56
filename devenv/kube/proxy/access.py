"""How a process reaches the proxy, and as whom the proxy reaches the server.

A bearer token passes through as it is. A client certificate cannot, so a process that has one
gets a secret of its own in its place, and only a request that bears it is sent with the
certificate. Any other is sent with nothing but its own headers.
"""

import asyncio
import base64
import hmac
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from devenv.host import certificates
from devenv.host.folders import write_private
from devenv.kube import credentials
from devenv.kube.credentials import Credentials
from devenv.kube.kubeconfig import current
from devenv.kube.objects import without
from devenv.kube.proxy import AUTHORITY_FILE, HOST, KUBECONFIG_FILE

SERVER_NAMES = (
    HOST,
    "localhost",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
)
# A plugin may issue a certificate too.
LENT = ("client-certificate", "client-certificate-data", "exec", "auth-provider")
IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")


def server_context(folder: Path) -> ssl.SSLContext:
    """With the certificate that running processes already trust, unless it has expired."""
    authority, server = folder / AUTHORITY_FILE, folder / "server.pem"
    if not (server.exists() and certificates.is_current(server.read_bytes())):
        issuer = certificates.Authority("devenv-proxy")
        write_private(authority, issuer.pair.certificate)
        write_private(server, b"".join(issuer.issue("proxy", hosts=SERVER_NAMES)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server)
    return context


@dataclass
class Access:
    folder: Path  # of the route
    upstream: Path  # the kubeconfig that the process would have without the proxy
    secret: str
    _own: Credentials | None = None
    _anonymous: Credentials | None = None
    _logging_in: asyncio.Lock = field(default_factory=asyncio.Lock)

    def write_files(self, port: int, authority: bytes) -> None:
        context = current(self.upstream)
        cluster, user = context.cluster, context.user
        if file := cluster.get("certificate-authority"):
            trusted = base64.b64encode((self.upstream.parent / file).read_bytes()).decode()
            cluster = without(cluster, "certificate-authority")
            cluster.setdefault("certificate-authority-data", trusted)
        write_private(
            self.folder / "anonymous", context._replace(cluster=cluster, user={}).as_text()
        )

        # Without TLS a client sends no token, and so neither may the proxy.
        if any(map(user.get, LENT)) or not cluster["server"].startswith("https:"):
            user = {key: user[key] for key in IMPERSONATION if key in user} | {"token": self.secret}
        elif user.get("tokenFile"):
            user["tokenFile"] = str(self.upstream.parent / user["tokenFile"])
        # A process may check others, such as kubelets, against the cluster's own authority.
        bundle = authority + base64.b64decode(cluster.get("certificate-authority-data", ""))
        write_private(self.folder / AUTHORITY_FILE, bundle)
        proxy = {
            "server": f"https://{HOST}:{port}",
            "certificate-authority-data": base64.b64encode(bundle).decode(),
        }
        own = context._replace(cluster=proxy, user=user)
        write_private(self.folder / KUBECONFIG_FILE, own.as_text())

    def is_own(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        is_secret = hmac.compare_digest(token.encode(errors="replace"), self.secret.encode())
        return is_secret and scheme.lower() == "bearer"

    async def own(self, refused: Credentials | None = None) -> Credentials:
        async with self._logging_in:  # a plugin may open a browser, and once is enough
            if self._own is None or self._own is refused:
                self._own = await credentials.load(self.upstream)
            return self._own

    async def anonymous(self) -> Credentials:
        """Its TLS context is another, and so are its connections."""
        if not self._anonymous:
            self._anonymous = await credentials.load(self.folder / "anonymous")
        return self._anonymous
