"""Finds the code that gets at definitions or objects without naming them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fxlint.index.search import Allowance, paths_where
from fxlint.index.units import Index, Test, Unit, index_of, nodes_where
from fxlint.index.uses import last_part
from fxlint.knowledge import handling, libraries
from fxlint.program import dataflow
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Library, Namespace
from fxlint.program.escapes.meanings import arguments_for, value_given_to
from fxlint.program.escapes.mentions import Mention, binder_of, is_same, local_mentions
from fxlint.program.escapes.touches import ANY_NAME, ITEM, Step, pattern_of, text_in
from fxlint.program.symbols import Symbols
from fxlint.program.usage.calls import resolved
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer

_LISTING = {"getmembers": (ITEM, 1), "vars": (ITEM,), "dir": None}
_OF_ANY_MODULE = (*handling.IMPORTING, *handling.FINDING_BY_NAME, *handling.BUILDING_BY_NAME)
_WORDS = (*_LISTING, *_OF_ANY_MODULE, "getattr", "globals", "__dict__", "__subclasses__")
_NAMES_OF_MODULES = ("mod", "pkg", "package", "lib", "namespace")
"""Every `getattr` of a parameter is too many to follow to its callers, so only those with such a name are."""


class Lookup(NamedTuple):
    """An expression that takes definitions out of a module, or out of the subclasses of a class."""

    scope: Scope
    node: ast.expr
    source: Scope | Class | str
    """A string is a pattern for the name of the module."""
    steps: tuple[Step, ...] | None
    """Those that lead to the definition. With None, it gives what calling the definition gives."""
    name: str = ANY_NAME
    """A pattern for the definition's."""
    lists_names: bool = False


def lookups_of(
    symbols: Symbols, home: Scope, definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
) -> Iterator[Lookup]:
    """Those that may find a definition. Raises Exhausted."""
    cls = symbols.class_of(definition, home) if isinstance(definition, ast.ClassDef) else None
    meant = symbols.lookup(home, definition.name)
    for each in _lookups(symbols, home.root):
        if isinstance(each.source, Class):
            is_found = cls is not None and each.source in cls.mro[1:]
        elif getattr(meant, "node", None) is not definition or not fnmatchcase(definition.name, each.name):
            is_found = False
        elif isinstance(each.source, Scope):
            is_found = is_same(symbols.lookup(each.source, definition.name), meant)
        else:
            is_found = _may_be(home, each.source)
        if is_found and last_name(each.node) != "dir":
            yield each


def listings_of(symbols: Symbols, home: Scope) -> Iterator[Lookup]:
    """Those that would meet a new private name of a file. A statement that tests for an underscore leaves it out."""
    for each in _lookups(symbols, home.root):
        is_home = each.source is home or (isinstance(each.source, str) and _may_be(home, each.source, itself=True))
        statement = syntax.statement_of(each.scope.file, each.node)
        if is_home and each.lists_names and not any(text_in(part) == "_" for part in syntax.walk(statement)):
            yield each


@answer
def calls_named(symbols: Symbols, root: Path, names: tuple[str, ...]) -> list[tuple[Scope, ast.Call]]:
    """The project's calls whose callee ends in one of some dotted names, however it is imported. Raises Exhausted."""
    words = {last_part(each) for each in names}
    packages = {each.partition(".")[0] for each in names if "." in each}

    def may_call(unit: Unit) -> bool:
        callees = (each for each in unit.uses.calls if last_part(each) in words)
        return any("." not in each or not packages or each.partition(".")[0] in packages for each in callees)

    calls = (each for each in _nodes(symbols, root, words, may_call) if isinstance(each[1], ast.Call))
    named = ((scope, call) for scope, call in calls if isinstance(call, ast.Call) and last_name(call) in words)
    return [
        (s, c)
        for s, c in named
        if f".{getattr(resolved(symbols, s, c.func), 'name', '')}".endswith(tuple(f".{n}" for n in names))
    ]


def _nodes(symbols: Symbols, root: Path, words: set[str], test: Test) -> Iterator[tuple[Scope, ast.AST]]:
    project = symbols.project
    paths = Allowance(project.files).admitted(paths_where(project.files, root, sorted(words), test))
    return (
        (scope, node)
        for scope in filter(None, map(project.module_in, paths))
        for node in nodes_where(scope.file.tree, test)
    )


@answer
def _lookups(symbols: Symbols, root: Path) -> list[Lookup]:
    project, found = symbols.project, list[Lookup]()
    paths = paths_where(project.files, root, _WORDS, _is_reflective)
    near = (path for path in paths if _may_have_a_module(index_of(project.files, path)))
    for scope in filter(None, map(project.module_in, Allowance(project.files).admitted(near))):
        for node in nodes_where(scope.file.tree, _is_reflective):
            if isinstance(node, (ast.Call, ast.Attribute)):
                found += _lookups_by(symbols, scope, node)
    return found


def _is_reflective(unit: Unit) -> bool:
    calls = unit.uses.calls
    return any(last_part(each) in _WORDS and (each == "eval" or last_part(each) != "eval") for each in calls) or (
        unit.uses.mentions("__dict__")
    )


