"""Decides whether a call of a function or method is summarised, and makes the summary."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fxlint.budget import STATEMENT, Exhausted
from fxlint.knowledge import gradients, libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import decorator_names, last_name
from fxlint.program.dataflow import parameters_of
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.source import syntax
from fxlint.source.scope import flattened
from fxlint.trace import flow
from fxlint.trace.record import ChildLoop, Frame, LibraryCall, ModuleUse, Mutation
from fxlint.trace.values import (
    Arguments,
    Collection,
    Config,
    Const,
    Instance,
    Module,
    Op,
    Parameter,
    Tensor,
    Traced,
    Unknown,
    leaves,
    options,
)
from fxlint.tracer import functions, hierarchy
from fxlint.tracer.coarsening import stored_coarsely
from fxlint.tracer.machine import Machine, Node
from fxlint.tracer.paths import KINDS
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.applying import applied
from fxlint.tracer.summaries.caller import BlindCaller, Caller, StandIns
from fxlint.tracer.summaries.outlines import Outline, Outliner, Unfit
from fxlint.tracer.summaries.summary import Summary

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter

_STATEMENTS_WORTH_A_SUMMARY = 6
_WORK_OF_BOOKKEEPING = 100 * STATEMENT
_WORK_OF_A_CHORE = 400 * STATEMENT
_DOUBTS_ALWAYS_ENTERED = 4
_DEPTH_WORTH_A_SUMMARY = 4
"""Short functions are entered, but not so deeply that their calls can multiply."""


class _Chore:
    """A helper of bookkeeping that has run for long without making a module, such as one that loads a checkpoint.

    It is taken to give some setting. That hides no defect, since under fx every class has a trace of its own.
    """

    def release(self) -> None:
        return


def call(m: Machine, function: Function, arguments: Arguments, node: Node, *, entered: bool = False) -> Value:
    summarised = _is_worth_it(m, function, arguments, node, entered) and _summarised(
        m, function, arguments, node, entered
    )
    return summarised or functions.invoke(m, function, arguments, node, entered=entered)


def _is_worth_it(m: Machine, function: Function, arguments: Arguments, node: Node, entered: bool) -> bool:
    if function.closure or function.node is m.origin or not isinstance(function.node, ast.FunctionDef):
        return False
    receiver = arguments.positional[0] if function.owner and arguments.positional else None
    if receiver is m.root and m.root and m.root.cls is function.owner:
        return False  # nothing else reaches it in quite this way
    if entered and function.scope is m.frame.scope and m.frame.depth < _DEPTH_WORTH_A_SUMMARY:
        return False  # a child that its own trace does not cover, and that other files are unlikely to hold
    size, calls = _size(function.node)
    is_of_a_framework = type(receiver) is Instance and receiver.cls is not function.owner
    is_widely_shared = is_of_a_framework or m.frame.depth >= _DEPTH_WORTH_A_SUMMARY
    if size < _STATEMENTS_WORTH_A_SUMMARY and not (calls and is_widely_shared):
        return False
    if not m.tracing:
        return not m.is_in_builder or m.building is not None
    if m.probing or not (m.in_graph and m.sharing.functions) or function.scope.installed:
        return False
    if function.owner:
        return not (m.sharing.after_lookups or any(map(_holds_lists_or_tensors, arguments.all)))
    # A fix may wrap the function, which only a call by its own name would notice.
    is_named = isinstance(node, ast.Call) and last_name(node) == function.name
    return is_named and m.lookups_called >= m.sharing.after_lookups


def _holds_lists_or_tensors(value: Value) -> bool:
    """The method tells them apart by the setting that chose between them, which a summary would not know."""
    kinds = ({type(each) for each in options(entry.value)} for entry in getattr(value, "entries", ()))
    return any(Collection in each and Traced in each for each in kinds)


@syntax.remembered
def _size(function: ast.AST) -> tuple[int, bool]:
    """The statements of a function, and whether it calls anything."""
    assert isinstance(function, ast.FunctionDef)
    statements = [s for s in flattened(function.body) if not isinstance(getattr(s, "value", None), ast.Constant)]
    is_long = len(statements) >= _STATEMENTS_WORTH_A_SUMMARY
    return len(statements), is_long or any(isinstance(node, ast.Call) for node in syntax.walk(function))


def _summarised(m: Machine, function: Function, arguments: Arguments, node: Node, entered: bool) -> Value | None:
    outliner, tracing, catching = Outliner(m), m.tracing, bool(m.catching and m.tracing)
    try:
        is_method = "staticmethod" not in decorator_names(function.node)
        typed = typed_parameters(function)
        arguments = by_keyword(function, arguments)
        outline = outliner.arguments(arguments, function.owner if is_method else None, typed)
    except Unfit:
        return None
    if tracing and m.sharing.after_lookups and outliner.has_objects:
        return None

    def make(own: Interpreter) -> Summary | _Chore | None:
        own.tracing, own.catching, own.does_bookkeeping = tracing, catching, m.does_bookkeeping
        budget = own.conditions.budget
        budget.limit = _WORK_OF_A_CHORE if m.does_bookkeeping else budget.limit
        try:
            return _summary(own, Caller(own, outliner), function, outline, entered)
        except Exhausted as limit:
            if limit.budget is not budget or own.built or not m.does_bookkeeping:
                raise
            return _Chore()

    receiver = arguments.positional[0] if function.owner and is_method and arguments.positional else None
    is_inherited = receiver is not None and getattr(receiver, "cls", receiver) is not function.owner
    if is_inherited and not (tracing or m.precision.follows_routes):
        blind = Outliner(m)
        blind.arguments(arguments, function.owner, typed)
        if bookkeeping := _bookkeeping(m, function, blind, outline):
            return applied(m, bookkeeping, blind, node)
    precision = KINDS if tracing else m.precision
    key = (outline, tracing, catching, entered, precision, m.does_bookkeeping)
    summary = m.summaries.find(m, function, key, make, outliner, precision)
    if isinstance(summary, _Chore):
        return Config(nullable=True)
    if summary is None or not m.sharing.state.isdisjoint(summary.reads | outliner.buffers):
        return None
    if not m.sharing.hopeful and (summary.has_veils or summary.doubted):
        return None
    if summary.doubts and _is_entered_for_its_doubts(m, summary):
        return None
    if summary.trace.has_stops and _is_behind_a_lost_wrap(m, function, node):
        return None
    changed = (
        actual
        for stand_in, actual in zip(summary.stand_ins, outliner.values, strict=False)
        if stand_in in summary.changed
    )
    if any(isinstance(actual, Collection) for actual in changed):
        return None
    if summary.exposes_inputs and any(_is_in_an_input(value) for value in outliner.values):
        if m.precision.follows_routes:
            return None
        m.exposes_inputs = True
    return applied(m, summary, outliner, node)


def _is_behind_a_lost_wrap(m: Machine, function: Function, node: Node) -> bool:
    """Whether a stop in a call would be reported further out, at a call that bypasses `torch.fx.wrap`."""
    around = (site.frame.function for site in m.site(node).chain())
    called = [function, *(each for each in around if each and each.node is not m.origin)]
    return any(each.owner is None and each.name in m.symbols.wrapped_names(each.scope) for each in called)


def _is_entered_for_its_doubts(m: Machine, summary: Summary) -> bool:
    """Only the caller can settle a doubt. A long chain of them is left to the model, which enters each link once."""
    is_first = summary not in m.doubtful_calls
    m.doubtful_calls.setdefault(summary, m.frame.depth)
    return summary.doubts <= _DOUBTS_ALWAYS_ENTERED or (is_first and not isinstance(m.origin, ast.FunctionDef))


def _bookkeeping(m: Machine, function: Function, outliner: Outliner, outline: Outline) -> Summary | None:
    """One summary for all receivers, of a long method that constructors call and that makes no module or tensor.

    Frameworks put such methods in their base classes. It never asks what the receiver holds, since no two agree.
    """

    def make(own: Interpreter) -> Summary | None:
        own.does_bookkeeping = True
        summary = _summary(own, BlindCaller(own, outliner), function, outline, entered=False)
        if summary is None or summary.trace.work < _WORK_OF_BOOKKEEPING or own.built or summary.new_members:
            return None
        stored = (leaf for _, _, value in summary.writes for leaf in leaves(value))
        return None if any(isinstance(leaf, (Parameter, Tensor)) for leaf in stored) else summary

    summary = m.summaries.find(m, function, (outline, BlindCaller), make, outliner, KINDS)
    receiver = outliner.values[0] if outliner.values else None
    if summary and isinstance(receiver, Instance):
        filled = (hierarchy.stored(m, receiver, name) for name in summary.filled)
        return None if any(held and not isinstance(held, Config) for held in filled) else summary
    return summary


def _summary(m: Interpreter, caller: Caller, function: Function, outline: Outline, entered: bool) -> Summary | None:
    top, m.caller = m.frame, caller
    arguments = caller.arguments(outline)
    restore_hints(m, function, arguments)
    result = functions.invoke(m, function, arguments, function.node, entered=entered)
    if not m.path or _changes_a_collection(caller):
        return None
    if m.tracing and (_has_effects(m, caller) or _needs_its_caller(m, result) or assumptions.hoped_in_vain(m)):
        return None
    summary = Summary(m, caller, top, result)
    summary.writes = [
        (owner, name, stored_coarsely(m, value, is_blind=isinstance(caller, BlindCaller)))
        for owner, name, value in summary.writes
    ]
    if m.tracing and has_doubts(m, caller, result):
        summary.doubts = max((each.doubts + depth for each, depth in m.doubtful_calls.items()), default=1)
    summary.reads |= m.attributes_summarised
    summary.exposes_inputs = m.exposes_inputs or any(map(_is_in_an_input, _handed_on(m, result)))
    fields = {"name": function.name, "tracer": "", "is_model": False, "outer": summary.outer}
    if m.tracing and _depends_on_what_is_concrete(m):
        fields["follows_a_stop"] = caller.has_stopped()
    summary.trace = m.finished(Module(None, None, None), result, **fields)
    return summary


def by_keyword(function: Function, arguments: Arguments) -> Arguments:
    """One form for all the ways to write a call: by keyword and in order, without what equals its default."""
    signature = function.node.args
    kept = max(len(signature.posonlyargs), function.owner is not None)
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    if arguments.rest or not kept <= len(arguments.positional) <= len(names):
        return arguments
    given = dict(zip(names[kept:], arguments.positional[kept:], strict=False)) | arguments.keywords
    for name, default in zip(names[::-1], signature.defaults[::-1], strict=False) if not arguments.open else ():
        value = given.get(name)
        if isinstance(value, Const) and isinstance(default, ast.Constant) and repr(default.value) == repr(value.value):
            del given[name]
    return Arguments(
        arguments.positional[:kept], {name: given[name] for name in names if name in given} | given, arguments.open
    )


def typed_parameters(function: Function) -> set[str]:
    return {parameter.arg for parameter in parameters_of(function.node) if parameter.annotation}


def restore_hints(m: Machine, function: Function, arguments: Arguments) -> None:
    """Outlines leave out what the callee's own annotations say, and how any is spelled, which a fix needs."""
    for parameter in parameters_of(function.node):
        value, written = (
            arguments.keywords.get(parameter.arg),
            read_hint(m.symbols, parameter.annotation, function.scope),
        )
        for option in options(value) if value else ():
            if isinstance(option, Traced):
                option.name = option.name if option.op is Op.ATTRIBUTE else parameter.arg
                is_same = written and (written.unwritten == option.hint or written.kind is option.kind is Kind.TENSOR)
                option.hint = written if is_same else option.hint
            elif isinstance(option, Config) and written and written.is_plain == option.plain and _is_data(written):
                option.hint = option.hint or written


