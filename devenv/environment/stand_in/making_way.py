"""How the objects that devenv installs make way for stand-ins."""

from dataclasses import dataclass, field

from devenv.environment.live import Install, LiveEnvironment
from devenv.environment.stand_in import webhooks
from devenv.environment.stand_in.route import Route, endpoints_of
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj, Ref, dig, name_of, namespace_of
from devenv.kube.resources import DEPLOYMENTS
from devenv.kube.stages import defined_kinds

CERT_MANAGER = "cert-manager.io"


@dataclass(frozen=True)
class StandIns:
    targets: list[str]  # NAMESPACE/DEPLOYMENT
    workspace: Workspace = field(repr=False)

    @classmethod
    def planned(cls, environment: LiveEnvironment) -> "StandIns":
        processes = [c.process for c in environment.plan.components if c.process]
        return cls([p.stands_in_for for p in processes if p.stands_in_for], environment.workspace)

    def include(self, obj: Obj, default_namespace: str = "") -> bool:
        target = f"{namespace_of(obj) or default_namespace}/{name_of(obj)}"
        return obj["kind"] == DEPLOYMENTS.kind and target in self.targets

    def make_way(self, objects: list[Obj]) -> list[Obj]:
        """The objects, with no replica of a replaced Deployment, and its webhooks redirected."""
        routes = Route.all(self.workspace).values()
        for route in routes:
            route.learn(objects)
        endpoints = endpoints_of(routes)
        return [
            obj | {"spec": dig(obj, "spec", default={}) | {"replicas": 0}}
            if self.include(obj)
            else webhooks.redirected(obj, endpoints)
            for obj in objects
        ]


async def without_needless(install: Install, objects: list[Obj], namespace: str) -> list[Obj]:
    """Leave out the cert-manager objects beside a replaced Deployment, if none would be served.

    A stand-in has devenv's certificate, so nobody should have to install cert-manager for it.
    """
    stand_ins = StandIns.planned(install.environment)
    requests = [obj for obj in objects if Ref.of(obj).group == CERT_MANAGER]
    if (
        not requests
        or not any(stand_ins.include(obj, namespace) for obj in objects)
        or (CERT_MANAGER, "Certificate") in defined_kinds(objects)
        or await install.client.served(f"{CERT_MANAGER}/v1")
    ):
        return objects
    names = ", ".join(str(Ref.of(obj)) for obj in requests)
    install.note(f"left out {names}: there is no cert-manager, and the stand-in needs none")
    return [obj for obj in objects if obj not in requests]
