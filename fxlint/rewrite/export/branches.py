"""Puts a choice that depends on data into the graph, with `torch.where` or `torch.cond`."""

import ast
from typing import NamedTuple

from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries, operations
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.queries.contexts import frames_by_function
from fxlint.queries.stages.tensors import is_scalar
from fxlint.rewrite.changes import Code, Part, Restate
from fxlint.rewrite.export.checks import as_a_mask, other_tracers
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.capture import Rebinding
from fxlint.trace.record import Frame, LibraryCall, Mutation
from fxlint.trace.values import Config, Const, Op, Traced, options

_NO_CHOICE = "the branches do more than choose between two tensors"


class _Choice(NamedTuple):
    test: ast.expr
    first: ast.expr
    second: ast.expr
    statements: list[ast.stmt]
    """Empty for a conditional expression."""
    template: str = "$0"


def choose_in_the_graph(place: Place) -> Fix:
    choice = _choice(place)
    arms = (choice.first, choice.second)
    if place.may_be_caught() or any(map(place.demands, arms)) or not all(place.is_always(e, Kind.TENSOR) for e in arms):
        raise Declined(_NO_CHOICE)
    _check_has_no_effect(place, arms)
    test = as_a_mask(place, choice.test)
    frames = place.trace.derived(frames_by_function)[place.function.node]
    if all(_have_one_shape(frame, arms) for frame in frames):
        function, code = "torch.where", Code("$0, $1, $2", test, *arms)
        place.draft.risks.append("both sides are now computed, and a NaN in the unused one reaches the gradients")
        place.draft.risks.append("the result is a new tensor, of the wider type and of at least the test's rank")
    elif others := other_tracers(place):
        raise Declined(f"the two sides may differ in shape, and `torch.cond` does not suit {others[0].title}")
    else:
        function, code = "torch.cond", Code("$0, lambda: $1, lambda: $2, ()", test, *(_own(place, e) for e in arms))
        place.draft.risks.append("`torch.cond` compiles both sides, and raises unless they give like tensors")
    user = syntax.statement_of(place.file, choice.test)
    template = f"{place.draft.imported(place.scope, function, user)}({code.template})"
    if choice.statements:
        whole = Code(choice.template.replace("$0", template), *code.parts)
        place.draft.add(Restate(place.file, choice.statements, whole))
    else:
        expression = place.parent(choice.test)
        assert isinstance(expression, ast.IfExp)
        place.replace(expression, Code(template, *code.parts))
    return place.draft.fix(f"Choose with `{function}`")


def _choice(place: Place) -> _Choice:
    """`a if test else b`, an `if` that assigns one variable, or one that returns either value."""
    expression, statement = place.nearest(ast.IfExp), syntax.statement_of(place.file, place.node)
    if expression and syntax.encloses(expression.test, place.node):
        return _Choice(expression.test, expression.body, expression.orelse, [])
    if not isinstance(statement, ast.If) or syntax.is_elif(place.file, statement):
        raise Declined(_NO_CHOICE)
    siblings = syntax.siblings(place.file, statement)
    following = [] if statement.orelse else siblings[siblings.index(statement) + 1 :][:1]
    match statement.body, statement.orelse or following:
        case [ast.Return(ast.expr() as first)], [ast.Return(ast.expr() as second)]:
            return _Choice(statement.test, first, second, [statement, *following], "return $0")
        case [ast.Assign([ast.Name(name)], first)], [ast.Assign([ast.Name(other)], second)] if statement.orelse:
            if name == other:
                return _Choice(statement.test, first, second, [statement], f"{name} = $0")
        case [ast.Assign([ast.Name(name)], first)], _ if not statement.orelse:
            if old := next((each for each in syntax.names_in(first, ast.Load) if each.id == name), None):
                return _Choice(statement.test, first, old, [statement], f"{name} = $0")
    raise Declined(_NO_CHOICE)


def _check_has_no_effect(place: Place, arms: tuple[ast.expr, ast.expr]) -> None:
    trace = place.trace
    sites = [each.site for each in trace.all(Mutation)] + [each.site for each in trace.all(Rebinding)]
    sites += [each.site for each in trace.all(LibraryCall) if libraries.is_random(each.name)]
    sites += [each.site for each in trace.all(Traced) if each.op is Op.OPAQUE or _keeps_state(each) or each.selection]
    is_bound = any(isinstance(each, (ast.NamedExpr, ast.Yield, ast.Await)) for arm in arms for each in syntax.walk(arm))
    if is_bound or any(place.happens_in(site, arms) for site in sites):
        raise Declined("a branch may change something, draw random numbers or select rows")


def _keeps_state(node: Traced) -> bool:
    is_layer = node.op is Op.MODULE and (node.module.is_opaque or "Norm" in node.name or "Dropout" in node.name)
    return (is_layer and "LayerNorm" not in node.name) or node.name in operations.DRAWING_METHODS


def _have_one_shape(frame: Frame, arms: tuple[ast.expr, ast.expr]) -> bool:
    """In each pass of a loop, and whichever option a variable takes."""
    first, second = ([{*map(_shaped_like, options(each))} for _, each in frame.evaluations(arm)] for arm in arms)
    return first == second and all(len(each) == 1 for each in first)


def _shaped_like(value: Value) -> Value:
    """The earliest node that a value is known to have the shape of."""
    while isinstance(value, Traced) and (flow.operation(value) in operations.ELEMENTWISE or _is_like(value)):
        operands = [each for given in value.inputs for each in options(given) if not _is_a_number(each)]
        sources = {_shaped_like(each) for each in operands} if operands[1:] else set(operands)
        if len(sources) != 1:
            break
        value = sources.pop()
    return value


def _is_like(node: Traced) -> bool:
    return node.name.startswith("torch.") and node.name.endswith("_like")


def _is_a_number(value: Value) -> bool:
    if isinstance(value, Traced):
        return value.kind is Kind.NUMBER or is_scalar(value)
    return isinstance(value, Const) or (isinstance(value, Config) and value.plain)


def _own(place: Place, arm: ast.expr) -> Part:
    """`torch.cond` refuses a result that shares memory with anything else."""
    values = place.values(arm)
    is_new = all(isinstance(each, Traced) and flow.operation(each) in operations.COPYING for each in values)
    return arm if is_new and not isinstance(arm, (ast.Name, ast.Attribute)) else Code("$0.clone()", arm)
