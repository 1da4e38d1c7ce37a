"""Spares tracing a child again for each model that holds it.

Under fx every class has a trace of its own, built with any arguments at all. A call that tells the child
nothing new would find the same defects, so it only takes over what that trace learned of inputs and result.
"""

from __future__ import annotations

from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.trace.record import Demand, Rejection, Trace
from fxlint.trace.values import (
    Arguments,
    Collection,
    Const,
    Entry,
    Instance,
    Module,
    Op,
    Partial,
    Traced,
    leaves,
    options,
)
from fxlint.tracer import graph
from fxlint.tracer.machine import Machine, Node


def summarized_call(m: Machine, module: Module, arguments: Arguments, node: Node) -> Value | None:
    """The result of calling a child, or None where the child has to be entered."""
    cls, caller = module.cls, m.events
    forward = cls.method("forward") if cls else None
    if not (cls and forward and isinstance(caller, Trace) and m.in_graph) or m.catching or module.is_extended:
        return None
    built_with = [leaf for value in module.arguments.all for leaf in leaves(value)] if module.arguments else []
    if arguments.rest or any(map(_brings_code, built_with)) or not m.certain(graph.any_traced(m, arguments.all)):
        return None
    own = caller.models.part(cls, caller)
    if own is None or own.output is None or own.derived(_has_doubts) or not _is_uniform(own.output):
        return None
    given = _bound(forward, arguments)
    inputs = own.derived(_inputs)
    if given is None or any(_is_news(value, inputs.get(name)) for name, value in given.items()):
        return None
    caller.parts[own] = None
    for passed in built_with:
        if isinstance(passed, Class) and passed.is_module and (part := caller.models.part(passed, caller)):
            caller.parts[part] = None
    for name, value in given.items():
        if name in inputs and inputs[name].kind is Kind.TENSOR:
            graph.used_as_tensor(m.narrow(value))
    return _like(m, own.output, module, Arguments([], given), node)


def _brings_code(value: Value) -> bool:
    if isinstance(value, Partial):
        return _brings_code(value.callee)
    return isinstance(value, Module) or (isinstance(value, Function) and value.closure is not None)


def _has_doubts(trace: Trace) -> bool:
    """Whether the trace would stop at a value that only a caller can show to be a Proxy."""
    events: list[Demand | Rejection] = [*trace.all(Demand), *trace.all(Rejection)]
    return any(event.value and not event.value.certain for event in events)


def _inputs(trace: Trace) -> dict[str, Traced]:
    return {node.name: node for node in trace.all(Traced) if node.op is Op.INPUT}


def _bound(forward: Function, arguments: Arguments) -> dict[str, Value] | None:
    signature = forward.node.args
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)][1:]
    known = {*names, *(parameter.arg for parameter in signature.kwonlyargs)}
    if len(arguments.positional) > len(names) or not known.issuperset(arguments.keywords):
        return None
    return dict(zip(names, arguments.positional, strict=False)) | arguments.keywords


def _is_news(argument: Value, assumed: Traced | None) -> bool:
    parts = list(leaves(argument))
    if any(isinstance(part, Instance | Function | Partial) for part in parts):
        return True
    return assumed is None and any(isinstance(part, Traced) for part in parts)


def _is_uniform(output: Value, depth: int = 3) -> bool:
    """Whether a result has the same structure however the module is configured and called."""
    if not isinstance(output, Collection):
        return isinstance(output, Const) or all(isinstance(option, Traced) for option in options(output))
    is_fixed = output.type == "tuple" and not any(entry.repeated for entry in output.entries)
    return is_fixed and depth > 0 and all(_is_uniform(entry.value, depth - 1) for entry in output.entries)


def _like(m: Machine, output: Value, module: Module, given: Arguments, node: Node) -> Value:
    if isinstance(output, Collection):
        entries = [Entry(_like(m, entry.value, module, given, node)) for entry in output.entries]
        return Collection("tuple", entries, m.site(node))
    if isinstance(output, Const):
        return output
    results = [option for option in options(output) if isinstance(option, Traced)]
    passed = [given.keywords.get(result.name) for result in results if result.op is Op.INPUT]
    if len(results) == len(passed) == 1 and passed[0]:
        return passed[0]
    sources = [option for value in passed if value for option in options(m.narrow(value)) if isinstance(option, Traced)]
    results = [result for result in results if result.op is not Op.INPUT or result.certain] + sources
    kinds = {result.kind for result in results}
    call = graph.add_node(m, Op.FUNCTION, "forward", given, node, kinds.pop() if len(kinds) == 1 else Kind.UNKNOWN)
    call.target = module
    call.certain = any(result.certain for result in results)
    return call
