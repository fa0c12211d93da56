"""An operator that keeps a ConfigMap with a message for each Greeting."""

import os
from pathlib import Path

import kopf
from kubernetes import client, config

SALUTATION = os.environ["SALUTATION"]  # the Deployment sets it


@kopf.on.startup()
def configure(settings, **_):
    config.load_config()
    settings.execution.default_backoff = 1  # or one failed write costs a minute
    # A pod has the defaults. As a stand-in, it gets a port and a certificate from devenv.
    port = os.environ.get("DEVENV_WEBHOOK_PORT")
    certificates = Path(os.environ.get("DEVENV_WEBHOOK_CERT_DIR", "/etc/webhook"))
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1" if port else None,
        port=int(port or 9443),
        certfile=certificates / "tls.crt",
        pkeyfile=certificates / "tls.key",
    )


@kopf.on.validate("greetings.example.io", id="validate")
def validate(spec, **_):
    if spec["name"].lower() == "nobody":
        raise kopf.AdmissionError("there is no point in greeting nobody")


@kopf.on.resume("greetings.example.io")
@kopf.on.create("greetings.example.io")
@kopf.on.update("greetings.example.io")
def greet(name, namespace, spec, patch, **_):
    message = f"{SALUTATION}, {spec['name']}!"
    card = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"message": message}}
    kopf.adopt(card, forced=True, strict=True)
    client.CoreV1Api().patch_namespaced_config_map(
        name, namespace, card, field_manager="greeter", _content_type="application/apply-patch+yaml"
    )
    patch.status["message"] = message
