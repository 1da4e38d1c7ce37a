"""Notes which lines a run reaches. It needs no torch."""

import contextlib
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from fxlint.verify.protocol import Lines


def watch(is_wanted: Callable[[str], bool], lines: Lines) -> None:
    """From now on, add to `lines` the rows that functions execute. Importing a file does not count as running it."""

    @functools.cache
    def tracer_for(filename: str) -> Any:
        file = os.path.realpath(filename)
        if not os.path.isabs(filename) or not is_wanted(file):
            return None

        def note_line(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line":
                lines.setdefault(file, set()).add(frame.f_lineno)
            return note_line

        return note_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        return tracer_for(frame.f_code.co_filename) if is_function else None

    sys.settrace(on_call)
    threading.settrace(on_call)


@contextlib.contextmanager
def executed_lines(is_wanted: Callable[[str], bool], lines: Lines) -> Iterator[None]:
    previous = sys.gettrace(), threading.gettrace()
    watch(is_wanted, lines)
    try:
        yield
    finally:
        sys.settrace(previous[0])
        threading.settrace(previous[1])
