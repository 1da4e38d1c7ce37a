"""The places where traced code goes through its own module's children."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from fxlint.program.classes import last_name
from fxlint.source import syntax
from fxlint.trace.record import ChildLoop, LibraryCall, ModuleUse, Trace
from fxlint.trace.values import Collection


def own_child_loops(trace: Trace) -> list[ChildLoop]:
    """One for each place. Counting or slicing the children depends on them as much as a loop does."""
    found = {loop.site.node: loop for loop in (*trace.all(ChildLoop), *_counts_and_slices(trace))}
    return [loop for loop in found.values() if _is_own(loop)]


def _counts_and_slices(trace: Trace) -> Iterator[ChildLoop]:
    for use in trace.all(ModuleUse):
        node = use.site.node
        if use.attribute == "__len__" and isinstance(node, ast.Call) and node.args:
            yield ChildLoop(use.site.at(node.args[0]), use.module)
        elif use.attribute == "__getitem__" and isinstance(node, ast.Subscript) and _is_open_ended(node.slice):
            yield ChildLoop(use.site.at(node.value), use.module)
    for call in trace.all(LibraryCall):
        counted = call.arguments.get(0, "") if call.name == "builtins.len" else None
        if isinstance(counted, Collection) and counted.view_of and counted.site:
            yield ChildLoop(counted.site, counted.view_of)


def _is_open_ended(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice) and (index.upper is None or isinstance(index.upper, ast.UnaryOp))


def _is_own(loop: ChildLoop) -> bool:
    site, function = loop.site, loop.site.frame.function
    if loop.module is not site.frame.owner or not site.in_graph or site.frame.scope.installed or function is None:
        return False
    # `next(self.children())` takes the first child, whatever comes after it.
    calls = (node for node in syntax.walk(function.node) if isinstance(node, ast.Call))
    return not any(last_name(call) == "next" and call.args[:1] == [site.node] for call in calls)
