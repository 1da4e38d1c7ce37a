"""Spares following a long function again and again on arguments that are alike."""

from __future__ import annotations

from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Function, Library, Value
from fxlint.trace.values import Arguments, Collection, Config, Const, Op, Tensor, Traced, options
from fxlint.tracer import functions, graph
from fxlint.tracer.machine import Machine, Node

_COSTLY_STEPS = 25
_ENOUGH_CALLS = 3
"""More than one, since each is made on a path that may rule out some of the function's branches."""


def call_unless_known(m: Machine, function: Function, arguments: Arguments, node: Node) -> Value:
    key = (function.node, tuple(arguments.keywords), arguments.open, *(_outline(value) for value in arguments.all))
    earlier = m.repeats.get(key, [])
    if len(earlier) >= _ENOUGH_CALLS:
        results = [option for result in earlier for option in options(result)]
        if all(isinstance(result, Traced) and result.kind is Kind.TENSOR for result in results):
            return graph.add_node(m, Op.FUNCTION, function.name, arguments, node, Kind.TENSOR)
        if all(isinstance(result, Const | Config) for result in results):
            return earlier[-1] if len({_outline(result) for result in results}) == 1 else Config(nullable=True)
    steps = m.steps
    result = functions.invoke(m, function, arguments, node)
    if m.path and m.steps - steps > _COSTLY_STEPS:
        m.repeats.setdefault(key, []).append(result)
    return result


def _outline(value: Value, depth: int = 2) -> object:
    """All that decides what the tracer finds in a function that is given the value."""
    if len(options(value)) > 1:
        return frozenset(_outline(option, depth) for option in options(value))
    if isinstance(value, Const):
        return type(value.value), value.value
    if isinstance(value, Traced) and value.certain:
        return value.kind
    if isinstance(value, Library):
        return value.name
    if isinstance(value, Collection) and depth:
        entries = tuple((entry.repeated, _outline(entry.value, depth - 1)) for entry in value.entries)
        # A list may be filled by the call, so only a literal of constants stands for another.
        if value.type == "tuple" or (entries and all(isinstance(entry.value, Const) for entry in value.entries)):
            return value.type, entries
    return type(value) if isinstance(value, Config | Tensor) else value
