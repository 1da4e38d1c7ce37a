"""Builds edits from syntax nodes, in the file's own layout."""

import ast
from collections.abc import Sequence

from fxlint.findings import Edit, Position, Span
from fxlint.source import syntax
from fxlint.source.file import Located, SourceFile
from fxlint.source.syntax import siblings, starts_line

_MIN_WIDTH, _MAX_WIDTH = 88, 120


def replace(file: SourceFile, node: Located, content: str) -> Edit:
    return Edit(file.span(node), content)


def insert(file: SourceFile, position: Position, content: str) -> Edit:
    return Edit(Span(file.path, position, position), content)


def lines_after(file: SourceFile, statement: ast.stmt, lines: Sequence[str]) -> Edit:
    """Whole lines below a statement and any comment at its end."""
    row = statement.end_lineno or statement.lineno
    return insert(file, Position(row, len(file.lines[row - 1]) + 1), "".join(f"\n{line}" for line in lines))


def lines_before(file: SourceFile, statement: ast.stmt, lines: Sequence[str]) -> Edit:
    """Whole lines above a statement, its decorators and the comments that lead up to it."""
    return insert(file, Position(first_row(file, statement), 1), "".join(f"{line}\n" for line in lines))


def replace_rows(file: SourceFile, first: int, last: int, lines: Sequence[str]) -> Edit:
    span = Span(file.path, Position(first, 1), Position(last + 1, 1))
    if last == len(file.lines):
        return Edit(span._replace(end=Position(last, len(file.lines[-1]) + 1)), "\n".join(lines))
    return Edit(span, "".join(f"{line}\n" for line in lines))


def first_row(file: SourceFile, statement: ast.stmt) -> int:
    row = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    earlier = [s.end_lineno or 0 for s in siblings(file, statement) if s.lineno < row]
    while row - 1 > max(earlier, default=0) and file.lines[row - 2].lstrip().startswith("#"):
        row -= 1
    return row


def indentation(file: SourceFile, statement: ast.stmt) -> str:
    line = file.lines[statement.lineno - 1].lstrip("\f")
    return line[: len(line) - len(line.lstrip())]


def indent_unit(file: SourceFile) -> str:
    for statement in file.tree.body:
        if isinstance(statement, (ast.ClassDef, ast.FunctionDef)) and starts_line(file, statement.body[0]):
            return indentation(file, statement.body[0])
    return "    "


def signature(file: SourceFile, indent: str, name: str, parameters: Sequence[str], returns: str | None) -> list[str]:
    """The `def` line of a function, wrapped if it is longer than the lines of the file."""
    width = min(max(_MIN_WIDTH, file.longest_line), _MAX_WIDTH)
    closing = f") -> {returns}:" if returns else "):"
    single = f"{indent}def {name}({', '.join(parameters)}{closing}"
    if len(single) <= width:
        return [single]
    inner = indent + indent_unit(file)
    return [f"{indent}def {name}(", *(f"{inner}{parameter}," for parameter in parameters), f"{indent}{closing}"]


def rewritten(file: SourceFile, start: Position, end: Position, edits: Sequence[Edit]) -> str:
    """The text between two positions, with some edits inside it applied."""
    parts = []
    for edit in sorted(edits):
        parts += [file.between(start, edit.span.start), edit.content]
        start = edit.span.end
    return "".join([*parts, file.between(start, end)])


def has_comment(file: SourceFile, node: Located) -> bool:
    strings = [each for each in syntax.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    return file.code(node).count("#") > sum(str(string.value).count("#") for string in strings)
