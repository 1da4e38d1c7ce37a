"""Breaks up the lines that statements share, as far as a fix needs room there.

To put `y = f(x)` before `g(y)` in `if x: a = 1; g(y)`, each *gap* becomes a line break: the one after the colon, and
the one with the semicolon. Each gap is an edit of its own, so all the fixes of a pass can share it.
"""

import ast
from collections.abc import Container, Iterator
from itertools import pairwise

from fxlint.findings import Edit, Position, Span
from fxlint.source import syntax
from fxlint.source.file import SourceFile


def line_around(file: SourceFile, statement: ast.stmt) -> list[ast.stmt]:
    """A statement with those that semicolons join to it."""
    block = syntax.siblings(file, statement)
    low = high = block.index(statement)
    while low and block[low - 1].end_lineno == block[low].lineno:
        low -= 1
    while high + 1 < len(block) and block[high + 1].lineno == block[high].end_lineno:
        high += 1
    return block[low : high + 1]


def is_alone(file: SourceFile, statement: ast.stmt) -> bool:
    return syntax.starts_line(file, statement) and len(line_around(file, statement)) == 1


def block_indent(file: SourceFile, statement: ast.stmt) -> str:
    """The indentation that a statement has, or would have on a line of its own."""
    first = line_around(file, statement)[0]
    if syntax.starts_line(file, first):
        return syntax.indentation(file, first)
    holder = syntax.parent(file, first)
    header = holder.pattern if isinstance(holder, ast.match_case) else holder
    return syntax.indentation(file, header) + syntax.indent_unit(file)  # type: ignore[arg-type]


def header_end(file: SourceFile, first: ast.stmt) -> Position:
    """The place after the colon, where a block starts on the line of its header."""
    row, column = file.span(first).start
    return Position(row, len(file.lines[row - 1][: column - 1].rstrip()) + 1)


def breaks(
    file: SourceFile, statement: ast.stmt, removed: Container[ast.stmt], continued: Container[ast.stmt]
) -> Iterator[Edit]:
    """For the gaps of a statement's line. `continued` are those that one edit replaces together with the next."""
    line, line_break = line_around(file, statement), f"\n{block_indent(file, statement)}"
    if not syntax.starts_line(file, line[0]):
        yield Edit(Span(file.path, header_end(file, line[0]), file.span(line[0]).start), line_break)
    for earlier, later in pairwise(line):
        if earlier not in continued:
            gap = Span(file.path, file.span(earlier).end, file.span(later).start)
            yield Edit(gap, "" if earlier in removed else line_break)
