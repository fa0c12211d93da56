"""What the core says while it works. It prints nothing: each face decides how to show these."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    subject: str  # a component, a tool, a scenario, or "cluster"


@dataclass(frozen=True)
class Working(Event):
    activity: str
    is_fleeting: bool = False  # worth a live row, but not a line in a log


@dataclass(frozen=True)
class Downloading(Event):
    done: int
    total: int


@dataclass(frozen=True)
class Notice(Event):
    """Something that the user should know although the work goes on."""

    message: str


@dataclass(frozen=True)
class Finished(Event):
    state: str
    seconds: float
    detail: str = ""


@dataclass(frozen=True)
class Downloaded(Finished):
    pass


Emit = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The `Emit` of a caller that wants no progress."""
