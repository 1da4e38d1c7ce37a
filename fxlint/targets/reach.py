"""Tells from the names that some code calls whether it may build a model or hand one to a tracer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Flag, auto
from functools import reduce
from operator import or_

from fxlint.knowledge import entry_points, libraries, pipelining
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Symbols
from fxlint.source.scope import PerScope, Scope, flattened
from fxlint.targets.survey import is_pipeline_copy

_CALLED_BACKWARDS = re.compile(r"\(\s*([\w.]+)")
"""For reversed text, in which the search can skip from one bracket to the next."""
_CALLED_ON_SELF = re.compile(r"(?:\bself|super\(\))\.(\w+)\(")


class Made(Flag):
    MODULE = auto()
    PIPELINE = auto()
    TRACE = auto()
    STAGES = auto()
    TARGET = PIPELINE | TRACE | STAGES


class Reach:
    """`entries` are the files in which a class that is no module is worth following."""

    def __init__(self, symbols: Symbols, entries: frozenset[str]) -> None:
        self._symbols = symbols
        self._entries = entries
        self._made = PerScope[dict[ast.AST, Made]](lambda _: {})
        self._calls = PerScope[dict[ast.AST, tuple[Made, list[Function]]]](lambda _: {})
        self._inner_imports = PerScope(_inner_imports)

    def builds(self, node: ast.stmt | ast.expr, scope: Scope) -> Made:
        """What code constructs, itself or through the functions that it calls. A pipeline settles the matter."""
        if node not in self._made[scope]:
            found, seen, made = [(node, scope)], {node}, Made(0)
            for each, home in found:
                known = self._made[home]
                own, called = (known[each], []) if each in known else self._directly(each, home)
                made |= own
                if Made.PIPELINE in made:
                    break
                found += [(function.node, function.scope) for function in called if function.node not in seen]
                seen.update(function.node for function in called)
            for each, home in found[:1] if made else found:
                self._made[home][each] = made
        return self._made[scope][node]

    def builds_through_self(self, method: Function, cls: Class) -> Made:
        found = [method]
        for each in found:
            names = _CALLED_ON_SELF.findall(each.scope.file.code(each.node))
            found += [other for other in dict.fromkeys(map(cls.method, names)) if other and other not in found]
        return reduce(or_, (self.builds(each.node, each.scope) for each in found))

    def hands_over(self, cls: Class) -> bool:
        """Whether a class, such as a trainer or an exporter, has a method that reaches a pipeline or a tracer."""
        return any(self.builds(method.node, method.scope) & Made.TARGET for method in self._methods(cls))

    def _methods(self, cls: Class) -> list[Function]:
        bases = [base for base in cls.mro if str(base.scope.file.path) in self._entries and not cls.is_module]
        return [Function(method, base.scope, base) for base in bases for method in base.methods]

    def _directly(self, node: ast.stmt | ast.expr, scope: Scope) -> tuple[Made, list[Function]]:
        known = self._calls[scope]
        if node not in known:
            callees = list(self._callees("\n".join(scope.file.lines[node.lineno - 1 : node.end_lineno]), scope))
            called = [callee for callee in callees if isinstance(callee, Function) and not callee.scope.installed]
            called += [method for callee in callees if isinstance(callee, Class) for method in self._methods(callee)]
            known[node] = reduce(or_, map(_made_by, callees), Made(0)), called
        return known[node]

    def _callees(self, text: str, scope: Scope) -> Iterator[Value | None]:
        """Read from the text, which is many times faster than walking the tree. A false match costs only time."""
        names = dict.fromkeys(reversed(_CALLED_BACKWARDS.findall(text[::-1])))
        inner = self._inner_imports[scope] if " import " in text else {}
        for head, *rest in (name[::-1].split(".") for name in names):
            callee = self._symbols.lookup(scope, head) if head in scope.bindings or "*" in scope.bindings else None
            if head in inner:
                callee = self._symbols.imported(*inner[head], scope)
            for name in rest:
                callee = callee and self._symbols.member(callee, name)
            yield callee


def copies_the_pipeline(cls: Class) -> bool:
    """Whether a class is a project's own copy of the train pipeline: its `progress` leads to a tracer of its file."""
    return not cls.lineage & libraries.PIPELINES and any(
        is_pipeline_copy(base.scope.file.text) and base.method("progress") and _leads_to_a_tracer(base)
        for base in cls.mro
    )


def _leads_to_a_tracer(cls: Class) -> bool:
    scope = cls.scope
    texts = [cls.text]
    unread = {name: found[-1].statement for name, found in scope.bindings.items() if not found[-1].alias}
    for text in texts:
        texts += [scope.file.code(unread.pop(name)) for name in list(unread) if f"{name}(" in text]
    return any("def is_leaf_module(" in text and "ShardedModule" in text for text in texts)


def _inner_imports(scope: Scope) -> dict[str, tuple[ast.Import | ast.ImportFrom, ast.alias]]:
    """The names that imports inside functions bind, which is where a tracer is often imported."""
    definitions = [s for s in flattened(scope.file.tree.body) if isinstance(s, (ast.FunctionDef, ast.ClassDef))]
    found = {}
    for definition in definitions:
        for statement in flattened(definition.body):
            if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                definitions.append(statement)
            elif isinstance(statement, (ast.Import, ast.ImportFrom)):
                found.update({a.asname or a.name.partition(".")[0]: (statement, a) for a in statement.names})
    return found


def _made_by(callee: Value | None) -> Made:
    names = callee.lineage if isinstance(callee, Class) else {callee.name} if isinstance(callee, Library) else set()
    if names & libraries.PIPELINES or (isinstance(callee, Class) and copies_the_pipeline(callee)):
        return Made.PIPELINE
    if names & entry_points.TAKING_A_MODEL:
        return Made.TRACE
    if pipelining.PIPELINE in names:
        return Made.STAGES
    is_model = isinstance(callee, Class) and callee.is_module and not names & libraries.OPAQUE_TO_THE_PIPELINE
    return Made.MODULE if is_model else Made(0)
