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
from fxlint.index.units import Test, Unit, nodes_where
from fxlint.index.uses import ends_in
from fxlint.program.classes import Class, decorator_names, last_name
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer

_ONLY_ASKING = ("isinstance", "issubclass", "super")


class Construction(NamedTuple):
    scope: Scope
    call: ast.Call


@answer
def is_root(symbols: Symbols, cls: Class) -> bool:
    """Whether its own file builds it for its own sake, and makes it no part of another model."""
    file = cls.scope.file
    for _, call in _constructions_in(symbols, cls, cls.scope):
        is_result = isinstance(syntax.parent(file, call), (ast.Return, ast.Assign))
        # Under an `if`, it is a demonstration for `__main__`.
        if is_result and not isinstance(syntax.top_level_statement(file, call), (ast.If, ast.ClassDef)):
            return not _is_part_in(symbols, cls, cls.scope)
    return False


@answer
def is_part(symbols: Symbols, cls: Class) -> bool:
    """Whether another model may hold it. What tests assemble does not count. Raises Exhausted."""

    def is_class_that_names_it(unit: Unit) -> bool:
        uses = unit.uses
        is_heir = bool(unit.cls) and not unit.function and ends_in(uses.bases, cls.name)
        return bool(unit.cls or uses.derives) and uses.mentions(cls.name) and not is_heir

    return any(_is_part_in(symbols, cls, scope) for scope in _users(symbols, cls, is_class_that_names_it))


@answer
def constructions(symbols: Symbols, cls: Class) -> list[Construction]:
    """The calls of a class in its own file, and in the rest of the project but for its tests. Raises Exhausted."""
    scopes = _users(symbols, cls, lambda unit: unit.uses.calls_name(cls.name))
    return [each for scope in scopes for each in _constructions_in(symbols, cls, scope)]


def _users(symbols: Symbols, cls: Class, test: Test) -> Iterator[Scope]:
    """Its own module, and those that pass a test or give it another name."""

    def passes(unit: Unit) -> object:
        return test(unit) or any(each.name == cls.name and each.alias for each in unit.uses.imports)

    return scopes_reaching(symbols.project, cls.scope, cls.name, cls.scope, passes, with_tests=False)


def _constructions_in(symbols: Symbols, cls: Class, scope: Scope) -> Iterator[Construction]:
    for node in _namings(symbols, cls, scope):
        user = syntax.parent(scope.file, node)
        if isinstance(user, ast.Call) and user.func is node:
            yield Construction(scope, user)


def _is_part_in(symbols: Symbols, cls: Class, scope: Scope) -> bool:
    for node in _namings(symbols, cls, scope):
        around = syntax.ancestors(scope.file, node)[1:]
        if scope is cls.scope and isinstance(around[0], (ast.keyword, ast.arguments)):  # `block=Block`
            return True
        holders = (symbols.class_of(each, scope) for each in around if isinstance(each, ast.ClassDef))
        if not _only_asks(cls, around) and any(each.is_module and cls not in each.mro for each in holders):
            return True
    return False


@answer
def _namings(symbols: Symbols, cls: Class, scope: Scope) -> list[ast.expr]:
    """The names in a module that stand for a class, or that are spelled like it and cannot be resolved."""
    aliases = (alias for statement in scope.imports for alias in statement.names if alias.name == cls.name)
    spellings = {cls.name, *(alias.asname for alias in aliases if alias.asname)}
    nodes = nodes_where(scope.file.tree, lambda unit: any(map(unit.uses.mentions, spellings)))
    named = (node for node in nodes if isinstance(node, (ast.Name, ast.Attribute)) and last_name(node) in spellings)
    return [node for node in named if symbols.resolve(node, scope) in (cls, None)]


def _only_asks(cls: Class, around: tuple[ast.AST, ...]) -> bool:
    """Whether the code around a class's name tests for it, or takes a member that does not construct it."""
    user = around[1] if isinstance(around[0], ast.Tuple) else around[0]
    if isinstance(user, ast.Attribute):
        method = cls.method(user.attr)
        return method is None or "classmethod" not in decorator_names(method.node)
    return isinstance(user, ast.Call) and last_name(user) in _ONLY_ASKING
