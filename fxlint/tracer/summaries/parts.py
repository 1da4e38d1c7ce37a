"""Spares tracing a child again for each model that holds it.

Under fx every class has a trace of its own, built with any arguments at all. A call that tells the child
nothing new would find the same defects, so it only takes over what that trace learned of inputs and result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.dataflow import parameters_of
from fxlint.program.definitions import Function, Value
from fxlint.trace import flow
from fxlint.trace.record import Part, Trace
from fxlint.trace.values import (
    Arguments,
    Instance,
    Module,
    Op,
    Partial,
    Tensor,
    Traced,
    is_none,
    leaves,
    options,
)
from fxlint.tracer import graph
from fxlint.tracer.heirs import Heir
from fxlint.tracer.machine import Habit, Machine, Node, Tracer
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.shapes import Result, Shape, has_veils, shape_of, value_like

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter
    from fxlint.tracer.summaries.store import Summaries


class ClassSummary(NamedTuple):
    part: Part
    tensors: dict[str, bool]
    """For each input of `forward` that is traced, whether it is used as a tensor."""
    wanted: frozenset[str]
    """The keywords that would matter to it if they came through `**kwargs`."""
    output: Shape
    has_veils: bool
    doubts: frozenset[str]
    """The inputs at which tracing would stop, if a caller showed them to be Proxies."""

    def release(self) -> None:
        self.part.release()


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
    if forward is None or module.is_extended or module.is_given_code or not m.has(Habit.TRACES_EVERY_CLASS):
        return None
    given = _bound(forward, arguments)
    if given is None or not _is_given_proxies(m, arguments) or any(map(_is_object, given.values())):
        return None
    own = _summary_of(m, cls) if _has_own_trace(m, cls) else None
    if own is None or (not m.sharing.hopeful and (own.has_veils or own.doubts)):
        return None
    doubted = list(flow.traced_in(m.narrow(value) for name, value in given.items() if name in own.doubts))
    if any(node.certain for node in doubted):
        return None
    named = {parameter.arg for parameter in parameters_of(forward.node)} | own.wanted
    if any(name in named and name not in own.tensors and any(flow.traced_in([v])) for name, v in given.items()):
        return None
    m.keywords_wanted |= own.wanted if arguments.open else set()
    m.parts[own.part] = None
    m.doubted += doubted
    m.has_veils |= own.has_veils
    for passed in module.given_classes:
        if _has_own_trace(m, passed) and (other := _summary_of(m, passed)):
            m.parts[other.part] = None
    for name, value in given.items():
        if own.tensors.get(name):
            graph.used_as_tensor(m.narrow(value))
    nodes = len(m.events.all(Traced))
    result = value_like(m, own.output, module, Arguments([], given), node)
    if len(m.events.all(Traced)) == nodes:  # The call is in the graph, whatever it returns.
        graph.add_node(m, Op.FUNCTION, "forward", Arguments([], given), node).target = module
    return result


def _is_given_proxies(m: Machine, arguments: Arguments) -> bool:
    """Whether no real tensor takes the place of the Proxies. Optional inputs may all be None, as in the own trace."""
    is_traced = graph.any_traced(m, arguments.all)
    if m.certain(is_traced) or not m.possible(is_traced):
        return m.possible(is_traced)
    cases = [options(m.narrow(value)) for value in arguments.all]
    has_optional_input = any(
        {isinstance(each, Traced) for each in case if not is_none(each)} == {True} for case in cases
    )
    return has_optional_input and not any(
        isinstance(leaf, Tensor) for case in cases for v in case for leaf in leaves(v)
    )


def _has_own_trace(m: Machine, cls: Class) -> bool:
    return not cls.scope.installed and cls.has_forward and not m.symbols.is_declared_leaf(cls)


def _summary_of(m: Machine, cls: Class) -> ClassSummary | None:
    def make(own: Interpreter) -> ClassSummary:
        own.is_outermost = m.is_outermost and m.root is None
        return _summary(own, cls)

    return m.summaries.find(m, cls, (m.tracer,), make)


def _summary(m: Interpreter, cls: Class) -> ClassSummary:
    def attempt(own: Interpreter) -> tuple[Trace, Interpreter]:
        root = own.instantiate(cls)
        return own.finished(root, own.trace(root)), own

    trace, last = assumptions.settled(m, attempt)
    tensors = {node.name: node.kind is Kind.TENSOR for node in trace.all(Traced) if node.op is Op.INPUT}
    wanted = frozenset(last.keywords_wanted)
    if trace.limits or trace.output is None:  # entering it would only reach the limit again
        return ClassSummary(Part(trace), tensors, wanted, (Result(None, Kind.UNKNOWN, False),), False, frozenset())
    output, doubts = shape_of(trace.output), flow.deciding_inputs(assumptions.doubtful(last))
    return ClassSummary(Part(trace), tensors, wanted, output, has_veils(output), frozenset(n.name for n in doubts))


def _bound(forward: Function, arguments: Arguments) -> dict[str, Value] | None:
    signature = forward.node.args
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)][1:]
    known = {*names, *(parameter.arg for parameter in signature.kwonlyargs)}
    if len(arguments.positional) > len(names) or not (signature.kwarg or known.issuperset(arguments.keywords)):
        return None
    return dict(zip(names, arguments.positional, strict=False)) | arguments.keywords


def _is_object(argument: Value) -> bool:
    return any(isinstance(part, (Instance, Function, Partial)) for part in leaves(argument))