def _is_data(hint: Hint) -> bool:
    is_module = hint.cls.is_module if hint.cls else libraries.is_module_class(hint.name)
    return not is_module and hint.kind is Kind.UNKNOWN and all(map(_is_data, hint.args))


def _changes_a_collection(stand_ins: StandIns) -> bool:
    """Members may be added to a module of the caller's. No other change to its collections is kept."""
    return any(
        collection.entries[: len(before) if collection not in stand_ins.numbers else None] != before
        for collection, before in stand_ins.entries.items()
    )


def _has_effects(m: Machine, stand_ins: StandIns) -> bool:
    """Whether the call changes something that outlives it."""
    for mutation in m.events.all(Mutation):
        for target in options(mutation.target):
            owner = flow.place_of(target)[0]
            if isinstance(owner, Traced):
                is_local = owner.op is not Op.PARAMETER
            elif isinstance(owner, Config):
                is_shared = owner.holder or owner in m.memo.values() or isinstance(mutation.site.node, ast.Global)
                is_local = not is_shared and not isinstance(mutation.site.node, ast.Nonlocal)
            else:
                is_made_here = isinstance(owner, (Collection, Instance, Tensor)) and owner.site and owner.site.in_graph
                is_local = (
                    bool(is_made_here)
                    or isinstance(owner, Unknown)
                    or (isinstance(owner, Collection) and owner.site is None)
                )
            if not is_local or owner in stand_ins.numbers:
                return True
    return False


