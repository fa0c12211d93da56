"""What came of a run. All its text has been through the redactor."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from devenv.events import Event
from devenv.kube.objects import without
from devenv.scenario.shell import Output
from devenv.spec.documents import shown
from devenv.spec.scenario import Scenario, Verdict

BISECT_SKIP = 125
Change = Literal["added", "changed", "removed", "event", "request", "fault", "exit"]


@dataclass
class StepResult:
    title: str
    section: Literal["steps", "reproduced", "fixed"]
    outcome: Literal["ok", "refused", "failed"]  # refused: as `fails` or `mayFail` foresaw
    began: float  # seconds since the first step did
    seconds: float
    detail: str = ""  # its output, the refusal, or why it failed
    story: list[str] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list, repr=False)  # whole, and not redacted
    saved: list[str] = field(default_factory=list)  # the files of the evidence that hold them


class TimelineEntry(NamedTuple):
    seconds: float
    lane: str  # the object that changed or that an event is about, or a component
    change: Change
    details: list[str]


@dataclass(eq=False)
class Result:
    scenario: Scenario
    repetition: int = 1
    patience: float | None = None  # the seconds to which every wait is cut short
    verdict: Verdict = "error"
    reason: str = ""  # of a verdict that the steps do not explain
    error_code: int = 1  # the exit code of an `error`
    seconds: float = 0
    steps: list[StepResult] = field(default_factory=list)
    epilogue: list[str] = field(default_factory=list)  # what changed while the verdict was sought
    timeline: list[TimelineEntry] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # apart from the verdict
    artifacts: Path | None = None
    kept: str | None = None  # the name of the environment that was left running

    @property
    def label(self) -> str:
        """Tells it from every other result of the run."""
        overrides = self.scenario.overrides
        parts = [
            self.scenario.header.name,
            self.scenario.variant_name,
            overrides.kubernetes_version and f"kubernetes-{overrides.kubernetes_version}",
            overrides.helm_version and f"helm-{overrides.helm_version}",
            f"run-{self.repetition}" if self.repetition > 1 else None,
        ]
        return " ".join(filter(None, parts))

    @property
    def expected(self) -> Verdict | None:
        return self.scenario.variant.verdict

    @property
    def ok(self) -> bool:
        wanted = [self.expected] if self.expected else ["passed", "fixed"]
        return self.verdict in (*wanted, "skipped")

    def to_json(self) -> dict[str, Any]:
        cluster = self.scenario.preview.cluster
        return {
            "scenario": self.scenario.header.name,
            "variant": self.scenario.variant_name,
            "verdict": self.verdict,
            "expected": self.expected,
            "ok": self.ok,
            "seconds": round(self.seconds, 3),
            "reason": self.reason,
            "file": shown(self.scenario.file),
            "provider": cluster.provider,
            "kubernetesVersion": cluster.kubernetes_version,
            "helmVersion": cluster.helm_version,
            "repetition": self.repetition,
            "steps": [without(vars(step), "outputs") for step in self.steps],
            "notes": self.notes,
            "artifacts": self.artifacts and str(self.artifacts),
            "kept": self.kept,
        }


@dataclass(frozen=True)
class Judged(Event):
    result: Result


def exit_code(results: list[Result]) -> int:
    """Running no scenario at all is not a success."""
    if all(result.verdict == "skipped" for result in results):
        return 1
    unexpected = [result for result in results if not result.ok]
    return max((r.error_code if r.verdict == "error" else 1 for r in unexpected), default=0)


def bisect_code(results: list[Result]) -> int:
    """For `git bisect run`: what was seen counts, and not what was expected."""
    verdicts = {result.verdict for result in results} - {"skipped"}
    if "error" in verdicts or not verdicts:
        return BISECT_SKIP
    return 1 if verdicts & {"reproduced", "failed"} else 0
