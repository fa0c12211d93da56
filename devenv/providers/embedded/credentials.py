"""The keys and certificates of one control plane."""

import base64
from pathlib import Path
from typing import Any

from devenv.host import certificates
from devenv.host.folders import write_private
from devenv.kube.kubeconfig import Context

SERVER_NAMES = (
    "127.0.0.1",
    "localhost",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    "10.96.0.1",
)
FRONT_PROXY = "front-proxy-client"  # the API server, when it passes a request to an aggregated API
# Each authority, and whom it issues certificates to, by the names of their files.
HOLDERS: dict[str, dict[str, dict[str, Any]]] = {
    "ca": {
        "server": {"name": "kube-apiserver", "hosts": SERVER_NAMES},
        "admin": {"name": "devenv-admin", "group": "system:masters"},
        "kube-controller-manager": {"name": "system:kube-controller-manager"},
        "kube-scheduler": {"name": "system:kube-scheduler"},
        # It also provisions volumes. What a node does, it does in that node's name.
        "kubelet": {"name": "devenv-kubelet", "group": "system:masters"},
    },
    "front-proxy-ca": {FRONT_PROXY: {"name": FRONT_PROXY}},
}


def ensure(pki: Path) -> None:
    """Make whatever is missing, damaged or expired."""
    # It is not among the certificates, so tokens stay valid when those are replaced.
    if not _is_key(pki / "service-accounts.key"):
        write_private(pki / "service-accounts.key", certificates.new_key())
    for issuer, holders in HOLDERS.items():
        if not (stored := _read(pki, issuer)):
            for file in holders:
                (pki / f"{file}.crt").unlink(missing_ok=True)
        authority = certificates.Authority(f"devenv-{issuer}", stored)
        if not stored:
            _write(pki, issuer, authority.pair)
        for file, subject in holders.items():
            if not _read(pki, file):
                _write(pki, file, authority.issue(**subject))


def kubeconfig(pki: Path, name: str, port: int, holder: str = "admin") -> str:
    def inline(file: str) -> str:
        return base64.b64encode((pki / file).read_bytes()).decode()

    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority-data": inline("ca.crt"),
    }
    user = {
        "client-certificate-data": inline(f"{holder}.crt"),
        "client-key-data": inline(f"{holder}.key"),
    }
    return Context(name, {"cluster": name, "user": name}, cluster, user).as_text()


def _write(pki: Path, file: str, pair: certificates.KeyPair) -> None:
    (pki / f"{file}.crt").unlink(missing_ok=True)  # written last, it marks the pair as whole
    write_private(pki / f"{file}.key", pair.key)
    write_private(pki / f"{file}.crt", pair.certificate)


def _read(pki: Path, file: str) -> certificates.KeyPair | None:
    certificate, key = pki / f"{file}.crt", pki / f"{file}.key"
    if certificate.exists() and certificates.is_current(certificate.read_bytes()) and _is_key(key):
        return certificates.KeyPair(certificate.read_bytes(), key.read_bytes())
    return None


def _is_key(file: Path) -> bool:
    return file.exists() and file.read_bytes().endswith(b"PRIVATE KEY-----\n")
