"""The outcome of fixing in memory, before anything is written."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fxlint.findings import Finding, Verdict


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
    warnings: list[str] = field(default_factory=list)
    """For each fix or file that was left out because the result would have been worse, why."""
    links: list[set[Path]] = field(default_factory=list)
    """For each fix, the files that it edits and the files whose earlier fixes it was built on."""
    lookups: dict[object, Verdict] = field(default_factory=dict)
    """The verdicts on the rewritten code."""

    def fixed_in(self, written: Container[Path]) -> list[Finding]:
        """The findings that are fixed once these files are written."""
        return [f for _, f in self.applied if f.fix and any(edit.span.path in written for edit in f.fix.edits)]


Rewriter = Callable[[frozenset[FixId]], Rewrite]
"""Fixes until stable, leaving out the given fixes. Writes nothing."""
