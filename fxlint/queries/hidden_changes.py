"""Finds the dicts and lists that a leaf changes for its caller, out of the tracer's sight."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from fxlint.budget import MAX_HIDDEN_CHANGE_DEPTH
from fxlint.knowledge import operations
from fxlint.program import dataflow
from fxlint.program.binding import bind_call
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function, Value
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Collection, Module, Op, Traced, Unknown


class HiddenChange(NamedTuple):
    argument: Site
    reader: Site
    raises: bool
    """Whether the reader fails on the unchanged collection."""


def hidden_changes(trace: Trace) -> Iterator[HiddenChange]:
    for leaf in trace.all(Traced):
        call, frame = leaf.site.node, leaf.site.frame
        if leaf.op not in (Op.WRAPPED, Op.MODULE) or not isinstance(call, ast.Call) or not leaf.site.in_graph:
            continue
        function = leaf.target.cls and leaf.target.cls.method("forward") if type(leaf.target) is Module else leaf.target
        for parameter, argument in _bound(function, call):
            held = [each for each in frame.values(argument) if isinstance(each, Collection)]
            is_mutable = any(each.type in ("dict", "list") for each in held)
            if is_mutable and isinstance(function, Function) and _changes(trace.symbols, function, parameter):
                later = dataflow.reads_after(frame.scope.file, syntax.statement_of(frame.scope.file, call))
                reads = [
                    n for n in later if n.id == argument.id and n is not argument and set(frame.values(n)) & set(held)
                ]
                failing = [read for read in reads if _fails(leaf.site.at(read))]
                if reads:
                    yield HiddenChange(leaf.site.at(argument), leaf.site.at((failing or reads)[0]), bool(failing))


def _bound(function: Value | None, call: ast.Call) -> list[tuple[str, ast.Name]]:
    """The variables that a call passes, each with its parameter."""
    if not isinstance(function, Function):
        return []
    given = bind_call(function.node.args, call, skipped=1 if function.owner else 0).given
    return [(name, value) for name, value in given.items() if isinstance(value, ast.Name)]


def _changes(symbols: Symbols, function: Function, parameter: str, depth: int = MAX_HIDDEN_CHANGE_DEPTH) -> bool:
    """Up to where the function gives the name to something else, such as a copy."""
    file = function.scope.file
    for name in (
        node for node in dataflow.in_order_of_evaluation(ast.Module(_body(function), [])) if type(node) is ast.Name
    ):
        user = syntax.parent(file, name) if name.id == parameter else None
        if isinstance(user, ast.AugAssign) and user.target is name:
            return True
        if user and isinstance(name.ctx, ast.Store):
            return False
        if isinstance(user, ast.Subscript) and user.value is name and not isinstance(user.ctx, ast.Load):
            return True
        if isinstance(user, ast.Attribute) and user.attr in operations.CHANGING_METHODS:
            return True
        callee = symbols.resolve(user.func, function.scope) if isinstance(user, ast.Call) and depth else None
        if isinstance(callee, Function) and isinstance(user, ast.Call):
            inner = (each for each, value in _bound(callee, user) if value is name)
            if any(_changes(symbols, callee, each, depth - 1) for each in inner):
                return True
    return False


def _body(function: Function) -> list[ast.stmt]:
    return function.node.body if isinstance(function.node, ast.FunctionDef) else []


def _fails(read: Site) -> bool:
    user = syntax.parent(read.frame.scope.file, read.node)
    is_empty = all(isinstance(each, Collection) and not each.entries for each in read.frame.values(read.node))
    if isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Load):
        return is_empty or all(isinstance(each, Unknown) for each in read.frame.values(user))
    return is_empty and isinstance(user, ast.Call) and f"torch.{last_name(user)}" in operations.JOINING
