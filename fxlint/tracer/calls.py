"""Evaluates a call: its arguments, and then whatever kind of thing is called."""

from __future__ import annotations

import ast

from fxlint.index.uses import uses_of
from fxlint.knowledge import operations
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.source import syntax
from fxlint.trace.record import LibraryCall, Mutation, Need, UnreadCall
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Instance,
    Method,
    Module,
    Op,
    Parameter,
    Partial,
    Tensor,
    Traced,
    Unknown,
    Wrapped,
    is_none,
    leaves,
    options,
    text_of,
)
from fxlint.tracer import containers, functions, graph, library_calls, modules, placeholders, sequences
from fxlint.tracer.machine import Habit, Machine, Node
from fxlint.tracer.pooled_calls import call_each

_CONTEXT = "torch.autograd.function.FunctionCtx"
_METHOD_OF_NONE = "it is a method of None"


def evaluate_call(m: Machine, node: ast.Call) -> Value:
    if not isinstance(node.func, ast.Attribute):
        callee = m.eval(node.func)
        return call(m, callee, _arguments(m, node), node)
    receiver, name = m.eval(node.func.value), node.func.attr
    arguments = _arguments(m, node)
    if not isinstance(receiver, Either):
        return _method_call(m, receiver, node, arguments)
    present = [option for option in options(receiver) if not is_none(option)]
    if present and all(isinstance(option, Traced) for option in present):
        known = m.given_tracer.call_method(m, receiver, name, arguments, node)
        return known or graph.traced_method(m, receiver, name, arguments, node)
    return call_each(m, receiver, name, arguments, node, lambda option, given: _method_call(m, option, node, given))


def call(m: Machine, callee: Value, arguments: Arguments, node: Node) -> Value:
    if not isinstance(callee, Either):
        return _call(m, callee, arguments, node)
    return call_each(m, callee, "__call__", arguments, node, lambda option, given: _call(m, option, given, node))


def _method_call(m: Machine, receiver: Value, node: ast.Call, arguments: Arguments) -> Value:
    assert isinstance(node.func, ast.Attribute)
    name = node.func.attr
    if known := m.given_tracer.call_method(m, receiver, name, arguments, node):
        return known
    if isinstance(receiver, Traced):
        return graph.traced_method(m, receiver, name, arguments, node)
    if is_none(receiver) or (isinstance(receiver, Unknown) and receiver.reason == _METHOD_OF_NONE):
        return Unknown(_METHOD_OF_NONE)  # The call raises, so no code goes unread.
    if isinstance(receiver, Config):
        graph.note_may_be_owned(arguments.all)
        if name in operations.CHANGING_METHODS or graph.changes_in_place(name):
            m.settings_changed.add(receiver)
            m.events.add(Mutation(m.site(node), receiver))
        if result := containers.config_method(m, receiver, name, arguments, node):
            return result
        if not m.possible(graph.any_traced(m, arguments.all)):
            return Config(plain=receiver.plain, nullable=True, volatile=receiver.volatile)
        m.events.add(UnreadCall(m.site(node)))
        return graph.opaque_result(m, name, arguments, node)
    if type(receiver) is Instance and receiver.library == _CONTEXT:
        return NONE
    callee = m.attribute(receiver, name, node.func)
    if m.tracing:
        m.frame.note(node.func, m.path, callee)
    if name == "forward" and isinstance(receiver, Module):
        return m.given_tracer.around_forward(m, receiver, node, lambda: call(m, callee, arguments, node))
    return call(m, callee, arguments, node)


