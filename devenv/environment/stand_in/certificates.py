"""An environment's own authority, and what it issues where no cert-manager runs."""

import base64
from collections.abc import Sequence
from pathlib import Path

from devenv.environment.stand_in import webhooks
from devenv.host import locks
from devenv.host.digests import digest
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj, Ref, annotations_of, dig, name_of, namespace_of

CERT_MANAGER = "cert-manager.io"
FILES = ("tls.crt", "tls.key", "ca.crt")


def authority(workspace: Workspace) -> str:
    """Its certificate. Empty until something has been issued."""
    file = workspace.certificates / "ca.crt"
    return file.read_text() if file.exists() else ""


def serving(namespace: str) -> tuple[str, list[str]]:
    """The name and hosts of a stand-in's certificate. A later Service needs no new one."""
    services = [f"*.{namespace}.svc", f"*.{namespace}.svc.cluster.local"]
    return "stand-in", [*services, "localhost", "127.0.0.1"]


def place_of(workspace: Workspace, name: str, hosts: Sequence[str]) -> Path:
    return workspace.certificates / digest(name, hosts)


async def issue(workspace: Workspace, name: str, hosts: Sequence[str]) -> Path:
    """A folder with `FILES`, the same each time."""
    folder = place_of(workspace, name, hosts)
    async with locks.hold(own := workspace.certificates):
        if not all((folder / file).exists() for file in FILES):
            from devenv.host.certificates import Authority, KeyPair  # slow to import

            known = authority(workspace).encode()
            stored = KeyPair(known, (own / "ca.key").read_bytes()) if known else None
            issuer = Authority(f"devenv {workspace.name}", stored)
            write_private(own / "ca.key", issuer.pair.key)
            write_private(own / "ca.crt", issuer.pair.certificate)
            issued = issuer.issue(name[:64], hosts=hosts, is_client_too=True)
            for file, content in zip(FILES, (*issued, issuer.pair.certificate), strict=True):
                write_private(folder / file, content)
    return folder


def is_certificate(obj: Obj) -> bool:
    return Ref.of(obj)[:2] == (CERT_MANAGER, "Certificate") and bool(dig(obj, "spec", "secretName"))


async def secret_for(workspace: Workspace, certificate: Obj) -> Obj:
    """What cert-manager would make of a Certificate."""
    spec = certificate["spec"]
    hosts = [*map(str, [*(spec.get("dnsNames") or []), *(spec.get("ipAddresses") or [])])]
    folder = await issue(workspace, spec.get("commonName") or name_of(certificate), hosts)
    where = {"namespace": namespace_of(certificate)} if namespace_of(certificate) else {}
    metadata = dig(spec, "secretTemplate", default={}) | where | {"name": spec["secretName"]}
    data = {file: base64.b64encode((folder / file).read_bytes()).decode() for file in FILES}
    kind = {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls"}
    return kind | {"metadata": metadata, "data": data}


def injected(workspace: Workspace, obj: Obj, sources: set[str]) -> Obj:
    """As cainjector would leave it, if it asks for one of these Certificates or Secrets."""
    asked = (annotations_of(obj).get(f"{CERT_MANAGER}/inject-ca-from{s}") for s in ("", "-secret"))
    if sources.isdisjoint(asked):
        return obj
    return webhooks.with_bundle(obj, webhooks.clients_of(obj), authority(workspace))
