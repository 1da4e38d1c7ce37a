"""A few statements of a file as LibCST nodes, matched with their `ast` nodes. Importing this module is slow."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import libcst as cst
from libcst.metadata import CodePosition, CodeRange, MetadataWrapper, PositionProvider

from fxlint.findings import Position, Span
from fxlint.source import syntax
from fxlint.source.file import Located, SourceFile

MAX_DEPTH = 150
"""LibCST's parser is native code, and ends the process if it runs out of stack."""
_MATCHED = frozenset({cst.BaseExpression, cst.BaseSmallStatement, cst.BaseStatement, cst.Arg, cst.Slice})


class Unreadable(Exception):
    """LibCST cannot stand for some code. The message says why, as a clause."""


class Fragment:
    """The fewest whole lines that hold some statements. LibCST is too slow to be given the whole file."""

    def __init__(self, file: SourceFile, statements: Sequence[ast.stmt]) -> None:
        self.file = file
        self.statements = statements
        first = syntax.top_row(statements[0])
        indent = syntax.indentation(file, statements[0])
        lines = ["if 1:"] * bool(indent) + file.lines[first - 1 : statements[-1].end_lineno]
        self._rows_above = first - 1 - bool(indent)
        if _is_too_deep(statements):
            raise Unreadable(f"the code at line {first} is nested more than {MAX_DEPTH} levels deep")
        text = "\n".join([*lines, ""])
        try:
            self.module = cst.parse_module(text, cst.PartialParserConfig(default_indent=syntax.indent_unit(file)))
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            raise Unreadable(f"LibCST cannot parse the code at line {first}") from None

    @classmethod
    def around(cls, file: SourceFile, first: Located, last: Located | None = None) -> Fragment:
        """For a node, or for a run of statements."""
        start, end = syntax.statement_of(file, first), syntax.statement_of(file, last or first)
        while True:
            block = syntax.siblings(file, start)
            low, high = block.index(start), block.index(end)
            while low and block[low - 1].end_lineno == block[low].lineno:
                low -= 1
            while high + 1 < len(block) and block[high + 1].lineno == block[high].end_lineno:
                high += 1
            around = syntax.parent(file, start)
            is_whole = syntax.starts_line(file, block[low]) and not syntax.is_elif(file, block[low])
            if is_whole or around is None or around is file.tree:
                return cls(file, block[low : high + 1])
            start = end = syntax.statement_of(file, around)

    @cached_property
    def body(self) -> Sequence[cst.BaseStatement]:
        """What stands for `statements`, without the `if` that gives them their indentation."""
        if not syntax.indentation(self.file, self.statements[0]):
            return self.module.body
        return cst.ensure_type(cst.ensure_type(self.module.body[0], cst.If).body, cst.IndentedBlock).body

    @cached_property
    def ranges(self) -> Mapping[cst.CSTNode, CodeRange]:
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)

    def span(self, node: cst.CSTNode) -> Span:
        """With the parentheses around it."""
        opening, closing = getattr(node, "lpar", None), getattr(node, "rpar", None)
        if isinstance(node, cst.BaseExpression) and opening and closing:
            start, end = self.ranges[opening[0]].start, self.ranges[closing[-1]].end
        else:
            start, end = self.ranges[node].start, self.ranges[node].end
        return Span(self.file.path, self._position(start), self._position(end))

    def node(self, wanted: Located) -> cst.CSTNode:
        """Raises Unreadable."""
        if found := self.find(wanted):
            return found
        raise Unreadable(f"LibCST has no node for {syntax.quoted(wanted)}")

    def find(self, wanted: Located) -> cst.CSTNode | None:
        _, start, end = self.file.span(wanted)
        if isinstance(wanted, ast.stmt):
            kinds = (cst.BaseSmallStatement, cst.BaseCompoundStatement)
            return next((each for each in self._by_start.get(start, ()) if isinstance(each, kinds)), None)
        if isinstance(wanted, (ast.Tuple, ast.GeneratorExp)):
            return self._bracketed(wanted)
        found = (each for each in self._by_start.get(start, ()) if self._position(self.ranges[each].end) == end)
        is_expression = isinstance(wanted, ast.expr) and not isinstance(wanted, ast.Slice)
        kind = cst.BaseExpression if is_expression else cst.Slice if isinstance(wanted, ast.Slice) else cst.Arg
        return next((each for each in found if isinstance(each, kind)), None)

    def line_of(self, statement: ast.stmt) -> cst.BaseStatement | None:
        """A compound statement, or the line that a simple one has to itself."""
        node = self.node(statement)
        if isinstance(node, cst.BaseCompoundStatement):
            return node
        lines = (each for each in self._by_start[self.span(node).start] if isinstance(each, cst.SimpleStatementLine))
        return next((line for line in lines if len(line.body) == 1), None)

    def pairs(self) -> Iterator[tuple[ast.expr | ast.stmt, cst.CSTNode]]:
        """Each expression and statement with its node, or else with the nearest around it that LibCST has."""
        for each in (node for statement in self.statements for node in syntax.walk(statement)):
            if isinstance(each, (ast.expr, ast.stmt)):
                around = (a for a in syntax.ancestors(self.file, each) if isinstance(a, (ast.expr, ast.stmt)))
                yield each, next(filter(None, map(self.find, around)))

    def _bracketed(self, wanted: ast.Tuple | ast.GeneratorExp) -> cst.CSTNode | None:
        """`ast` counts the parentheses of these two as part of them, even those that a call lends to a generator."""
        kind = cst.Tuple if isinstance(wanted, ast.Tuple) else cst.GeneratorExp
        _, start, end = self.file.span(wanted)
        # Inner nodes are placed first, so the last that fits is the outermost.
        inside = [
            node
            for node, place in self.ranges.items()
            if isinstance(node, kind) and start <= self._position(place.start) <= self._position(place.end) <= end
        ]
        around = syntax.parent(self.file, wanted)
        is_index = isinstance(around, ast.Subscript) and around.slice is wanted
        if is_index and not (inside and self.span(inside[-1]).start <= start and end <= self.span(inside[-1]).end):
            return None
        return inside[-1] if inside else None

    @cached_property
    def _by_start(self) -> dict[Position, list[cst.CSTNode]]:
        found = defaultdict(list)
        for node, place in self.ranges.items():
            if not _MATCHED.isdisjoint(type(node).__mro__):
                found[self._position(place.start)].append(node)
        return found

    def _position(self, place: CodePosition) -> Position:
        return Position(place.line + self._rows_above, place.column + 1)


def _is_too_deep(statements: Sequence[ast.stmt]) -> bool:
    level: list[ast.AST] = list(statements)
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in syntax.children(node)]
    return bool(level)
