"""A trial is a scenario made from the user's, with checkpoints among its steps."""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from devenv.kube.objects import Obj
from devenv.kube.proxy.faults import LASTING
from devenv.search.explore.history import History
from devenv.spec.scenario import Disturbance
from devenv.spec.steps import NODE

SAMPLES = 3  # clean runs
LEAST_LULL, LONGEST_LULL = 0.3, 5
START = "At the start"


@dataclass(eq=False)
class Reference:
    """A state to compare with: where some steps lead when nothing disturbs them."""

    steps: "Steps" = field(default_factory=list)  # up to the checkpoint
    samples: list[History] = field(default_factory=list)
    is_proved: bool = False  # one of the samples was given all the time


@dataclass(frozen=True)
class Checkpoint:
    """Where a run waits for the operator, and is looked at. A file has `settle` in its place."""

    # sample: nothing has disturbed the run. fault, edit, undo: it has to be as the reference is.
    # gone: nothing may be left of the resources. ended: nor the resources themselves.
    role: Literal["sample", "fault", "edit", "undo", "gone", "ended"]
    reference: Reference = field(default_factory=Reference)
    cause: str = ""  # what a summary begins with
    name: str = ""  # for a later step to refer to
    lull: float = 0  # the quiet to wait for even if all is as it should be


Steps = list[Obj | Checkpoint]


@dataclass(frozen=True)
class Trial:
    kind: Disturbance
    title: str
    steps: Steps
    rank: int  # the likeliest to show a bug has the lowest
    stem: str  # of its finding's file
    place: str = ""  # trials that share one disturb the same thing
    edit: str = ""  # the field
    first: "Trial | None" = None  # which leads to its reference
    is_secret: bool = False  # its steps hold what no file may
    view: str = ""  # the list that it makes stale

    @property
    def runs(self) -> list["Trial"]:
        return [self.first, self] if self.first else [self]


@dataclass(frozen=True)
class Phase:
    """A step that acts, the checks that follow it, and where clean runs then come to rest."""

    action: Obj
    checks: list[Obj]
    reference: Reference

    @property
    def history(self) -> History:
        return self.reference.samples[0]

    @property
    def is_idle(self) -> bool:
        """Such as a command that only looks, or a write that is refused."""
        is_check = "run" in self.action or "fails" in self.action
        return is_check and not self.history.recent_changes()


class Course:
    """The user's scenario, in phases."""

    def __init__(self, steps: Iterable[Obj]) -> None:
        self.phases: list[Phase] = []
        self.opening: Steps = [Checkpoint("sample", name=START)]
        for written in steps:
            step = {key: value for key, value in written.items() if value is not None}
            if "expect" not in step and "settle" not in step:
                self.phases.append(Phase(step, [], Reference()))
            else:
                (self.phases[-1].checks if self.phases else self.opening).append(step)
        for index, phase in enumerate(self.phases):
            phase.reference.steps = [*self.until(index), phase.action, *phase.checks]

    @property
    def longest_lull(self) -> float:
        """That the operator was seen to end."""
        samples = (sample for phase in self.phases for sample in phase.reference.samples[:SAMPLES])
        acted = (each for each in samples if each.recent_writes() or not each.is_observed)
        return max((sample.longest_lull for sample in acted), default=0)

    @property
    def lull(self) -> float:
        """After which it has probably done all that it will."""
        return round(min(max(1.5 * self.longest_lull, LEAST_LULL), LONGEST_LULL), 1)

    def is_calm(self, index: int) -> bool:
        """Whether the scenario itself has no process down and no fault going in that phase."""
        troubled: set[str] = set()
        for number, phase in enumerate(self.phases[: index + 1]):
            action = phase.action
            fault = action.get("fault")
            if fault and (fault["do"] in LASTING or number >= index - 1):
                troubled.add(f"fault of {fault['component']}")
            troubled |= {action["stop"]} if "stop" in action else set()
            troubled -= {
                action.get("start"),
                action.get("restart"),
                f"fault of {action.get('heal')}",
            }
        return all(name.startswith(NODE) for name in troubled)

    def until(self, end: int) -> Steps:
        """Undisturbed, up to the phase of that index."""
        steps = list(self.opening)
        for phase in self.phases[:end]:
            steps += [phase.action, *phase.checks, Checkpoint("sample", phase.reference)]
        return steps

    def onward(self, index: int, cause: str) -> Steps:
        """The rest of a disturbed run, after the action of that phase."""
        steps: Steps = []
        for phase in self.phases[index:]:
            steps += [phase.action, *phase.checks, Checkpoint("fault", phase.reference, cause)]
        return steps[1:]

    def settle(self) -> Obj:
        return {"settle": duration(self.lull)}


def duration(seconds: float) -> str:
    return f"{round(seconds)}s" if seconds >= 2 else f"{round(seconds * 1000)}ms"


def slug(*words: str) -> str:
    text = re.sub(r"\$\{\w+\}", "", " ".join(words))
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:56].strip("-")


def share(trials: Iterable[Trial], index: int, total: int) -> list[Trial]:
    """By each trial alone, since the clean runs of two machines may not yield quite the same."""
    return [each for each in trials if zlib.crc32(each.title.encode()) % total == index - 1]


def ordered(trials: Iterable[Trial], seed: int) -> Iterator[Trial]:
    """The likeliest first, and the kinds by turns, so that a short budget tries some of each."""
    queues = defaultdict(list)
    for trial in sorted(trials, key=lambda t: (t.rank, random.Random(f"{seed}{t.title}").random())):
        queues[trial.kind].append(trial)
    turns = [(turn + 2 * t.rank, t) for queue in queues.values() for turn, t in enumerate(queue)]
    return (trial for _, trial in sorted(turns, key=lambda pair: pair[0]))
