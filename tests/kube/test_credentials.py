"""Kubeconfigs, given to kubectl and to the client. A mock tells each who it took them for."""

import base64
import json
import os
import pty
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import anyio
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from devenv.errors import Breakage
from devenv.events import ignore
from devenv.host import certificates, pins, toolchain
from devenv.kube import http_proxy
from devenv.kube.client import connect
from tests.project import ROOT

# Its token is what it was told, so that the mock reports that too.
PLUGIN = """
import json, os, sys
told = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
token = json.dumps([told["spec"], sys.argv[1:], os.environ.get("ZONE")], sort_keys=True)
status = json.loads(os.environ.get("STATUS", "null")) or {"token": token}
print(json.dumps({"apiVersion": told["apiVersion"], "kind": "ExecCredential", "status": status}))
"""


def encoded(content):
    return base64.b64encode(content).decode()


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        names = [n for n in self.headers if n.lower().startswith(("authorization", "impersonate"))]
        seen = {name.lower(): self.headers.get_all(name) for name in names}
        peer = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        body = json.dumps(seen | {"subject": peer and peer["subject"]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Socks(socketserver.StreamRequestHandler):
    """Takes every caller to the mock, whichever address it asks for."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        is_name = self.rfile.read(4)[3] == 3
        self.rfile.read((self.rfile.read(1)[0] if is_name else 4) + 2)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.target) as onward:
            ends = {self.connection: onward, onward: self.connection}
            while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)


@contextmanager
def serving(server):
    server.daemon_threads, server.handle_error = True, lambda *_: None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def intermediate_of(root):
    key = serialization.load_pem_private_key(pem := certificates.new_key(), None)
    name, now = x509.Name.from_rfc4514_string("CN=intermediate"), datetime.now(UTC)
    issuer = x509.load_pem_x509_certificate(root.certificate).subject
    day = timedelta(days=1)
    signed = (
        x509.CertificateBuilder(issuer, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(True, None), critical=True)
        .sign(serialization.load_pem_private_key(root.key, None), hashes.SHA256())
    )
    pair = certificates.KeyPair(signed.public_bytes(serialization.Encoding.PEM), pem)
    return certificates.Authority("intermediate", pair)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its certificates come from an intermediate authority, and nobody is given the root."""
    folder = tmp_path_factory.mktemp("site")
    root = certificates.Authority("root")
    authority = intermediate_of(root.pair)
    (folder / "server").write_bytes(b"".join(authority.issue("api", hosts=["127.0.0.1", "api"])))
    (folder / "ca.crt").write_bytes("# Émis par\r\n".encode() + authority.pair.certificate)
    (folder / "token").write_text("from-file\n")
    (folder / "plugin").write_text(f"#!{sys.executable} -S{PLUGIN}")
    (folder / "plugin").chmod(0o755)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server")
    tls.load_verify_locations(cadata=root.pair.certificate.decode())
    tls.verify_mode = ssl.CERT_OPTIONAL
    secure, plain = (ThreadingHTTPServer(("127.0.0.1", 0), Echo) for _ in "ab")
    secure.socket = tls.wrap_socket(secure.socket, server_side=True)
    socks = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)
    socks.target = secure.server_address
    with serving(secure) as port, serving(plain) as plain_port, serving(socks) as socks_port:
        yield SimpleNamespace(
            folder=folder,
            ports={"port": port, "plain": plain_port, "socks": socks_port},
            client=root.issue("ada"),
            kubectl=anyio.run(toolchain.find, "kubectl", pins.DEFAULT_KUBERNETES, ignore),
        )


def write(site, cluster, user):
    cluster = {"server": "https://127.0.0.1:{port}", "certificate-authority": "ca.crt"} | cluster
    filled = {k: v.format(**site.ports) if isinstance(v, str) else v for k, v in cluster.items()}
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": filled}],
        "users": [{"name": "a", "user": user}],
    }
    (file := site.folder / "kubeconfig").write_text(json.dumps(config))
    return file


def ours(file):
    async def ask():
        async with connect(file) as client:
            return await client.request("GET", "/api")

    return anyio.run(ask)


def kubectls(site, file):
    command = [site.kubectl, f"--kubeconfig={file}", "get", "--raw=/api"]
    return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))


def plugin(**fields):
    entry = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable"}
    return {"exec": entry | {"command": "./plugin", "args": None, "env": None} | fields}


