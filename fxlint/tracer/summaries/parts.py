"""Spares tracing a child again for each model that holds it.

Under fx every class has a trace of its own, built with any arguments at all. A call that tells the child
nothing new would find the same defects, so it only takes over what that trace learned of inputs and result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.trace import flow
from fxlint.trace.record import Demand, Part, Rejection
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
from fxlint.tracer.real.behaviour import Tracer
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.heirs import Heir

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter
    from fxlint.tracer.summaries.store import Summaries


class _Result(NamedTuple):
    """One option of a traced result. `source` names the input that it is, if it is one."""

    source: str | None
    kind: Kind
    certain: bool


_Shape = Const | list[_Result] | tuple["_Shape", ...]


class ClassSummary(NamedTuple):
    part: Part
    tensors: dict[str, bool]
    """For each input of `forward` that is traced, whether it is used as a tensor."""
    output: _Shape | None
    """None where only a caller can tell what happens, so that the class has to be entered."""


def own_trace(summaries: Summaries, cls: Class, tracer: Tracer) -> Part:
    """The trace of a class as built with any arguments."""
    m = summaries.machine(cls.scope, tracer)
    m.is_outermost = True
    summary = _summary_of(m, cls)
    return (summary or _summary(m, cls)).part


def call(m: Machine, module: Module, arguments: Arguments, node: Node) -> Value | None:
    """The result of calling a child, or None where the child has to be entered."""
    cls = module.cls
    if not (cls and m.in_graph) or isinstance(cls, Heir) or m.catching or arguments.rest:
        return None
    forward = cls.method("forward")
    if forward is None or module.is_extended or module.is_given_code or m.tracer.precision.follows_routes:
        return None
    given = _bound(forward, arguments)
    if given is None or not m.certain(graph.any_traced(m, arguments.all)) or any(map(_is_object, given.values())):
        return None
    own = _summary_of(m, cls) if _has_own_trace(m, cls) else None
    if own is None or own.output is None:
        return None
    if any(name not in own.tensors and any(flow.traced_in([value])) for name, value in given.items()):
        return None
    m.parts[own.part] = None
    for passed in module.given_classes:
        if _has_own_trace(m, passed) and (other := _summary_of(m, passed)):
            m.parts[other.part] = None
    for name, value in given.items():
        if own.tensors.get(name):
            graph.used_as_tensor(m.narrow(value))
    return _like(m, own.output, module, Arguments([], given), node)


def _has_own_trace(m: Machine, cls: Class) -> bool:
    return not cls.scope.installed and cls.has_forward and not m.symbols.is_declared_leaf(cls)


def _summary_of(m: Machine, cls: Class) -> ClassSummary | None:
    def make(own: Interpreter) -> ClassSummary:
        own.is_outermost = m.is_outermost and m.root is None
        return _summary(own, cls)

    return m.summaries.find(m, cls, (m.tracer,), make)


def _summary(m: Interpreter, cls: Class) -> ClassSummary:
    trace = assumptions.settled(m, lambda own: own.finished(root := own.instantiate(cls), own.trace(root)))
    stops: list[Demand | Rejection] = [*trace.all(Demand), *trace.all(Rejection)]
    has_doubts = any(stop.value and not stop.value.certain for stop in stops)
    tensors = {node.name: node.kind is Kind.TENSOR for node in trace.all(Traced) if node.op is Op.INPUT}
    if trace.limits:  # entering it would only reach the limit again
        return ClassSummary(Part(trace), tensors, [_Result(None, Kind.UNKNOWN, False)])
    return ClassSummary(Part(trace), tensors, None if has_doubts or trace.output is None else _shape(trace.output))


def _bound(forward: Function, arguments: Arguments) -> dict[str, Value] | None:
    signature = forward.node.args
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)][1:]
    known = {*names, *(parameter.arg for parameter in signature.kwonlyargs)}
    if len(arguments.positional) > len(names) or not known.issuperset(arguments.keywords):
        return None
    return dict(zip(names, arguments.positional, strict=False)) | arguments.keywords


def _is_object(argument: Value) -> bool:
    return any(isinstance(part, Instance | Function | Partial) for part in leaves(argument))


def _shape(output: Value, depth: int = 3) -> _Shape | None:
    """None unless a result has the same structure however the module is configured and called."""
    if isinstance(output, Const):
        return output
    if not isinstance(output, Collection):
        traced = [option for option in options(output) if isinstance(option, Traced)]
        results = [_Result(each.name if each.op is Op.INPUT else None, each.kind, each.certain) for each in traced]
        return results if len(traced) == len(options(output)) else None
    if output.type != "tuple" or any(entry.repeated for entry in output.entries) or not depth:
        return None
    parts = [_shape(entry.value, depth - 1) for entry in output.entries]
    return None if None in parts else tuple(part for part in parts if part is not None)


def _like(m: Machine, output: _Shape, module: Module, given: Arguments, node: Node) -> Value:
    if isinstance(output, tuple):
        return Collection("tuple", [Entry(_like(m, part, module, given, node)) for part in output], m.site(node))
    if isinstance(output, Const):
        return output
    passed = [given.keywords.get(result.source) for result in output if result.source]
    if len(output) == len(passed) == 1 and passed[0]:
        return passed[0]
    sources = [option for value in passed if value for option in options(m.narrow(value)) if isinstance(option, Traced)]
    results: list[_Result | Traced] = [*(each for each in output if not each.source or each.certain), *sources]
    kinds = {result.kind for result in results}
    call = graph.add_node(m, Op.FUNCTION, "forward", given, node, kinds.pop() if len(kinds) == 1 else Kind.UNKNOWN)
    call.target = module
    call.certain = any(result.certain for result in results)
    return call
