"""One context of the user's kubeconfig files, which are only ever read."""

import os
from pathlib import Path

from devenv.errors import BadInput
from devenv.kube.kubeconfig import Context
from devenv.kube.objects import Obj, dig
from devenv.spec import documents
from devenv.spec.problems import suggestion

FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def extract(context_name: str | None) -> Obj:
    """A kubeconfig with that context alone, which works from any folder."""
    configs = {file: _read(file) for file in _files()}
    contexts = _merged(configs, "context")
    if not context_name:
        raise BadInput(
            "the existing provider needs a context, and never assumes the current one.",
            f"Name it with --context or cluster.context; {suggestion('', contexts)}",
        )
    if context_name not in contexts:
        raise BadInput(
            f"your kubeconfig has no context {context_name!r}; {suggestion(context_name, contexts)}"
        )
    context = contexts[context_name]
    clusters, cluster = _merged(configs, "cluster"), str(context.get("cluster") or "")
    if cluster not in clusters:
        raise BadInput(f"the context {context_name!r} has the unknown cluster {cluster!r}.")
    name = str(context.get("user") or "")
    user = _merged(configs, "user").get(name, {})  # kubectl takes an unknown one for none
    settings = context | {"cluster": cluster, "user": name}
    return Context(context_name, settings, clusters[cluster], user).as_config()


def _files() -> list[Path]:
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return [file.absolute() for file in listed or [Path.home() / ".kube/config"] if file.exists()]


def _read(file: Path) -> Obj:
    found = documents.parse(documents.read_file(file), str(file))
    if found and not isinstance(found[0].value, dict):
        raise BadInput(f"{file} is not a kubeconfig.", "Correct it, or KUBECONFIG.")
    return found[0].value if found else {}


def _merged(configs: dict[Path, Obj], section: str) -> dict[str, Obj]:
    """As in kubectl, the first file to define a name wins."""
    merged: dict[str, Obj] = {}
    for file, config in configs.items():
        for entry in dig(config, f"{section}s", default=[]):
            if isinstance(fields := dig(entry, section, default={}), dict):
                merged.setdefault(str(dig(entry, "name")), _portable(fields, file.parent))
    return merged


def _portable(fields: Obj, folder: Path) -> Obj:
    """Paths are relative to the file that holds them. A bare command is looked up on PATH."""
    fields = fields | {key: str(folder / fields[key]) for key in FILE_FIELDS if fields.get(key)}
    if os.sep in (command := dig(fields, "exec", "command", default="")):
        fields["exec"] = fields["exec"] | {"command": str(folder / command)}
    if dig(fields, "exec", "interactiveMode") == "Always":  # Helm is run without a terminal
        fields["exec"] = fields["exec"] | {"interactiveMode": "IfAvailable"}
    return fields
