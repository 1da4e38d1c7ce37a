"""What every output format is given, and the wording that they share."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fxlint.findings import Finding, Position, Span
from fxlint.registry import RuleInfo
from fxlint.source.document import Documents

_INVISIBLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Place(NamedTuple):
    """A span as the user counts it: in a notebook, from the top of its cell."""

    cell: int | None
    start: Position
    end: Position


class Report(NamedTuple):
    findings: Sequence[Finding]
    documents: Documents
    catalog: Mapping[str, RuleInfo]
    unsafe_fixes: bool

    def place(self, span: Span) -> Place:
        if span.path.suffix != ".ipynb":
            return Place(None, span.start, span.end)
        cell, start = self.documents[span.path].locate(span.start)
        return Place(cell, start, Position(start.row + span.end.row - span.start.row, span.end.column))

    def where(self, span: Span) -> str:
        cell, start, _ = self.place(span)
        return f"{shown(span.path)}:{f'cell {cell}:' if cell else ''}{start.row}:{start.column}"

    def is_fixable(self, finding: Finding) -> bool:
        return finding.fix is not None and (finding.fix.is_safe or self.unsafe_fixes)

    def details(self, finding: Finding) -> list[str]:
        """All that a finding says beyond its message, for formats that have only plain text."""
        notes = [f"note: {self.where(note.span)}: {note.message}" for note in finding.notes]
        return notes + [f"{label}: {text}" for label, text in remedies(finding)]


def remedies(finding: Finding) -> list[tuple[str, str]]:
    """Labelled sentences on what to do, and on what fxlint would do."""
    fix = finding.fix
    labelled = [
        ("help", finding.advice),
        ("fix", fix and fix.message),
        ("unsafe fix", fix and fix.unsafe_reason),
        ("no fix", finding.declined),
    ]
    return [(label, text) for label, text in labelled if text]


def shown(path: Path, base: Path | None = None) -> str:
    """The path from `base` or the working folder if it lies there, else in full."""
    prefix = os.path.join(base or os.getcwd(), "")
    return str(path).removeprefix(prefix)


def visible(text: str) -> str:
    """One line in which nothing can steer a terminal or break XML. Tabs stay."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
