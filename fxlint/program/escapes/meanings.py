"""Follows a callee backwards, to the functions, classes and libraries that it may be."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.budget import MAX_CALLEE_DEPTH
from fxlint.index.search import Allowance, paths_where
from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.binding import bind_call, parameters_by_name
from fxlint.program.classes import Class, decorator_names, last_name, self_name
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.escapes.mentions import Mention, binder_of, local_mentions, mentions
from fxlint.program.escapes.touches import class_around
from fxlint.program.symbols import Symbols, Variable
from fxlint.program.usage.calls import Callee, calls_of, resolved
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer


class Object(NamedTuple):
    """An object of one of the project's classes, or of a subclass."""

    cls: Class


class Code(NamedTuple):
    """A function of the project. `skipped` counts the parameters that a call does not supply."""

    scope: Scope
    node: ast.FunctionDef | ast.Lambda
    skipped: int = 0


Meaning = Class | Object | Code | str | None
"""A string is a library's name for it, or for what made it. None is anything."""
_LITERALS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Constant, ast.JoinedStr, *syntax.COMPREHENSIONS)


_READING = (ast.Subscript, ast.For, ast.comprehension, ast.Compare, ast.If)


class Meanings:
    """It serves one question, since what it keeps is not in the store. Its methods raise Exhausted."""

    def __init__(self, symbols: Symbols, root: Path) -> None:
        self._symbols = symbols
        self._root = root
        self._known: dict[ast.AST, list[Meaning]] = {}
        self._depth = 0

    def of(self, scope: Scope, node: ast.expr) -> list[Meaning]:
        if node not in self._known:
            if self._depth >= MAX_CALLEE_DEPTH:
                return [None]
            self._known[node], self._depth = [], self._depth + 1  # ends cycles
            self._known[node] = list(dict.fromkeys(self._find(scope, node)))
            self._depth -= 1
        return self._known[node]

    def called(self, scope: Scope, callee: ast.expr) -> Iterator[Meaning]:
        """What runs when it is called. A class stays one, and an object stands for its `__call__` or `forward`."""
        for each in self.of(scope, callee) or [None]:
            if isinstance(each, Object):
                yield from self.methods(each.cls, "__call__") or self.methods(each.cls, "forward") or [None]
            else:
                yield each

    def methods(self, cls: Class, name: str) -> list[Meaning]:
        """The one that an object of a class has, and those that subclasses put in its place."""
        heirs = [] if cls.scope.installed else self._symbols.subclasses(cls, cls.scope)
        found = dict.fromkeys(filter(None, (each.method(name) for each in (cls, *heirs))))
        return [self._of_value(each, is_bound=True) for each in found]

    def _all(self, mentions: Iterable[Mention]) -> Iterator[Meaning]:
        return (each for scope, node in mentions for each in self.of(scope, node))

    def _find(self, scope: Scope, node: ast.expr) -> Iterable[Meaning]:
        if isinstance(node, (ast.Name, ast.Attribute)):
            value = resolved(self._symbols, scope, node)
            if isinstance(value, Variable):
                return self._of_variable(value.scope, value.scope.file.tree, value.name)
            if value and not isinstance(value, Namespace):
                return [self._of_value(value)]
        if isinstance(node, ast.Name):
            return self._of_variable(scope, binder_of(scope, node, node.id), node.id)
        if isinstance(node, ast.Attribute):
            return self._of_attribute(scope, node)
        if isinstance(node, ast.Call):
            return self._of_call(scope, node)
        if isinstance(node, (ast.IfExp, ast.BoolOp)):
            return self._all((scope, each) for each in alternatives(node))
        if isinstance(node, ast.Subscript):
            return self._elements(scope, node.value)
        if isinstance(node, ast.Lambda):
            return [Code(scope, node)]
        if isinstance(node, ast.Constant) and node.value is None:
            return []
        return ["builtins.object" if isinstance(node, _LITERALS) else None]

    def _of_value(self, value: Value, *, is_bound: bool = False) -> Meaning:
        if isinstance(value, (Class, Function)) and value.scope.installed:
            owner = f"{value.owner.name}." if isinstance(value, Function) and value.owner else ""
            return f"{value.scope.name}.{owner}{value.name}"
        if isinstance(value, Function):
            decorators = decorator_names(value.node)
            is_bound = "classmethod" in decorators or (is_bound and "staticmethod" not in decorators)
            return Code(value.scope, value.node, int(is_bound))
        return value if isinstance(value, Class) else value.name if isinstance(value, Library) else None

    def _of_variable(self, scope: Scope, binder: ast.AST, name: str) -> Iterator[Meaning]:
        stores = [each for each in local_mentions(scope, binder, name) if isinstance(each.ctx, ast.Store)]
        for store in stores:
            loop, value = syntax.parent(scope.file, store), value_given_to(scope, store)
            if isinstance(loop, (ast.For, ast.comprehension)):
                yield from self._elements(scope, loop.iter)
            else:
                yield from self.of(scope, value) if value else [None]
        if not isinstance(binder, (ast.FunctionDef, ast.Lambda)):
            yield from [None] * (not stores)
        elif cls := class_of_receiver(self._symbols, scope, binder, name):
            yield cls if "classmethod" in decorator_names(binder) else Object(cls)
        elif any(each.arg == name for each in dataflow.parameters_of(binder)):
            given, is_complete = arguments_for(self._symbols, self._root, scope, binder, name)
            decorated = list(self._decorated_by(scope, binder, name))
            yield from (*self._all(given), *decorated)
            yield from [None] * (not is_complete and bool(given or not decorated))

    def _decorated_by(self, scope: Scope, function: ast.FunctionDef | ast.Lambda, parameter: str) -> Iterator[Meaning]:
        """The definitions that a parameter gets because its function, or the one that returns that, is a decorator."""
        top = syntax.top_level_statement(scope.file, function)
        if not isinstance(top, ast.FunctionDef) or self_name(function) != parameter:
            return
        for home, node in mentions(self._symbols, scope, top.name):
            decorator = node if top is function else syntax.parent(home.file, node)
            definition = syntax.parent(home.file, decorator) if decorator else None
            if isinstance(definition, ast.ClassDef) and decorator in definition.decorator_list:
                yield self._symbols.class_of(definition, home)
            elif isinstance(definition, ast.FunctionDef):
                yield Code(home, definition) if class_around(home, definition) is None else None

    def _elements(self, scope: Scope, node: ast.expr) -> Iterator[Meaning]:
        """What a list or a registry holds, if it is written out or is a variable that nothing else gets hold of."""
        if isinstance(node, (ast.List, ast.Tuple, ast.Dict, ast.ListComp)):
            parts = (
                [node.elt]
                if isinstance(node, ast.ListComp)
                else node.values
                if isinstance(node, ast.Dict)
                else node.elts
            )
            yield from self._all((scope, each) for each in parts)
            return
        value = resolved(self._symbols, scope, node)
        binder = binder_of(scope, node, node.id) if isinstance(node, ast.Name) else None
        if isinstance(value, Variable):
            named = mentions(self._symbols, value.scope, value.name)
        elif (
            isinstance(node, ast.Name)
            and isinstance(binder, ast.FunctionDef)
            and node.id not in parameters_by_name(binder.args)
        ):
            named = [(scope, each) for each in local_mentions(scope, binder, node.id)]
        else:
            named = []
        yield from [None] * (not any(isinstance(getattr(each, "ctx", None), ast.Store) for _, each in named))
        for home, each in named:
            user = syntax.parent(home.file, each)
            call = syntax.parent(home.file, user) if isinstance(user, ast.Attribute) else None
            if isinstance(getattr(each, "ctx", None), ast.Store):
                given = value_given_to(home, each)
                yield from self._elements(home, given) if isinstance(given, _LITERALS) else [None]
            elif isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Store):
                yield from self.of(home, given) if (given := value_given_to(home, user)) else [None]
            elif isinstance(call, ast.Call) and last_name(call) == "append" and call.args:
                yield from self.of(home, call.args[0])
            elif not (isinstance(user, _READING) or getattr(user, "attr", "") in ("get", "keys", "values", "items")):
                yield None

    def _of_attribute(self, scope: Scope, node: ast.Attribute) -> Iterator[Meaning]:
        if isinstance(node.value, ast.Call) and last_name(node.value) == "super":
            yield from self._of_super(scope, node)
            return
        for owner in self.of(scope, node.value) or [None]:
            cls = owner.cls if isinstance(owner, Object) else owner
            if isinstance(cls, Class):
                stores = attribute_stores(cls, node.attr)
                found = [*self.methods(cls, node.attr)]
                found = [None if _is_property(each) else each for each in found]
                for home, store in stores:
                    found += self.of(home, value) if (value := value_given_to(home, store)) else [None]
                yield from found or inherited(cls, node.attr)
            elif isinstance(owner, str):
                yield f"{owner}.{node.attr}"
            else:
                yield from _methods_named(self._symbols, self._root, node.attr)
                yield f".{node.attr}"

    def _of_super(self, scope: Scope, node: ast.Attribute) -> Iterable[Meaning]:
        around = (each for each in syntax.ancestors(scope.file, node) if isinstance(each, ast.ClassDef))
        if (definition := next(around, None)) is None:
            return [None]
        cls = self._symbols.class_of(definition, scope)
        heirs = (cls, *self._symbols.subclasses(cls, scope))
        found = filter(None, (each.method(node.attr, after=cls) for each in heirs))
        return [self._of_value(each, is_bound=True) for each in found] or inherited(cls, node.attr)

    def _of_call(self, scope: Scope, call: ast.Call) -> Iterator[Meaning]:
        for callee in self.called(scope, call.func):
            if isinstance(callee, Code):
                yield from self._all((callee.scope, each) for each in results_of(callee.node))
            elif callee == "functools.partial":
                yield from (_with_given(each, len(call.args) - 1) for each in self.called(scope, call.args[0]))
            elif last_name(call) in libraries.MODULE_METHODS_RETURNING_SELF and isinstance(call.func, ast.Attribute):
                yield from self.of(scope, call.func.value)
            elif isinstance(callee, str):
                yield (
                    None
                    if callee.startswith((".", "builtins.getattr", "builtins.next", "builtins.object."))
                    else callee
                )
            else:
                yield Object(callee) if isinstance(callee, Class) else None


