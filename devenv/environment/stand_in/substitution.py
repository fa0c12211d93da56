"""What changes in a component's objects for stand-ins, and for want of running pods."""

from dataclasses import dataclass

from devenv.environment.live import Install, LiveEnvironment
from devenv.environment.stand_in import certificates, webhooks
from devenv.environment.stand_in.certificates import CERT_MANAGER
from devenv.environment.stand_in.pod import selects
from devenv.environment.stand_in.record import Record
from devenv.environment.stand_in.webhooks import Service
from devenv.kube.objects import Obj, Ref, dig, labels_of, name_of, namespace_of
from devenv.kube.resources import CRDS, DEPLOYMENTS, SECRETS, SERVICES

CERT_MANAGER_LABELS = "app.kubernetes.io/name=cert-manager,app.kubernetes.io/component=controller"
UNSERVED_CURES = (
    "Run its program as a process with standsInFor, leave it out with `unserved: skip`,"
    " or use --provider kind"
)


@dataclass(frozen=True)
class StandIns:
    targets: list[str]  # NAMESPACE/DEPLOYMENT

    @classmethod
    def planned(cls, environment: LiveEnvironment) -> "StandIns":
        processes = [c.process for c in environment.plan.components if c.process]
        return cls([p.stands_in_for for p in processes if p.stands_in_for])

    def include(self, obj: Obj, default_namespace: str = "") -> bool:
        target = f"{namespace_of(obj) or default_namespace}/{name_of(obj)}"
        return obj["kind"] == DEPLOYMENTS.kind and target in self.targets

    def scaled_down(self, objects: list[Obj]) -> list[Obj]:
        """The objects, with no replica of a replaced Deployment."""
        return [
            obj | {"spec": dig(obj, "spec", default={}) | {"replicas": 0}}
            if self.include(obj)
            else obj
            for obj in objects
        ]


async def substituted(install: Install, objects: list[Obj], namespace: str) -> list[Obj]:
    """A component's objects, fitted to what really runs. Those that need no change stay."""
    is_skipping = install.component.unserved == "skip"
    if not (is_skipping or StandIns.planned(install.environment).targets):
        return objects
    served = await served_services(install, objects, namespace)
    objects = await _with_certificates(install, objects, namespace)
    if not is_skipping or install.environment.provider.capabilities.containers:
        return objects
    rest = [webhooks.without_calls(obj, lambda service: service not in served) for obj in objects]
    if changed := [obj for obj, left in zip(objects, rest, strict=True) if left is not obj]:
        install.note(f"skipped what only a simulated pod could answer, in {_listed(changed)}")
    for obj in (obj for obj, left in zip(objects, rest, strict=True) if not left):
        # Until it is pruned, one that an earlier `up` made would refuse the rest.
        resource = await install.client.resource_of(obj)
        live = await install.client.get(resource, name_of(obj))
        if live and live.get("webhooks") and install.ledger.made(live):
            await install.client.patch(resource, name_of(obj), {"webhooks": None})
    return [*filter(None, rest)]


async def served_services(install: Install, objects: list[Obj], namespace: str) -> set[Service]:
    """Those that select a stand-in's pod, once these objects have joined the cluster's."""
    client, served = install.client, set[Service]()
    for record in Record.all(install.environment.workspace).values():
        live = await client.get(DEPLOYMENTS, record.deployment, record.namespace)
        coming = [obj for obj in objects if (namespace_of(obj) or namespace) == record.namespace]
        known = [
            *filter(None, [live]),
            *await client.items(SERVICES, record.namespace, none_if=403),
        ]
        latest = {(obj["kind"], name_of(obj)): obj for obj in (*known, *coming)}
        template = dig(latest.get((DEPLOYMENTS.kind, record.deployment)), "spec", "template")
        names = [
            name
            for (kind, name), obj in latest.items()
            if kind == SERVICES.kind and selects(obj, labels_of(template))
        ]
        record.update(services=sorted(names))
        served |= {(record.namespace, name) for name in names}
    return served


async def warn_of_unserved(install: Install, callers: list[Obj]) -> None:
    """Of the calls in these objects, which are in the cluster, that no stand-in will answer."""
    served = await served_services(install, [], "")
    # A later component may yet bring a stand-in's Service or Deployment.
    records = Record.all(install.environment.workspace).values()
    is_last = not any(c.manifests or c.helm for c in install.environment.to_come)
    undecided = {record.namespace for record in records if not (record.services or is_last)}

    def is_unserved(service: Service) -> bool:
        return service not in served and service[0] not in undecided

    if dead := [obj for obj in callers if webhooks.without_calls(obj, is_unserved) is not obj]:
        problem = f"nothing will answer {_listed(dead)}, since pods are simulated"
        install.note(f"{problem}. {UNSERVED_CURES}")


async def _with_certificates(install: Install, objects: list[Obj], namespace: str) -> list[Obj]:
    """Nobody should have to install cert-manager for a stand-in's sake."""
    requests = [obj for obj in objects if Ref.of(obj).group == CERT_MANAGER]
    if not requests:
        return objects
    is_known = await install.client.served(f"{CERT_MANAGER}/v1") or any(
        obj["kind"] == CRDS.kind and name_of(obj) == f"certificates.{CERT_MANAGER}"
        for obj in objects
    )
    if is_known and await _does_cert_manager_run(install):
        return objects
    workspace = install.environment.workspace
    asked = [*filter(certificates.is_certificate, requests)]
    secrets = [await certificates.secret_for(workspace, each) for each in asked]

    def key(obj: Obj) -> str:
        return f"{namespace_of(obj) or namespace}/{name_of(obj)}"

    supplied, sources = {*map(key, secrets)}, {*map(key, (*asked, *secrets))}
    kept = [
        certificates.injected(workspace, obj, sources)
        for obj in objects
        if (is_known or Ref.of(obj).group != CERT_MANAGER)
        and not (obj["kind"] == SECRETS.kind and key(obj) in supplied)
    ]
    done = [f"left out {_listed(requests)}"] * (not is_known)
    if done := done + [f"supplied {_listed(secrets)}"] * bool(secrets):
        install.note(f"no cert-manager runs, so devenv {' and '.join(done)}")
    return [*secrets, *kept]


async def _does_cert_manager_run(install: Install) -> bool:
    """Given that its CRDs are installed."""
    environment = install.environment
    if environment.provider.capabilities.containers:
        return True
    controllers = await install.client.items(DEPLOYMENTS, labels=CERT_MANAGER_LABELS)
    return any(map(StandIns.planned(environment).include, controllers))


def _listed(objects: list[Obj]) -> str:
    return ", ".join(str(Ref.of(obj)) for obj in objects)
