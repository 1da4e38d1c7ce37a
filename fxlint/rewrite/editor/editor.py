"""Applies the changes of a fix to LibCST's trees. Each changed node is an edit, so two fixes can share a function."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import starmap

import libcst as cst

from fxlint.findings import Declined, Edit, Position, Span
from fxlint.rewrite import sharing
from fxlint.rewrite.changes import Accept, Append, Change, Decorate, Definition, Insert, Pass, Replace, Restate
from fxlint.rewrite.editor import items, substitution
from fxlint.rewrite.editor.layout import Layout, has_header, head_of
from fxlint.rewrite.editor.templates import Templates
from fxlint.source import syntax
from fxlint.source.concrete import Fragment, Unreadable
from fxlint.source.file import SourceError, SourceFile
from fxlint.source.parsing import parse
from fxlint.source.tokens import Token, tokens

_MAX_REFLOWED_LINES = 8
"""A longer statement keeps its layout, since the new one would bury the fix in the diff."""


def edited(definitions: Sequence[Definition], changes: Sequence[Change]) -> tuple[list[Edit], set[str]]:
    """The edits, and the claims to what they define. Raises Declined."""
    editor = _Editor()
    try:
        edits = list(editor.edits(definitions, changes))
        return [*editor.rescued_comments(edits), *edits], editor.claims
    except Unreadable as reason:
        raise Declined(str(reason)) from None
    except SourceError as error:
        raise Declined(f"the code that it would write cannot be read back ({error})") from None
    except cst.CSTValidationError as error:
        raise Declined(f"LibCST rejects the result: {str(error).rstrip('.')}") from None


class _Editor:
    def __init__(self) -> None:
        self.claims: set[str] = set()
        self._templates = Templates()
        self._defined: dict[str, str] = {}
        self._replaced_comments: list[tuple[SourceFile, ast.stmt, str]] = []

    def edits(self, definitions: Sequence[Definition], changes: Sequence[Change]) -> Iterator[Edit]:
        defining = [edit for each in definitions for edit in self._define(each)]
        within = defaultdict[tuple[SourceFile, ast.stmt], list[Replace | Pass | Accept]](list)
        appended = defaultdict[tuple[SourceFile, ast.FunctionDef], list[cst.BaseStatement]](list)
        for change in changes:
            if isinstance(change, Insert):
                yield _inserted(change, self._templates.statements(change.file, change.code))
            elif isinstance(change, Restate):
                yield from self._noted(change.file, change.statements[0], [self._restated(change)])
            elif isinstance(change, Decorate):
                yield self._decorated(change)
            elif isinstance(change, Append):
                appended[change.file, change.function] += self._templates.statements(change.file, change.code)
            else:
                within[change.file, syntax.statement_of(change.file, change[1])].append(change)
        yield from defining
        for (file, function), statements in appended.items():
            yield self._appended(file, function, statements)
        for (file, statement), inner in within.items():
            edits = self._changed(self._templates.fragment(file, statement), statement, inner)
            yield from self._noted(file, statement, edits)

    def rescued_comments(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """A comment that has no place in the new code goes above the statement that it was in."""
        written = Counter(comment for edit in edits for comment in _comments(edit.content))
        lost = defaultdict[Span, str](str)
        for file, statement, comment in self._replaced_comments:
            written[comment] -= 1
            if written[comment] < 0:
                start = Position(syntax.top_row(statement), 1)
                lost[Span(file.path, start, start)] += f"{syntax.indentation(file, statement)}{comment}\n"
        return starmap(Edit, lost.items())

    def _noted(self, file: SourceFile, statement: ast.stmt, edits: list[Edit]) -> list[Edit]:
        first = statement if syntax.starts_line(file, statement) else Fragment.around(file, statement).statements[0]
        for _, start, end in (edit.span for edit in edits):
            end = min(end, Position(len(file.lines), len(file.lines[-1]) + 1))
            self._replaced_comments += [(file, first, comment) for comment in _comments(file.between(start, end))]
        return edits

    def _define(self, definition: Definition) -> Iterator[Edit]:
        file = definition.scope.file
        (statement,) = self._templates.statements(file, definition.code)
        likeness = sharing.likeness(parse(Layout(file).lines([statement], "")).tree.body[0])
        claim = f"{file.path}:{likeness}"
        equal = (each.name for each in definition.reusable if sharing.likeness(each) == likeness)
        definition.name = self._defined.get(claim) or next(equal, "")
        if not definition.name:
            definition.name = next(name for name in definition.names if f"{file.path}:{name}" not in self.claims)
            self._defined[claim] = definition.name
            self.claims |= {claim, f"{file.path}:{definition.name}"}
            named = statement.with_changes(name=cst.Name(definition.name))
            yield _inserted(Insert(file, definition.user, "", gap=2), [named])

    def _changed(self, fragment: Fragment, statement: ast.stmt, changes: list[Replace | Pass | Accept]) -> list[Edit]:
        file, layout = fragment.file, Layout(fragment.file)
        indent, line = syntax.indentation(file, statement), fragment.line_of(statement)
        old = head_of(line) if line and has_header(line) else line or fragment.node(statement)
        steps = defaultdict[cst.CSTNode, list[substitution.Change]](list)
        for change in changes:
            steps[old if isinstance(change, Accept) else fragment.node(change[1])].append(self._step(fragment, change))
        transformer = substitution.Substitution({node: partial(_in_turn, each) for node, each in steps.items()})
        new = old.visit(transformer)
        if isinstance(old, cst.BaseStatement) and isinstance(new, cst.BaseStatement) and has_header(old):
            header = partial(layout.header, indent=indent, as_elif=syntax.is_elif(file, statement))
            before = header(old)
            is_worse = before.count("\n") < _MAX_REFLOWED_LINES and layout.flaws(header(new)) > layout.flaws(before)
            if is_worse or old in steps:
                span = _rows(file, statement.lineno, statement.lineno + before.count("\n"))
                return [Edit(span, header(layout.reflowed(new, indent) if is_worse else new))]
        if old in steps or len(transformer.results) < 1:
            raise Declined("the statement shares its line with another")
        return [Edit(fragment.span(node), layout.inline(each, indent)) for node, each in transformer.results.items()]

    def _step(self, fragment: Fragment, change: Replace | Pass | Accept) -> substitution.Change:
        if isinstance(change, Accept):
            (function,) = self._templates.statements(change.file, f"def _({change.parameter}): pass")
            return partial(items.with_parameter, cst.ensure_type(function, cst.FunctionDef).params.params[0])
        new = self._templates.expression(change.file, change.code)
        if isinstance(change, Pass):
            given: list[ast.expr | ast.keyword] = [*change.call.args, *change.call.keywords]
            written = sorted(given, key=lambda each: change.file.span(each).start)
            first = written.index(change.replaced[0]) if change.replaced else 0
            replaced = range(first, first + len(change.replaced))
            return partial(items.with_arguments, cst.ensure_type(new, cst.Call).args, replaced)
        old = cst.ensure_type(fragment.node(change.node), cst.BaseExpression)
        _, start, end = fragment.span(old)
        lines = change.file.lines
        neighbours = lines[start.row - 1][: start.column - 1][-1:] + lines[end.row - 1][end.column - 1 :][:1]
        # The old parentheses stay if they hold comments, or if they are all that parts a keyword from the expression.
        stay = any(map(str.isalnum, neighbours)) or any(token.kind == "comment" for token in _around(fragment, old))
        return lambda _: new.with_changes(lpar=old.lpar, rpar=old.rpar) if stay and old.lpar else new

    def _restated(self, change: Restate) -> Edit:
        file, first, last, layout = change.file, change.statements[0], change.statements[-1], Layout(change.file)
        fragment, indent = self._templates.fragment(file, first, last), syntax.indentation(file, first)
        new = self._templates.statements(file, change.code)
        opening, closing = fragment.line_of(first), fragment.line_of(last)
        if not (opening and closing):
            if len(change.statements) > 1 or not new or not all(type(each) is cst.SimpleStatementLine for each in new):
                raise Declined("the statement shares its line with another")
            small = [each for line in new for each in cst.ensure_type(line, cst.SimpleStatementLine).body]
            return Edit(file.span(first), "; ".join(layout.inline(each, indent) for each in small))
        span = _rows(file, first.lineno, last.end_lineno or last.lineno)
        is_one_line = first is last and isinstance(closing, cst.SimpleStatementLine)
        if is_one_line and new and isinstance(new[-1], cst.SimpleStatementLine):
            new[-1] = new[-1].with_changes(trailing_whitespace=getattr(closing, "trailing_whitespace", None))
        if not new:
            return Edit(span._replace(end=Position(span.end.row + 1, 1)), "")
        tidied = [layout.tidy(each, indent) for each in new]
        return Edit(span, layout.lines(tidied, indent, as_elif=syntax.is_elif(file, first)))

    def _decorated(self, change: Decorate) -> Edit:
        decorator = cst.Decorator(self._templates.expression(change.file, change.decorator))
        start = Position(change.function.lineno, 1)
        return Edit(Span(change.file.path, start, start), cst.Module([]).code_for_node(decorator))

    def _appended(self, file: SourceFile, function: ast.FunctionDef, new: list[cst.BaseStatement]) -> Edit:
        if syntax.starts_line(file, function.body[0]):
            return _inserted(Insert(file, function.body[-1], "", after=True), new, function.body[0])
        old = cst.ensure_type(self._templates.fragment(file, function).node(function), cst.FunctionDef)
        suite = cst.ensure_type(old.body, cst.SimpleStatementSuite)
        line = cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)
        whole = head_of(old).with_changes(body=cst.IndentedBlock([line, *new]))
        span = _rows(file, function.lineno, function.end_lineno or function.lineno)
        return Edit(span, Layout(file).lines([whole], syntax.indentation(file, function)))


def _inserted(change: Insert, new: list[cst.BaseStatement], aligned_with: ast.stmt | None = None) -> Edit:
    file, anchor, layout = change.file, change.anchor, Layout(change.file)
    indent = syntax.indentation(file, aligned_with or anchor)
    lines = [layout.lines([layout.tidy(each, indent) for each in new], indent)] if new else []
    if change.after:
        end = _rows(file, anchor.lineno, anchor.end_lineno or anchor.lineno).end
        return Edit(Span(file.path, end, end), "\n".join([""] * (change.gap + 1) + lines))
    row = syntax.top_row(anchor)
    earlier = max((s.end_lineno or 0 for s in syntax.siblings(file, anchor) if s.lineno < row), default=0)
    while change.gap and row - 1 > earlier and file.lines[row - 2].lstrip().startswith("#"):
        row -= 1
    return Edit(Span(file.path, Position(row, 1), Position(row, 1)), "\n".join(lines + [""] * (change.gap + 1)))


def _rows(file: SourceFile, first: int, last: int) -> Span:
    """Without the last line end."""
    return Span(file.path, Position(first, 1), Position(last, len(file.lines[last - 1]) + 1))


def _around(fragment: Fragment, node: cst.BaseExpression) -> Iterator[Token]:
    """What lies between an expression and its parentheses."""
    for each in (*node.lpar, *node.rpar):
        yield from tokens(fragment.module.code_for_node(each))


def _comments(code: str) -> list[str]:
    return [token.text.rstrip() for token in tokens(code) if token.kind == "comment"] if "#" in code else []


def _in_turn(steps: list[substitution.Change], node: cst.CSTNode) -> cst.CSTNode:
    return reduce(lambda current, step: step(current), steps, node)
