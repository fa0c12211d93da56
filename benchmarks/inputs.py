"""The files that the benchmarks install."""


def crd(name):
    spec = {"type": "object", "properties": {"size": {"type": "integer"}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{name}s.example.io"},
        "spec": {
            "group": "example.io",
            "scope": "Namespaced",
            "names": {"kind": name.title(), "plural": f"{name}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}}


def deployment(name, replicas):
    pod = {"containers": [{"name": "app", "image": "example/app"}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def write_chart(project, name, crds):
    project.write(f"{name}/Chart.yaml", {"apiVersion": "v2", "name": name, "version": "1.0.0"})
    project.write(f"{name}/crds/crds.yaml", *map(crd, crds))
    project.write(f"{name}/templates/settings.yaml", config_map(name))
    return {"name": name, "helm": {"chart": f"./{name}"}, "needs": []}