def _call(m: Machine, callee: Value, arguments: Arguments, node: Node) -> Value:
    if m.is_in_builder and m.building is None and (result := m.intercept(callee, arguments, node)):
        return result
    if isinstance(callee, Library):
        return library_calls.call_library(m, callee.name, arguments, node)
    if isinstance(callee, Module):
        if m.given_tracer.has(Habit.FOLLOWS_OWN_CALL) and m.tracing and callee.cls and callee.cls.method("__call__"):
            own = m.attribute(callee, "__call__", node)
            return m.given_tracer.around_forward(m, callee, node, lambda: call(m, own, arguments, node))
        return m.given_tracer.around_forward(m, callee, node, lambda: modules.call_module(m, callee, arguments, node))
    if isinstance(callee, Partial):
        given = callee.arguments
        positional, keywords = [*given.positional, *arguments.positional], given.keywords | arguments.keywords
        return call(
            m, callee.callee, Arguments(positional, keywords, given.open or arguments.open, arguments.rest), node
        )
    if isinstance(callee, Function):
        return _call_function(m, callee, arguments, node)
    if isinstance(callee, Class):
        if not (m.precision.runs_foreign_code or callee.is_module) and _is_not_worth_building(callee, arguments):
            return Config()
        return modules.construct(m, callee.actual(), None, arguments, node)
    if isinstance(callee, Wrapped):
        return _call_wrapped(m, callee, arguments, node)
    if isinstance(callee, Method):
        return _call_method(m, callee, arguments, node)
    if isinstance(callee, Instance) and callee.cls and callee.cls.method("__call__"):
        return call(m, m.attribute(callee, "__call__", node), arguments, node)
    takes_proxies = m.tracing and m.possible(graph.any_traced(m, arguments.all))
    if isinstance(callee, Config) and takes_proxies and (module := placeholders.as_module(callee)):
        return modules.call_module(m, module, arguments, node)
    if isinstance(callee, Traced):
        arguments = arguments._replace(positional=[callee, *arguments.positional])
    m.events.add(UnreadCall(m.site(node)))
    result = graph.opaque_result(m, "call", arguments, node)
    return callee if isinstance(callee, Unknown) and isinstance(result, Config) and m.tracing else result


def _call_function(m: Machine, function: Function, arguments: Arguments, node: Node) -> Value:
    if m.wrapper and m.frame.function is m.wrapper and not m.possible(graph.any_traced(m, arguments.all)):
        return Config(nullable=True)  # A framework's wrappers do much bookkeeping, in which no trace can stop.
    if function.scope.name.startswith("torchrec") and (
        flag := library_calls.tracing_flag(m, f"{function.scope.name}.{function.name}")
    ):
        return flag
    if m.tracing and not m.probing and (result := m.given_tracer.call_function(m, function, arguments, node)):
        return result
    if function.scope.installed and not m.precision.runs_foreign_code and _has_nothing_to_trace(function, arguments):
        return m.memo.setdefault((function.node, *arguments.all), Config(nullable=True))
    if not (m.tracing or m.precision.follows_routes):
        if function.owner is None and _only_derives_settings(m, function, arguments):
            return m.memo.setdefault((function.node, *arguments.all), Config(nullable=True))
        if node is m.discarded and not m.symbols.references.may_restructure(function):
            return NONE
    return m.call_function(function, arguments, node)


def _has_nothing_to_trace(function: Function, arguments: Arguments) -> bool:
    """Whether a library that knows nothing of torch is only given settings, as to compare versions."""
    given = [option for value in arguments.all for option in options(value)]
    is_text = any(isinstance(value, Config) or text_of(value) for value in given)
    are_settings = is_text and all(isinstance(value, (Const, Config)) for value in given)
    return are_settings and function.closure is None and not _knows_torch(function.scope.file.tree)


def _is_not_worth_building(cls: Class, arguments: Arguments) -> bool:
    """The same for an object, such as a template engine. Nor can one be followed that inspects a given class."""
    given = [leaf for value in arguments.all for leaf in leaves(value)]
    if any(isinstance(each, Class) for each in given) and "inspect.signature" in uses_of(cls.node).calls:
        return True
    are_settings = cls.scope.installed and all(isinstance(each, (Const, Config, Unknown)) for each in given)
    return are_settings and not (cls.is_record or any(_knows_torch(each.scope.file.tree) for each in cls.mro))


@syntax.remembered
def _knows_torch(module: ast.AST) -> bool:
    return any("torch" in word for word in uses_of(module).words)


def _only_derives_settings(m: Machine, function: Function, arguments: Arguments) -> bool:
    """Whether a constructor's helper, such as one that works out padding, could only give another unknown setting."""
    given = [option for value in arguments.all for option in options(value)]
    captured = function.closure.locals.values() if function.closure else ()
    return (
        all(isinstance(value, (Const, Config)) for value in given)
        and any(isinstance(value, Config) for value in given)
        and all(isinstance(value, Const) or value is function for value in captured)
        and m.symbols.references.only_computes(function)
    )


