"""Each finding with the code that it is about, the other places that it involves, and what to do."""

from collections.abc import Iterator
from unicodedata import combining, east_asian_width

from fxlint.findings import Finding, Span
from fxlint.phrases import visible
from fxlint.report.model import Report, remedies
from fxlint.report.terminal import Line

_CONTEXT_ROWS = 1
_MAX_MARKED_ROWS = 6
_MAX_COLUMNS = 200
_GUTTER = "bold blue"


def lines(report: Report) -> list[Line]:
    return [line for finding in report.findings for line in _finding(report, finding)]


def _finding(report: Report, finding: Finding) -> Iterator[Line]:
    spans = [finding.span, *(note.span for note in finding.notes)]
    width = len(str(max(report.place(span).end.row for span in spans) + _CONTEXT_ROWS))
    star = "[*] " if report.is_fixable(finding) else ""
    yield [(finding.code + " ", "bold red"), (star, "cyan"), (finding.message, "bold")]
    yield from _frame(report, finding.span, width, _CONTEXT_ROWS, ("^", "bold red"))
    for note in finding.notes:
        yield [("note: ", "bold cyan"), (note.message, "")]
        yield from _frame(report, note.span, width, 0, ("-", "bold cyan"))
    for label, text in remedies(finding):
        for index, line in enumerate(text.split("\n")):
            yield [("  " if index else f"{label}: ", "bold cyan"), (line, "")]
    yield []


def _frame(report: Report, span: Span, width: int, context: int, marker: tuple[str, str]) -> Iterator[Line]:
    yield [(" " * width + "--> ", _GUTTER), (report.where(span), "")]
    document = report.documents[span.path]
    is_about_whole_file = span.start == span.end == (1, 1)
    if is_about_whole_file or span.start.row > len(document.lines):
        return
    bar = (" " * width + " | ", _GUTTER)
    cell = report.place(span).cell
    last_marked = min(span.end.row, span.start.row + _MAX_MARKED_ROWS - 1)
    yield [bar]
    for row in range(max(span.start.row - context, 1), min(last_marked + context, len(document.lines)) + 1):
        text = document.lines[row - 1]
        row_cell, position = document.locate(span.start._replace(row=row))
        is_marked = span.start.row <= row <= last_marked
        if not is_marked and (row_cell != cell or not text.strip()):
            continue
        first = span.start.column - 1 if row == span.start.row else len(text) - len(text.lstrip())
        last = span.end.column - 1 if row == span.end.row else len(text)
        before, marked, after = _split(text, first if is_marked else 0, last if is_marked else 0)
        yield [(f"{position.row:>{width}} | ", _GUTTER), (before + marked + after, "")]
        if is_marked and (marked or row == span.start.row):
            yield [bar, (" " * _columns(before), ""), (marker[0] * max(_columns(marked), 1), marker[1])]
    yield [bar]


def _split(text: str, first: int, last: int) -> tuple[str, str, str]:
    """The line around a marked stretch, as it is displayed, with very long parts cut."""
    before, marked, after = text[:first], text[first:last], text[last:]
    if len(before) > _MAX_COLUMNS:
        before = "..." + before[-_MAX_COLUMNS // 4 :]
    if len(marked) > _MAX_COLUMNS:
        marked, after = marked[:_MAX_COLUMNS], "..."
    if len(after) > _MAX_COLUMNS:
        after = after[:_MAX_COLUMNS] + "..."
    return _displayed(before), _displayed(marked), _displayed(after)


def _displayed(text: str) -> str:
    return visible(text.replace("\t", "    "))


def _columns(text: str) -> int:
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