def _needs_its_caller(m: Machine, result: Value) -> bool:
    """Whether something happens whose meaning depends on the code around the call."""
    if any(loop.module.cls for loop in m.events.all(ChildLoop)):
        return True
    if any(use.module.cls and use.attribute in ("__len__", "__getitem__") for use in m.events.all(ModuleUse)):
        return True
    for each in m.events.all(LibraryCall):
        if gradients.changes_mode(each.name):
            return True
    functions_run = {frame.function.node for frame in m.events.all(Frame) if frame.function}
    if any(gradients.changes_mode(name) for node in functions_run for name in decorator_names(node)):
        return True
    if m.graph and m.failed_test:
        traced, running = (m.narrow(result, m.conditions.both(m.path, m.graph ^ side)) for side in (0, 1))
        if isinstance(traced, Const) and traced is not running:
            return True
    return False


def has_doubts(m: Machine, stand_ins: StandIns, result: Value) -> bool:
    """Whether tracing stops at a value that the caller may yet use as a tensor, and so show to be a Proxy."""
    if any(each.doubts > _DOUBTS_ALWAYS_ENTERED for each in m.doubtful_calls):
        return True
    return not set(assumptions.doubtful(m)).isdisjoint([*stand_ins.values, *flow.traced_in([result])])


def _depends_on_what_is_concrete(m: Machine) -> bool:
    changed = (flow.place_of(target)[0] for each in m.events.all(Mutation) for target in options(each.target))
    draws = (each for each in m.events.all(LibraryCall) if libraries.is_random(each.name))
    return any(isinstance(owner, Tensor) for owner in changed) or any(not isinstance(d.result, Traced) for d in draws)


def _handed_on(m: Machine, result: Value) -> Iterator[Value]:
    yield from flow.traced_in([result])
    for node in m.events.all(Traced):
        if node.op is Op.WRAPPED or (node.op is Op.MODULE and node.module.cls):
            yield from flow.traced_in(node.inputs)


def _is_in_an_input(value: Value) -> bool:
    owner = flow.place_of(value)[0]
    return isinstance(owner, Traced) and owner.op in (Op.INPUT, Op.ARGUMENT)
