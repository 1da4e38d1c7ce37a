"""Stands a summary in for a call, where that is exact. A result of None means that the call has to be entered."""

from __future__ import annotations

import ast

from fxlint.index.uses import uses_of
from fxlint.program.classes import Class, decorator_names, last_name
from fxlint.program.definitions import Function, Value
from fxlint.trace import flow
from fxlint.trace.conditions import ALWAYS, variable_of
from fxlint.trace.values import NONE, Arguments, Collection, Module, Traced, Unknown, leaves, options
from fxlint.tracer import hierarchy
from fxlint.tracer.heirs import Heir
from fxlint.tracer.machine import Habit, Node, Tracer
from fxlint.tracer.paths import KINDS
from fxlint.tracer.summaries import general, making, retries, table
from fxlint.tracer.summaries.applying import Actual, applied
from fxlint.tracer.summaries.keys import Describer, Indescribable
from fxlint.tracer.summaries.machine import ChildKey, HolderCall, Routes, SummarisingMachine
from fxlint.tracer.summaries.summary import Summary
from fxlint.tracer.summaries.symbolic import GivenUp


def function_call(
    m: SummarisingMachine, function: Function, arguments: Arguments, node: Node, entered: bool
) -> Value | None:
    is_method = function.owner is not None and "staticmethod" not in decorator_names(function.node)
    receiver = arguments.positional[0] if is_method and arguments.positional else None
    if not (_is_worth_it(m, function, receiver) and _may_be_summarised(m, function, arguments, node)):
        return None
    if entered and isinstance(receiver, Module) and receiver in m.pools and not m.is_ordinary(receiver):
        return None  # it may call another option of the callee, and a pool takes one machine for all
    if m.child_pools:
        return None  # among so many flags, keys cost more than the calls that they spare
    caller, tracing, catching = Describer(m), m.tracing, bool(m.catching and m.tracing)
    others = arguments._replace(positional=arguments.positional[1:]) if receiver else arguments
    try:
        key = (receiver and caller.key(receiver, heir_of=function.owner), caller.call(function, others, bool(receiver)))
    except Indescribable:
        return None
    if tracing and m.sharing.after_lookups and caller.has_objects:
        return None

    def make(own: SummarisingMachine, answer: table.Answering) -> Summary | None:
        own.tracing, own.catching = tracing, catching
        return making.of_function(own, answer, function, key, entered)

    summary = table.find(caller, function, (key, tracing, catching, entered), KINDS if tracing else m.precision, make)
    # A wrapped function that is entered has lost its wrap, and a stop in it is reported at its call.
    if summary is None or (summary.trace.has_stops and m.symbols.is_wrapped(function)):
        return None
    if summary.exposes_inputs and any(map(flow.is_in_an_input, caller.values)):
        if m.precision.follows_routes:
            return None
        m.exposes_inputs = True
    return _if_exact(caller, summary, Actual(caller.values, caller.conditions), node)


def child_call(m: SummarisingMachine, module: Module, arguments: Arguments, node: Node) -> Value | None:
    if module in m.child_pools:
        if m.is_for_callers:
            raise GivenUp(m)  # A pool serves all the calls of a model, and not only those of this summary.
        return None
    cls = module.cls
    if cls is None or isinstance(cls, Heir) or not _may_be_built_apart(m, module, arguments):
        return None
    caller = Describer(m)
    if match := general.covering(m, module, arguments):
        return _if_exact(caller, *match, node)
    if module.is_symbolic and m.caller and m.has(Habit.TRACES_EVERY_CLASS) and m.is_ordinary(module):
        m.caller.give_up()  # The caller has the child's arguments, and so a summary that more calls share.
    if module in m.pools:
        return None  # its pool is run once in any case
    if module.arguments is None or module.is_changed:
        return None
    try:
        caller.is_for_constructor = True
        built_with = caller.call(cls.method("__init__"), module.arguments, 1)
        caller.is_for_constructor = False
        key = (built_with, caller.call(cls.method("forward"), arguments, 1))
    except Indescribable:
        return None
    summary = None if caller.has_objects else child_summary(m, cls, key)
    if summary is None or not m.substitutes.keys().isdisjoint(summary.assumed):
        return None
    site, result = m.site(node), _if_exact(caller, summary, Actual(caller.values, caller.conditions, module), node)
    if result and m.precision.follows_routes:
        actual = dict(zip(summary.symbols, caller.values, strict=True))
        routes = Routes(*(_in_the_caller(places, actual) for places in summary.routes))
        m.holder_calls.append(HolderCall(module, site, key, routes))
    return result


