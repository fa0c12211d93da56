"""What the user's rules ask of a container."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from devenv.kube.matching import matches, search
from devenv.kube.objects import Obj, annotations_of, owners_of

EXIT_CODE = "devenv.io/simulated-exit-code"


@dataclass
class Simulation:
    """The content of SIMULATION_FILE. A rule is a `spec.simulation.Rule`, dumped."""

    declared: list[Obj] = field(default_factory=list)  # by the environment file
    added: list[Obj] = field(default_factory=list)
    stopped_nodes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, file: Path) -> "Simulation":
        try:
            return cls(**json.loads(file.read_bytes()))
        except (FileNotFoundError, ValueError):
            return cls()

    def rules_for(self, pod: Obj) -> list[Obj]:
        return [rule for rule in (*self.declared, *self.added) if matches(rule["pods"], pod)]


@dataclass(frozen=True)
class Script:
    starts_after: float = 0
    ready: bool = True
    runs_for: float | None = None  # for ever
    exit_code: int = 0
    may_restart: bool = True
    stops_after: float = 0
    logs: str | None = None
    answers: tuple[Obj, ...] = ()

    def answer(self, command: str) -> Obj | None:
        return next((a for a in self.answers if search(a["command"], command) is not None), None)


def script_of(pod: Obj, container: Obj, rules: list[Obj]) -> Script:
    """The last rule decides how a container lives. What it prints and answers adds up."""
    rules = [rule for rule in reversed(rules) if rule["container"] in (None, container["name"])]
    # A rule for a whole pod would otherwise hold it up, or end it, in its first init container.
    is_main = container in pod["spec"]["containers"]
    last = next((rule for rule in rules if is_main or rule["container"]), {})
    runs_for, exit_code = last.get("runs_for"), last.get("exit_code")
    by_itself = _own_exit_code(pod) if is_main else None if is_sidecar(container) else 0
    if runs_for is None and (exit_code, by_itself) != (None, None):
        runs_for = 0
    is_annotated = bool(by_itself) and exit_code is None
    return Script(
        starts_after=last.get("starts_after", 0),
        ready=last.get("ready", True),
        runs_for=None if runs_for == "forever" else runs_for,
        exit_code=(by_itself or 0) if exit_code is None else exit_code,
        may_restart=not is_annotated,
        stops_after=last.get("stops_after", 0),
        logs=next((rule["logs"] for rule in rules if rule["logs"] is not None), None),
        answers=tuple(answer for rule in rules for answer in rule["exec"]),
    )


def is_sidecar(init_container: Obj) -> bool:
    return init_container.get("restartPolicy") == "Always"


def _own_exit_code(pod: Obj) -> int | None:
    """How a pod ends that is meant to end: a Job's, a Helm hook, or one annotated so."""
    annotations = annotations_of(pod)
    if pod["spec"].get("restartPolicy") == "Always":
        return None
    if annotations.get(EXIT_CODE, "").isdecimal():
        return int(annotations[EXIT_CODE]) % 256
    owners = [owner["kind"] for owner in owners_of(pod)]
    return 0 if "Job" in owners or "helm.sh/hook" in annotations else None
