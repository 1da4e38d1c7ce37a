"""Finds suppressions that silence nothing, and the edits that remove them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fxlint.engine.problems import UNUSED_SUPPRESSION
from fxlint.engine.suppression import Directive, directives
from fxlint.findings import Edit, Finding, Fix, Position, Span
from fxlint.registry import RuleInfo
from fxlint.source.document import Document


def unused_suppressions(
    path: Path, document: Document, findings: Sequence[Finding], catalog: Mapping[str, RuleInfo]
) -> Iterator[Finding]:
    """`findings` are all those that lie in the file, suppressed or not."""
    known = {*catalog, *(rule.name for rule in catalog.values())}
    our_letters = {code.rstrip("0123456789") for code in catalog}
    for directive in directives(document):
        used = {name for finding in findings if directive.covers(finding) for name in (finding.code, finding.name)}
        ours = [name for name in directive.names if not directive.is_shared or name.rstrip("0123456789") in our_letters]
        unused = [name for name in ours if name not in used and name not in UNUSED_SUPPRESSION]
        if unused or not (used or directive.names or directive.is_shared):
            listed = ", ".join(f"`{name}`" + ("" if name in known else " (no such rule)") for name in unused)
            yield Finding(
                *UNUSED_SUPPRESSION,
                Span(path, directive.start, directive.end),
                f"This suppression of {listed or 'all rules'} silences nothing",
                fix=_removal(path, document, directive, unused),
            )


def _removal(path: Path, document: Document, directive: Directive, unused: list[str]) -> Fix:
    row = directive.start.row
    line = document.lines[row - 1]

    def fix(start: int, end: Position, content: str = "") -> Fix:
        return Fix("Remove the unused suppression", (Edit(Span(path, Position(row, start), end), content),))

    if kept := [name for name in directive.names if name not in unused]:
        return fix(directive.list_columns[0], Position(row, directive.list_columns[1]), ", ".join(kept))
    before, after = line[: directive.start.column - 1], line[directive.end.column - 1 :]
    if words := re.match(r"[\s,]*(?=[^\s,])", after):
        # What follows stays a comment.
        opening = "" if after[words.end()] == "#" else "# "
        return fix(directive.start.column, Position(row, directive.end.column + words.end()), opening)
    if before.strip() or row == len(document.lines):
        return fix(len(before.rstrip()) + 1, Position(row, len(line) + 1))
    return fix(1, Position(row + 1, 1))
