"""Reads the comments that silence findings."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from fxlint.findings import Finding, Position
from fxlint.source.document import Document
from fxlint.source.tokens import Token, tokens

_MENTION = re.compile(r"#\s*(noqa|fxlint)", re.IGNORECASE)
_DIRECTIVE = re.compile(
    r"""\#+\s*(?:
        (?P<tool>(?i:fxlint)\s*:\s*)?(?i:noqa)(?![\w-])
            (?:\s*:\s*(?P<codes>[A-Z]+[0-9]+(?:[,\s]+[A-Z]+[0-9]+)*)\b|(?!\s*:))
      | (?i:fxlint)\s*:\s*(?P<verb>ignore|file-ignore)(?![\w-])
            (?:\s*\[(?P<names>[\w\s,-]+)\]|(?!\s*[\[:]))
    )""",
    re.VERBOSE,
)


class Directive(NamedTuple):
    """One `# noqa` or `# fxlint:` comment, or the part of a longer comment that is one."""

    start: Position
    end: Position
    names: tuple[str, ...]
    """Codes or names of rules. Empty for all rules."""
    list_columns: tuple[int, int]
    rows: range
    is_shared: bool
    """Whether it is a `# noqa`, which other linters read too."""

    def covers(self, finding: Finding) -> bool:
        names = self.names
        return finding.span.start.row in self.rows and (not names or finding.code in names or finding.name in names)


class Statement(NamedTuple):
    """A simple statement, or the header of a compound one."""

    rows: range
    comments: list[Token]
    end: Position
    """The end of its last row."""


def statements(document: Document) -> Iterator[Statement]:
    """A comment on a row of its own comes as a statement with no rows."""
    text = document.python() + "\n"
    starts = _line_starts(text)
    first_row, comments = 0, []
    for token in tokens(text):
        if token.kind == "comment":
            comments.append(token)
        elif token.kind != "newline":
            first_row = first_row or bisect_right(starts, token.start)
        elif first_row or comments:
            row = bisect_right(starts, token.start)
            end = Position(row, token.start - starts[row - 1] + 1)
            yield Statement(range(first_row, row + 1) if first_row else range(0), comments, end)
            first_row, comments = 0, []


def directives(document: Document) -> list[Directive]:
    if not _MENTION.search(document.text):
        return []
    starts = _line_starts(document.python())
    whole_file = range(1, len(starts) + 1)
    found: list[Directive] = []
    waiting: list[int] = []
    for statement in statements(document):
        while statement.rows and waiting:
            index = waiting.pop()
            found[index] = found[index]._replace(rows=statement.rows)
        for comment in statement.comments:
            row = bisect_right(starts, comment.start)
            column = comment.start - starts[row - 1] + 1
            for match in _DIRECTIVE.finditer(comment.text):
                is_file_wide = not statement.rows and (match["tool"] or match["verb"] == "file-ignore")
                if not statement.rows and match["verb"] == "ignore":
                    waiting.append(len(found))
                found.append(_directive(match, row, column, whole_file if is_file_wide else statement.rows))
    return found


def _directive(match: re.Match[str], row: int, column: int, rows: range) -> Directive:
    group = "codes" if match["codes"] else "names"
    return Directive(
        Position(row, column + match.start()),
        Position(row, column + match.end()),
        tuple(re.findall(r"[\w-]+", match[group] or "")),
        (column + match.start(group), column + match.end(group)),
        rows,
        is_shared=not (match["tool"] or match["verb"]),
    )


def _line_starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
