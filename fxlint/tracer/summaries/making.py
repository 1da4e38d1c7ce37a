"""Runs a call on symbolic arguments, and keeps a summary of it unless its meaning depends on the caller."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from fxlint.knowledge import gradients, libraries, operations
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class, decorator_names
from fxlint.program.dataflow import parameters_of
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import read_hint
from fxlint.trace import flow
from fxlint.trace.record import ChildLoop, Demand, Events, Frame, LibraryCall, ModuleUse, Mutation, Rejection
from fxlint.trace.values import (
    Arguments,
    Collection,
    Config,
    Const,
    Instance,
    Module,
    Op,
    Tensor,
    Traced,
    Unknown,
    options,
)
from fxlint.tracer import functions
from fxlint.tracer.coarsening import stored_coarsely
from fxlint.tracer.machine import Machine
from fxlint.tracer.summaries import retries
from fxlint.tracer.summaries.keys import Describer, Indescribable, Question
from fxlint.tracer.summaries.machine import ChildKey, Key, SummarisingMachine
from fxlint.tracer.summaries.summary import Summary
from fxlint.tracer.summaries.symbolic import Caller, SymbolicArguments
from fxlint.tracers import OF_A_CALL


def of_function(
    m: SummarisingMachine, answer: Callable[[Question], Key], function: Function, key: Key, entered: bool
) -> Summary | None:
    """`key` has that of the receiver, if there is one, and that of the other arguments."""
    top, m.is_for_callers = m.frame, True
    m.caller = caller = Caller(m, answer)
    arguments = _arguments(caller, function, key[1], caller.build(key[0]) if key[0] else None)
    result = functions.invoke(m, function, arguments, function.node, entered=entered)
    summary = summary_of(m, caller, top, result)
    if summary:
        follows_a_stop = m.tracing and _depends_on_what_is_concrete(m) and caller.has_stopped()
        fields = {"name": function.name, "traits": OF_A_CALL, "follows_a_stop": follows_a_stop}
        summary.trace = m.finished(Module(None, None, None), result, is_model=False, outer=summary.outer, **fields)
    return summary


def of_child(m: SummarisingMachine, cls: Class, key: ChildKey) -> Summary | None:
    """`key` has that of the constructor's arguments, and that of the call's."""
    top, symbols = m.frame, SymbolicArguments(m, are_inputs=m.precision.follows_routes)
    m.is_for_callers = True
    root = m.instantiate(cls, _arguments(symbols, cls.method("__init__"), key[0], None))
    result = m.trace(root, lambda: _arguments(symbols, cls.method("forward"), key[1], root))
    summary = summary_of(m, symbols, top, result) if result else None
    if summary:
        if m.precision.follows_routes:
            summary.routes = retries.routes_of(m)
            summary.interface = _interface(m, summary)
        summary.trace = m.finished(root, result, is_model=False, outer=summary.outer)
    return summary


def summary_of(m: SummarisingMachine, symbols: SymbolicArguments, top: Frame, result: Value) -> Summary | None:
    """What a machine has just done, still without its trace. None where that would not be exact for every caller."""
    if not m.path or _changes_a_collection(symbols) or (m.root and "forward" in m.root.attrs):
        return None
    # What a holder of lookups changes is followed in its `routes`.
    is_holder = m.root is not None and m.precision.follows_routes
    if m.tracing and not is_holder:
        gives_a_view = any(_is_a_view(node, symbols) for node in flow.traced_in([result]))
        if gives_a_view or _has_effects(m, symbols) or _needs_its_caller(m, result):
            return None
    summary = Summary(m, symbols, top, result)
    summary.writes = [(owner, name, stored_coarsely(m, value)) for owner, name, value in summary.writes]
    summary.reads |= m.attributes_summarised
    summary.changes_unknown = not is_holder and any(isinstance(owner, (Config, Unknown)) for _, owner in _changed(m))
    if m.root:
        # The caller does not learn from a call that the child's constructor has returned.
        returned = m.conditions.either(m.path, m.conditions.negate(m.root.built))
        summary.exit = m.conditions.demands(returned, summary.outer)
        summary.minds_stops = m.minds_stops or _depends_on_what_is_concrete(m)
    else:
        summary.exposes_inputs = m.exposes_inputs or any(map(flow.is_in_an_input, _handed_on(m, result)))
        summary.lacks_a_stop = m.lacks_a_stop or any(node.certain for node in m.doubted)
    if doubted := doubted_in(m.events).union(node for node in m.doubted if not node.certain):
        summary.doubted = [node for node in flow.traced_in([*symbols.values, result]) if node in doubted]
    return summary


def doubted_in(events: Events) -> set[Traced]:
    """The values at which tracing stops if they are Proxies, which is not known."""
    stops: list[Demand | Rejection] = [*events.all(Demand), *events.all(Rejection)]
    return {stop.value for stop in stops if stop.value and not stop.value.certain}


def _arguments(symbols: SymbolicArguments, function: Function | None, key: Key, receiver: Value | None) -> Arguments:
    arguments = symbols.arguments(key)
    if function:
        _spell_hints(symbols.m, function, arguments)
    return arguments._replace(positional=[receiver, *arguments.positional]) if receiver else arguments


def _spell_hints(m: Machine, function: Function, arguments: Arguments) -> None:
    """A key leaves out how an annotation is spelled, which a fix needs. The callee's own may mean the same."""
    for parameter in parameters_of(function.node):
        value = arguments.keywords.get(parameter.arg)
        if value is None:
            continue
        written = read_hint(m.symbols, parameter.annotation, function.scope)
        for option in options(value):
            if isinstance(option, Traced) and option.op is not Op.ATTRIBUTE:
                option.name = parameter.arg
            if written and isinstance(option, (Traced, Config)):
                is_tensor = isinstance(option, Traced) and written.kind is option.kind is Kind.TENSOR
                if is_tensor or written.unwritten == option.hint:
                    option.hint = written


