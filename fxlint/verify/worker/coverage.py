"""Notes which of the project's lines and module classes a run reaches."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from torch import nn

from fxlint.verify.protocol import Lines, Project
from fxlint.verify.worker.loading import defining_file


@contextlib.contextmanager
def executed_lines(project: Project, lines: Lines) -> Iterator[None]:
    """Adds to `lines` the rows that functions execute. Importing a file does not count as running it."""

    @functools.cache
    def tracer_for(filename: str) -> Any:
        file = os.path.realpath(filename)
        if not os.path.isabs(filename) or not project.owns(file):
            return None

        def note_line(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line":
                lines.setdefault(file, set()).add(frame.f_lineno)
            return note_line

        return note_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        return tracer_for(frame.f_code.co_filename) if is_function else None

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)


def classes_of(model: nn.Module, project: Project) -> list[tuple[str, str]]:
    """The model's own class, then those of the project that it or its modules are instances of."""
    others = (cls for module in model.modules() for cls in type(module).__mro__ if project.owns(defining_file(cls)))
    return list(dict.fromkeys((defining_file(cls), cls.__qualname__) for cls in (type(model), *others)))
