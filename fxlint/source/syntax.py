"""Finds what lies inside and around a syntax node."""

import ast
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, TypeVar

from fxlint.source.file import Located, SourceFile
from fxlint.source.tokens import tokens

T = TypeVar("T")
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAX_QUOTED = 48
_PLAIN_FIELDS = frozenset({"ctx", "op", "arg", "type_comment", "lineno", "is_async", "conversion"})
_MIXED_LISTS = frozenset({"keys", "kw_defaults", "names", "kwd_attrs"})
"""These may hold None or strings."""
_CHILDREN: dict[type, Callable[[Any], list[ast.AST]]] = {
    **dict.fromkeys((ast.Name, ast.Constant), lambda node: []),
    **dict.fromkeys((ast.Attribute, ast.keyword, ast.Expr), lambda node: [node.value]),
    **dict.fromkeys((ast.Tuple, ast.List), lambda node: [*node.elts]),
    ast.Call: lambda node: [node.func, *node.args, *node.keywords],
    ast.Assign: lambda node: [*node.targets, node.value],
    ast.Subscript: lambda node: [node.value, node.slice],
    ast.BinOp: lambda node: [node.left, node.right],
    ast.UnaryOp: lambda node: [node.operand],
    ast.Compare: lambda node: [node.left, *node.comparators],
    ast.If: lambda node: [node.test, *node.body, *node.orelse],
}
"""For the commonest nodes."""


def remembered(question: Callable[[ast.AST], T]) -> Callable[[ast.AST], T]:
    """Keeps the answer in the node, since many traces and fixes go over the same function.

    An answer must not hold the node itself, or only the garbage collector could free the tree.
    """
    name = f"{question.__module__}.{question.__name__}"

    @wraps(question)
    def ask(node: ast.AST) -> T:
        known: dict[str, T] = node.__dict__
        return known[name] if name in known else known.setdefault(name, question(node))

    return ask


def starts_line(file: SourceFile, statement: ast.stmt) -> bool:
    start = file.span(statement).start
    return not file.lines[start.row - 1][: start.column - 1].strip()


def is_elif(file: SourceFile, statement: ast.stmt) -> bool:
    start = file.span(statement).start
    return isinstance(statement, ast.If) and file.lines[start.row - 1].startswith("elif", start.column - 1)


def top_row(statement: ast.stmt) -> int:
    """Decorators count."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def indentation(file: SourceFile, statement: ast.stmt) -> str:
    line = file.lines[statement.lineno - 1].lstrip("\f")
    return line[: len(line) - len(line.lstrip())]


def indent_unit(file: SourceFile) -> str:
    for statement in file.tree.body:
        if isinstance(statement, (ast.ClassDef, ast.FunctionDef)) and starts_line(file, statement.body[0]):
            return indentation(file, statement.body[0])
    return "    "


def has_type_comment(file: SourceFile, function: Located) -> bool:
    comments = (token.text for token in tokens(file.code(function)) if token.kind == "comment")
    return "type:" in file.code(function) and any(each.lstrip("# ").startswith("type: (") for each in comments)


def type_parameters(file: SourceFile, definition: ast.FunctionDef | ast.ClassDef) -> set[str]:
    """The `T` of `def f[T]`, which the tree lacks before Python 3.12."""
    header = "\n".join(file.lines[definition.lineno - 1 : definition.body[0].lineno])
    if "[" not in header.partition("(")[0]:
        return set()
    from fxlint.source.newer_syntax import type_parameter_names

    return type_parameter_names(header)


def assigned_to(file: SourceFile, target: ast.expr) -> ast.expr | None:
    """The expression that an assignment gives to one of its targets, where that is written out."""
    around = parent(file, target)
    if isinstance(around, ast.Assign):
        return around.value
    whole = assigned_to(file, around) if isinstance(around, ast.Tuple) else None
    if not isinstance(around, ast.Tuple) or not isinstance(whole, ast.Tuple) or len(whole.elts) != len(around.elts):
        return None
    has_star = any(isinstance(part, ast.Starred) for part in (*whole.elts, *around.elts))
    return None if has_star else whole.elts[around.elts.index(target)]


def is_echoed(file: SourceFile, node: ast.AST) -> bool:
    """Whether a node lies in a field such as `{x=}`, which prints its own source."""
    for field in ancestors(file, node):
        if isinstance(field, ast.FormattedValue) and isinstance(string := parent(file, field), ast.JoinedStr):
            before = string.values[: string.values.index(field)][-1:]
            echo = "".join(str(getattr(before[0], "value", "")).split()) if before else ""
            if echo.replace('"', "'").endswith("".join(ast.unparse(field.value).split()) + "="):
                return True
    return False


def quoted(node: ast.AST) -> str:
    """The start of a node's code, for a message."""
    code = ast.unparse(node).partition("\n")[0]
    return f"`{code}`" if len(code) <= _MAX_QUOTED else f"`{code[: _MAX_QUOTED - 3]}...`"


