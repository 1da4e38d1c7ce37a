"""The tests of a root's optional inputs against None, which a Proxy never is."""

import ast

from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program.binding import parameters_by_name
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Frame, Link, Site, Trace
from fxlint.trace.values import NONE, Config, Op, Traced, is_none, options

_INPUTS = (Op.INPUT, Op.ARGUMENT)


def none_tests(trace: Trace) -> dict[str, Site]:
    """For each optional argument of the root, the first test for None that matters, in the root or below it.

    The test may lie in another trace, so its site comes without conditions or values.
    """
    found: dict[str, Site] = {}
    for argument, site in trace.derived(_tested).items():
        name = argument if isinstance(argument, str) else argument.name
        # An attribute may hold a required input or None, and is then tested as an optional one would be.
        if name in _optional_settings(trace) or (
            isinstance(argument, Traced) and argument.hint and argument.hint.optional
        ):
            found.setdefault(name, site.bare())
    return found


def _tested(trace: Trace) -> dict[Traced | str, Site]:
    """By input, or by name for an argument that is no input of the graph."""
    found: dict[Traced | str, Site] = {}
    settings = _optional_settings(trace)
    if not settings and sum(node.op is Op.INPUT for node in trace.all(Traced)) < 2:
        return found
    for argument, test in trace.derived(_tests_of_inputs):
        if argument not in found and _branches_differ(trace, argument, test):
            found[argument] = test
    for node, site in fidelity.expressions(trace, ast.Compare, _compares_with_none):
        if isinstance(node.left, ast.Name) and node.left.id in settings and site.frame is trace.all(Frame)[0]:
            seen = site.frame.evaluations(node.left)
            is_setting = any(isinstance(each, Config) and each.nullable for _, each in seen)
            if is_setting and not fidelity.is_check(site):
                found.setdefault(node.left.id, site)
    return found


def _tests_of_inputs(trace: Trace) -> list[tuple[Traced, Site]]:
    """Each test of an optional input against None, here or in a linked trace."""
    found: dict[tuple[Traced, ast.AST], Site] = {}
    for node, site in fidelity.expressions(trace, ast.Compare, _compares_with_none):
        for _, value in site.frame.evaluations(node.left):
            if argument := _optional_input(value):
                test = _where_decided(site)
                found.setdefault((argument, test.node), test)
    for link in trace.all(Link):
        for symbol, site in link.callee.derived(_tests_of_inputs):
            test = site if site.frame.function else _where_decided(link.site)
            for option in options(link.actual.get(symbol, NONE)):
                if isinstance(option, Traced) and option.op in _INPUTS:
                    found.setdefault((option, test.node), test)
    return [(argument, test) for (argument, _), test in found.items()]


def _needing_a_value(trace: Trace) -> set[Value]:
    """The nodes that go into an operation which would not take None, here or in a linked trace."""
    found: set[Value] = set()
    for user in trace.all(Traced):
        is_operation = user.target is None and user.op not in (Op.OPAQUE, Op.CHOICE, Op.SUMMARY)
        if is_operation and flow.operation(user) not in operations.TAKING_NONE:
            found.update(flow.traced_in(user.inputs))
    for link in trace.all(Link):
        inner = link.callee.derived(_needing_a_value)
        found.update(flow.traced_in(actual for symbol, actual in link.actual.items() if symbol in inner))
    return found


def _optional_settings(trace: Trace) -> set[str]:
    """The root's arguments that default to None. Those annotated as numbers are not among the graph's inputs."""
    function = trace.all(Frame)[0].function if trace.all(Frame) else None
    if function is None:
        return set()
    parameters = parameters_by_name(function.node.args).items()
    return {name for name, (_, default) in parameters if isinstance(default, ast.Constant) and default.value is None}


def _where_decided(site: Site) -> Site:
    """The call of a helper such as `exists(mask)`, in place of the one line inside it."""
    while site.frame.caller and site.frame.function and not site.frame.function.owner:
        body = site.frame.function.node.body
        if isinstance(body, list) and [type(each) for each in fidelity.without_docstring(body)] != [ast.Return]:
            break
        site = site.frame.caller
    return site


def _compares_with_none(node: ast.Compare) -> bool:
    other = node.comparators[0]
    return isinstance(node.ops[0], (ast.Is, ast.IsNot)) and isinstance(other, ast.Constant) and other.value is None


def _optional_input(value: Value | None) -> Traced | None:
    alternatives = options(value) if value else []
    inputs = (each for each in alternatives if isinstance(each, Traced) and each.op in _INPUTS)
    return next(inputs, None) if any(map(is_none, alternatives)) else None


def _branches_differ(trace: Trace, argument: Traced, site: Site) -> bool:
    if fidelity.is_check(site):
        return False
    needs_a_value = argument in trace.derived(_needing_a_value)
    # A layer's first argument is a tensor, and None will not do.
    return needs_a_value or (argument.kind is Kind.TENSOR and not argument.hint) or _has_fallback(site)


def _has_fallback(site: Site) -> bool:
    """Whether something else is computed, or put in the argument's place, when it is None."""
    around = fidelity.ancestors(site)[0]
    if not (isinstance(site.node, ast.Compare) and isinstance(around, (ast.If, ast.IfExp))):
        return False
    fallback = around.body if isinstance(site.node.ops[0], ast.Is) else around.orelse
    parts = [node for each in (fallback if isinstance(fallback, list) else [fallback]) for node in syntax.walk(each)]
    return any(flow.traced_in(value for node in parts for value in site.frame.values(node)))
