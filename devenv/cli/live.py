"""A row on the terminal for each thing that is under way."""

import time
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from devenv.cli import output
from devenv.cli.progress import SUBJECT_WIDTH, Told, lasting_line
from devenv.events import Downloading, Event, Finished, Working


class LiveRows:
    """With no row it leaves the terminal alone, so a command that stays can print in between."""

    def __init__(self) -> None:
        self._rows: dict[str, tuple[float, Event]] = {}
        self._spinner = Spinner("dots")
        self._console = Console(stderr=True)
        self._live: Live | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._hide()

    def show(self, event: Event) -> None:
        if isinstance(event, Working | Downloading):
            began, _ = self._rows.get(event.subject, (time.monotonic(), event))
            self._rows[event.subject] = (began, event)
        elif isinstance(event, Finished | Told):
            self._rows.pop(event.subject, None)
        if isinstance(event, Told):
            self._hide()
            event.print()
        if line := lasting_line(event):
            self._console.print(Text.from_ansi("".join(map(output.plain, line))), soft_wrap=True)
        if not self._rows:
            self._hide()
        elif not self._live:
            self._live = Live(
                console=self._console,
                get_renderable=self._render,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def _hide(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _render(self) -> RenderableType:
        table = Table.grid(padding=(0, 1), expand=True)
        for width in (SUBJECT_WIDTH, 1, 4):
            table.add_column(min_width=width, no_wrap=True)
        table.add_column(ratio=1, no_wrap=True)  # on a narrow terminal, this one gives way
        for subject, (began, event) in list(self._rows.items()):
            seconds = Text(f"{time.monotonic() - began:.0f}s", style="dim")
            table.add_row(Text(subject), self._spinner, seconds, _activity(event))
        return table


def _activity(event: Event) -> RenderableType:
    if isinstance(event, Downloading):
        return ProgressBar(event.total or None, event.done, width=30)
    activity = event.activity if isinstance(event, Working) else ""
    return Text(output.plain(activity).partition("\n")[0], overflow="ellipsis")
