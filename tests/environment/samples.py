"""Small objects to install."""

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
CONTAINERS = [{"name": "main", "image": "example.invalid/app:1"}]


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def crd(group, kind, versions=("v1",), spec=None, labels=None, **names):
    plural = f"{kind.lower()}s"
    spec = spec or {"properties": {"size": {"type": "integer"}}}
    schema = {"type": "object", "properties": {"spec": {"type": "object", **spec}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", **({"labels": labels} if labels else {})},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, **names},
            "versions": [
                {"name": v, "served": True, "storage": v == "v1"}
                | {"schema": {"openAPIV3Schema": schema}}
                for v in versions
            ],
        },
    }


def workload(site, kind, name, **pod):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS, **pod}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return site.object(kind, name, "apps/v1", spec=spec)


def job(site, name, exit_code=0, **metadata):
    template = {
        "metadata": {"annotations": {"devenv.io/simulated-exit-code": str(exit_code)}},
        "spec": {"containers": CONTAINERS, "restartPolicy": "Never"},
    }
    spec = {"backoffLimit": 0, "template": template}
    return site.object("Job", name, "batch/v1", metadata, spec=spec)


def is_bound(claim):
    return claim["status"]["phase"] == "Bound"


def mounting(site, claim_name):
    """A pod, without which the default storage class binds no claim."""
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]
    return workload(site, "Deployment", "user", volumes=volumes)