def _call_wrapped(m: Machine, wrapped: Wrapped, arguments: Arguments, node: Node) -> Value:
    def as_leaf() -> Value:
        traced = graph.add_node(m, Op.WRAPPED, wrapped.name, arguments, node)
        traced.target = wrapped.inner
        return traced

    def as_plain_call() -> Value:
        given = arguments.mapped(lambda value: graph.without_proxies(m, value))
        if isinstance(wrapped.inner, Function):
            return functions.invoke(m, wrapped.inner, given, node)
        return call(m, wrapped.inner, given, node)

    lists = (option for value in arguments.all for option in options(value) if isinstance(option, Collection))
    # Of any number of results that may be Proxies, some one is. A model in which none is would ignore its input.
    if any(e.repeated and m.possible(graph.any_traced(m, [e.value])) for each in lists for e in each.entries):
        return as_leaf()
    if any(isinstance(option, Unknown) for value in arguments.all for option in options(value)) or arguments.open:
        return m.branch(graph.any_traced(m, arguments.all), as_leaf, lambda: Unknown("its arguments are unknown"))
    return m.branch(graph.any_traced(m, arguments.all), as_leaf, as_plain_call)


def _call_method(m: Machine, method: Method, arguments: Arguments, node: Node) -> Value:
    if result := m.given_tracer.call_builtin_method(m, method, arguments, node):
        return result
    receiver, name = method.receiver, method.name
    if isinstance(receiver, Instance):
        return modules.module_method(m, receiver, name, arguments, node)
    if isinstance(receiver, Collection):
        return containers.collection_method(m, receiver, name, arguments, node)
    if isinstance(receiver, (Tensor, Parameter)):
        return library_calls.tensor_method(m, receiver, name, arguments, node)
    if (text := text_of(receiver)) is not None:
        return containers.text_method(text, name, arguments)
    if isinstance(receiver, Class) and name == "apply":
        return _apply(m, receiver, arguments, node)
    return graph.opaque_result(m, name, arguments, node)


def _apply(m: Machine, function: Class, arguments: Arguments, node: Node) -> Value:
    """Of a custom autograd function."""
    forward = function.method("forward") if m.in_graph else None
    kept = Instance(None, _CONTEXT, None) if m.has(Habit.SEES_INTO_AUTOGRAD) else Unknown("it is autograd's context")
    context: list[Value] = [] if function.method("setup_context") else [kept]
    with_context = arguments._replace(positional=[*context, *arguments.positional])
    if forward and m.has(Habit.SEES_INTO_AUTOGRAD):
        result = functions.invoke(m, forward, with_context, node)
    else:
        result = graph.opaque_result(m, "apply", arguments, node)
    given = arguments._replace(positional=[function, *arguments.positional])
    m.events.add(LibraryCall(m.site(node), "torch.autograd.Function.apply", given, result))
    if forward and m.has(Habit.RUNS_ITS_GRAPH):
        functions.invoke(m, forward, with_context, node)
    return result


def _arguments(m: Machine, node: ast.Call) -> Arguments:
    positional: list[Value] = []
    keywords: dict[str, Value] = {}
    rest: list[Entry] = []
    is_open = False
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            entries = sequences.elements(m, m.eval(argument.value), argument, node, Need.STAR)
        elif rest:
            entries = [Entry(m.eval(argument))]
        else:
            positional.append(m.eval(argument))
            continue
        for entry in entries:
            if rest or not sequences.is_exact(m, [entry]):
                rest.append(entry)
            else:
                positional.append(entry.value)
    for keyword in node.keywords:
        value = m.eval(keyword.value)
        if keyword.arg:
            keywords[keyword.arg] = value
            continue
        m.demand(Need.KEYWORDS, value, keyword.value, node)
        entries = containers.pairs(m, value, keyword.value) if isinstance(value, Collection) else []
        named = {name: e.value for e in entries if (name := text_of(e.key)) and sequences.is_exact(m, [e])}
        keywords |= named
        is_open = is_open or not isinstance(value, Collection) or len(named) < len(entries)
    return Arguments(positional, keywords, is_open or bool(rest), tuple(rest))
