"""Takes a rule over the statements that it suspects. Importing this module is slow."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

import libcst as cst
from libcst.metadata import MetadataWrapper, ParentNodeProvider

from fxlint.budget import Exhausted
from fxlint.findings import Fix
from fxlint.rewrite.changes import Built, Replace, Restate
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.editor.fragments import Fragment, Unreadable
from fxlint.source import syntax
from fxlint.trace.record import Site, Trace
from fxlint.visiting.facts import NodeFacts, place_of
from fxlint.visiting.provider import TraceProvider

if TYPE_CHECKING:
    from fxlint.visiting.rule import CSTRule


class Visit(cst.CSTVisitor):
    """One rule's pass over one fragment."""

    def __init__(self, rule: CSTRule, trace: Trace, fragment: Fragment) -> None:
        super().__init__()
        self._rule, self._trace, self._fragment = rule, trace, fragment
        originals: dict[cst.CSTNode, list[ast.expr | ast.stmt]] = {}
        for original, node in fragment.pairs():
            originals.setdefault(node, []).append(original)
        facts = {node: NodeFacts(trace, self._function_of(found[0]), found) for node, found in originals.items()}
        self._facts = facts
        self._kind: type = type(rule)
        self.wrapper = MetadataWrapper(fragment.module, unsafe_skip_copy=True, cache={TraceProvider: facts})

    def run(self) -> None:
        for statement in self._fragment.body:
            statement.visit(self)

    def on_visit(self, node: cst.CSTNode) -> bool:
        answers = [getattr(self._rule, name)(node) for name in _methods(self._kind, "visit", type(node))]
        return False not in answers

    def on_leave(self, original_node: cst.CSTNode) -> None:
        for name in _methods(self._kind, "leave", type(original_node)):
            getattr(self._rule, name)(original_node)

    def facts(self, node: cst.CSTNode) -> NodeFacts:
        return self._facts.get(node) or NodeFacts(self._trace)

    def holder_of(self, node: cst.CSTNode) -> cst.CSTNode:
        """The node itself, or the nearest expression or statement around it."""
        while not self.facts(node).nodes:
            if isinstance(node, cst.SimpleStatementLine):
                return node.body[0]
            node = self.wrapper.resolve(ParentNodeProvider)[node]
        return node

    def replacing(self, old: cst.CSTNode, new: cst.CSTNode, unsafe_reason: str | None) -> Callable[[], Fix]:
        holder, file = self.holder_of(old), self._fragment.file
        original = self.facts(holder).nodes[0]
        is_line = isinstance(old, cst.SimpleStatementLine)
        built = Built(new if holder is old or is_line else holder.deep_replace(old, new))

        statements = (
            [self.facts(each).nodes[0] for each in old.body] if isinstance(old, cst.SimpleStatementLine) else [original]
        )

        def fix() -> Fix:
            draft = Draft(self._trace.symbols)
            if isinstance(original, ast.expr):
                draft.add(Replace(file, original, built))
            else:
                draft.add(Restate(file, cast(list[ast.stmt], statements), built))
            if unsafe_reason:
                draft.risks.append(unsafe_reason)
            return draft.fix(f"Replace {syntax.quoted(original)}")

        return fix

    def _function_of(self, node: ast.AST) -> ast.AST | None:
        around = syntax.ancestors(self._fragment.file, node)[not isinstance(node, ast.FunctionDef) :]
        return next((each for each in around if isinstance(each, (ast.FunctionDef, ast.Lambda))), None)


def fragments_at(sites: Sequence[Site]) -> Iterator[Fragment]:
    """Each statement once. Raises Exhausted after the others, if LibCST cannot read one."""
    found = [(site, site.node) if isinstance(site.node, ast.FunctionDef) else place_of(site) for site in sites]
    places = {node: own.frame.scope.file for own, node in found}
    wanted = {syntax.statement_of(file, node): file for node, file in places.items()}
    done: set[ast.AST] = set()
    failures = []
    for statement, file in sorted(wanted.items(), key=lambda item: (item[1].path, syntax.start(item[0]))):
        if done.isdisjoint(syntax.ancestors(file, statement)):
            try:
                fragment = Fragment.around(file, statement)
            except Unreadable as reason:
                failures.append(f"a place in `{file.path.name}` where {reason}")
            else:
                done.update(fragment.statements)
                yield fragment
    if failures:
        raise Exhausted(failures[0])


@cache
def _methods(rule: type, stage: str, kind: type) -> list[str]:
    """A method for a base class, such as `visit_BaseExpression`, is called too."""
    return [name for each in kind.__mro__ if hasattr(rule, name := f"{stage}_{each.__name__}")]