TOKEN = {"token": "inline"}
EXTENSIONS = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
# No certificate names the plain mock's host, and it speaks no TLS: only the proxy leads on.
BY_SOCKS = {"server": "https://localhost:{plain}", "proxy-url": "socks5://127.0.0.1:{socks}"}
JWT = ".".join(encoded(part).rstrip("=") for part in (b"{}", b'{"exp": 4102444800}', b"signed"))
OIDC = {"idp-issuer-url": "https://127.0.0.1", "client-id": "a", "id-token": JWT}
CASES = {
    "an intermediate authority": ({}, TOKEN),
    "no scheme": ({"server": "127.0.0.1:{plain}"}, TOKEN),
    "no TLS, and so no token": ({"server": "http://127.0.0.1:{plain}"}, TOKEN),
    "no check": ({"certificate-authority": None, "insecure-skip-tls-verify": True}, TOKEN),
    "SOCKS and a server name": (BY_SOCKS | {"tls-server-name": "api"}, TOKEN),
    "a password": ({}, {"username": "ada", "password": "é:b"}),
    "a token and its file": ({}, TOKEN | {"tokenFile": "token"}),
    "impersonation": (
        {},
        TOKEN | {"as": "bo", "as-groups": ["a", "b"], "as-user-extra": {"a.io/b": ["1", "2"]}},
    ),
    "a plugin": ({}, plugin(args=["get token"], env=[{"name": "ZONE", "value": "b"}])),
    "a plugin told of the cluster": (
        {"extensions": EXTENSIONS, "tls-server-name": "api"},
        plugin(provideClusterInfo=True),
    ),
    "a token beside a plugin": ({}, TOKEN | plugin(command="absent")),
    "OpenID Connect": ({}, {"auth-provider": {"name": "oidc", "config": OIDC}}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_server_sees_what_it_sees_of_kubectl(site, case):
    file = write(site, *CASES[case])
    assert ours(file) == kubectls(site, file)


def test_a_plugin_may_issue_a_certificate(site):
    certificate, key = (part.decode() for part in site.client)
    status = json.dumps({"clientCertificateData": certificate, "clientKeyData": key})
    file = write(site, {}, plugin(env=[{"name": "STATUS", "value": status}]))
    assert ours(file) == kubectls(site, file) == {"subject": [[["commonName", "ada"]]]}


def test_a_plugin_may_use_the_terminal(site):
    file = write(site, {}, plugin(interactiveMode="Always"))
    ask = f"from tests.kube.test_credentials import *; print(ours(ROOT / {str(file)!r}))"
    ends = pty.openpty()
    told = subprocess.check_output(
        [sys.executable, "-c", ask], cwd=ROOT, stdin=ends[1], stderr=ends[1], text=True
    )
    for end in ends:
        os.close(end)
    assert '"interactive": true' in told


@pytest.mark.parametrize(
    ("cluster", "user", "told"),
    [
        ({"certificate-authority": None}, TOKEN, "certificate verify failed"),
        ({"tls-server-name": "another"}, TOKEN, "certificate verify failed"),
        (BY_SOCKS, TOKEN, "SOCKS proxy.*certificate verify failed"),
        ({}, plugin(command="absent", installHint="Ask for it."), "cannot run absent.*\nAsk for"),
        ({}, plugin(command="true"), "printed no ExecCredential"),
    ],
)
def test_refusals_name_their_cause(site, cluster, user, told):
    with pytest.raises(Breakage, match=told):
        ours(write(site, cluster, user))


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("a.test, 10.0.0.0/8", "10.1.2.3:6443", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("fd00::/8", "[fd00::1]:6443", True),
        ("fd00::1", "[fd00::1]", True),
        ("[fd00::1]:443", "[fd00::1]", True),
        ("10.1.2.3:443", "10.1.2.3:6443", False),
        ("Corp.test", "api.corp.test", True),
        ("corp.test", "corp.test", True),
        ("corp.test", "notcorp.test", False),
        (".corp.test", "corp.test", False),
        ("*.corp.test", "api.corp.test", True),
        ("a.test,*", "corp.test", True),
        ("", "corp.test", False),
        ("", "127.0.0.2", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, host, is_direct):
    chosen = http_proxy.proxy_for(
        f"https://{host}", {"https_proxy": "proxy:3128", "NO_PROXY": no_proxy}
    )
    assert chosen == (None if is_direct else "http://proxy:3128")
