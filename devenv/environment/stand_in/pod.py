"""What a Deployment's pod would run with: variables, arguments, ports and a probe. All is pure."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from posixpath import join, normpath

from devenv.kube.objects import Obj, annotations_of, dig, quantity, without
from devenv.kube.pods import Need, Sources, data_of, expand, need_of

LOOPBACK = "127.0.0.1"
# In a Deployment, these describe its image's file system.
HOST_VARIABLES = {"HOME", "KUBECONFIG", "PATH", "TMPDIR"}

ADDRESS = re.compile(
    r"(?P<before>(?:[^=]*=)?(?:\w+://)?)"
    r"(?:(?P<host>|0\.0\.0\.0|\[::1?\]|localhost|127\.0\.0\.1):)?(?P<port>\d+)(?P<after>/.*)?"
)
LISTENING_FLAG = re.compile(r"(?i)bind|listen")
PORT_FLAG = re.compile(r"(?i)port|addr|bind|listen|^-p=?$")


def main_container(template: Obj) -> Obj:
    """The operator's, among sidecars."""
    name = annotations_of(template).get("kubectl.kubernetes.io/default-container", "manager")
    containers: list[Obj] = dig(template, "spec", "containers") or [{}]
    return min(containers, key=lambda c: (c.get("name") != name, "proxy" in str(c.get("name"))))


