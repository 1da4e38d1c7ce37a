"""Binds arguments to parameters and runs a function's body."""

from __future__ import annotations

import ast
from collections.abc import Callable

from fxlint.budget import MAX_CALL_DEPTH, MAX_INHERITED_WEIGHT, MAX_RECURSION
from fxlint.program.classes import decorator_names
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import read_hint
from fxlint.source import syntax
from fxlint.trace.conditions import NEVER, Condition
from fxlint.trace.record import Frame, UnreadCall
from fxlint.trace.values import NONE, Arguments, Collection, Config, Const, Entry, Module, Op, Unknown
from fxlint.tracer import decorators, graph, placeholders
from fxlint.tracer.machine import Machine, Node

Missing = Callable[[ast.arg, Value | None], Value]
"""Supplies a parameter that no argument is known for, given its default."""


def invoke(
    m: Machine,
    function: Function,
    arguments: Arguments,
    node: Node,
    *,
    entered: bool = False,
    missing: Missing | None = None,
) -> Value:
    receiver = arguments.positional[0] if function.owner and arguments.positional else None
    calls_left = _calls_left(m, function, receiver)
    if calls_left <= 0:
        m.events.add(UnreadCall(m.site(node)))
        return graph.opaque_result(m, function.name, arguments, node)
    if not m.precision.follows_routes and m.conditions.weight(m.path) > MAX_INHERITED_WEIGHT:
        return _apart(m, arguments, lambda given: invoke(m, function, given, node, entered=entered, missing=missing))
    if calls_left == 1:
        arguments = arguments.mapped(lambda value: Config(plain=True) if _is_count(value) else value)
    frame = Frame(function.scope, function, m.site(node))
    frame.entered, frame.arguments = entered, arguments.all
    if receiver and "staticmethod" not in decorator_names(function.node):
        frame.owner = receiver
    if m.building and receiver is m.building:
        m.building.built_by.add(function.node)
    m.events.add(frame)
    m.frames.append(frame)
    saved, entry = (m.frame, m.floor, m.jumps, m.inlining), m.path
    m.inlining += bypasses_a_wrap(m, function) and function.node is not m.origin
    m.frame, m.jumps = frame, []
    try:
        _bind(m, function, arguments, missing or _default_supplier(m, function, arguments, node))
        bound = list(frame.locals.values())
        if isinstance(function.node, ast.Lambda):
            return m.eval(function.node.body)
        for statement in function.node.body:
            m.floor = m.path
            m.run((statement,))
    finally:
        m.frame, m.floor, m.jumps, m.inlining = saved
    result = _result(m, frame, entry, arguments, node)
    if m.tracing and not m.probing and decorator_names(function.node):
        given = Arguments(bound[: len(function.node.args.args)], {}) if arguments.open else arguments
        decorators.run_wrappers(m, function, given, result, node)
    return result


def _result(m: Machine, frame: Frame, entry: Condition, arguments: Arguments, node: Node) -> Value:
    function = frame.function
    assert function and isinstance(function.node, ast.FunctionDef)
    frame.falls_through = m.path != NEVER
    results = [*frame.returns, (m.path, NONE)]
    m.path = NEVER
    for when, _ in results:
        m.path = m.conditions.either(m.path, when)
    m.survive_type_test(entry, m.path)
    if not m.path and _is_abstract(function.node):
        m.path = entry
        m.events.add(UnreadCall(m.site(node)))
        return graph.opaque_result(m, function.name, arguments, node)
    if m.is_too_fine(m.path, entry):
        m.path = m.blurred_path(m.path, entry)
        return frame.yields or m.blurred(m.join(results))
    return frame.yields or m.simplified(m.join(results))


def bypasses_a_wrap(m: Machine, function: Function) -> bool:
    """A stop inside such a function is reported at its call, however deep it lies."""
    return m.tracing and function.owner is None and function.name in m.symbols.wrapped_names(function.scope)


def _apart(m: Machine, arguments: Arguments, call: Callable[[Arguments], Value]) -> Value:
    """Make a call under a simple condition in place of the caller's, which every step inside would pay for."""

    def detached(value: Value) -> Value:
        return m.blurred(m.narrow(value, m.graph_path or m.path))

    given, entry = arguments.mapped(detached), m.path
    m.path = m.blurred_path(entry)
    result = detached(call(given))
    m.path = entry if m.path else NEVER
    return result


