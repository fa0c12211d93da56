"""What the tests on real kind clusters share."""

import os
import secrets
import subprocess

BASE_IMAGE = os.environ.get("DEVENV_TEST_BASE_IMAGE", "python:3.13-slim")
PAUSE_IMAGE = "registry.k8s.io/pause:3.10"  # every node image holds it


def unique_name():
    """Cluster names are shared by all who use one Docker engine."""
    return f"test-{secrets.token_hex(3)}"


def docker(*arguments):
    return subprocess.run(["docker", *arguments], check=True, text=True, capture_output=True).stdout


def containers(cluster):
    return docker("ps", "-aq", f"--filter=label=io.x-k8s.kind.cluster={cluster}").split()


def workload(name, image, kind="Deployment", **container):
    labels = {"app": name}
    pod = {
        "containers": [{"name": "main", "image": image, **container}],
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 1,
    }
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
