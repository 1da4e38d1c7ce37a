"""The settings that a route is made from. The pipeline reads them once, while it traces.

The walk goes backwards through the source of the traced calls, from the lookup's arguments:

    more = self.options["more"] % 7                             options.more
    ids = batch.groups[self.group] if WARM else batch.ids       group, and the global WARM
    self.ebc(self.shift(ids, more))
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from fxlint.program.binding import bind_call, parameters_by_name
from fxlint.program.classes import Class, self_name
from fxlint.program.definitions import Namespace
from fxlint.program.symbols import Variable
from fxlint.queries import effects
from fxlint.queries.needs import guards
from fxlint.queries.pipeline.routes import Route
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.record import MODEL, Address, Frame, Trace
from fxlint.trace.values import Const, Module, Op, Tensor


class Setting(NamedTuple):
    anchor: Module | Variable | Class
    address: Address
    """The attributes and keys that lead on from the anchor."""
    is_plain: bool = False
    """Whether it is declared a number or a string, or is a part of something else."""
    read_at: tuple[int, int] | None = None
    """Of a global: the start of the code that reads it, if that lies in the same file."""
    is_buffer: bool = False


def frozen_settings(trace: Trace, route: Route) -> set[Address]:
    found = _walked(trace, route).found
    return {
        (*(address_of(a) if isinstance(a, Module) else (str(a.scope.file.path), a.name)), *rest)
        for a, rest, *_ in found
    }


def settings_read_early(trace: Trace, route: Route) -> list[Setting]:
    """Those that are frozen, and all that is read inside the wrapped functions and postprocs on the way."""
    walk = _walked(trace, route)
    for leaf in (*route.postprocs, *(each for each in route.computed if each.op is Op.WRAPPED)):
        events = effects.inside(trace, leaf)
        for frame in events.all(Frame):
            body = frame.function.node.body if frame.function and frame.function.name != "__init__" else []
            for statement in body if isinstance(body, list) else [body]:
                walk.visit(frame, statement, ())
    return [each for each in walk.found if each.address != ("training",)]


def _walked(trace: Trace, route: Route) -> _Walk:
    walk, (call, frame) = _Walk(trace), route.call.site[:2]
    if isinstance(call, ast.Call):
        for argument in (*call.args, *call.keywords):
            walk.visit(frame, argument, ())
        if frame.function and any(_is_rival(call, each) for each in syntax.walk(frame.function.node)):
            walk.visit_tests(frame, call, None)
    return walk


def _is_rival(call: ast.Call, node: ast.AST) -> bool:
    """With another call of the same lookup, it is a decision which of them runs."""
    return isinstance(node, ast.Call) and node is not call and ast.dump(node.func) == ast.dump(call.func)


class _Walk:
    """`rest` is what the user of an expression goes on to take from its value."""

    def __init__(self, trace: Trace) -> None:
        self.found: dict[Setting, None] = {}
        self._trace = trace
        self._seen: set[tuple[Frame, ast.AST, Address]] = set()

    def visit(self, frame: Frame, node: ast.AST, rest: Address) -> None:
        if (frame, node, rest) in self._seen:
            return
        self._seen.add((frame, node, rest))
        if callees := self._trace.derived(_callees).get((frame, node)):
            for callee in callees:
                self._results(callee, rest)
        elif isinstance(node, ast.Name):
            self._name(frame, node, rest)
        elif isinstance(node, ast.Attribute):
            modules = [each for each in frame.values(node.value) if isinstance(each, Module)]
            if not modules:
                self.visit(frame, node.value, (node.attr, *rest))
            elif not any(isinstance(each, Module) for each in frame.values(node)):
                is_plain = bool(rest) or all(
                    isinstance(v, Const) or getattr(v, "plain", False) for v in frame.values(node)
                )
                is_buffer = any(isinstance(each, Tensor) and each.is_buffer for each in frame.values(node))
                self.found.update(
                    (Setting(each, (node.attr, *rest), is_plain, None, is_buffer), None) for each in modules
                )
        elif item := _as_item(node):
            keys = [str(each.value) if isinstance(each, Const) else tree.ANY_NAME for each in frame.values(item[1])]
            self.visit(frame, item[1], ())
            for key in keys:
                self.visit(frame, item[0], (key, *rest))
        else:
            for part in syntax.children(node):
                self.visit(
                    frame, part.value if _is_method(node, part) and isinstance(part, ast.Attribute) else part, ()
                )

    def visit_tests(self, frame: Frame, node: ast.AST, user: ast.AST | None) -> bool:
        """Visit those that lead to a node, but for those that also lead to its user. True if there are any."""
        shared = guards(frame.scope.file, user) if user else []
        own = [each for each in guards(frame.scope.file, node) if each not in shared]
        for test, _ in own:
            self.visit(frame, test, ())
        return bool(own)

    def _results(self, callee: Frame, rest: Address) -> None:
        assert callee.function
        if isinstance(function := callee.function.node, ast.Lambda):
            self.visit(callee, function.body, rest)
        for node in syntax.walk(function):
            if isinstance(node, ast.Return) and node.value:
                self.visit(callee, node.value, rest)
                self.visit_tests(callee, node, None)

    def _name(self, frame: Frame, name: ast.Name, rest: Address) -> None:
        file, function = frame.scope.file, frame.function
        stores = syntax.stores_to(function.node, name.id) if function else ()
        for store in sorted(stores, key=syntax.start, reverse=True):
            binder = next(
                each for each in syntax.ancestors(file, store) if isinstance(each, (ast.stmt, ast.comprehension))
            )
            value = syntax.assigned_to(file, store) or getattr(binder, "iter", None) or getattr(binder, "value", None)
            is_earlier = isinstance(binder, ast.comprehension) or syntax.start(store) < syntax.start(name)
            if value and is_earlier and not syntax.encloses(value, name):
                self.visit(frame, value, () if hasattr(binder, "iter") else rest)
                if not self.visit_tests(frame, store, name) and isinstance(binder, ast.Assign):
                    return
        if function and name.id in frame.parameters:
            self._argument(frame, name.id, rest)
            if (declared := parameters_by_name(function.node.args).get(name.id)) and declared.default:
                self.visit(Frame(frame.scope), declared.default, rest)
        elif not stores:
            found = self._trace.symbols.lookup(frame.scope, name.id)
            while isinstance(found, Namespace) and rest:
                found, rest = self._trace.symbols.member(found, rest[0]), rest[1:]
            if isinstance(found, (Variable, Class)):
                is_plain = bool(rest) or all(isinstance(each, Const) for each in frame.values(name))
                read_at = syntax.start(name) if found.scope is frame.scope else None
                self.found[Setting(found, rest, is_plain, read_at)] = None

    def _argument(self, frame: Frame, parameter: str, rest: Address) -> None:
        if not (frame.function and frame.caller and isinstance(call := frame.caller.node, ast.Call)):
            return
        given = bind_call(frame.function.node.args, call, skipped=int(frame.owner is not None)).given
        if frame.owner and isinstance(call.func, ast.Attribute):
            given[self_name(frame.function.node) or ""] = call.func.value
        if parameter in given:
            self.visit(frame.caller.frame, given[parameter], rest)


def address_of(module: Module) -> Address:
    return MODEL, *filter(None, module.path.split("."))


def _as_item(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The table and key of `table[key]` or `table.get(key)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get" and node.args:
        return node.func.value, node.args[0]
    return (node.value, node.slice) if isinstance(node, ast.Subscript) else None


def _is_method(call: ast.AST, part: ast.AST) -> bool:
    return isinstance(call, ast.Call) and part is call.func


def _callees(trace: Trace) -> dict[tuple[Frame, ast.AST], list[Frame]]:
    """The functions and properties that each expression has entered."""
    found: dict[tuple[Frame, ast.AST], list[Frame]] = {}
    for frame in trace.all(Frame):
        if frame.function and frame.caller and frame.function.name != "__init__":
            found.setdefault((frame.caller.frame, frame.caller.node), []).append(frame)
    return found
