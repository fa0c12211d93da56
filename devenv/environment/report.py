"""The outcome of `up`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from devenv.errors import DevenvError

ComponentState = Literal["ready", "unchanged", "unverified", "failed", "blocked"]


@dataclass
class CrdReport:
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    details: dict[str, list[str]] = field(default_factory=dict)  # what changed, or why unverified


@dataclass
class ComponentResult:
    name: str
    state: ComponentState = "ready"
    seconds: float = 0
    crds: CrdReport = field(default_factory=CrdReport)
    notes: list[str] = field(default_factory=list)
    error: DevenvError | None = None

    @property
    def lets_dependents_start(self) -> bool:
        return self.state not in ("failed", "blocked")

    def to_json(self) -> dict[str, Any]:
        error = str(self.error) if self.error else None
        seconds = round(self.seconds, 3)
        return vars(self) | {"seconds": seconds, "crds": vars(self.crds), "error": error}


@dataclass
class Report:
    name: str
    provider: str
    kubeconfig: Path
    simulated: bool  # no container runs
    seconds: float
    ports: dict[str, int]
    components: list[ComponentResult]

    @property
    def errors(self) -> list[DevenvError]:
        return [result.error for result in self.components if result.error]

    @property
    def exit_code(self) -> int:
        return max((error.exit_code for error in self.errors), default=0)

    def raise_first_error(self) -> None:
        """For callers that can use only an environment that is whole."""
        for result in self.components:
            if error := result.error:
                error.message = f"the component {result.name} failed: {error.message}"
                raise error.with_traceback(None)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "kubeconfig": str(self.kubeconfig),
            "seconds": round(self.seconds, 3),
            "components": [result.to_json() for result in self.components],
        }
