"""The daemon between an environment's processes and its API server.

It gives each process a port, writes down each request, and injects faults. All its files are in
one private folder:

    control.json        where it takes orders, and the token that they need
    requests-N.jsonl    the journal
    routes/NAME/        one process's kubeconfig, ca.crt and denied requests
"""

from pathlib import Path

HOST = "127.0.0.1"
CONTROL_FILE = "control.json"
AUTHORITY_FILE = "ca.crt"
KUBECONFIG_FILE = "kubeconfig"


def route_folder(folder: Path, component: str) -> Path:
    return folder / "routes" / component
