"""Builds the LibCST nodes that a template stands for."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import lru_cache, partial

import libcst as cst

from fxlint.rewrite.changes import Built, Code, Definition, Moved, Part
from fxlint.rewrite.editor.fragments import Fragment
from fxlint.rewrite.editor.substitution import Substitution, placed, unparenthesized, with_children
from fxlint.source import syntax
from fxlint.source.file import Located, SourceFile

_HOLE = "fxlint_part_"
_COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))


class Templates:
    """Parses each piece of a file once."""

    def __init__(self) -> None:
        self._fragments: list[Fragment] = []

    def fragment(self, file: SourceFile, first: Located, last: Located | None = None) -> Fragment:
        for each in self._fragments:
            if each.file is file and all(_lies_in(file, node, each.statements) for node in (first, last or first)):
                return each
        self._fragments.append(Fragment.around(file, first, last))
        return self._fragments[-1]

    def expression(self, file: SourceFile, part: Part) -> cst.BaseExpression:
        if isinstance(part, Definition):
            return cst.Name(part.name)
        if isinstance(part, Built):
            return unparenthesized(cst.ensure_type(part.node, cst.BaseExpression))
        if isinstance(part, ast.expr):
            part = Moved(file, [part])
        if isinstance(part, Moved):
            fragment = self.fragment(part.file, part.nodes[0])
            return unparenthesized(
                cst.ensure_type(self._moved(fragment, fragment.node(part.nodes[0]), part), cst.BaseExpression)
            )
        code = _as_code(part)
        template = _expression(code.template)
        filled = _Filler(self, file, code.parts).filled(template) if code.parts else template
        return cst.ensure_type(filled, cst.BaseExpression)

    def statements(self, file: SourceFile, part: Part) -> list[cst.BaseStatement]:
        if isinstance(part, list):
            return [statement for each in part for statement in self.statements(file, each)]
        if isinstance(part, Built):
            node = cst.SimpleStatementLine([part.node]) if isinstance(part.node, cst.BaseSmallStatement) else part.node
            return [cst.ensure_type(node, cst.BaseStatement).with_changes(leading_lines=[])]
        if isinstance(part, Moved):
            return self._moved_statements(part)
        code = _as_code(part)
        module = _module(code.template)
        filled = _Filler(self, file, code.parts).filled(module) if code.parts else module
        return list(cst.ensure_type(filled, cst.Module).body)

    def _moved_statements(self, moved: Moved) -> list[cst.BaseStatement]:
        fragment, found = self.fragment(moved.file, moved.nodes[0], moved.nodes[-1]), []
        for statement in moved.nodes:
            assert isinstance(statement, ast.stmt)
            line = fragment.line_of(statement) or fragment.node(statement)
            new = self._moved(fragment, line, moved)
            if isinstance(new, cst.BaseSmallStatement):
                new = cst.SimpleStatementLine([new.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
            found.append(cst.ensure_type(new, cst.BaseStatement))
        if not moved.with_comments:
            found[0] = found[0].with_changes(leading_lines=[])
        if not moved.with_comments and len(found) == 1 and isinstance(found[0], cst.SimpleStatementLine):
            found[0] = found[0].with_changes(trailing_whitespace=cst.TrailingWhitespace())
        return found

    def _moved(self, fragment: Fragment, node: cst.CSTNode, moved: Moved) -> cst.CSTNode:
        def replacement(part: Part, old: cst.CSTNode) -> cst.CSTNode:
            assert isinstance(old, cst.BaseExpression)
            new = self.expression(moved.file, part)
            return new.with_changes(lpar=old.lpar, rpar=old.rpar) if old.lpar and not new.lpar else new

        inside = {old: new for old, new in moved.replaced.items() if _lies_in(moved.file, old, moved.nodes)}
        changes = {fragment.node(old): partial(replacement, new) for old, new in inside.items()}
        return Substitution(changes).applied(node) if changes else node


class _Filler:
    def __init__(self, templates: Templates, file: SourceFile, parts: Sequence[Part]) -> None:
        self._templates, self._file, self._parts = templates, file, parts
        self._path: list[cst.CSTNode] = []

    def filled(self, node: cst.CSTNode) -> cst.CSTNode | list[cst.CSTNode]:
        if (several := self._several(node)) is not None:
            return list(self._spread(node, several))
        if (part := self._part(node)) is None:
            return with_children(node, self.filled, self._path)
        new = self._templates.expression(self._file, part)
        return placed(new, node, self._path) if self._path else new

    def _part(self, node: cst.CSTNode) -> Part | None:
        is_hole = type(node) is cst.Name and node.value.startswith(_HOLE)
        return self._parts[int(cst.ensure_type(node, cst.Name).value.removeprefix(_HOLE))] if is_hole else None

    def _several(self, node: cst.CSTNode) -> list[Part] | None:
        """The parts for a hole that makes up a whole statement, or for a list among arguments or elements."""
        if type(node) is cst.SimpleStatementLine and isinstance(only := node.body[0], cst.Expr):
            part = self._part(only.value)
            return None if part is None else [part]
        part = self._part(node.value) if type(node) is cst.Arg or type(node) is cst.Element else None
        return part if isinstance(part, list) else None

    def _spread(self, hole: cst.CSTNode, parts: list[Part]) -> Sequence[cst.CSTNode]:
        if isinstance(hole, cst.SimpleStatementLine):
            found = self._templates.statements(self._file, parts)
            if found and hole.leading_lines:
                found[0] = found[0].with_changes(leading_lines=hole.leading_lines)
            return found
        assert isinstance(hole, (cst.Arg, cst.Element))
        items = [self._item(hole, part, is_alone=len(parts) == 1) for part in parts]
        return [*(item.with_changes(comma=_COMMA) for item in items[:-1]), *items[-1:]]

    def _item(self, hole: cst.Arg | cst.Element, part: Part, is_alone: bool) -> cst.CSTNode:
        if isinstance(part, ast.keyword):
            written = self._templates.fragment(self._file, part).node(part)
            return written.with_changes(comma=hole.comma, whitespace_after_arg=cst.SimpleWhitespace(""))
        if isinstance(part, ast.Starred):
            holder = hole.with_changes(star="*") if isinstance(hole, cst.Arg) else cst.StarredElement(hole.value)
            return self._item(holder, part.value, is_alone=False)  # type: ignore[arg-type]
        path: list[cst.CSTNode] = [*self._path, hole] if is_alone else [hole]
        return hole.with_changes(value=placed(self._templates.expression(self._file, part), hole.value, path))


def _lies_in(file: SourceFile, node: ast.AST, holders: Sequence[ast.AST]) -> bool:
    return any(each in holders for each in syntax.ancestors(file, node))


def _as_code(part: Part) -> Code:
    assert isinstance(part, (Code, str))
    return Code(part) if isinstance(part, str) else part


def _with_holes(template: str) -> str:
    return re.sub(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\$(?=\d)""", lambda match: match[1] or _HOLE, template)


@lru_cache(maxsize=1024)
def _expression(template: str) -> cst.BaseExpression:
    return cst.Name(template) if template.isidentifier() else cst.parse_expression(_with_holes(template))


@lru_cache(maxsize=1024)
def _module(template: str) -> cst.Module:
    return cst.parse_module(_with_holes(template) + "\n", cst.PartialParserConfig(default_indent="\t"))
