"""Lets the trace of a class on its own serve as the summary of its calls.

Under torch.fx, each class that no target covers is traced as built with any arguments, and called with any inputs. That
is a summary with the most *general* key. It *covers* a call if the real arguments could show nothing more: the
constructor was given no code to run, no stop is in doubt, and the result has one form whatever the settings.

    return self.fc(x) if self.project else x.relu()     # covers every call: a tensor either way
    return (x, self.fc(x)) if self.both else x          # covers none: each key gets a summary of its own
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from fxlint.program.binding import bind, parameters_by_name
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import Frame, Link, Trace
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Instance,
    Module,
    Partial,
    Traced,
    guarded,
    is_none,
    leaves,
    options,
)
from fxlint.tracer.machine import Habit
from fxlint.tracer.summaries import making, retries, table
from fxlint.tracer.summaries.applying import Actual
from fxlint.tracer.summaries.keys import Describer
from fxlint.tracer.summaries.machine import (
    SummarisingMachine,
)
from fxlint.tracer.summaries.summary import Summary
from fxlint.tracer.summaries.symbolic import Caller, SymbolicArguments


class General(NamedTuple):
    trace: Trace
    summary: Summary | None = None
    """None if it covers no call."""
    inputs: Mapping[str, Value] = {}
    """What each parameter of `forward` was given."""


def of_class(m: SummarisingMachine, cls: Class) -> General | None:
    """None for a class that holds one of its own kind."""

    def make(own: SummarisingMachine, answer: table.Answering) -> General:
        own.is_outermost = m.is_outermost and m.root is None
        return retries.settled(own, lambda attempt: traced(attempt, cls))

    return table.find(Describer(m), cls, (m.tracer,), m.tracer.precision, make)


def traced(m: SummarisingMachine, cls: Class) -> General:
    root = m.instantiate(cls)
    result, forward, frames = m.trace(root), cls.method("forward"), m.events.all(Frame)
    if not (result and forward and frames) or m.limits:
        return General(m.finished(root, result))
    inputs = {name: frames[0].parameters[name] for name in list(parameters_by_name(forward.node.args))[1:]}
    symbols = SymbolicArguments(m)
    for value in inputs.values():
        symbols.adopt(value)
    summary, trace = making.summary_of(m, symbols, m.frame, result), m.finished(root, result)
    if summary is None or trace.derived(_has_doubts) or not _is_determined(summary, result):
        return General(trace)
    summary.trace = replace(trace, is_model=False, outer=summary.outer)
    return General(trace, summary, inputs)


def covering(m: SummarisingMachine, module: Module, arguments: Arguments) -> tuple[Summary, Actual] | None:
    """The general summary of a child's class, if it covers a call, with what its inputs stand for there."""
    forward = module.cls and module.cls.method("forward")
    if not (module.cls and forward) or m.precision.follows_routes or module.cls.scope.installed:
        return None
    if not m.has(Habit.TRACES_EVERY_CLASS):
        return None
    bound = bind(forward.node.args, arguments.positional, arguments.keywords, 1)
    if bound.extra or bound.extra_keywords or arguments.rest or not is_ordinary(m, module):
        return None
    general = of_class(m, module.cls)
    if general is None or general.summary is None:
        return None
    defaults = {each.node.arg: _constant(each.default) for each in bound.missing}
    values, conditions = [], []
    for name, symbol in general.inputs.items():
        given = bound.given.get(name) or defaults.get(name)
        value = given and m.narrow(given)
        if value is None or not _fits(value, symbol):
            return None
        if isinstance(symbol, Either):
            conditions.append(m.where(value, lambda option: ALWAYS if is_none(option) else NEVER))
            present = [case for case in guarded(value) if not is_none(case[1])]
            value = m.join(present) if present else NONE
        values.append(value)
    return general.summary, Actual(values, conditions, module)


def is_ordinary(m: SummarisingMachine, module: Module) -> bool:
    """Whether a module is as its constructor left it, and that was given only settings and classes of layers."""
    if module.is_symbolic and isinstance(m.caller, Caller):
        return m.caller.is_ordinary(module)
    if module.is_changed or module.arguments is None:
        return False
    return not any(_is_code(m, leaf) for value in module.arguments.all for leaf in leaves(value))


def _is_code(m: SummarisingMachine, value: Value) -> bool:
    if isinstance(value, Partial):
        return _is_code(m, value.callee)
    if type(value) is Class and value.is_module and not value.scope.installed:
        return not _is_like_a_layer(m, value)
    return isinstance(value, (Instance, Class, Function))


def _is_like_a_layer(m: SummarisingMachine, cls: Class) -> bool:
    """Whether a class gives a Proxy however it is built and called, as torch's own layers do."""
    general = of_class(m, cls) if m.has(Habit.TRACES_EVERY_CLASS) else None
    return bool(
        general and general.summary and all(isinstance(each, Traced) for each in options(general.summary.result))
    )


def _constant(default: ast.expr | None) -> Value | None:
    if not isinstance(default, ast.Constant):
        return None
    return NONE if default.value is None else Const(default.value)


def _fits(value: Value, symbol: Value) -> bool:
    """Whether a general input stands for a value: a setting for data, a Proxy for a Proxy, and None for None."""
    if isinstance(symbol, Config):
        return all(isinstance(each, (Const, Config)) for each in options(value))
    others = [each for each in options(value) if not (isinstance(each, Traced) and not each.assigned)]
    is_optional = isinstance(symbol, Either)
    return isinstance(options(symbol)[-1], Traced) and all(is_optional and is_none(each) for each in others)


def _has_doubts(trace: Trace) -> bool:
    """Whether a stop is at a value that is not sure to be a Proxy, here or in a linked trace."""
    callees = (link.callee for link in trace.all(Link) if link.callee.has_stops)
    return bool(making.doubted_in(trace.events)) or any(callee.derived(_has_doubts) for callee in callees)


def _is_determined(summary: Summary, value: Value) -> bool:
    """Whether the inputs alone decide the form of a value, and no caller could know more of its nodes."""
    cases = guarded(value)
    nodes = [each for _, each in cases if isinstance(each, Traced)]
    if len(nodes) == len(cases):
        is_open = any(node not in summary.numbers and summary.sources(node).is_open for node in nodes)
        return not is_open or any(node.certain for node in nodes)
    if len(cases) > 1:
        return all(_is_outer(summary, when) and _is_determined(summary, each) for when, each in cases)
    if isinstance(value, Collection):
        parts = [part for entry in value.entries for part in (entry.key, entry.value) if part]
        is_fixed = all(_is_outer(summary, entry.when) and not entry.repeated for entry in value.entries)
        return is_fixed and all(_is_determined(summary, part) for part in parts)
    if type(value) is Instance and value.cls and value.cls.is_record:
        return all(_is_determined(summary, field) for field in value.attrs.values())
    return isinstance(value, Const) or value in summary.numbers


def _is_outer(summary: Summary, condition: Condition) -> bool:
    return summary.outer.issuperset(summary.conditions.variables(condition))
