"""Small scenarios and objects for tests."""

import sys

NODE = {"apiVersion": "v1", "kind": "Node"}
IDLER = {
    "name": "idler",
    "process": {
        "command": [
            sys.executable,
            "-uc",
            "import os, signal; print('pid', os.getpid()); signal.pause()",
        ],
        "ready": {"log": "pid"},
    },
}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} | (
        {"data": data} if data else {}
    )


def scenario(name, *steps, components=(), **fields):
    environment = {"cluster": {"provider": "embedded"}, "components": list(components)}
    header = {"apiVersion": "devenv/v1", "kind": "Scenario", "name": name}
    return header | {"environment": environment, "steps": list(steps)} | fields