def _interface(m: SummarisingMachine, summary: Summary) -> object:
    try:
        result = Describer(m).key(summary.result)
    except Indescribable:
        return None
    places = (frozenset((summary.numbers.get(owner), steps) for owner, steps in each) for each in summary.routes)
    return result, *places


def _changes_a_collection(symbols: SymbolicArguments) -> bool:
    """Members may be added to a module of the caller's. No other change to its collections is kept."""
    return any(
        collection.entries[: len(before) if collection not in symbols.numbers else None] != before
        for collection, before in symbols.entries.items()
    )


def _is_a_view(node: Traced, symbols: SymbolicArguments) -> bool:
    """Whether a node shares the memory of an argument, so that the caller could change one through the other."""
    base: Value = node
    while isinstance(base, Traced) and base.kind is Kind.TENSOR:
        if not (base.op is Op.ITEM or (base.op is Op.METHOD and base.name in operations.VIEWS)):
            break
        base = base.args[0]
    return base is not node and isinstance(base, Traced) and base.kind is Kind.TENSOR and base in symbols.numbers


def _changed(m: Machine) -> Iterator[tuple[Mutation, Value]]:
    """Each change in place, with the object that owns what is changed."""
    return ((each, flow.place_of(target)[0]) for each in m.events.all(Mutation) for target in options(each.target))


def _has_effects(m: Machine, symbols: SymbolicArguments) -> bool:
    """Whether the call changes something that other code is known to see."""
    return any(owner in symbols.numbers or _is_shared(m, owner, mutation) for mutation, owner in _changed(m))


def _is_shared(m: Machine, owner: Value, mutation: Mutation) -> bool:
    if isinstance(owner, Traced):
        return owner.op is Op.PARAMETER
    if isinstance(owner, Config):
        is_declared = isinstance(mutation.site.node, (ast.Global, ast.Nonlocal))
        return is_declared or owner.holder is not None or owner in m.memo.values()
    if isinstance(owner, (Collection, Instance, Tensor)):
        return not (owner.site and owner.site.in_graph)
    return not isinstance(owner, Unknown)


def _needs_its_caller(m: Machine, result: Value) -> bool:
    """Whether something happens whose meaning depends on the code around the call."""
    sized = (use.module for use in m.events.all(ModuleUse) if use.attribute in ("__len__", "__getitem__"))
    if m.root is None and any(module.cls for module in (*sized, *(loop.module for loop in m.events.all(ChildLoop)))):
        return True
    if any(gradients.changes_mode(each.name) for each in m.events.all(LibraryCall)):
        return True
    functions_run = {frame.function.node for frame in m.events.all(Frame) if frame.function}
    if any(gradients.changes_mode(name) for node in functions_run for name in decorator_names(node)):
        return True
    if m.graph and m.failed_test:
        tested = m.conditions.both(m.path, m.failed_when)
        traced, running = (m.narrow(result, m.conditions.both(tested, m.graph ^ side)) for side in (0, 1))
        return isinstance(traced, Const) and traced is not running
    return False


def _depends_on_what_is_concrete(m: Machine) -> bool:
    changed = (owner for _, owner in _changed(m))
    draws = (each for each in m.events.all(LibraryCall) if libraries.is_random(each.name))
    return any(isinstance(owner, Tensor) for owner in changed) or any(not isinstance(d.result, Traced) for d in draws)


def _handed_on(m: Machine, result: Value) -> Iterator[Value]:
    yield from flow.traced_in([result])
    for node in m.events.all(Traced):
        if node.op is Op.WRAPPED or (node.op is Op.MODULE and node.module.cls):
            yield from flow.traced_in(node.inputs)