def inherited(cls: Class, name: str) -> list[Meaning]:
    """A member that only a library's base can have given to a class."""
    bases = sorted(cls.lineage - libraries.PLAIN_BASES)
    return [f"{base}.{name}" for base in bases] or [f"builtins.object.{name}" if name.startswith("__") else None]


def alternatives(node: ast.IfExp | ast.BoolOp) -> list[ast.expr]:
    return [node.body, node.orelse] if isinstance(node, ast.IfExp) else node.values


def value_given_to(scope: Scope, target: ast.expr) -> ast.expr | None:
    around = syntax.parent(scope.file, target)
    return (
        around.value if isinstance(around, (ast.AnnAssign, ast.NamedExpr)) else syntax.assigned_to(scope.file, target)
    )


def results_of(function: ast.FunctionDef | ast.Lambda) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    nodes = (node for statement in function.body for node in dataflow.own_nodes(statement))
    return [node.value for node in nodes if isinstance(node, ast.Return) and node.value]


def class_of_receiver(symbols: Symbols, scope: Scope, function: ast.AST, name: str) -> Class | None:
    """The class of a method whose `self` or `cls` has a name."""
    if not isinstance(function, ast.FunctionDef) or name != self_name(function):
        return None
    cls = class_around(scope, function)
    return symbols.class_of(cls, scope) if cls and "staticmethod" not in decorator_names(function) else None