def _may_have_a_module(index: Index) -> bool:
    """Whether a file's reflection may be of a module, and not only of objects."""
    imported = {each.bound for each in index.imports if each.level or each.parts[0] not in libraries.NEVER_READ}
    for uses in (unit.uses for unit in index.units if _is_reflective(unit)):
        if any(last_part(each) in _WORDS and last_part(each) not in ("getattr", "vars") for each in uses.calls):
            return True
        names = {each.removesuffix(".__dict__") for each in uses.reads}
        if any(e.partition(".")[0] in imported or e == "sys.modules" or _is_named_as_a_module(e) for e in names):
            return True
    return False


def _is_named_as_a_module(name: str) -> bool:
    return "." not in name and "model" not in name and any(each in name for each in _NAMES_OF_MODULES)


def _lookups_by(symbols: Symbols, scope: Scope, node: ast.Call | ast.Attribute) -> Iterator[Lookup]:
    name, user = last_name(node), syntax.parent(scope.file, node)
    lists = not (isinstance(user, (ast.Subscript, ast.Compare)) or getattr(user, "attr", "") in ("get", "update"))
    if isinstance(node, ast.Attribute):
        if name == "__dict__" or (isinstance(node.value, ast.Call) and last_name(node.value) in handling.IMPORTING):
            steps, pattern = ((ITEM,), ANY_NAME) if name == "__dict__" else ((), name)
            for source in _modules(symbols, scope, node.value):
                yield Lookup(scope, node, source, steps, pattern, lists and name == "__dict__")
        return
    first, is_plain = node.args[0] if node.args else None, isinstance(node.func, ast.Name)
    if name == "__subclasses__" and isinstance(node.func, ast.Attribute):
        around = (each for each in syntax.ancestors(scope.file, node) if isinstance(each, ast.ClassDef))
        base = resolved(symbols, scope, node.func.value) or next((symbols.class_of(e, scope) for e in around), None)
        yield Lookup(scope, node, base if isinstance(base, Class) else ANY_NAME, (ITEM,))
    elif first is None:
        if is_plain and name in ("globals", "dir"):
            yield Lookup(scope, node, scope, (ITEM,), lists_names=lists)
    elif name == "getattr" and len(node.args) > 1:
        if not any(getattr(each, "name", "") == "__getattr__" for each in syntax.ancestors(scope.file, node)):
            yield from (
                Lookup(scope, node, each, (), pattern_of(node.args[1])) for each in _modules(symbols, scope, first)
            )
    elif name in _LISTING:
        for source in _modules(symbols, scope, first):
            yield Lookup(scope, node, source, _LISTING[name], lists_names=lists)
    elif name in handling.BUILDING_BY_NAME:
        yield Lookup(scope, node, ANY_NAME, None)
    elif name in handling.FINDING_BY_NAME and isinstance(resolved(symbols, scope, node.func), Library):
        yield Lookup(scope, node, scope if name == "eval" else ANY_NAME, (), pattern_of(first).rpartition(".")[2])


def _modules(symbols: Symbols, scope: Scope, node: ast.expr, depth: int = 2) -> Iterator[Scope | str]:
    """The modules that an expression may be."""
    if isinstance(value := resolved(symbols, scope, node), Namespace):
        yield from filter(None, [None if value.location.installed else symbols.project.load(scope, value.location)])
    elif isinstance(node, ast.Call) and last_name(node) in handling.IMPORTING and node.args:
        yield pattern_of(node.args[0])
    elif isinstance(node, ast.Subscript) and ast.unparse(node.value) == "sys.modules":
        yield scope if ast.unparse(node.slice) == "__name__" else pattern_of(node.slice)
    elif isinstance(node, ast.Name) and depth:
        for home, each in _values_of(symbols, scope, node):
            yield from _modules(symbols, home, each, depth - 1)


def _values_of(symbols: Symbols, scope: Scope, name: ast.Name) -> Iterator[Mention]:
    binder = binder_of(scope, name, name.id)
    for store in (each for each in local_mentions(scope, binder, name.id) if isinstance(each.ctx, ast.Store)):
        listed = getattr(getattr(syntax.parent(scope.file, store), "iter", None), "elts", ())
        yield from ((scope, each) for each in filter(None, [value_given_to(scope, store), *listed]))
    parameters = dataflow.parameters_of(binder) if isinstance(binder, ast.FunctionDef) else []
    if (
        isinstance(binder, ast.FunctionDef)
        and _is_named_as_a_module(name.id)
        and name.id in [e.arg for e in parameters]
    ):
        yield from arguments_for(symbols, scope.root, scope, binder, name.id)[0]


def _may_be(home: Scope, pattern: str, *, itself: bool = False) -> bool:
    """Whether a computed import may give a module, or a package that may hand on its names."""
    parts = home.name.split(".")
    names = [home.name] if itself else [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
    return any(fnmatchcase(f".{name}", f"*.{pattern.lstrip('.')}") for name in names)
