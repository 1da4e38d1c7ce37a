"""Tells from the names that some code calls whether it may make a model, or hand one to a tracer."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from enum import Flag, auto

from fxlint.index.uses import last_part, own_members, uses_of
from fxlint.knowledge import entry_points, exporting, libraries, pipelining
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.symbols import Symbols, Variable
from fxlint.source import syntax
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import survey
from fxlint.targets.own_pipelines import copies_the_pipeline


class Made(Flag):
    MODULE = auto()
    PIPELINE = auto()
    TRACE = auto()
    CAPTURE = auto()
    TARGET = PIPELINE | TRACE | CAPTURE


class Makers:
    def __init__(self, symbols: Symbols) -> None:
        self.store = symbols.project.store
        self._symbols = symbols

    def is_entry(self, scope: Scope) -> bool:
        """Whether a file may hand a model to a tracer."""
        project, path = self._symbols.project, scope.file.path
        return not scope.installed and survey.is_entry(project.files, project.repository(path.parent), path)

    def may_test_a_pipeline(self, test: Scope) -> bool:
        """A notebook may, and so may any other file that the search does not take for one of the project's tests."""
        project, path = self._symbols.project, test.file.path
        top = project.repository(path.parent)
        is_surveyed = is_test_file(path, top) and path in survey.searched(project.files, top)
        return not is_surveyed or path in survey.pipeline_tests(project.files, top)

    @answer
    def made_by(self, node: ast.stmt | ast.expr, scope: Scope) -> Made:
        """What code constructs, itself or through the functions that it calls. A pipeline settles the matter."""
        found, seen, made = [(node, scope)], {node}, Made(0)
        for each, home in found:
            own, called = self._directly(each, home)
            made |= own
            if Made.PIPELINE in made:
                break
            found += [(function.node, function.scope) for function in called if function.node not in seen]
            seen.update(function.node for function in called)
        return made

    def hands_over(self, cls: Class) -> bool:
        """Whether a class, such as a trainer or an exporter, has a method that reaches a pipeline or a tracer."""
        return any(self.made_by(method.node, method.scope) & Made.TARGET for method in self._methods(cls))

    def _methods(self, cls: Class) -> list[Function]:
        """A class that is no module is only worth following in an entry."""
        bases = [] if cls.is_module else [base for base in cls.mro if self.is_entry(base.scope)]
        return [Function(method, base.scope, base) for base in bases for method in base.methods]

    @answer
    def _directly(self, node: ast.stmt | ast.expr, scope: Scope) -> tuple[Made, list[Function]]:
        made, called = Made(0), []
        uses = uses_of(node)
        for callee in self._resolved(uses.calls | uses.bases, node, scope):
            made |= _made_by_calling(callee)
            if isinstance(callee, Class):
                called += self._methods(callee)
            elif isinstance(callee, Function) and not callee.scope.installed:
                called.append(callee)
            elif isinstance(callee, Variable) and (held := callee.expression) and not callee.scope.installed:
                # A `partial` of a pipeline, or a table of them.
                for each in self._resolved(uses_of(held).reads, held, callee.scope):
                    made |= _made_by_calling(each) & Made.TARGET
        if self.is_entry(scope):  # It may pick one of several functions or modules, and call through a variable.
            chosen = list(self._resolved(uses.reads, node, scope))
            members = sorted({last_part(name) for name in uses.calls if "." in name})
            packages = (each for each in list(chosen) if isinstance(each, Namespace) and not each.location.installed)
            chosen += [self._symbols.member(each, name) for each in packages for name in members]
            called += [each for each in chosen if isinstance(each, Function) and self.is_entry(each.scope)]
        return made, called

    def _resolved(self, names: Iterable[str], node: ast.stmt | ast.expr, scope: Scope) -> Iterator[Value | None]:
        """What some dotted names of a piece of code stand for. An item counts as its table."""
        inner = _imports_in(node) if uses_of(node).imports else {}
        for name in sorted(each.removesuffix("[]") for each in names):
            head, *rest = name.split(".")
            if "(" in name or "[" in name:
                continue
            if head in inner:
                callee = self._symbols.imported(*inner[head], scope)
            elif head and (head in scope.bindings or "*" in scope.bindings):
                callee = self._symbols.lookup(scope, head)
            else:
                continue
            for member in rest:
                callee = callee and self._symbols.member(callee, member)
            yield callee


def through_self(method: Function, cls: Class) -> list[Function]:
    """A method, and those of a class that it uses on `self`, directly or not."""
    found = [method]
    for each in found:
        members = map(cls.method, sorted(own_members(uses_of(each.node).names)))
        found += [other for other in members if other and other not in found]
    return found


def _imports_in(node: ast.AST) -> dict[str, tuple[ast.Import | ast.ImportFrom, ast.alias]]:
    """The names that imports inside some code bind, which is where a tracer is often imported."""
    statements = (each for each in syntax.walk(node) if isinstance(each, (ast.Import, ast.ImportFrom)))
    return {alias.asname or alias.name.partition(".")[0]: (each, alias) for each in statements for alias in each.names}


def _made_by_calling(callee: Value | None) -> Made:
    names = callee.lineage if isinstance(callee, Class) else {callee.name} if isinstance(callee, Library) else set()
    if names & libraries.PIPELINES or (isinstance(callee, Class) and copies_the_pipeline(callee)):
        return Made.PIPELINE
    if names & entry_points.TAKING_A_MODEL:
        return Made.TRACE
    if pipelining.PIPELINE in names or not names.isdisjoint(exporting.EXPORTERS):
        return Made.CAPTURE
    is_model = isinstance(callee, Class) and callee.is_module and not names & libraries.OPAQUE_TO_THE_PIPELINE
    return Made.MODULE if is_model else Made(0)
