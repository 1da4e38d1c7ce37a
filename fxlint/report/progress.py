"""A progress bar on standard error, for runs that take long enough to need one."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fxlint.report.terminal import is_drawable

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[int, int], None] | None]:
    bar = _Bar()
    try:
        yield bar.update if wanted and is_drawable(sys.stderr) else None
    finally:
        bar.clear()


class _Bar:
    def __init__(self) -> None:
        self._next_draw = time.monotonic() + _DELAY_SECONDS
        self._display: Progress | None = None

    def update(self, done: int, total: int) -> None:
        if done == total:
            self.clear()
        elif time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + _REFRESH_SECONDS
            self._display = self._display or _start_display()
            self._display.update(self._display.task_ids[0], completed=done, total=total, refresh=True)

    def clear(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None


def _start_display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    console = Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto")
    # No thread refreshes it, because workers may be forked while it is shown.
    display = Progress(
        "Checking", BarColumn(), MofNCompleteColumn(), console=console, transient=True, auto_refresh=False
    )
    display.add_task("")
    display.start()
    return display