def _is_abstract(node: ast.FunctionDef) -> bool:
    last = node.body[-1]
    return isinstance(last, ast.Raise) and len(node.body) <= 2 and "NotImplemented" in ast.dump(last)


def _calls_left(m: Machine, function: Function, receiver: Value | None) -> int:
    if m.frame.depth >= MAX_CALL_DEPTH:
        m.limits.append(f"the limit of {MAX_CALL_DEPTH} nested calls")
        return 0
    if "abstractmethod" in decorator_names(function.node) and _is_empty(function.node):
        return 0
    # One method on another module is no recursion: the tree of modules is finite.
    owner = receiver if isinstance(receiver, Module) else None
    left, frame = MAX_RECURSION, m.frame
    while frame.caller:
        left -= frame.function is not None and frame.function.node is function.node and owner in (None, frame.owner)
        frame = frame.caller.frame
    return left


def _is_count(value: Value) -> bool:
    return isinstance(value, Const) and type(value.value) is int


def _is_empty(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and all(isinstance(s, (ast.Pass, ast.Expr)) for s in node.body)


def _default_supplier(m: Machine, function: Function, arguments: Arguments, node: Node) -> Missing:
    def supply(parameter: ast.arg, default: Value | None) -> Value:
        if m.tracing and arguments.open:
            m.keywords_wanted.add(parameter.arg)
        if m.tracing or not (arguments.open or default is None):
            return default or Unknown(f"`{parameter.arg}` comes from unpacked arguments")
        return placeholders.setting(m, read_hint(m.symbols, parameter.annotation, function.scope), default, node)

    return supply


def _bind(m: Machine, function: Function, arguments: Arguments, missing: Missing) -> None:
    signature, bound, keywords = function.node.args, m.frame.locals, dict(arguments.keywords)
    parameters = _with_defaults(signature)
    given = arguments.positional[: len(parameters) - len(signature.kwonlyargs)]
    for (parameter, _), value in zip(parameters, given, strict=False):
        bound[parameter.arg] = value
    for parameter, default in parameters[len(given) :]:
        passed = None if parameter in signature.posonlyargs else keywords.pop(parameter.arg, None)
        bound[parameter.arg] = passed or missing(parameter, _default_value(m, default) if default else None)
    if function.name == "__init__" and "_pb2" in function.scope.file.text:  # The caller may not know it for a message.
        for parameter, _ in parameters:
            hint, value = read_hint(m.symbols, parameter.annotation, function.scope), bound[parameter.arg]
            if hint and hint.is_message and isinstance(value, Config):
                bound[parameter.arg] = placeholders.setting(m, hint, None, function.node)
    if not (signature.vararg or signature.kwarg):
        return
    more = Unknown("it comes from unpacked arguments") if m.tracing else Config(nullable=True)
    if m.frame.entered and m.frame.depth == 1 and m.given_tracer.packs_inputs(m):
        for packed in filter(None, (signature.vararg, signature.kwarg)):
            bound[packed.arg] = graph.add_node(m, Op.INPUT, packed.arg, Arguments([], {}), function.node)
        return
    if signature.vararg:
        entries = [Entry(value) for value in arguments.positional[len(given) :]]
        entries += arguments.rest or [Entry(more, repeated=True)] * arguments.open
        bound[signature.vararg.arg] = Collection("tuple", entries)
    if signature.kwarg:
        entries = [Entry(value, Const(name)) for name, value in keywords.items()]
        unnamed = [Entry(more, Config(plain=True), repeated=True)] * arguments.open
        bound[signature.kwarg.arg] = Collection("dict", unnamed + entries, m.frame.caller)


@syntax.remembered
def _with_defaults(signature: ast.AST) -> list[tuple[ast.arg, ast.expr | None]]:
    assert isinstance(signature, ast.arguments)
    positional = signature.posonlyargs + signature.args
    defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults, *signature.kw_defaults]
    return list(zip(positional + signature.kwonlyargs, defaults, strict=True))


def _default_value(m: Machine, default: ast.expr) -> Value:
    if isinstance(default, ast.Constant):
        return NONE if default.value is None else Const(default.value)
    bound, m.frame.locals = m.frame.locals, {}
    tracing, m.tracing = m.tracing, False
    value = m.eval(default)
    m.frame.locals, m.tracing = bound, tracing
    return value