def attribute_stores(cls: Class, name: str) -> list[Mention]:
    """Where the code of a class or its bases assigns an attribute of a name."""
    bases = (base for base in cls.mro if name in base.members_used and not base.scope.installed)
    nodes = ((base.scope, node) for base in bases for node in syntax.walk(base.node) if type(node) is ast.Attribute)
    return [(scope, node) for scope, node in nodes if node.attr == name and isinstance(node.ctx, ast.Store)]


def arguments_for(
    symbols: Symbols, root: Path, scope: Scope, function: ast.FunctionDef | ast.Lambda, name: str
) -> tuple[list[Mention], bool]:
    """What the project's calls give to a parameter, and whether there are calls and each shows that."""
    is_named = not Callee.of(scope, function).is_implicit
    calls = calls_of(symbols, root, scope, function) if is_named else []
    is_bound = class_around(scope, function) is not None and "staticmethod" not in decorator_names(function)
    parameter = parameters_by_name(function.args).get(name)
    found: list[Mention] = [(scope, parameter.default)] if parameter and parameter.default else []
    is_complete = bool(calls and parameter)
    for home, call in calls:
        bound = bind_call(function.args, call, skipped=int(is_bound))
        found += [(home, bound.given[name])] if name in bound.given else []
        is_complete &= name in bound.given or not bound.extra
    return found, is_complete


def _with_given(callee: Meaning, count: int) -> Meaning:
    """What is left of a callee once `partial` has given it some arguments."""
    return callee._replace(skipped=callee.skipped + count) if isinstance(callee, Code) else None if count else callee


def _is_property(meaning: Meaning) -> bool:
    return isinstance(meaning, Code) and any("property" in each for each in decorator_names(meaning.node))


@answer
def classes_with(symbols: Symbols, root: Path, method: str) -> list[Class]:
    """The project's classes that define a method of a name. Raises Exhausted."""
    project = symbols.project
    paths = paths_where(project.files, root, [method], lambda unit: unit.cls and unit.function == method)
    scopes = filter(None, map(project.module_in, Allowance(project.files).admitted(paths)))
    return [cls for scope in scopes for cls in symbols.classes_in(scope) if method in cls.bindings]


def _methods_named(symbols: Symbols, root: Path, name: str) -> list[Meaning]:
    """Those that a call on an unknown object may run. Every module and container has some names, which are left out."""
    if name in libraries.MODULE_METHODS or hasattr(dict, name) or hasattr(list, name):
        return []
    methods = (cls.own_method(name) for cls in classes_with(symbols, root, name))
    return [Code(m.scope, m.node, int("staticmethod" not in decorator_names(m.node))) for m in methods if m]
