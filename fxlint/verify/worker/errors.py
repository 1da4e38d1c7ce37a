"""Turns an exception into a failed check that points at the user's code."""

import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator

from fxlint.verify.protocol import Check, Fault, Place, Project

_LONGEST_MESSAGE = 300


class Unverifiable(Exception):
    """A model that cannot be run as it is given. The message says what to add."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, (MemoryError, getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError))) or (
        isinstance(error, RuntimeError) and bool(re.search("out of memory|can't allocate memory", str(error)))
    )


def describe(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    message = re.sub(r" at 0x[0-9a-f]+", "", first_line)[:_LONGEST_MESSAGE]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def failed_with(name: str, error: BaseException, project: Project, context: str = "", fault: Fault = "error") -> Check:
    place = next(_places(traceback.extract_tb(error.__traceback__), project), None)
    if is_out_of_memory(error):
        return Check("memory", "failed", f"out of memory in `{name}`: {describe(error)}", "worker", place=place)
    return Check(name, "failed", f"{context}: {describe(error)}" if context else describe(error), fault, place=place)


def places_on_the_stack(project: Project) -> Iterator[Place]:
    """The user's lines that are running, from the innermost out."""
    return _places(traceback.extract_stack(), project)


def _places(frames: Iterable[traceback.FrameSummary], project: Project) -> Iterator[Place]:
    for frame in reversed(list(frames)):
        if os.path.isabs(frame.filename) and project.owns(file := os.path.realpath(frame.filename)):
            yield Place(file, frame.lineno or 0, frame.name, frame.line or "")
