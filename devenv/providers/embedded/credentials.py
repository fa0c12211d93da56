"""The keys and certificates of one control plane."""

import base64
import json
from pathlib import Path

from devenv.host import certificates
from devenv.host.folders import write_private

SERVER_NAMES = (
    "127.0.0.1",
    "localhost",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
)
HOLDERS = ("ca", "server", "admin")


def ensure(pki: Path) -> None:
    """Make whatever is missing, damaged or expired."""
    # It is not among the certificates, so tokens stay valid when those are replaced.
    if not _is_key(pki / "service-accounts.key"):
        write_private(pki / "service-accounts.key", certificates.new_key())
    if all(_is_current(pki / f"{name}.crt") and _is_key(pki / f"{name}.key") for name in HOLDERS):
        return
    (pki / "admin.crt").unlink(missing_ok=True)  # written last, it marks the set as whole
    authority = certificates.Authority("devenv")
    pairs = (
        authority.pair,
        authority.issue("kube-apiserver", hosts=SERVER_NAMES),
        authority.issue("devenv-admin", group="system:masters"),
    )
    for name, pair in zip(HOLDERS, pairs, strict=True):
        write_private(pki / f"{name}.key", pair.key)
        write_private(pki / f"{name}.crt", pair.certificate)


def kubeconfig(pki: Path, name: str, port: int) -> str:
    def inline(file: str) -> str:
        return base64.b64encode((pki / file).read_bytes()).decode()

    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority-data": inline("ca.crt"),
    }
    user = {"client-certificate-data": inline("admin.crt"), "client-key-data": inline("admin.key")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }
    return json.dumps(config, indent=2)


def _is_current(file: Path) -> bool:
    return file.exists() and certificates.is_current(file.read_bytes())


def _is_key(file: Path) -> bool:
    return file.exists() and file.read_bytes().endswith(b"PRIVATE KEY-----\n")
