"""The objects by which the API server calls a Service. All is pure, and changes only copies."""

import base64
import copy
import json
from collections.abc import Callable, Collection
from contextlib import suppress

from devenv.kube.objects import Obj, annotations_of, dig
from devenv.kube.resources import API_SERVICES, CRDS, Resource

CONFIGURATIONS = [
    Resource("admissionregistration.k8s.io/v1", kind, f"{kind.lower()}s", False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
]
RESOURCES = [*CONFIGURATIONS, CRDS, API_SERVICES]
MANAGER = "devenv-stand-in"  # like an injector's, its edits are no drift
KINDS = {resource.kind for resource in RESOURCES}
# The object itself remembers what was replaced, so that no lost file can strand it.
ORIGINAL_BUNDLES = "devenv.io/original-ca-bundles"
ORIGINAL_CLIENTS = "devenv.io/original-webhooks"  # of 0.1, which put a URL in a Service's place
# These have cert-manager or OpenShift overwrite the caBundle.
INJECTIONS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")

Service = tuple[str, str]  # namespace, name


def hooks_of(obj: Obj) -> dict[str, Obj]:
    """Whatever in the object has a `clientConfig`, by name."""
    if obj["kind"] == CRDS.kind:
        hooks = {"conversion": dig(obj, "spec", "conversion", "webhook")}
    else:
        listed = dig(obj, "webhooks", default=[]) if obj["kind"] in KINDS else []
        hooks = {dig(hook, "name"): hook for hook in listed}
    return {name: hook for name, hook in hooks.items() if dig(hook, "clientConfig")}


def clients_of(obj: Obj) -> dict[str, Obj]:
    """The parts that name a `service`, and may have a `caBundle`."""
    clients = {name: hook["clientConfig"] for name, hook in hooks_of(obj).items()}
    if obj["kind"] == API_SERVICES.kind:
        clients = {"api": dig(obj, "spec")}
    return {name: client for name, client in clients.items() if dig(client, "service")}


def service_of(client: Obj) -> Service:
    return dig(client, "service", "namespace"), dig(client, "service", "name")


def authorities(client: Obj) -> str:
    """Its `caBundle` in PEM. Empty if that is absent or a placeholder."""
    with suppress(ValueError):
        text = base64.b64decode(client.get("caBundle") or "").decode("ascii", "ignore")
        return text if "-----BEGIN CERTIFICATE-----" in text else ""
    return ""


def injections(obj: Obj) -> dict[str, str]:
    return {key: value for key, value in annotations_of(obj).items() if key.startswith(INJECTIONS)}


def with_bundle(obj: Obj, names: Collection[str], authority: str) -> Obj:
    obj = copy.deepcopy(obj)
    for name, client in clients_of(obj).items():
        if name in names and not client.get("insecureSkipTLSVerify"):
            client["caBundle"] = base64.b64encode(authority.encode()).decode()
    return obj


def trusting(obj: Obj, names: Collection[str], authority: str) -> Obj:
    """As `with_bundle`, but `distrusting` can undo it."""
    original = _original(obj)
    replaced = {
        name: client["caBundle"] if authorities(client) else None
        for name, client in clients_of(obj).items()
        if name in names
    }
    original["bundles"] |= replaced
    obj = with_bundle(obj, names, authority)
    annotations = obj["metadata"]["annotations"] = annotations_of(obj)
    if any(replaced.values()):  # an injector is at work, and would put its own back
        original["annotations"] |= {key: annotations.pop(key) for key in injections(obj)}
    annotations[ORIGINAL_BUNDLES] = json.dumps(original, sort_keys=True)
    return obj


def distrusting(obj: Obj, services: Collection[Service], authority: str) -> Obj:
    if ORIGINAL_BUNDLES not in annotations_of(obj):
        return obj
    obj = copy.deepcopy(obj)
    original, clients = _original(obj), clients_of(obj)
    for name in [*original["bundles"]]:
        if name not in clients or service_of(clients[name]) in services:
            bundle = original["bundles"].pop(name)
            if name in clients and authorities(clients[name]) == authority:
                clients[name]["caBundle"] = bundle
    annotations_of(obj)[ORIGINAL_BUNDLES] = json.dumps(original, sort_keys=True)
    if not original["bundles"]:
        del annotations_of(obj)[ORIGINAL_BUNDLES]
        annotations_of(obj).update(original["annotations"])
    return obj


def migrated(obj: Obj) -> Obj:
    """With its Services back, where 0.1 had rewritten it."""
    if ORIGINAL_CLIENTS not in annotations_of(obj):
        return obj
    obj = copy.deepcopy(obj)
    original = json.loads(annotations_of(obj).pop(ORIGINAL_CLIENTS))
    annotations_of(obj).update(original["annotations"])
    for name, hook in hooks_of(obj).items():
        if name in original["hooks"] and "url" in hook["clientConfig"]:
            hook["clientConfig"] = original["hooks"][name]
            if not authorities(hook["clientConfig"]):  # a CRD may not go back to a placeholder
                hook["clientConfig"].pop("caBundle", None)
    return obj


def without_calls(obj: Obj, is_unserved: Callable[[Service], bool]) -> Obj | None:
    """What remains of the object when it calls no such Service."""
    dead = {name for name, client in clients_of(obj).items() if is_unserved(service_of(client))}
    if not dead:
        return obj
    if obj["kind"] == CRDS.kind:
        return obj | {"spec": obj["spec"] | {"conversion": {"strategy": "None"}}}
    rest = [hook for hook in obj.get("webhooks", []) if hook.get("name") not in dead]
    return obj | {"webhooks": rest} if rest else None


def _original(obj: Obj) -> Obj:
    stored = annotations_of(obj).get(ORIGINAL_BUNDLES)
    return json.loads(stored) if stored else {"bundles": {}, "annotations": {}}
