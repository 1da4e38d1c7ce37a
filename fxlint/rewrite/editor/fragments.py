"""A few statements of a file as LibCST nodes, paired with their `ast` nodes. Importing this module is slow."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import cast

import libcst as cst
from libcst.metadata import CodePosition, CodeRange, MetadataWrapper, PositionProvider

from fxlint.findings import Position, Span
from fxlint.rewrite.editor.counterparts import block_around, counterpart, statements_in
from fxlint.rewrite.editor.lines import is_alone, line_around
from fxlint.source import syntax
from fxlint.source.file import Located, SourceFile

MAX_DEPTH = 150
"""LibCST's parser is native code, and ends the process if it runs out of stack."""


class Unreadable(Exception):
    """LibCST cannot stand for some code. The message says why, as a clause."""


class Fragment:
    """The fewest whole lines that hold some statements. LibCST is too slow to be given the whole file."""

    def __init__(self, file: SourceFile, statements: Sequence[ast.stmt]) -> None:
        self.file = file
        self.statements = statements
        first = syntax.top_row(statements[0])
        indent = syntax.indentation(file, statements[0])
        header = ["if 1:"] if indent else []
        lines = header + file.lines[first - 1 : statements[-1].end_lineno]
        self._rows_above = first - 1 - len(header)
        if _is_too_deep(statements):
            raise Unreadable(f"the code at line {first} is nested more than {MAX_DEPTH} levels deep")
        try:
            self.module = _parsed("\n".join([*lines, ""]))
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            raise Unreadable(f"LibCST cannot parse the code at line {first}") from None
        block = cst.ensure_type(self.module.body[0], cst.If).body if indent else self.module
        self.body = cast(Sequence[cst.BaseStatement], block.body)
        """What stands for `statements`, without the `if` that gives them their indentation."""
        self._counterparts: dict[ast.AST, cst.CSTNode | None] = dict(
            zip(statements, statements_in(self.body), strict=False)
        )

    @classmethod
    def around(cls, file: SourceFile, first: Located, last: Located | None = None) -> Fragment:
        """For a node, or for a run of statements."""
        start, end = syntax.statement_of(file, first), syntax.statement_of(file, last or first)
        while True:
            block, around = syntax.siblings(file, start), syntax.parent(file, start)
            start, end = line_around(file, start)[0], line_around(file, end)[-1]
            is_whole = syntax.starts_line(file, start) and not syntax.is_elif(file, start)
            if is_whole or around is None or around is file.tree:
                return cls(file, block[block.index(start) : block.index(end) + 1])
            start = end = syntax.statement_of(file, around)

    def span(self, wanted: ast.expr) -> Span:
        """With the parentheses around it."""
        node = self.node(wanted)
        opening, closing = getattr(node, "lpar", None), getattr(node, "rpar", None)
        if opening and closing:
            start, end = self._ranges[opening[0]].start, self._ranges[closing[-1]].end
        elif _is_placed_otherwise(self.file, wanted):
            start, end = self._ranges[node].start, self._ranges[node].end
        else:
            return self.file.span(wanted)
        return Span(self.file.path, self._position(start), self._position(end))

    def node(self, wanted: Located) -> cst.CSTNode:
        """Raises Unreadable."""
        if found := self.find(wanted):
            return found
        raise Unreadable(f"LibCST has no node for {syntax.quoted(wanted)}")

    def find(self, wanted: Located) -> cst.CSTNode | None:
        found = self._counterpart(wanted)
        if not isinstance(wanted, ast.expr):
            return found
        is_symbolic = found is self._counterpart(syntax.parent(self.file, wanted))
        return found if isinstance(found, (cst.BaseExpression, cst.Slice)) and not is_symbolic else None

    def line_of(self, statement: ast.stmt) -> cst.BaseStatement | None:
        """A compound statement, or the line that a simple one has to itself."""
        node = self.node(statement)
        if isinstance(node, cst.BaseCompoundStatement):
            return node
        if not is_alone(self.file, statement):
            return None
        lines = self.body
        if statement not in self.statements:
            parent = syntax.parent(self.file, statement)
            lines = block_around(statement, parent, self._counterpart(parent))
        return next((each for each in lines if type(each) is cst.SimpleStatementLine and each.body[0] is node), None)

    def pairs(self) -> Iterator[tuple[ast.expr | ast.stmt, cst.CSTNode]]:
        """Each expression and statement with its node, or else with the nearest around it that LibCST has."""
        for each in (node for statement in self.statements for node in syntax.walk(statement)):
            if isinstance(each, (ast.expr, ast.stmt)):
                around = (a for a in syntax.ancestors(self.file, each) if isinstance(a, (ast.expr, ast.stmt)))
                yield each, next(filter(None, map(self.find, around)))

    def _counterpart(self, node: ast.AST | None) -> cst.CSTNode | None:
        if node is None:
            return None
        if node not in self._counterparts:
            parent = syntax.parent(self.file, node)
            holder = self._counterpart(parent)
            self._counterparts[node] = counterpart(node, parent, holder) if parent and holder else None
        return self._counterparts[node]

    @cached_property
    def _ranges(self) -> Mapping[cst.CSTNode, CodeRange]:
        """Working these out costs as much as parsing, and `ast` has most of them."""
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)

    def _position(self, place: CodePosition) -> Position:
        return Position(place.line + self._rows_above, place.column + 1)


@lru_cache(maxsize=256)
def _parsed(text: str) -> cst.Module:
    return cst.parse_module(text)


def _is_placed_otherwise(file: SourceFile, node: ast.expr) -> bool:
    """`ast` gives a generator the parentheses of its call, and before Python 3.12 misplaces what an f-string holds."""
    is_in_a_string = any(type(each) is ast.JoinedStr for each in syntax.ancestors(file, node)[1:])
    return is_in_a_string or isinstance(node, (ast.GeneratorExp, ast.Tuple, ast.Slice))


def _is_too_deep(statements: Sequence[ast.stmt]) -> bool:
    if all(len(syntax.walk(each)) <= MAX_DEPTH for each in statements):
        return False
    level: list[ast.AST] = list(statements)
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in syntax.children(node)]
    return bool(level)
