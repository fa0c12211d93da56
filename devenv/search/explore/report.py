"""What a search has found, and what it has and has not tried."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from devenv.scenario.reports import html, junit, text
from devenv.scenario.results import Result
from devenv.search import writing
from devenv.search.explore.findings import Alarm, acceptance, readable
from devenv.spec.documents import shown

Outcome = Literal[
    "sound", "finding", "duplicate", "accepted", "dismissed", "unfired", "blocked", "untried"
]
MEANINGS: dict[Outcome, str] = {
    "sound": "made no difference",
    "finding": "gave a finding",
    "duplicate": "showed a finding again",
    "accepted": "showed only what is accepted",
    "dismissed": "raised an alarm that patience dismissed",
    "unfired": "never fired",
    "blocked": "could not be carried through",
    "untried": "left untried",
}


@dataclass
class Entry:
    """One trial."""

    kind: str
    title: str
    outcome: Outcome = "untried"
    detail: str = ""
    seconds: float = 0  # of its own run, without the check of an alarm


@dataclass
class Finding:
    file: Path
    trial: Entry
    alarms: list[Alarm]  # its own, and then those of the other trials that show it
    result: Result  # of running its file
    seconds: float  # into the search
    also: list[Entry] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return self.alarms[0].summary

    @property
    def symptoms(self) -> list[str]:
        return [readable(symptom.effect) for symptom in self.alarms[0].symptoms]

    @property
    def accept_text(self) -> str:
        entries = [entry | {"reason": "…"} for entry in acceptance(self.alarms)]
        return writing.text({"accept": entries}).strip()


@dataclass
class Report:
    scenario: str
    seed: int
    entries: list[Entry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # what is not worth a trial, by reason
    accepted: Counter[str] = field(default_factory=Counter)  # trials, by the entry's reason
    varies: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_planned: bool = False
    seconds: float = 0

    def having(self, *outcomes: Outcome) -> list[Entry]:
        return [entry for entry in self.entries if entry.outcome in outcomes]

    @property
    def tried(self) -> int:
        return len(self.entries) - len(self.having("untried"))

    @property
    def coverage(self) -> dict[str, Counter[Outcome]]:
        kinds = sorted({entry.kind for entry in self.entries})
        return {k: Counter(e.outcome for e in self.entries if e.kind == k) for k in kinds}

    def to_json(self) -> dict[str, Any]:
        findings = [
            {
                "kind": each.trial.kind,
                "summary": each.summary,
                "scenario": shown(each.file),
                "trial": each.trial.title,
                "symptoms": each.symptoms,
                "also": [{"kind": entry.kind, "title": entry.title} for entry in each.also],
                "accept": acceptance(each.alarms),
                "seconds": round(each.seconds, 3),
            }
            for each in self.findings
        ]
        return {
            "trials": self.tried,
            "untried": len(self.having("untried")),
            "findings": findings,
            "neverFired": [entry.title for entry in self.having("unfired")],
            "coverage": self.coverage,
            "skipped": +self.skipped,
            "accepted": self.accepted,
            "varies": self.varies,
            "notes": self.notes,
            "seed": self.seed,
            "seconds": round(self.seconds, 3),
            "log": [vars(entry) | {"seconds": round(entry.seconds, 3)} for entry in self.entries],
        }

    def to_junit(self) -> str:
        """A case for each trial. Only the first that shows a finding fails."""
        findings = {id(finding.trial): finding for finding in self.findings}
        cases = []
        for entry in self.entries:
            case = junit.Case(
                f"{self.scenario}.{entry.kind}", entry.title, entry.seconds, None, "", ""
            )
            said = ": ".join(filter(None, [MEANINGS[entry.outcome], entry.detail]))
            if finding := findings.get(id(entry)):
                story = f"devenv run {shown(finding.file)}\n\n{text.plain(finding.result)}"
                cases.append(case._replace(outcome="failure", message=finding.summary, text=story))
            elif entry.outcome in ("unfired", "blocked", "untried"):
                cases.append(case._replace(outcome="skipped", message=said))
            else:
                cases.append(case._replace(text=said))
        return junit.of_cases(cases)

    def to_html(self) -> str:
        template = Path(__file__).with_name("report.html")
        return html.rendered(template, report=self, meanings=MEANINGS, timeline=html.timeline)
