"""Whether a class is a whole model or a part of one, and who constructs it.

    class Block(nn.Module): ...
    class Net(nn.Module):
        def __init__(self):
            self.block = Block(4)       # Block is a part, since another model names it
    def build():
        return Net()                    # Net is a root, since its file builds it and no model there names it

A class that nothing names is neither. One that another file wraps is both.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from fxlint.index.search import scopes_reaching
from fxlint.index.units import Unit, nodes_where
from fxlint.program.classes import Class, decorator_names, last_name
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Scope

_ONLY_ASKING = ("isinstance", "issubclass", "super")


class Construction(NamedTuple):
    scope: Scope
    call: ast.Call


def is_root(symbols: Symbols, cls: Class) -> bool:
    """Whether its own file builds it for its own sake, and makes it no part of another model."""
    file = cls.scope.file
    for _, call in _constructions_in(symbols, cls, cls.scope):
        is_result = isinstance(syntax.parent(file, call), (ast.Return, ast.Assign))
        # Under an `if`, it is a demonstration for `__main__`.
        if is_result and not isinstance(syntax.top_level_statement(file, call), (ast.If, ast.ClassDef)):
            return not _is_part_in(symbols, cls, cls.scope)
    return False


def is_part(symbols: Symbols, cls: Class) -> bool:
    """Whether another model may hold it. What tests assemble does not count. Raises Exhausted."""

    def is_class_that_names_it(unit: Unit) -> bool:
        uses = unit.uses
        is_only_a_base = not unit.function and any(base.endswith(cls.name) for base in uses.bases)
        return bool(unit.cls or uses.derives) and uses.mentions(cls.name) and not is_only_a_base

    scopes = scopes_reaching(symbols.project, cls.scope, cls.name, cls.scope, is_class_that_names_it, with_tests=False)
    return any(_is_part_in(symbols, cls, scope) for scope in scopes)


def constructions(symbols: Symbols, cls: Class) -> list[Construction]:
    """The calls of a class in its own file, and in the rest of the project but for its tests. Raises Exhausted."""
    scopes = scopes_reaching(
        symbols.project, cls.scope, cls.name, cls.scope, lambda unit: unit.uses.calls_name(cls.name), with_tests=False
    )
    return [each for scope in scopes for each in _constructions_in(symbols, cls, scope)]


def _constructions_in(symbols: Symbols, cls: Class, scope: Scope) -> Iterator[Construction]:
    for node in nodes_where(scope.file.tree, lambda unit: unit.uses.calls_name(cls.name)):
        if isinstance(node, ast.Call) and _may_name(symbols, cls, node.func, scope):
            yield Construction(scope, node)


def _is_part_in(symbols: Symbols, cls: Class, scope: Scope) -> bool:
    for node in nodes_where(scope.file.tree, lambda unit: unit.uses.mentions(cls.name)):
        if not _may_name(symbols, cls, node, scope):
            continue
        around = syntax.ancestors(scope.file, node)[1:]
        if scope is cls.scope and isinstance(around[0], (ast.keyword, ast.arguments)):  # `block=Block`
            return True
        holders = (symbols.class_of(each, scope) for each in around if isinstance(each, ast.ClassDef))
        if not _only_asks(cls, around) and any(each.is_module and cls not in each.mro for each in holders):
            return True
    return False


def _may_name(symbols: Symbols, cls: Class, node: ast.AST, scope: Scope) -> bool:
    if not isinstance(node, (ast.Name, ast.Attribute)) or last_name(node) != cls.name:
        return False
    return symbols.resolve(node, scope) in (cls, None)


def _only_asks(cls: Class, around: tuple[ast.AST, ...]) -> bool:
    """Whether the code around a class's name tests for it, or takes a member that does not construct it."""
    user = around[1] if isinstance(around[0], ast.Tuple) else around[0]
    if isinstance(user, ast.Attribute):
        method = cls.method(user.attr)
        return method is None or "classmethod" not in decorator_names(method.node)
    return isinstance(user, ast.Call) and last_name(user) in _ONLY_ASKING
