"""Who gets hold of a function or a class that leads to the subject: its name, its decorators and its metaclass."""

from __future__ import annotations

import ast

from fxlint.knowledge import handling
from fxlint.program import dataflow
from fxlint.program.classes import Class, decorator_names, last_name, self_name
from fxlint.program.escapes import arguments, reflection
from fxlint.program.escapes.follower import Follower
from fxlint.program.escapes.meanings import Code
from fxlint.program.escapes.touches import CALL, ITEM, Way, class_around
from fxlint.source import syntax
from fxlint.source.scope import Scope

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_OF_THE_OBJECT = {"__call__": (CALL,), "forward": (CALL,), "__getitem__": (ITEM,), "__iter__": (), "__enter__": ()}
"""The steps by which an object leads to what these methods return."""


def follow(f: Follower, scope: Scope, node: Definition, way: Way) -> None:
    owner = class_around(scope, node)
    if owner and not isinstance(node, ast.ClassDef):
        _method(f, f.symbols.class_of(owner, scope), node, way)
        return
    f.name(scope, node, node.name, way)
    if f.is_module(way):
        _by_reflection(f, scope, node, way)
    for decorator in node.decorator_list:
        _decorator(f, scope, node, decorator, way)
    if isinstance(node, ast.ClassDef):
        for base in f.symbols.class_of(node, scope).mro:
            for keyword in (
                each for each in base.node.keywords if each.arg == "metaclass" and not base.scope.installed
            ):
                _metaclass(f, base.scope, keyword.value, way)


def derived(f: Follower, cls: Class, way: Way) -> None:
    """A class statement has the subject's class, or a holder's, for a base."""
    if way.steps[:1] != (CALL,) or cls in f.family:
        return
    if way == Way((CALL,)) and f.heirs:
        f.escape(cls.scope, cls.node, way, f"becomes a base of `{cls.name}` by another name")
    else:
        f.objects(cls, way.rest)


def _by_reflection(f: Follower, home: Scope, node: Definition, way: Way) -> None:
    cls = f.symbols.class_of(node, home) if isinstance(node, ast.ClassDef) else None
    is_global = getattr(f.symbols.lookup(home, node.name), "node", None) is node
    for scope, call in reflection.found_by_a_string(f.symbols, home, node.name, cls):
        if last_name(call) == "__subclasses__":
            f.reach(scope, call, way.behind(ITEM))
        elif is_global:
            f.reach(scope, call, way.rest if last_name(call) in handling.BUILDING_BY_NAME else way)
    for module in reflection.exporters(f.symbols, home, node.name) if is_global else ():
        for call in (each for each in reflection.tables_of_globals(module) if last_name(each) == "globals"):
            f.reach(module, call, way.behind(node.name))
        for scope, mention in reflection.module_as_a_value(f.symbols, module):
            f.reach(scope, mention, way.behind(node.name))


def _method(f: Follower, cls: Class, method: ast.FunctionDef | ast.AsyncFunctionDef, way: Way) -> None:
    decorators, result = decorator_names(method), way.rest
    if method.name in _OF_THE_OBJECT and (f.is_module(way) or method.name != "forward"):
        f.objects(cls, result.behind(*_OF_THE_OBJECT[method.name]))
    is_property = any("property" in each for each in decorators)
    on_the_class = "staticmethod" in decorators or ("classmethod" in decorators and cls not in f.heirs)
    name = "*" if method.name == "__getattr__" else method.name
    f.member(cls, name, result if is_property or name == "*" else way, on_the_class=on_the_class)


def _decorator(f: Follower, scope: Scope, definition: Definition, decorator: ast.expr, way: Way) -> None:
    given = ast.copy_location(ast.Name(definition.name, ast.Load()), decorator)
    call = ast.copy_location(ast.Call(decorator, [given], []), decorator)
    for callee in f.meanings.called(scope, decorator):
        if callee == "pytest.fixture" or (isinstance(callee, str) and callee.endswith("fixtures.fixture")):
            _fixture(f, scope, definition, way)
        elif isinstance(callee, str) and callee.startswith((*handling.TRANSPARENT_DECORATORS, "dataclasses.")):
            continue
        else:
            arguments.given_to(f, scope, call, given, way, None if isinstance(callee, str) else callee)


def _fixture(f: Follower, scope: Scope, fixture: Definition, way: Way) -> None:
    """Pytest gives what it returns or yields to the parameters of that name."""
    if scope.file.path.name == "conftest.py":
        f.escape(scope, fixture, way, "is given to the tests of other files")
    yields = any(isinstance(each, ast.Yield) for each in syntax.walk(fixture))
    for test in (each for each in syntax.walk(scope.file.tree) if isinstance(each, ast.FunctionDef)):
        if any(each.arg == fixture.name for each in dataflow.parameters_of(test)):
            f.parameter(Code(scope, test), fixture.name, way.rest.rest if yields else way.rest)


def _metaclass(f: Follower, scope: Scope, written: ast.expr, way: Way) -> None:
    """Its `cls` is the class, and so is what its `__new__` makes."""
    for meaning in f.meanings.of(scope, written) or [None]:
        if not isinstance(meaning, Class):
            if not (isinstance(meaning, str) and handling.is_known_base(meaning)):
                f.escape(scope, written, way, f"has the metaclass {syntax.quoted(written)}, which cannot be followed")
            continue
        for cls in (each for each in meaning.mro if not each.scope.installed):
            for method in cls.methods:
                if method.name != "__new__":
                    f.parameter(Code(cls.scope, method), self_name(method) or "", way)
                for call in (each for each in syntax.walk(method) if isinstance(each, ast.Call)):
                    if last_name(call) in ("__new__", "__call__") and last_name(call) == method.name:
                        f.reach(cls.scope, call, way if method.name == "__new__" else way.rest)
