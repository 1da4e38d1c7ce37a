"""Builds edits from syntax nodes, in the file's own layout."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from fxlint.findings import Edit, Position, Span
from fxlint.source.file import Located, SourceFile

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


def starts_line(file: SourceFile, statement: ast.stmt) -> bool:
    start = file.span(statement).start
    return not file.lines[start.row - 1][: start.column - 1].strip()


def has_own_lines(file: SourceFile, statement: ast.stmt) -> bool:
    end = file.span(statement).end
    return starts_line(file, statement) and file.lines[end.row - 1][end.column - 1 :].strip()[:1] in ("", "#")


def indent_unit(file: SourceFile) -> str:
    for statement in file.tree.body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef) and starts_line(file, statement.body[0]):
            return indentation(file, statement.body[0])
    return "    "


def signature(file: SourceFile, indent: str, name: str, parameters: Sequence[str], returns: str | None) -> list[str]:
    """The `def` line of a function, wrapped if it is longer than the lines of the file."""
    width = min(max(_MIN_WIDTH, *map(len, file.lines)), _MAX_WIDTH)
    closing = f") -> {returns}:" if returns else "):"
    single = f"{indent}def {name}({', '.join(parameters)}{closing}"
    if len(single) <= width:
        return [single]
    inner = indent + indent_unit(file)
    return [f"{indent}def {name}(", *(f"{inner}{parameter}," for parameter in parameters), f"{indent}{closing}"]


@lru_cache(maxsize=16)
def _parents(file: SourceFile) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(file.tree) for child in ast.iter_child_nodes(node)}


def parent(file: SourceFile, node: ast.AST) -> ast.AST | None:
    return _parents(file).get(node)


def ancestors(file: SourceFile, node: ast.AST) -> Iterator[ast.AST]:
    """The node itself, then each node around it."""
    current: ast.AST | None = node
    while current:
        yield current
        current = parent(file, current)


def statement_of(file: SourceFile, node: ast.AST) -> ast.stmt:
    return next(each for each in ancestors(file, node) if isinstance(each, ast.stmt))


def top_level_statement(file: SourceFile, node: ast.AST) -> ast.stmt:
    return [each for each in ancestors(file, node) if isinstance(each, ast.stmt)][-1]


def siblings(file: SourceFile, statement: ast.stmt) -> list[ast.stmt]:
    """The block that a statement is in."""
    blocks = (getattr(parent(file, statement), name, []) for name in ("body", "orelse", "finalbody"))
    return next((block for block in blocks if statement in block), [statement])


def encloses(outer: Located, inner: Located) -> bool:
    starts_inside = (outer.lineno, outer.col_offset) <= (inner.lineno, inner.col_offset)
    return starts_inside and (inner.end_lineno, inner.end_col_offset) <= (outer.end_lineno, outer.end_col_offset)


def rewritten(file: SourceFile, start: Position, end: Position, edits: Sequence[Edit]) -> str:
    """The text between two positions, with some edits inside it applied."""
    parts = []
    for edit in sorted(edits):
        parts += [file.between(start, edit.span.start), edit.content]
        start = edit.span.end
    return "".join([*parts, file.between(start, end)])


def names_in(node: ast.AST, context: type[ast.expr_context]) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)]


def has_comment(file: SourceFile, node: Located) -> bool:
    strings = [each for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    return file.code(node).count("#") > sum(str(string.value).count("#") for string in strings)