def children(node: ast.AST) -> list[ast.AST]:
    """Like `ast.iter_child_nodes`, several times faster, and without operators and the Load and Store markers."""
    if listed := _CHILDREN.get(type(node)):
        return listed(node)
    found: list[ast.AST] = []
    for name in _inner_fields(node._fields):
        value = getattr(node, name, None)
        if type(value) is list:
            found += value if name not in _MIXED_LISTS else [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


@cache
def _inner_fields(fields: tuple[str, ...]) -> list[str]:
    return [name for name in fields if name not in _PLAIN_FIELDS]


def walk(node: ast.AST) -> tuple[ast.AST, ...]:
    """Like `ast.walk`."""
    return node, *_below(node)


@remembered
def _below(node: ast.AST) -> list[ast.AST]:
    found = children(node)
    for each in found:
        if type(each) is not ast.Name and type(each) is not ast.Constant:
            found += children(each)
    return found


def parent(file: SourceFile, node: ast.AST) -> ast.AST | None:
    """Parents are worked out for one function or other statement at a time, the nearest to the node first."""
    if node not in file.parents and node is not file.tree:
        _index(file, file.tree, node)
    return file.parents.get(node)


def _index(file: SourceFile, holder: ast.Module | ast.ClassDef, wanted: ast.AST) -> None:
    row, parts = getattr(wanted, "lineno", 0), children(holder)
    file.parents.update(dict.fromkeys(parts, holder))
    for part in sorted(parts, key=lambda each: not getattr(each, "lineno", 0) <= row <= getattr(each, "end_lineno", 0)):
        if wanted in file.parents:
            return
        if isinstance(part, ast.ClassDef):
            _index(file, part, wanted)
        elif part not in file.indexed:
            file.indexed.add(part)
            pending = [part]
            for each in pending:
                for below in children(each):
                    file.parents[below] = each
                    if type(below) is not ast.Name and type(below) is not ast.Constant:
                        pending.append(below)


def ancestors(file: SourceFile, node: ast.AST) -> tuple[ast.AST, ...]:
    """The node itself, then each node around it."""
    found = file.lineages.get(node)
    if found is None:
        around = parent(file, node)
        found = file.lineages[node] = (node, *(ancestors(file, around) if around else ()))
    return found


def is_tried(file: SourceFile, node: ast.AST) -> bool:
    """Whether a node is, or lies in, a `try` that has handlers."""
    return any(isinstance(each, ast.Try) and each.handlers for each in ancestors(file, node))


def is_check(statement: ast.stmt) -> bool:
    """Whether a statement only asserts or raises."""
    if isinstance(statement, ast.If):
        return all(map(is_check, (*statement.body, *statement.orelse)))
    return isinstance(statement, (ast.Assert, ast.Raise))


def statement_of(file: SourceFile, node: ast.AST) -> ast.stmt:
    return next(each for each in ancestors(file, node) if isinstance(each, ast.stmt))


def top_level_statement(file: SourceFile, node: ast.AST) -> ast.stmt:
    return [each for each in ancestors(file, node) if isinstance(each, ast.stmt)][-1]


def siblings(file: SourceFile, statement: ast.stmt) -> list[ast.stmt]:
    """The block that a statement is in."""
    around = parent(file, statement)
    for name in ("body", "orelse", "finalbody"):
        block: list[ast.stmt] = getattr(around, name, [])
        if statement in block:
            return block
    return [statement]


@remembered
def reads_own_frame(function: ast.AST) -> bool:
    """Whether a function can read its variables without naming them, as through `locals()` or `eval`."""
    calls = ((n.func.id, n.args) for n in walk(function) if isinstance(n, ast.Call) and isinstance(n.func, ast.Name))
    return any(name in ("eval", "exec") or (name in ("locals", "vars") and not args) for name, args in calls)


def text_in(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def returned_in(function: ast.AST) -> list[ast.expr]:
    """The values of its `return` statements, and of those of the functions inside it."""
    return [node.value for node in walk(function) if isinstance(node, ast.Return) and node.value]


def start(node: Located) -> tuple[int, int]:
    """For telling which node comes first. Rows alone would make that depend on the layout."""
    return node.lineno, node.col_offset


def end(node: Located) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def encloses(outer: Located, inner: Located) -> bool:
    return start(outer) <= start(inner) and end(inner) <= end(outer)


def stores_to(function: ast.AST, variable: str) -> Sequence[ast.Name]:
    return _stores(function).get(variable, ())


@remembered
def _stores(function: ast.AST) -> dict[str, list[ast.Name]]:
    found: dict[str, list[ast.Name]] = {}
    for name in names_in(function, ast.Store):
        found.setdefault(name.id, []).append(name)
    return found


def names_in(node: ast.AST, context: type[ast.expr_context]) -> list[ast.Name]:
    return [each for each in walk(node) if type(each) is ast.Name and type(each.ctx) is context]


@remembered
def names_by_id(node: ast.AST) -> dict[str, list[ast.Name]]:
    found: dict[str, list[ast.Name]] = {}
    for each in _below(node):
        if type(each) is ast.Name:
            found.setdefault(each.id, []).append(each)
    return found
