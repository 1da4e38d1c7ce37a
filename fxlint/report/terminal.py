"""Writes lines of styled text: in colour to a terminal, and plain anywhere else."""

import os
from collections.abc import Iterable, Sequence
from typing import TextIO

from fxlint.phrases import visible

Line = Sequence[tuple[str, str]]
"""Pieces of text, each with a style that rich understands."""


def plain(lines: Iterable[Line]) -> str:
    return "".join("".join(visible(text) for text, _ in line).rstrip(" ") + "\n" for line in lines)


def is_drawable(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def styled_for(stream: TextIO, lines: Iterable[Line]) -> str:
    if os.environ.get("NO_COLOR") or not is_drawable(stream):
        return plain(lines)
    from rich.style import Style

    return "".join(
        "".join(Style.parse(style or "none").render(visible(t)) for t, style in line) + "\n" for line in lines
    )
