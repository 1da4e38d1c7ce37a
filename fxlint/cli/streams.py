"""Writes to standard output and error, where a closed pipe or a full disk is one line and no traceback."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from fxlint.errors import UsageError
from fxlint.report.terminal import Line, styled_for


def emit(output: str | bytes | Iterable[Line], stream: TextIO | None = None) -> None:
    """Write text, exact bytes, or lines to be styled. Raises UsageError if they cannot be written."""
    stream = stream or sys.stdout
    if not isinstance(output, (str, bytes)):
        output = styled_for(stream, output)
    if isinstance(output, str):
        output = output.encode(stream.encoding, "backslashreplace")
    try:
        stream.flush()
        unwritten = memoryview(output)
        while unwritten:  # An unbuffered stream may take only a part.
            unwritten = unwritten[stream.buffer.write(unwritten) :]
        stream.buffer.flush()
    except OSError as error:
        discard(stream)
        if not isinstance(error, BrokenPipeError):
            raise UsageError(f"the output could not be written: {error.strerror}.") from None
        warn("the output was cut short, because its reader closed the pipe.")


def discard(stream: TextIO) -> None:
    """Send a failed stream nowhere, so that later writes and Python's last flush do not fail again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def warn(message: str) -> None:
    _tell("warning: ", "bold yellow", message)


def complain(message: str) -> None:
    _tell("error: ", "bold red", message)


def _tell(label: str, style: str, message: str) -> None:
    with suppress(UsageError):
        emit([[(label, style), (message, "")]], sys.stderr)