def child_summary(m: SummarisingMachine, cls: Class, key: ChildKey) -> Summary | None:
    if cls.scope.installed or cls.method("forward") is None:
        return None

    def make(own: SummarisingMachine, answer: table.Answering) -> Summary | None:
        return retries.settled(own, lambda attempt: making.of_child(attempt, cls, key))

    return table.find(Describer(m), cls, (m.tracer, key), m.tracer.precision, make)


def _if_exact(caller: Describer, summary: Summary, actual: Actual, node: Node) -> Value | None:
    m = caller.m
    if not m.sharing.state.isdisjoint(summary.reads | caller.buffers):
        return None
    if (summary.first_graph or summary.exit != ALWAYS) and _follows_a_failed_test(m):
        return None
    if summary.minds_stops and m.follows_a_stop():
        return None
    if summary.trace.has_stops and _is_inside_a_lost_wrap(m, node):
        return None
    for symbol, value in zip(summary.symbols, actual.values, strict=False):
        if symbol in summary.changed and isinstance(value, Collection):
            return None
    if (summary.doubted or summary.lacks_a_stop) and not _may_leave_in_doubt(m, summary, actual):
        return None
    if m.tracing:  # A constructor has run before any step.
        m.attributes_summarised |= caller.buffers
    return applied(m, summary, actual, node)


def _may_leave_in_doubt(m: SummarisingMachine, summary: Summary, actual: Actual) -> bool:
    """Whether a summary will do, although it stops at a value that may yet turn out to be a Proxy.

    Only entering the call ties the stop to the caller's own value. A model does that once for the same arguments. The
    summary of a function takes the doubt over, and so is entered in its turn.
    """
    if m.root is None:
        m.lacks_a_stop |= summary.lacks_a_stop
        return True
    call = (summary, *actual.values)
    if call in m.entered_in_doubt and all(node in summary.numbers for node in summary.doubted):
        return True
    m.entered_in_doubt.add(call)
    return False


def _is_worth_it(m: SummarisingMachine, function: Function, receiver: Value | None) -> bool:
    """The length of a function never counts, so that no finding can depend on it."""
    if function.closure or function.node is m.origin or not isinstance(function.node, ast.FunctionDef):
        return False
    if not uses_of(function.node).calls:
        return False  # It cannot multiply the work. Most are helpers such as `exists(x)`, which cost less than a key.
    if m.root is None or receiver is not m.root or m.root.cls is not function.owner:
        return True
    # Nothing else reaches a root's own method in quite this way. But a holder of lookups was built by its parent too.
    return bool(m.making) and m.precision.follows_routes and not m.tracing


def _may_be_summarised(m: SummarisingMachine, function: Function, arguments: Arguments, node: Node) -> bool:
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


def _may_be_built_apart(m: SummarisingMachine, module: Module, arguments: Arguments) -> bool:
    if not (m.in_graph and m.sharing.children) or m.catching or module is m.root:
        return False
    if not m.precision.follows_routes:
        return not m.asks(Tracer.picks_modules)
    # A child that is given plain reads of the batch has the same routes in any parent.
    given = (leaf for value in arguments.all for leaf in leaves(value))
    is_derived = any(
        isinstance(each, Unknown) or (isinstance(each, Traced) and not flow.is_batch(each)) for each in given
    )
    return not is_derived and hierarchy.holds_lookup(m, module)


def _follows_a_failed_test(m: SummarisingMachine) -> bool:
    """Whether the trace is here because a Proxy has failed a test of its type. An error would be blamed on that."""
    return bool(m.failed_test and m.graph and variable_of(m.graph) in m.conditions.variables(m.path))


def _is_inside_a_lost_wrap(m: SummarisingMachine, node: Node) -> bool:
    around = (site.frame.function for site in m.site(node).chain())
    return any(each and each.node is not m.origin and m.symbols.is_wrapped(each) for each in around)


def _in_the_caller(places: frozenset[flow.Place], actual: dict[Value, Value]) -> frozenset[flow.Place]:
    found = set()
    for owner, steps in places:
        for source, first_steps in map(flow.place_of, options(actual.get(owner, NONE))):
            found.add((source, first_steps + steps))
    return frozenset(found)
