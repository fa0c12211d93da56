"""The parts of a small operator's repository."""

GROUP = "example.io"
RBAC = "rbac.authorization.k8s.io"
GO_MOD = "module example.invalid/pots\n\nrequire k8s.io/client-go v0.34.0\n"
MAIN = "package main\n\nfunc main() {}\n"


def named(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def crd(kind="Pot", has_status=True):
    spec = {"type": "object", "required": ["size"], "properties": {"size": {"type": "integer"}}}
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": status},
    }
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    version |= {"subresources": {"status": {}}} if has_status else {}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": GROUP, "names": names, "scope": "Namespaced", "versions": [version]}
    name = f"{names['plural']}.{GROUP}"
    return named("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def pot(name="one", **spec):
    return named(f"{GROUP}/v1", "Pot", name, spec=spec or {"size": 1})


def deployment(name="pots", namespace=None, kind="Deployment", **container):
    container = {"name": "main", "image": f"example.invalid/{name}:1"} | container
    pod = {"serviceAccountName": "pots", "containers": [container]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return named("apps/v1", kind, name, namespace, spec=spec)


def rights(namespace="default", binding="ClusterRoleBinding"):
    """Only the binding's subject names the namespace."""
    subject = {"kind": "ServiceAccount", "name": "pots", "namespace": namespace}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    bound = named(f"{RBAC}/v1", binding, "pots", subjects=[subject], roleRef=role)
    return [named("v1", "ServiceAccount", "pots"), bound]


def webhook(app):
    service = named("v1", "Service", app, spec={"selector": {"app": app}, "ports": [{"port": 443}]})
    hook = {"name": "pots.example.io", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    hook["clientConfig"] = {"service": {"name": app, "namespace": "default"}}
    kind = "ValidatingWebhookConfiguration"
    return [service, named("admissionregistration.k8s.io/v1", kind, app, webhooks=[hook])]
