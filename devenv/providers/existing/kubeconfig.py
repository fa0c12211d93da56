"""One context of the user's kubeconfig files, which are only ever read."""

import os
from pathlib import Path

from devenv.errors import BadInput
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
    extracted: Obj = {"apiVersion": "v1", "kind": "Config", "current-context": context_name}
    for section in ("cluster", "user"):
        known, name = _merged(configs, section), str(context.get(section) or "")
        if section == "cluster" and name not in known:  # kubectl takes an unknown user for none
            raise BadInput(f"the context {context_name!r} has the unknown cluster {name!r}.")
        context[section] = name = name or "anonymous"
        extracted[f"{section}s"] = [{"name": name, section: known.get(name, {})}]
    return extracted | {"contexts": [{"name": context_name, "context": context}]}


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
