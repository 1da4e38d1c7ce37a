"""Writes output, errors and reports, where a closed pipe or a full disk is one line and no traceback."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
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


def save(output: bytes, path: Path) -> None:
    """Write a report to a file, or to a device or pipe, which cannot be replaced. Raises UsageError."""
    from fxlint.writing import WriteError, write_together

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # `/dev/stdout` is a link, and may lead to a file that the shell holds open.
        if path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file()):
            path.write_bytes(output)
        else:
            write_together({path: output}, {})
    except (OSError, WriteError) as error:
        raise UsageError(f"{path} could not be written: {getattr(error, 'strerror', error)}.") from None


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