@dataclass(frozen=True)
class Pod:
    obj: Obj  # as the API server would hold it, had it been scheduled

    @classmethod
    def of(cls, deployment: Obj, node: str) -> "Pod":
        own, template = deployment["metadata"], deployment["spec"]["template"]
        identity = {"name": f"{own['name']}-stand-in", "namespace": own["namespace"]}
        addresses = {f"{of}IP{s}": LOOPBACK for of in ("pod", "host") for s in ("", "s")}
        return cls(
            {
                "metadata": dig(template, "metadata", default={}) | identity | {"uid": own["uid"]},
                "spec": {"serviceAccountName": "default", "nodeName": node} | template["spec"],
                "status": addresses,
            }
        )

    @property
    def container(self) -> Obj:
        return main_container(self.obj)

    @property
    def account(self) -> str:
        return str(self.obj["spec"]["serviceAccountName"])

    @property
    def probe(self) -> Obj:
        """The most telling one that needs no program of the image."""
        probes = (self.container.get(f"{k}Probe", {}) for k in ("readiness", "startup", "liveness"))
        return next((probe for probe in probes if probe and "exec" not in probe), {})

    @property
    def ports(self) -> set[int]:
        """Those that the container declares or probes."""
        probes = [value for key, value in self.container.items() if key.endswith("Probe")]
        probed = {self.port(dig(way, "port")) for probe in probes for way in probe.values()}
        return ({each["containerPort"] for each in self.container.get("ports", [])} | probed) - {0}

    @property
    def sidecar_ports(self) -> set[int]:
        declared = (p for c in self.obj["spec"]["containers"] for p in c.get("ports", []))
        return {each["containerPort"] for each in declared} - self.ports

    def port(self, port: int | str | None) -> int:
        """A port's number, given that or its name. 0 if there is none."""
        declared = (p for c in self.obj["spec"]["containers"] for p in c.get("ports", []))
        named = (each["containerPort"] for each in declared if port and each.get("name") == port)
        return port if isinstance(port, int) else next(named, 0)

    def is_selected_by(self, service: Obj) -> bool:
        return selects(service, dig(self.obj, "metadata", "labels", default={}))

    def variables(self, sources: Sources) -> tuple[dict[str, str], list[str]]:
        """Its environment, and what is missing from it that a kubelet would insist on."""
        variables: dict[str, str] = {}
        missing = []

        def read(need: Need) -> dict[str, str]:
            source = sources.get(need.source)
            return (
                {k: v.decode(errors="replace") for k, v in data_of(source).items()}
                if source
                else {}
            )

        for entry in self.container.get("envFrom", []):
            if need := need_of(entry):
                variables |= {entry.get("prefix", "") + k: v for k, v in read(need).items()}
                if not (sources.get(need.source) or need.is_optional):
                    missing.append(f"those of {' '.join(need.source)}")
        for entry in self.container.get("env", []):
            name, holder = entry["name"], entry.get("valueFrom")
            if not holder:
                variables[name] = expand(entry.get("value", ""), variables)
            elif not (need := need_of(holder)):
                variables[name] = self.downward(holder)
            elif (value := read(need).get(need.keys[0])) is not None:
                variables[name] = value
            elif not need.is_optional:
                missing.append(f"{name} (key {need.keys[0]} of {' '.join(need.source)})")
        binary = [name for name, value in variables.items() if "\0" in value]
        missing += [f"{name} (it holds a NUL byte)" for name in binary]
        return without(variables, *binary, *HOST_VARIABLES), missing

    def downward(self, holder: Obj) -> str:
        """The value of a `fieldRef` or a `resourceFieldRef`."""
        if resource := holder.get("resourceFieldRef"):
            return self._resource(resource)
        path, _, key = dig(holder, "fieldRef", "fieldPath", default="").partition("['")
        value = dig(self.obj, *path.split("."), *filter(None, [key[:-2]]), default="")
        if isinstance(value, dict):
            return "\n".join(
                f"{k}={json.dumps(value[k], ensure_ascii=False)}" for k in sorted(value)
            )
        return str(value)

    def arguments(self, variables: Mapping[str, str]) -> list[str]:
        words = [*self.container.get("command", [])[1:], *self.container.get("args", [])]
        return [expand(word, variables) for word in words]

    def relocated(self, text: str, places: Mapping[str, object], kept: Collection[str] = ()) -> str:
        """With each path under a mount leading to where that volume's files really are.

        The `kept` mounts are at their own paths. Only a relative path to one has to change.
        """
        flag, equals, value = text.rpartition("=")
        absolute = normpath(join(self.container.get("workingDir", "/"), value))
        if re.search(r"\w[./]\w|^\./", value) and any(
            f"{absolute}/".startswith(f"{path}/") for path in places
        ):
            text = flag + equals + (value if value.startswith("/") else absolute)
        paths = "|".join(map(re.escape, sorted(places, key=len, reverse=True))) or "(?!)"
        return re.sub(
            rf"(?:(?<=://)|(?<![\w./-]))(?:{paths})(?![\w.-])",
            lambda match: match[0] if match[0] in kept else str(places[match[0]]),
            text,
        )

    def _resource(self, selector: Obj) -> str:
        containers = {each["name"]: each for each in self.obj["spec"]["containers"]}
        container = containers.get(selector.get("containerName"), self.container)
        bound, resource = selector["resource"].split(".", 1)
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        nodes = {"cpu": os.cpu_count(), "memory": memory} if bound == "limits" else {}
        limit = dig(container, "resources", "limits", resource, default=nodes.get(resource, 0))
        amount = dig(container, "resources", bound, resource, default=limit)
        return str(math.ceil((quantity(amount) or 0) / (quantity(selector.get("divisor")) or 1)))


def selects(service: Obj, labels: Mapping[str, str]) -> bool:
    selector = dig(service, "spec", "selector")
    return bool(selector and isinstance(selector, dict)) and all(
        labels.get(key) == value for key, value in selector.items()
    )


def with_ports_moved(
    words: list[str], declared: Collection[int], move: Callable[[int], int]
) -> list[str]:
    """Each port that the pod listens on, where a word names it, becomes another on loopback."""
    moved = []
    for previous, word in zip(["", *words], words, strict=False):
        if match := ADDRESS.fullmatch(word):
            before, host, port, after = match.group("before", "host", "port", "after")
            is_value = not before and previous.startswith("-") and "=" not in previous
            flag = previous if is_value else before
            if host is None:
                is_own = int(port) in declared and bool(not flag or PORT_FLAG.search(flag))
            else:  # nobody calls an address without a host
                is_listened = host in ("", "0.0.0.0", "[::]") or LISTENING_FLAG.search(flag)
                is_own = int(port) in declared or bool(is_listened and int(port))
            if is_own:
                address = "" if host is None else f"{LOOPBACK}:"
                word = f"{before}{address}{move(int(port))}{after or ''}"
        moved.append(word)
    return moved
