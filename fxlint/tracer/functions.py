"""Binds arguments to parameters and runs a function's body."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping

from fxlint.budget import MAX_CALL_DEPTH, MAX_INHERITED_WEIGHT, MAX_RECURSION
from fxlint.index.uses import own_uses
from fxlint.knowledge.operations import Kind
from fxlint.program.binding import bind, parameters_by_name
from fxlint.program.classes import decorator_names, last_name
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import read_hint
from fxlint.source import syntax
from fxlint.source.scope import flattened
from fxlint.trace.conditions import NEVER, Condition
from fxlint.trace.record import Frame, UnreadCall
from fxlint.trace.values import NONE, Arguments, Collection, Config, Const, Entry, Module, Op, Unknown
from fxlint.tracer import decorators, graph, placeholders
from fxlint.tracer.machine import Habit, Machine, Node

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
    saved, entry = (m.frame, m.floor, m.jumps), m.path
    m.frame, m.jumps = frame, []
    try:
        _bind(m, function, arguments, missing or _default_supplier(m, function, arguments, node))
        frame.parameters = dict(frame.locals)
        if isinstance(function.node, ast.Lambda):
            return m.eval(function.node.body)
        for statement in function.node.body:
            m.floor = m.path
            m.run((statement,))
    finally:
        m.frame, m.floor, m.jumps = saved
    result = _result(m, frame, entry, arguments, node)
    if m.tracing and not m.probing and decorator_names(function.node):
        if arguments.open:
            arguments = Arguments([frame.parameters[each.arg] for each in function.node.args.args], {})
        decorators.run_wrappers(m, function, arguments, result, node)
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
    if m.is_too_heavy(m.path, entry):
        m.path = m.abstracted_path(m.path, entry)
        return frame.yields or m.abstracted(m.join(results))
    return frame.yields or m.simplified(m.join(results))


def _apart(m: Machine, arguments: Arguments, call: Callable[[Arguments], Value]) -> Value:
    """Make a call under a simple condition in place of the caller's, which every step inside would pay for."""

    def detached(value: Value) -> Value:
        return m.abstracted(m.narrow(value, m.graph_path or m.path))

    given, entry = arguments.mapped(detached), m.path
    m.path = m.abstracted_path(entry)
    result = detached(call(given))
    m.path = entry if m.path else NEVER
    return result


def _is_abstract(node: ast.FunctionDef) -> bool:
    """Whether a function is only there to be overridden."""
    last = node.body[-1]
    if not (isinstance(last, ast.Raise) and last.exc and "NotImplemented" in last_name(last.exc)):
        return False
    return not any(isinstance(statement, ast.Return) for statement in flattened(node.body))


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
    if left <= 0:
        m.approximate(f"the limit of {MAX_RECURSION} recursive calls")
    return left


def _is_count(value: Value) -> bool:
    return isinstance(value, Const) and type(value.value) is int


def _is_empty(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and all(isinstance(s, (ast.Pass, ast.Expr)) for s in node.body)


def _default_supplier(m: Machine, function: Function, arguments: Arguments, node: Node) -> Missing:
    def supply(parameter: ast.arg, default: Value | None) -> Value:
        if m.tracing or not (arguments.open or default is None):
            default = None if arguments.open and m.tracing and m.capture else default
            return default or Unknown(f"`{parameter.arg}` comes from unpacked arguments")
        value = placeholders.setting(m, read_hint(m.symbols, parameter.annotation, function.scope), default, node)
        if isinstance(value, Config):
            value.parameter = function, parameter.arg
        return value

    return supply


def _bind(m: Machine, function: Function, arguments: Arguments, missing: Missing) -> None:
    signature, variables = function.node.args, m.frame.locals
    bound = bind(signature, arguments.positional, arguments.keywords)
    variables.update(bound.given)
    for parameter, default in bound.missing:
        variables[parameter.arg] = missing(parameter, _default_value(m, default) if default else None)
    if function.name == "__init__" and _imports_messages(function.scope.file.tree):
        _type_messages(m, function)
    if m.frame.entered and m.tracing and m.has(Habit.TRACES_EVERY_CLASS):
        _trust_tensor_annotations(m, function, bound.given)
    if not (signature.vararg or signature.kwarg):
        return
    if m.frame.entered and m.frame.depth == 1 and m.given_tracer.packs_inputs(m):
        for packed in filter(None, (signature.vararg, signature.kwarg)):
            variables[packed.arg] = graph.add_node(m, Op.INPUT, packed.arg, Arguments([], {}), function.node)
        return
    more = Unknown("it comes from unpacked arguments") if m.tracing else Config(nullable=True)
    if signature.vararg:
        entries = [*map(Entry, bound.extra), *arguments.rest]
        if arguments.open and not arguments.rest:
            entries.append(Entry(more, repeated=True))
        variables[signature.vararg.arg] = Collection("tuple", entries)
    if signature.kwarg:
        entries = [Entry(value, Const(name)) for name, value in bound.extra_keywords.items()]
        if arguments.open:
            entries.insert(0, Entry(more, Config(plain=True), repeated=True))
        variables[signature.kwarg.arg] = Collection("dict", entries, m.frame.caller)


def _trust_tensor_annotations(m: Machine, forward: Function, given: Mapping[str, Value]) -> None:
    """A child's `forward` is taken at its word, as it is in the trace of its class on its own."""
    for name, (parameter, _) in parameters_by_name(forward.node.args).items():
        hint = read_hint(m.symbols, parameter.annotation, forward.scope) if name in given else None
        if hint and hint.kind is Kind.TENSOR:
            graph.used_as_tensor(m.narrow(given[name]))


@syntax.remembered
def _imports_messages(module: ast.AST) -> bool:
    return any(part.endswith("_pb2") for each in own_uses(module).imports for part in each.parts)


def _type_messages(m: Machine, function: Function) -> None:
    """Give a setting its annotation where that is a protobuf message, which the caller may not know."""
    for name, parameter in parameters_by_name(function.node.args).items():
        hint = read_hint(m.symbols, parameter.node.annotation, function.scope)
        if hint and hint.is_message and isinstance(m.frame.locals[name], Config):
            m.frame.locals[name] = placeholders.setting(m, hint, None, function.node)


def _default_value(m: Machine, default: ast.expr) -> Value:
    if isinstance(default, ast.Constant):
        return NONE if default.value is None else Const(default.value)
    bound, m.frame.locals = m.frame.locals, {}
    tracing, m.tracing = m.tracing, False
    value = m.eval(default)
    m.frame.locals, m.tracing = bound, tracing
    return value
