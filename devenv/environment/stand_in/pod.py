"""What a Deployment's pod would run with: variables, arguments, ports and a probe. All is pure."""

import base64
import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from posixpath import join, normpath

from devenv.kube.objects import Obj, annotations_of, dig, without

LOOPBACK = "127.0.0.1"
# In a Deployment, these describe its image's file system.
HOST_VARIABLES = {"HOME", "KUBECONFIG", "PATH", "TMPDIR"}
# The ConfigMaps and Secrets that a pod refers to, by kind and name. An absent one is left out.
Sources = Mapping[tuple[str, str], Obj]

ADDRESS = re.compile(
    r"(?P<before>(?:[^=]*=)?(?:\w+://)?)"
    r"(?:(?P<host>|0\.0\.0\.0|\[::1?\]|localhost|127\.0\.0\.1):)?(?P<port>\d+)(?P<after>/.*)?"
)
LISTENING_FLAG = re.compile(r"(?i)bind|listen")
PORT_FLAG = re.compile(r"(?i)port|addr|bind|listen|^-p=?$")
UNITS = {
    **{unit: Fraction(1000) ** power for power, unit in enumerate(("m", "", *"kMGTPE"), -1)},
    **{f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def main_container(template: Obj) -> Obj:
    """The operator's, among sidecars."""
    name = annotations_of(template).get("kubectl.kubernetes.io/default-container", "manager")
    containers: list[Obj] = dig(template, "spec", "containers") or [{}]
    return min(containers, key=lambda c: (c.get("name") != name, "proxy" in str(c.get("name"))))


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `$(NAME)` as a kubelet does: an unknown name stays, and `$$(NAME)` escapes."""

    def fill(match: re.Match[str]) -> str:
        is_escaped, name = match.groups()
        return match[0][1:] if is_escaped else variables.get(name, match[0])

    return re.sub(r"\$(\$)?\(([\w.-]+)\)", fill, text)


def data_of(source: Obj) -> dict[str, bytes]:
    is_secret = source["kind"] == "Secret"
    plain = {} if is_secret else dig(source, "data", default={})
    encoded = dig(source, "data" if is_secret else "binaryData", default={})
    return {key: text.encode() for key, text in plain.items()} | {
        key: base64.b64decode(text or "") for key, text in encoded.items()
    }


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

    def variable_sources(self) -> dict[tuple[str, str], bool]:
        """Each ConfigMap and Secret that its variables come from, and whether it is required."""
        holders = [
            *self.container.get("envFrom", []),
            *(entry.get("valueFrom", {}) for entry in self.container.get("env", [])),
        ]
        references = (found for holder in holders if (found := _reference(holder)))
        ordered = sorted(references, key=lambda found: not found[1].get("optional"))
        return {(kind, ref["name"]): not ref.get("optional") for kind, ref in ordered}

    def variables(self, sources: Sources) -> tuple[dict[str, str], list[str]]:
        """Its environment, and what is missing from it that a kubelet would insist on."""
        variables: dict[str, str] = {}
        missing = []

        def read(kind: str, reference: Obj) -> dict[str, str] | None:
            source = sources.get((kind, reference["name"]))
            return source and {k: v.decode(errors="replace") for k, v in data_of(source).items()}

        for entry in self.container.get("envFrom", []):
            if found := _reference(entry):
                data = read(*found)
                variables |= {entry.get("prefix", "") + k: v for k, v in (data or {}).items()}
                if data is None and not found[1].get("optional"):
                    missing.append(f"those of {found[0]} {found[1]['name']}")
        for entry in self.container.get("env", []):
            name, holder = entry["name"], entry.get("valueFrom")
            if not holder:
                variables[name] = expand(entry.get("value", ""), variables)
            elif not (found := _reference(holder)):
                variables[name] = self.downward(holder)
            elif (value := (read(*found) or {}).get(found[1]["key"])) is not None:
                variables[name] = value
            elif not found[1].get("optional"):
                missing.append(f"{name} (key {found[1]['key']} of {found[0]} {found[1]['name']})")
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
        return str(math.ceil(_quantity(amount) / (_quantity(selector.get("divisor", 1)) or 1)))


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


def _reference(holder: Obj) -> tuple[str, Obj] | None:
    for prefix, kind in (("configMap", "ConfigMap"), ("secret", "Secret")):
        if reference := holder.get(f"{prefix}Ref") or holder.get(f"{prefix}KeyRef"):
            return kind, reference
    return None


def _quantity(value: object) -> Fraction:
    unit = max((unit for unit in UNITS if str(value).endswith(unit)), key=len)
    return Fraction(str(value).removesuffix(unit)) * UNITS[unit]
