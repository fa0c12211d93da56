"""Progress as lines, which is all that a log gets."""

from collections import defaultdict
from dataclasses import dataclass

from devenv.cli import output
from devenv.events import Downloading, Event, Finished, Notice, Working

SUBJECT_WIDTH = 14


@dataclass(frozen=True)
class Told(Event):
    """A subject has ended with a result, which is printed while others go on."""

    lines: list[list[str]]

    def print(self) -> None:
        for parts in self.lines:
            output.result(*parts)


def lasting_line(event: Event) -> list[str] | None:
    """The line that an event leaves behind, in parts."""
    subject = f"{event.subject:<{SUBJECT_WIDTH}} "
    if isinstance(event, Finished):
        seconds = output.styled(f"{event.seconds:5.1f}s", dim=True)
        return [subject, output.state(event.state, 11), seconds, f"  {event.detail}".rstrip()]
    if isinstance(event, Notice):
        return [subject, output.styled("note: ", "yellow"), event.message]
    return None


class PlainLines:
    def __init__(self) -> None:
        self._said: defaultdict[str, set[Event]] = defaultdict(set)  # since it last finished

    def show(self, event: Event) -> None:
        if isinstance(event, Told):
            self._said.pop(event.subject, None)
            event.print()
            return
        if isinstance(event, Downloading):
            event = Working(event.subject, f"downloading {event.total / 1e6:.0f} MB")
        if event in self._said[event.subject] or (isinstance(event, Working) and event.is_fleeting):
            return
        self._said[event.subject].add(event)
        if isinstance(event, Finished):
            del self._said[event.subject]
        if isinstance(event, Working):
            output.progress(f"{event.subject:<{SUBJECT_WIDTH}} {event.activity}")
        elif line := lasting_line(event):
            output.progress(*line)
