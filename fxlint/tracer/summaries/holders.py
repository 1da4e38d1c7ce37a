"""Spares tracing a child that holds lookups again for each pipelined model that holds it.

A child that is given plain reads of the batch has the same routes in any parent, so it is traced as a model of its
own, on arguments of the same kinds. `assumptions` then checks that the parent did nothing to disturb those routes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.trace import flow
from fxlint.trace.values import NONE, Arguments, Module, Traced, Unknown, leaves, options
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Machine, Node
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.applying import applied
from fxlint.tracer.summaries.caller import StandIns
from fxlint.tracer.summaries.calls import by_keyword, has_doubts, restore_hints, typed_parameters
from fxlint.tracer.summaries.outlines import Outline, Outliner, Unfit
from fxlint.tracer.summaries.summary import Summary

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter


def call(m: Machine, module: Module, arguments: Arguments, node: Node) -> Value | None:
    """The result of calling a child, or None where the child has to be entered."""
    cls = module.cls
    if not (cls and module.arguments and m.sharing.holders and m.in_graph) or m.catching or m.inlining:
        return None
    if module is m.root or module.is_extended or module.is_given_code or not hierarchy.holds_lookup(m, module):
        return None
    given = [leaf for value in arguments.all for leaf in leaves(value)]
    if any(isinstance(leaf, Unknown) or (isinstance(leaf, Traced) and not flow.is_batch(leaf)) for leaf in given):
        return None
    forward, outliner = cls.method("forward"), Outliner(m)
    if forward is None:
        return None
    try:
        outliner.is_for_constructor = True
        built_with = _outlined(outliner, cls.method("__init__"), module.arguments)
        outliner.is_for_constructor = False
        key = (built_with, _outlined(outliner, forward, arguments))
    except Unfit:
        return None
    summary = None if outliner.has_objects else summary_of(m, cls, key)
    if summary is None or not m.substitutes.keys().isdisjoint(summary.assumed):
        return None
    actual = dict(zip(summary.stand_ins, outliner.values, strict=False))
    changes, reads = (_in_the_caller(places, actual) for places in (summary.changes, summary.lookups_read))
    m.holder_calls.append(assumptions.HolderCall(module, m.site(node), key, changes, reads))
    return applied(m, summary, outliner, node, module)


def summary_of(m: Machine, cls: Class, key: tuple[Outline, Outline]) -> Summary | None:
    """`key` outlines the arguments of the constructor and those of the call."""
    forward = cls.method("forward")
    if forward is None or cls.scope.installed:
        return None

    def attempt(own: Interpreter) -> Summary | None:
        top, stand_ins = own.frame, StandIns(own, are_inputs=True)
        root = own.instantiate(cls, _built(own, stand_ins, cls.method("__init__"), key[0]))

        def arguments() -> Arguments:
            given = _built(own, stand_ins, forward, key[1])
            return given._replace(positional=[root, *given.positional])

        output = own.trace(root, arguments)
        if output is None or not own.path or has_doubts(own, stand_ins, output):
            return None
        summary = Summary(own, stand_ins, top, output)
        summary.changes, summary.lookups_read = assumptions.changes(own), assumptions.lookups_read(own)
        summary.trace = own.finished(root, output, is_model=False, outer=summary.outer)
        return summary

    return m.summaries.find(m, cls, (m.tracer, *key), lambda own: assumptions.settled(own, attempt))


def _in_the_caller(places: set[flow.Place], actual: dict[Value, Value]) -> set[flow.Place]:
    found = set()
    for owner, steps in places:
        for source, first_steps in map(flow.place_of, options(actual.get(owner, NONE))):
            found.add((source, first_steps + steps))
    return found


def _outlined(outliner: Outliner, method: Function | None, arguments: Arguments) -> Outline:
    if method is None:
        return outliner.arguments(arguments)
    bound = by_keyword(method, arguments._replace(positional=[NONE, *arguments.positional]))
    return outliner.arguments(bound._replace(positional=bound.positional[1:]), typed=typed_parameters(method))


def _built(m: Machine, stand_ins: StandIns, method: Function | None, outline: Outline) -> Arguments:
    arguments = stand_ins.arguments(outline)
    if method:
        restore_hints(m, method, arguments)
    return arguments
