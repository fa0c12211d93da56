"""The objects of an operator with all three kinds of webhook. Each name gives a separate one."""

import json
from dataclasses import dataclass
from pathlib import Path

SERVER = Path(__file__).with_name("server.py")
MANAGER = Path(__file__).with_name("manager.py")
INJECTION = "cert-manager.io/inject-ca-from"


def states(results):
    return {name: result["state"] for name, result in results.items()}


def installed(operator, *objects, name="all"):
    return {"name": f"{operator.name}-{name}", "manifests": list(objects)}


@dataclass
class Operator:
    name: str

    def object(self, api_version, kind, name="manager", **fields):
        metadata = {"name": name, "namespace": self.name}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    @property
    def group(self):
        return f"{self.name}.example.io"

    def namespace(self):
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}

    def workload(self, *env, replicas=2, volumes=(), **container):
        manager = {"name": "manager", "image": "manager.invalid/absent", "env": list(env)}
        pod = {
            "volumes": list(volumes),
            "serviceAccountName": "manager",
            "containers": [
                {"name": "sidecar", "image": "sidecar", "env": [{"name": "SIDECAR", "value": "x"}]},
                manager | container,
            ],
        }
        labels = {"app": self.name}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        return [
            self.object("v1", "ServiceAccount"),
            self.object("apps/v1", "Deployment", spec=spec),
        ]

    def all_rights(self):
        group = "rbac.authorization.k8s.io"
        return {
            "apiVersion": f"{group}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": self.name},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "manager", "namespace": self.name}],
        }

    def api_service(self):
        spec = {"group": f"stats.{self.group}", "version": "v1"}
        spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
        return {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"v1.{spec['group']}"},
            "spec": spec | {"service": {"name": "manager", "namespace": self.name}},
        }

    def service(self, target=9443):
        spec = {"selector": {"app": self.name}, "ports": [{"port": 443, "targetPort": target}]}
        return self.object("v1", "Service", spec=spec)

    def crd(self):
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"served": True, "schema": {"openAPIV3Schema": schema}}
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": self._client("convert")}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"widgets.{self.group}", "annotations": {INJECTION: "a/b"}},
            "spec": {
                "group": self.group,
                "names": {"kind": "Widget", "plural": "widgets"},
                "scope": "Cluster",
                "versions": [version | {"name": v, "storage": v == "v1"} for v in ("v1", "v2")],
                "conversion": {"strategy": "Webhook", "webhook": webhook},
            },
        }

    def webhooks(self):
        rule = {"apiGroups": [self.group], "apiVersions": ["v1"], "resources": ["widgets"]}
        return [
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": f"{kind}WebhookConfiguration",
                "metadata": {"name": self.name, "annotations": {INJECTION: "a/b"}},
                "webhooks": [
                    {
                        "name": self.group,
                        "admissionReviewVersions": ["v1"],
                        "sideEffects": "None",
                        "clientConfig": self._client(path),
                        "rules": [rule | {"operations": ["CREATE"]}],
                    }
                ],
            }
            for kind, path in (("Validating", "validate"), ("Mutating", "mutate"))
        ]

    def everything(self):
        return [self.namespace(), self.crd(), *self.workload(), self.service(), *self.webhooks()]

    def widget(self, name, size=1):
        identity = {"apiVersion": f"{self.group}/v1", "kind": "Widget"}
        return identity | {"metadata": {"name": name}, "spec": {"size": size}}

    def stand_in(self, port="${port.webhook}", **fields):
        process = {
            "command": ["${python}", str(SERVER), "$(DEVENV_WEBHOOK_PORT)"],
            "standsInFor": f"{self.name}/manager",
            "webhookPort": port,
        }
        return {"name": f"{self.name}-process", "process": process | fields}

    def manager(self, **fields):
        """A stand-in that has only what its pod has."""
        process = {"command": ["${python}", str(MANAGER), "${pod.args}"]}
        process |= {"standsInFor": f"{self.name}/manager"}
        return {"name": f"{self.name}-process", "process": process | fields}

    def assert_served(self, project, name):
        """Each kind of webhook leaves its own trace."""
        project.kubectl("create", "-f-", input=json.dumps(self.widget(name)))
        seen = project.get(f"widgets.v2.{self.group}", name)["spec"]
        assert seen == {"size": 1, "colour": "red", "convertedTo": f"{self.group}/v2"}
        oversized = json.dumps(self.widget("oversized", 11))
        refusal = project.run("exec", "--", "kubectl", "create", "-f-", input=oversized, code=1)
        assert "too big" in refusal.stderr

    def _client(self, path):
        return {"service": {"name": "manager", "namespace": self.name, "path": f"/{path}"}}
