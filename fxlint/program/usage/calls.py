"""Finds the calls of a function or a class in the whole project, by the names that they are written with."""

from __future__ import annotations

import ast
import builtins
from pathlib import Path
from typing import NamedTuple

from fxlint.index.search import Allowance, paths_where
from fxlint.index.units import Index, Unit, index_of, nodes_where
from fxlint.index.uses import uses_of
from fxlint.program import dataflow
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Function, Value
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer, fact

Call = tuple[Scope, ast.Call]


class Callee(NamedTuple):
    """How a call of some function is written: `name(...)`, or `a.name(...)`."""

    name: str
    needs_receiver: bool = False

    @classmethod
    def of(cls, scope: Scope, function: ast.FunctionDef | ast.Lambda) -> Callee:
        holder, name = syntax.parent(scope.file, function), getattr(function, "name", "__call__")
        if not isinstance(holder, ast.ClassDef):
            return cls(name)
        # A bare `enumerate(...)` is no call of a method with that name.
        return cls(holder.name) if name == "__init__" else cls(name, needs_receiver=name in vars(builtins))

    @property
    def is_implicit(self) -> bool:
        """Whether it is mostly called through its object, so that its name leads to few calls and many strangers."""
        return self.name in ("forward", "__call__")

    def is_called_in(self, unit: Unit) -> bool:
        if self.needs_receiver:
            return any(each.endswith(f".{self.name}") for each in unit.uses.calls)
        return unit.uses.calls_name(self.name)

    def stays_within(self, index: Index) -> bool:
        """Whether a file defines the name, and calls nothing else by it."""
        if not index.defines(self.name) or any(each.bound == self.name for each in index.imports):
            return False
        return not index.passes(self._replace(needs_receiver=True).is_called_in)

    def calls_in(self, scope: Scope) -> list[Call]:
        calls = (node for node in nodes_where(scope.file.tree, self.is_called_in) if type(node) is ast.Call)
        named = (call for call in calls if last_name(call.func) == self.name)
        return [(scope, call) for call in named if not (self.needs_receiver and isinstance(call.func, ast.Name))]


@answer
def calls_of(symbols: Symbols, root: Path, scope: Scope, function: ast.FunctionDef | ast.Lambda) -> list[Call]:
    """The calls that may be of a function, or of the class whose `__init__` it is. Raises Exhausted."""
    wanted = Callee.of(scope, function)
    others = (each for each in _calls_by_name(symbols, root, wanted) if each[0] is not scope)
    holder, found = syntax.parent(scope.file, function), []
    for home, call in (*wanted.calls_in(scope), *others):
        callee = resolved(symbols, home, call.func)
        if not isinstance(callee, (Function, Class)) or callee.node in (function, holder):
            found.append((home, call))
    return found


@fact
def files_calling(symbols: Symbols, root: Path, callee: Callee) -> tuple[Path, ...]:
    """Without those that only call a definition of their own. A helper may be copied into hundreds of files."""
    files = symbols.project.files
    paths = paths_where(files, root, [callee.name], callee.is_called_in)
    return tuple(path for path in paths if not callee.stays_within(index_of(files, path)))


@answer
def _calls_by_name(symbols: Symbols, root: Path, callee: Callee) -> list[Call]:
    project = symbols.project
    paths = Allowance(project.files).admitted(files_calling(symbols, root, callee))
    return [call for scope in filter(None, map(project.module_in, paths)) for call in callee.calls_in(scope)]


def resolved(symbols: Symbols, scope: Scope, node: ast.expr) -> Value | None:
    """Like `Symbols.resolve`, from inside a function."""
    if isinstance(node, ast.Attribute):
        base = resolved(symbols, scope, node.value)
        return symbols.member(base, node.attr) if base else None
    if not isinstance(node, ast.Name):
        return None
    is_local = node.id in dataflow.visible_locals(scope.file, node)
    return defined_locally(symbols, scope, node) if is_local else symbols.lookup(scope, node.id)


def defined_locally(symbols: Symbols, scope: Scope, name: ast.Name) -> Value | None:
    """What a function around a name imports or defines under it."""
    for function in (each for each in syntax.ancestors(scope.file, name) if isinstance(each, ast.FunctionDef)):
        uses = uses_of(function)
        if imports := [each for each in uses.imports if each.bound == name.id]:
            return symbols.bound_by(min(imports), scope)
        if name.id not in uses.defines:
            continue
        for node in syntax.walk(function)[1:]:
            if isinstance(node, ast.ClassDef) and node.name == name.id:
                return symbols.class_of(node, scope)
            if isinstance(node, ast.FunctionDef) and node.name == name.id:
                return Function(node, scope)
    return None
