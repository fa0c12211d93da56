"""The requests that RBAC denied a process and has not allowed since, each with what it lacks."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from devenv.host.folders import write_private
from devenv.kube.objects import Obj
from devenv.kube.proxy.requests import subject

FILE = "denied.json"
LIMIT = 100
NAME = r'[^"\s]*'
CANNOT = re.compile(
    rf'is forbidden: User "[^"]*" cannot (?P<verb>\w+) resource "(?P<resource>{NAME})"'
    rf' in API group "(?P<group>{NAME})" (?:in the namespace "(?P<namespace>{NAME})"|at the)'
)
CANNOT_PATH = re.compile(rf'^forbidden: User "[^"]*" cannot (\w+) path "({NAME})"')
ESCALATION = "is attempting to grant RBAC permissions not currently held:"
GRANTED_FIELDS = {
    "APIGroups": "apiGroups",
    "Resources": "resources",
    "ResourceNames": "resourceNames",
    "NonResourceURLs": "nonResourceURLs",
    "Verbs": "verbs",
}


@dataclass(frozen=True)
class Denial:
    request: str
    rules: list[dict[str, list[str]]]  # as in a Role
    namespace: str  # where they are needed; if empty, everywhere

    def __str__(self) -> str:
        rules = ", ".join(re.sub(r'"(\w+)":', r"\1:", json.dumps(rule)) for rule in self.rules)
        holder = f"a Role in {self.namespace}" if self.namespace else "a ClusterRole"
        return f"{self.request} was denied; it needs {rules} in {holder}"


def explain(request: Obj, message: str) -> Denial | None:
    """From the words of a 403. None if it came from admission, where no rule would help.

    The missing right need not be the request's own: it may be to impersonate, or to grant.
    """
    namespace = request["namespace"]
    if found := CANNOT.search(message):
        namespace = found["namespace"] or ""
        group, resource, verb = found.group("group", "resource", "verb")
        rules = [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]
    elif found := CANNOT_PATH.search(message):
        rules = [{"nonResourceURLs": [found[2]], "verbs": [found[1]]}]
    else:
        rules = [*filter(None, map(_granted, message.partition(ESCALATION)[2].splitlines()))]
    return Denial(subject(request), rules, namespace) if rules else None


def _granted(line: str) -> dict[str, list[str]]:
    """Of `{APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]}`."""
    return {
        GRANTED_FIELDS[field]: re.findall(r'"([^"]*)"', values)
        for field, values in re.findall(rf"\b({'|'.join(GRANTED_FIELDS)}):\[([^]]*)\]", line)
    }


def load(folder: Path) -> dict[str, Denial]:
    try:
        return {
            key: Denial(**each) for key, each in json.loads((folder / FILE).read_text()).items()
        }
    except (FileNotFoundError, ValueError):
        return {}


class Keeper:
    """Keeps one process's file current. Anyone may delete the file, to start afresh."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._keys = set(load(folder))  # spares an allowed request a look at the file

    def note(self, request: Obj, denial: Denial | None) -> None:
        """Of a request that the server has answered."""
        # A rule can name objects, but not those to be created.
        key = subject(request | {"name": ""} if request["verb"] == "create" else request)
        if not denial and key not in self._keys:
            return
        denied = load(self._folder)
        if denial:
            denied = dict([*(denied | {key: denial}).items()][-LIMIT:])
        else:
            denied.pop(key, None)
        self._keys = set(denied)
        with suppress(OSError):
            stored = {key: asdict(each) for key, each in denied.items()}
            write_private(self._folder / FILE, json.dumps(stored))
