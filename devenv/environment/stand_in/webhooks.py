"""Pointing webhooks away from a Service, and back. All is pure, and nothing is changed in place."""

import copy
import json
from collections.abc import Mapping
from typing import NamedTuple

from devenv.kube.objects import Obj, annotations_of, dig
from devenv.kube.resources import CRDS, Resource

RESOURCES = [
    CRDS,
    *(
        Resource("admissionregistration.k8s.io/v1", kind, f"{kind.lower()}s", False)
        for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    ),
]
KINDS = {resource.kind for resource in RESOURCES}
# The object itself remembers what was replaced, so that no lost file can strand it.
ORIGINAL = "devenv.io/original-webhooks"
# These have cert-manager or OpenShift overwrite the caBundle.
INJECTIONS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")


class Endpoint(NamedTuple):
    url: str
    ca_bundle: str


Endpoints = Mapping[tuple[str, str], Endpoint]  # by a Service's namespace and name


def hooks_of(obj: Obj) -> dict[str, Obj]:
    """Whatever in the object has a `clientConfig`, by name."""
    if obj["kind"] == CRDS.kind:
        hooks = {"conversion": dig(obj, "spec", "conversion", "webhook")}
    else:
        listed = dig(obj, "webhooks", default=[]) if obj["kind"] in KINDS else []
        hooks = {dig(hook, "name"): hook for hook in listed}
    return {name: hook for name, hook in hooks.items() if dig(hook, "clientConfig")}


def service_of(hook: Obj) -> tuple[str, str]:
    service = dig(hook, "clientConfig", "service")
    return dig(service, "namespace"), dig(service, "name")


def redirected(obj: Obj, endpoints: Endpoints) -> Obj:
    """The object with exactly these Services replaced, whichever were before."""
    obj = restored(obj)
    if not any(service_of(hook) in endpoints for hook in hooks_of(obj).values()):
        return obj
    obj, replaced = copy.deepcopy(obj), {}
    for name, hook in hooks_of(obj).items():
        if endpoint := endpoints.get(service_of(hook)):
            replaced[name] = hook["clientConfig"]
            url = endpoint.url + dig(replaced[name], "service", "path", default="")
            hook["clientConfig"] = {"url": url, "caBundle": endpoint.ca_bundle}
    kept = obj["metadata"]["annotations"] = annotations_of(obj)
    injections = {key: kept.pop(key) for key in list(kept) if key.startswith(INJECTIONS)}
    kept[ORIGINAL] = json.dumps({"hooks": replaced, "annotations": injections}, sort_keys=True)
    return obj


def restored(obj: Obj) -> Obj:
    if ORIGINAL not in annotations_of(obj):
        return obj
    obj = copy.deepcopy(obj)
    original = json.loads(annotations_of(obj).pop(ORIGINAL))
    annotations_of(obj).update(original["annotations"])
    for name, hook in hooks_of(obj).items():
        if name in original["hooks"] and "url" in hook["clientConfig"]:
            hook["clientConfig"] = original["hooks"][name]
    return obj
