"""Follows an expression back through variables, calls and attributes, to the project's classes that it may be."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import pairwise

from fxlint.budget import MAX_CALLEE_DEPTH
from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.classes import Class, decorator_names, last_name, self_name
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.program.symbols import Symbols, Variable
from fxlint.program.usage.calls import defined_locally, resolved
from fxlint.source import syntax
from fxlint.source.scope import Scope

Classes = frozenset[Class | None]
"""None stands for anything else. A collection counts as what it holds."""

_ANY: Classes = frozenset([None])
_HANDING_ON = libraries.MODULE_METHODS_RETURNING_SELF | {"values", "items", "get", "pop", "copy", "share_memory"}
_WRAPPERS = ("Parallel", "ModuleList", "ModuleDict", "Sequential")


class Receivers:
    """It serves one question, since what it keeps is not in the store. A parameter may be anything."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._known: dict[ast.AST, Classes] = {}
        self._depth = 0

    def of(self, scope: Scope, node: ast.expr) -> Classes:
        """Raises Exhausted."""
        if node not in self._known:
            if self._depth >= MAX_CALLEE_DEPTH:
                return _ANY
            self._known[node] = frozenset()  # ends cycles
            self._depth += 1
            self._known[node] = self._find(scope, node)
            self._depth -= 1
        return self._known[node]

    def _all(self, scope: Scope, nodes: Iterable[ast.expr | None]) -> Classes:
        return frozenset().union(*(self.of(scope, node) for node in nodes if node))

    def _find(self, scope: Scope, node: ast.expr) -> Classes:
        if isinstance(node, ast.Name):
            return self._narrowed(scope, node) or self._of_name(scope, node)
        if isinstance(node, ast.Attribute):
            return self._of_attribute(scope, node)
        if isinstance(node, ast.Call):
            return self._of_call(scope, node)
        if isinstance(node, ast.IfExp):
            return self._all(scope, [node.body, node.orelse])
        if isinstance(node, (ast.Subscript, ast.Starred, ast.NamedExpr, ast.Await, ast.DictComp)):
            return self.of(scope, node.value)
        parts = [*getattr(node, "elts", ()), *getattr(node, "values", ()), getattr(node, "elt", None)]
        return frozenset() if isinstance(node, ast.JoinedStr) else self._all(scope, parts)

    def _narrowed(self, scope: Scope, name: ast.Name) -> Classes | None:
        around = syntax.ancestors(scope.file, name)
        for inner, branch in pairwise(around):
            test = branch.test if isinstance(branch, ast.If) and inner in branch.body else None
            if isinstance(test, ast.Call) and last_name(test) == "isinstance" and last_name(test.args[0]) == name.id:
                tested = [
                    resolved(self._symbols, scope, each) for each in getattr(test.args[-1], "elts", test.args[1:])
                ]
                if all(isinstance(each, Class) for each in tested):
                    return frozenset(each for each in tested if isinstance(each, Class))
        return None

    def _of_name(self, scope: Scope, name: ast.Name) -> Classes:
        binders = (each for each in syntax.ancestors(scope.file, name) if name.id in dataflow.scope_names(each))
        binder = next(binders, None)
        if binder is None or defined_locally(self._symbols, scope, name):
            return self._of_definition(resolved(self._symbols, scope, name))
        found = self._assigned(scope, binder, name.id)
        if isinstance(binder, (ast.FunctionDef, ast.Lambda)):
            for parameter in (each for each in dataflow.parameters_of(binder) if each.arg == name.id):
                found |= self._of_parameter(scope, binder, parameter)
        return found

    def _of_definition(self, value: Value | None) -> Classes:
        if isinstance(value, Variable):
            return self._assigned(value.scope, value.scope.file.tree, value.name)
        return frozenset([value]) if isinstance(value, Class) else frozenset() if isinstance(value, Function) else _ANY

    def _assigned(self, scope: Scope, binder: ast.AST, name: str) -> Classes:
        return frozenset().union(*(self._given_to(scope, target) for target in syntax.stores_to(binder, name)))

    def _given_to(self, scope: Scope, target: ast.expr) -> Classes:
        around = next(a for a in syntax.ancestors(scope.file, target)[1:] if type(a) not in (ast.Tuple, ast.List))
        source = (
            getattr(around, "iter", None) or getattr(around, "context_expr", None) or getattr(around, "value", None)
        )
        return self.of(scope, source) if source and source is not target else _ANY

    def _of_parameter(self, scope: Scope, function: ast.FunctionDef | ast.Lambda, parameter: ast.arg) -> Classes:
        holder = syntax.parent(scope.file, function)
        is_bound = isinstance(holder, ast.ClassDef) and "staticmethod" not in decorator_names(function)
        if isinstance(holder, ast.ClassDef) and is_bound and parameter.arg == self_name(function):
            return frozenset([self._symbols.class_of(holder, scope)])
        return frozenset(classes_in(read_hint(self._symbols, parameter.annotation, scope))) or _ANY

    def _of_attribute(self, scope: Scope, node: ast.Attribute) -> Classes:
        if isinstance(value := resolved(self._symbols, scope, node), (Class, Variable)):
            return self._of_definition(value)
        owners = self.of(scope, node.value)
        if node.attr in ("module", "__class__", "_orig_mod"):
            return owners | self._held(owners, node.attr) - _ANY
        return self._held(owners, node.attr)

    def _held(self, owners: Classes, name: str) -> Classes:
        found: Classes = frozenset()
        for cls in (base for owner in owners if owner for base in owner.mro if name in base.members_used):
            nodes = (each for each in syntax.walk(cls.node) if type(each) is ast.Attribute and each.attr == name)
            found = found.union(*(self._given_to(cls.scope, each) for each in nodes if type(each.ctx) is ast.Store))
            getter = cls.own_method(name)
            found |= self.returned_by(getter) if getter else frozenset()
        return found | _ANY if None in owners or not found else found

    def _of_call(self, scope: Scope, call: ast.Call) -> Classes:
        callee = resolved(self._symbols, scope, call.func)
        given = [*call.args, *(each.value for each in call.keywords)]
        if isinstance(callee, Class):
            return frozenset([callee])
        if isinstance(callee, Function):
            return self.returned_by(callee)
        if isinstance(callee, Library) and last_name(call) != "__new__":
            is_layer = libraries.is_module_class(callee.name) and not callee.name.endswith(_WRAPPERS)
            return (
                frozenset() if is_layer else _ANY if last_name(call) == "getattr" else self._all(scope, given) or _ANY
            )
        if not isinstance(call.func, ast.Attribute):
            return self.of(scope, call.func) | _ANY
        if call.func.attr == "__new__":
            return self._all(scope, given[:1])
        owners = self.of(scope, call.func.value)
        if call.func.attr in _HANDING_ON:
            return owners
        methods = [owner.method(call.func.attr) for owner in owners if owner]
        return _ANY.union(*(self.returned_by(method) for method in methods if method))

    def returned_by(self, function: Function) -> Classes:
        if function.scope.installed or not isinstance(function.node, ast.FunctionDef):
            return _ANY
        nodes = (node for statement in function.node.body for node in dataflow.own_nodes(statement))
        return self._all(function.scope, [n.value for n in nodes if isinstance(n, (ast.Return, ast.Yield))])


def classes_in(hint: Hint | None) -> Iterator[Class]:
    if hint:
        yield from [hint.cls] if hint.cls else (cls for each in hint.args for cls in classes_in(each))
