"""How the API server reaches one stand-in. It is kept in the workspace between commands."""

import base64
import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from devenv.environment.stand_in import webhooks
from devenv.environment.stand_in.webhooks import Endpoint, Endpoints
from devenv.host import ports
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj, dig, labels_of, name_of, namespace_of
from devenv.kube.resources import DEPLOYMENTS, SERVICES
from devenv.providers.base import HostAddress

DEFAULT_WEBHOOK_PORT = 9443  # controller-runtime's
FILES = ("tls.crt", "tls.key", "ca.crt")


@dataclass
class Route:
    folder: Path
    target: str  # NAMESPACE/DEPLOYMENT
    port: int = DEFAULT_WEBHOOK_PORT  # the process's own, on loopback
    host: str = ""  # this machine, as the API server knows it; empty if it is out of reach
    relayed_subnet: str = ""  # see `HostAddress`
    relay_port: int = 0
    pod_labels: dict[str, str] = field(default_factory=dict)
    services: list[str] = field(default_factory=list)  # those that select the pods

    @classmethod
    def all(cls, workspace: Workspace) -> dict[str, "Route"]:
        """By the name of the process."""
        files = sorted(workspace.folder.glob("stand-ins/*/route.json"))
        return {f.parent.name: cls(f.parent, **json.loads(f.read_bytes())) for f in files}

    @classmethod
    def of(cls, workspace: Workspace, process: str, target: str) -> "Route":
        return cls.all(workspace).get(process) or cls(
            workspace.folder / "stand-ins" / process, target
        )

    def save(self) -> None:
        stored = {key: value for key, value in vars(self).items() if key != "folder"}
        write_private(self.folder / "route.json", json.dumps(stored))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def namespace(self) -> str:
        return self.target.partition("/")[0]

    @property
    def url(self) -> str:
        return f"https://{self.host}:{self.relay_port if self.relayed_subnet else self.port}"

    @property
    def certificates(self) -> Path:
        return self.folder / "certificates"

    def lay(self, address: HostAddress | None, port: int | None) -> None:
        """Settle the address, and have a certificate for it."""
        host, self.relayed_subnet = address or ("", "")
        is_moved, self.host, self.port = host != self.host, host, port or DEFAULT_WEBHOOK_PORT
        if self.relayed_subnet:
            self.relay_port = self.relay_port or ports.free_port()
        if is_moved or not all((self.certificates / f).exists() for f in FILES):
            self._issue_certificates()
        self.save()

    def learn(self, objects: Iterable[Obj]) -> None:
        """Take in what these objects say about which Services select the Deployment's pods."""
        here = [obj for obj in objects if namespace_of(obj) == self.namespace]
        for obj in here:
            if obj["kind"] == DEPLOYMENTS.kind and self.target.endswith(f"/{name_of(obj)}"):
                self.pod_labels = labels_of(dig(obj, "spec", "template"))
        selecting = {name_of(o): self._selects(o) for o in here if o["kind"] == SERVICES.kind}
        known = dict.fromkeys(self.services, True) | selecting
        self.services = sorted(name for name, selects in known.items() if selects)
        self.save()

    def endpoints(self) -> Endpoints:
        if not (self.host and self.services):
            return {}
        ca_bundle = base64.b64encode((self.certificates / "ca.crt").read_bytes()).decode()
        return {(self.namespace, name): Endpoint(self.url, ca_bundle) for name in self.services}

    def serves(self, obj: Obj) -> bool:
        """Whether the object has a webhook that is this stand-in's to answer."""
        called = map(webhooks.service_of, webhooks.hooks_of(webhooks.restored(obj)).values())
        return any(space == self.namespace and name in self.services for space, name in called)

    def _selects(self, service: Obj) -> bool:
        selector = dig(service, "spec", "selector")
        return bool(selector and isinstance(selector, dict)) and all(
            self.pod_labels.get(key) == value for key, value in selector.items()
        )

    def _issue_certificates(self) -> None:
        from devenv.host.certificates import Authority  # slow to import, and seldom needed

        authority = Authority("devenv webhooks")
        hosts = sorted({"localhost", "127.0.0.1", self.host} - {""})
        served = authority.issue("stand-in", hosts=hosts)
        for file, content in zip(FILES, (*served, authority.pair.certificate), strict=True):
            write_private(self.certificates / file, content)


def endpoints_of(routes: Iterable[Route]) -> Endpoints:
    return {service: to for route in routes for service, to in route.endpoints().items()}
