"""The outcome of fixing in memory, before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fxlint.findings import Finding


class FixId(NamedTuple):
    """Names a fix in a way that holds from pass to pass, whichever other fixes are applied."""

    code: str
    path: Path
    scope: str
    flagged_code: str


@dataclass
class Rewrite:
    before: dict[Path, bytes]
    """The changed files as they were read."""
    after: dict[Path, bytes]
    applied: list[tuple[FixId, Finding]]
    """The fixes in the order of their application."""
    remaining: list[Finding]
    """The findings on the rewritten code."""


Rewriter = Callable[[frozenset[FixId]], Rewrite]
"""Fixes until stable, leaving out the given fixes. Writes nothing."""
