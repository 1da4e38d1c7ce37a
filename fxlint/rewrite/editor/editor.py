"""Turns the changes of a fix into edits, by way of LibCST's trees.

A *change* names `ast` nodes, and has a *template* for the new code. A *fragment* is the few lines around a node, as
LibCST parses them. An *edit* is text for a span of a file. `Replace(file, call, Code("$0.size(0)", x))` for `len(x)`
parses the call's statement, fills the template with LibCST's node for `x`, and gives `x.size(0)` for the call's span.

Each changed node is an edit of its own, so two fixes can share a function. Layout decides how the edits look, and
never whether there are any: a shared line is broken up, and a comment that loses its place goes above its statement.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import starmap

import libcst as cst

from fxlint.findings import Declined, Edit, Position, Span
from fxlint.rewrite import sharing
from fxlint.rewrite.changes import Accept, Append, Change, Decorate, Definition, Insert, Pass, Replace, Restate, Unbind
from fxlint.rewrite.editor import items, lines, substitution
from fxlint.rewrite.editor.fragments import Fragment, Unreadable
from fxlint.rewrite.editor.layout import Layout, has_header, head_of
from fxlint.rewrite.editor.templates import Templates
from fxlint.source import syntax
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
        self._needing_room: dict[ast.stmt, SourceFile] = {}
        self._removed: set[ast.stmt] = set()
        self._continued: set[ast.stmt] = set()
        """These three are for `lines.breaks`."""

    def edits(self, definitions: Sequence[Definition], changes: Sequence[Change]) -> Iterator[Edit]:
        defining = [edit for each in definitions for edit in self._define(each)]
        within = defaultdict[tuple[SourceFile, ast.stmt], list[Replace | Pass | Accept | Unbind]](list)
        appended = defaultdict[tuple[SourceFile, ast.FunctionDef], list[cst.BaseStatement]](list)
        for change in changes:
            if isinstance(change, Insert):
                new = self._templates.statements(change.file, change.code)
                yield self._inserted(change, partial(Layout(change.file).tidy_lines, new))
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
            at_the_end = Insert(file, function.body[-1], "", after=True)
            yield self._inserted(at_the_end, partial(Layout(file).tidy_lines, statements))
        for (file, statement), inner in within.items():
            edits = self._changed(self._templates.fragment(file, statement), statement, inner)
            yield from self._noted(file, statement, edits)
        for statement, file in self._needing_room.items():
            yield from lines.breaks(file, statement, self._removed, self._continued)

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
        file, layout = definition.scope.file, Layout(definition.scope.file)
        name = next(name for name in definition.names if f"{file.path}:{name}" not in self.claims)
        (statement,) = self._templates.statements(file, definition.code)
        statement = statement.with_changes(name=cst.Name(name))
        code = layout.lines([statement], "")
        likeness = sharing.likeness(parse(code).tree.body[0])
        claim = f"{file.path}:{likeness}"
        equal = (each.name for each in definition.reusable if sharing.likeness(each) == likeness)
        definition.name = self._defined.get(claim) or next(equal, "")
        if not definition.name:
            definition.name = self._defined[claim] = name
            self.claims |= {claim, f"{file.path}:{name}"}
            yield self._inserted(Insert(file, definition.user, "", gap=2), partial(layout.tidied, code, [statement]))

    def _changed(
        self, fragment: Fragment, statement: ast.stmt, changes: list[Replace | Pass | Accept | Unbind]
    ) -> list[Edit]:
        file, layout = fragment.file, Layout(fragment.file)
        indent, line = syntax.indentation(file, statement), fragment.line_of(statement)
        old = head_of(line) if line and has_header(line) else line or fragment.node(statement)
        steps = defaultdict[cst.CSTNode, list[substitution.Change]](list)
        for change in changes:
            steps[old if isinstance(change, (Accept, Unbind)) else fragment.node(change[1])].append(
                self._step(fragment, change)
            )
        transformer = substitution.Substitution({node: partial(_in_turn, each) for node, each in steps.items()})
        new = transformer.applied(old)
        if isinstance(old, cst.BaseStatement) and isinstance(new, cst.BaseStatement) and has_header(old):
            header = partial(layout.header, indent=indent, as_elif=syntax.is_elif(file, statement))
            before = header(old)
            is_worse = before.count("\n") < _MAX_REFLOWED_LINES and layout.flaws(header(new)) > layout.flaws(before)
            if is_worse or old in steps:
                span = _rows(file, statement.lineno, statement.lineno + before.count("\n"))
                return [Edit(span, header(layout.reflowed(new, indent) if is_worse else new))]
        if old in steps:  # a function on one line
            assert isinstance(statement, ast.FunctionDef) and isinstance(new, cst.FunctionDef)
            span = Span(file.path, Position(statement.lineno, 1), lines.header_end(file, statement.body[0]))
            return [Edit(span, layout.header(new.with_changes(body=cst.IndentedBlock([])), indent))]
        if not transformer.results:
            raise Declined("it lies in a decorator")
        changed = {fragment.node(each[1]): each[1] for each in changes if not isinstance(each, (Accept, Unbind))}
        results = transformer.results.items()
        return [Edit(fragment.span(changed[node]), layout.inline(each, indent)) for node, each in results]

    def _step(self, fragment: Fragment, change: Replace | Pass | Accept | Unbind) -> substitution.Change:
        if isinstance(change, Unbind):
            return items.without_first_parameter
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
        if not old.lpar:
            return lambda _: new
        _, start, end = fragment.span(change.node)
        text = change.file.lines
        neighbours = text[start.row - 1][: start.column - 1][-1:] + text[end.row - 1][end.column - 1 :][:1]
        # The old parentheses stay if they hold comments, or if they are all that parts a keyword from the expression.
        stay = any(map(str.isalnum, neighbours)) or any(token.kind == "comment" for token in _around(fragment, old))
        return lambda _: new.with_changes(lpar=old.lpar, rpar=old.rpar) if stay else new

    def _restated(self, change: Restate) -> Edit:
        file, first, last, layout = change.file, change.statements[0], change.statements[-1], Layout(change.file)
        new = self._templates.statements(file, change.code)
        if not (lines.is_alone(file, first) and lines.is_alone(file, last)):
            return self._restated_in_a_line(change, new)
        span = _rows(file, first.lineno, last.end_lineno or last.lineno)
        if not new:
            return Edit(span._replace(end=Position(span.end.row + 1, 1)), "")
        if first is last and isinstance(new[-1], cst.SimpleStatementLine):
            old = self._templates.fragment(file, first).line_of(first)
            if isinstance(old, cst.SimpleStatementLine):
                new[-1] = new[-1].with_changes(trailing_whitespace=old.trailing_whitespace)
        return Edit(span, layout.tidy_lines(new, syntax.indentation(file, first), as_elif=syntax.is_elif(file, first)))

    def _restated_in_a_line(self, change: Restate, new: list[cst.BaseStatement]) -> Edit:
        """Where the first or last statement shares its line."""
        file, first, last, layout = change.file, change.statements[0], change.statements[-1], Layout(change.file)
        indent = lines.block_indent(file, first)
        simple = [line for line in new if isinstance(line, cst.SimpleStatementLine)]
        if first is last and new and len(simple) == len(new):
            small = (each for line in simple for each in line.body)
            return Edit(file.span(first), "; ".join(layout.inline(each, indent) for each in small))
        self._needing_room[first] = file
        if lines.line_around(file, last)[-1] is not last:
            self._needing_room[last] = file
        self._continued.update(change.statements[:-1])
        if not new:
            self._removed.add(last)
        end = _line_end(file, last) if lines.is_alone(file, last) else file.span(last).end
        code = layout.tidy_lines(new, indent).removeprefix(indent)
        return Edit(Span(file.path, file.span(first).start, end), code)

    def _decorated(self, change: Decorate) -> Edit:
        decorator = cst.Decorator(self._templates.expression(change.file, change.decorator))
        start = Position(change.function.lineno, 1)
        return Edit(
            Span(change.file.path, start, start),
            syntax.indentation(change.file, change.function) + cst.Module([]).code_for_node(decorator),
        )

    def _inserted(self, change: Insert, written: Callable[[str], str]) -> Edit:
        """`written` gives the new lines for an indentation."""
        file, anchor = change.file, change.anchor
        indent, line = lines.block_indent(file, anchor), lines.line_around(file, anchor)
        code = written(indent)
        blank, new = [""] * (change.gap + 1), [code] if code else []
        if change.after:
            if anchor is not line[-1] or not syntax.starts_line(file, line[0]):
                self._needing_room[anchor] = file
            place = _line_end(file, anchor) if anchor is line[-1] else file.span(anchor).end
            content = "\n".join(blank + new)
        elif syntax.starts_line(file, anchor):
            place = Position(_row_of_comments(file, anchor) if change.gap else syntax.top_row(anchor), 1)
            content = "\n".join(new + blank)
        else:
            self._needing_room[anchor] = file
            place = file.span(anchor).start
            content = "\n".join(new + blank).removeprefix(indent) + indent
        return Edit(Span(file.path, place, place), content)


def _row_of_comments(file: SourceFile, statement: ast.stmt) -> int:
    """The first row of a statement, with the comments just above it."""
    row = syntax.top_row(statement)
    earlier = max((s.end_lineno or 0 for s in syntax.siblings(file, statement) if s.lineno < row), default=0)
    while row - 1 > earlier and file.lines[row - 2].lstrip().startswith("#"):
        row -= 1
    return row


def _line_end(file: SourceFile, statement: ast.stmt) -> Position:
    return _rows(file, statement.lineno, statement.end_lineno or statement.lineno).end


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
