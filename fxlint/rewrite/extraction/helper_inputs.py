"""Chooses the parameters of a helper, and checks that fx can store each argument in a graph."""

import ast
from collections.abc import Container

from fxlint.findings import Declined
from fxlint.knowledge import arrays
from fxlint.knowledge.operations import TENSOR_ATTRIBUTES, Kind
from fxlint.program import dataflow
from fxlint.program.classes import last_name
from fxlint.program.definitions import Library, Value
from fxlint.rewrite.draft import snake_case
from fxlint.rewrite.extraction.inputs import Input, check_evaluable, gather, values_of
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.arguments import is_plainly_storable, numpy_kind, unstorable
from fxlint.trace.values import (
    Config,
    Const,
    Instance,
    Module,
    Parameter,
    Tensor,
    Traced,
    Unknown,
    is_none,
    leaves,
)

_DATA_METHODS = frozenset({"items", "keys", "values", "get", "index", "count"})


def inputs_of(region: Region, renamed: Container[ast.expr]) -> list[Input]:
    """Tensors and traced ones come first. Operands keep their order of evaluation."""
    operands = _operands_left_outside(region)
    inputs = gather(
        region, lambda name: None if name in renamed else _with_attributes(region, name), _names_for, operands
    )
    for each in inputs:
        _check_storable(region.place, each)
        check_evaluable(region, each)
    return sorted(inputs, key=lambda each: (not operands and not _is_tensor(each), not each.is_traced))


def is_storable(value: Value) -> bool:
    """Whether fx can keep a value as the argument of a node. A finding needs a sure refusal, and a fix no doubt."""
    if is_plainly_storable(value):
        return True
    return not unstorable(value) and all(map(_is_data, leaves(value)))


def _is_data(value: Value) -> bool:
    if isinstance(value, Module):
        return value.holder is not None
    if isinstance(value, Library):
        return value.name.count(".") == 1 and value.name.startswith(("torch.float", "torch.int", "torch.bfloat"))
    if isinstance(value, Config):
        is_object = value.hint and (value.hint.cls or value.hint.name in ("Callable", "type"))
        return not (is_object or numpy_kind(value))
    return isinstance(value, (Traced, Const, Tensor, Parameter, Unknown))


def _is_tensor(each: Input) -> bool:
    return any(isinstance(v, Tensor) or (isinstance(v, Traced) and v.kind is Kind.TENSOR) for v in each.values)


def _with_attributes(region: Region, name: ast.Name) -> ast.expr:
    """`self.width` for `self`: fx stores an attribute where it cannot store the object."""
    place = region.place
    use: ast.expr = name
    if name.id in region.bound:
        return use
    while isinstance(around := place.parent(use), ast.Attribute) and isinstance(around.ctx, ast.Load):
        values = [value for value in values_of(place, use) if not is_none(value)]
        is_object = bool(values) and all(isinstance(value, (Instance, Config)) for value in values)
        if any(isinstance(value, Traced) and value.kind is Kind.UNKNOWN for value in values):
            # A batch, or what another caller may pass as an ordinary object.
            is_object = _is_always_read(region, around)
        is_data = around.attr in TENSOR_ATTRIBUTES and not any(isinstance(v, Instance) for v in values)
        call = place.parent(around)
        is_method = isinstance(call, ast.Call) and call.func is around and not place.is_self(use)
        if not is_object or is_data or (is_method and not any(isinstance(v, Module) for v in place.values(around))):
            break
        use = around
    return use


def _is_always_read(region: Region, attribute: ast.Attribute) -> bool:
    named = (node for node in region.walk() if isinstance(node, ast.Attribute) and node.attr == attribute.attr)
    return any(region.always_evaluates(node) for node in named if ast.dump(node) == ast.dump(attribute))


def _operands_left_outside(region: Region) -> list[ast.expr]:
    """The parts that trace well and run first, such as calls of layers. They stay in the graph, as arguments."""
    place, first = region.place, region.nodes[0]
    if region.guards or syntax.statement_of(place.file, first) is not syntax.statement_of(place.file, place.node):
        return []
    if isinstance(first, ast.Assert) or (len(region.nodes) > 1 and all(map(syntax.is_check, region.statements))):
        return []  # `python -O` skips an assert, and all the checks of a group must get the same fix

    def can_stay(node: ast.expr) -> bool:
        values, demands = place.values(node), place.demands(node)
        # What a loop or a test asks of the result is asked outside the operand.
        is_asked_of = bool(demands) and all(each.site.node is node and each.parent is not node for each in demands)
        is_inside = (syntax.encloses(node, place.node) or bool(demands)) and not is_asked_of
        return not is_inside and bool(values) and all(isinstance(value, Traced) for value in values)

    if isinstance(first, ast.Assign) and not isinstance(first.value, ast.Name) and can_stay(first.value):
        return [first.value] if _calls_in(first.value) else []
    if isinstance(first, ast.Assign) and any(_calls_in(target) for target in first.targets):
        return []
    if not any(_calls_own_code(place, call) for call in _calls_in(first)):
        return []
    staying: list[ast.expr] = []
    order = dataflow.in_order_of_evaluation(first)
    for call in (node for node in order if isinstance(node, ast.Call)):
        if can_stay(call) and region.always_evaluates(call):
            staying = [each for each in staying if not syntax.encloses(call, each)] + [call]
        elif _builds_stateless_layer(place, call):
            continue
        elif not any(can_stay(outer) and syntax.encloses(outer, call) for outer in _calls_in(first)):
            break  # what comes after a call that moves must not overtake it
    while staying and not any(_calls_own_code(place, call) for call in _calls_in(staying[-1])):
        staying.pop()
    return [] if staying and _overtakes(order, staying) else staying


def _overtakes(order: list[ast.AST], staying: list[ast.expr]) -> bool:
    """Whether an operand, which may change a tensor in place, would run ahead of an operator that came first."""
    return any(
        not any(syntax.encloses(each, node) for each in staying)
        for node in order[: order.index(staying[-1])]
        if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Starred))
    )


def _builds_stateless_layer(place: Place, call: ast.Call) -> bool:
    """Such a call draws no random numbers, so it does not matter what runs before it."""
    built = place.values(call)
    return bool(built) and all(isinstance(v, Module) and tree.has_state(v) is False for v in built)


def _calls_in(node: ast.AST) -> list[ast.Call]:
    return [each for each in dataflow.own_nodes(node) if isinstance(each, ast.Call)]


def _calls_own_code(place: Place, call: ast.Call) -> bool:
    return not place.library_name(call.func) and bool(place.values(call.func))


def _names_for(use: ast.expr) -> list[str]:
    if not isinstance(use, ast.Attribute):
        called = last_name(use).strip("_")
        return [f"{called}_output", "value", "other"] if called else ["value", "other"]
    path = [part.strip("_") for part in ast.unparse(use).removeprefix("self.").split(".")]
    return ["_".join(path[-2:]), path[-1], snake_case(ast.unparse(use))]


def _check_storable(place: Place, each: Input) -> None:
    declared = place.declaration(each.uses[0]) if each.uses else None
    is_of_numpy = declared and declared.name in arrays.KINDS and not each.is_traced
    if is_of_numpy or any(map(place.is_self, each.uses)) or not all(map(is_storable, each.values)):
        raise Declined(f"a wrapped helper would need {each.shown}, which fx cannot store in a graph")
    if any(tree.holds_lookup(module) for module in each.modules):
        raise Declined(f"a wrapped helper would hide the lookup in {each.shown} from the pipeline")
    is_known = bool(each.values) and not any(isinstance(value, (Config, Unknown)) for value in each.values)
    if is_known:
        return
    for use in each.uses:
        around = place.parent(use)
        is_called = isinstance(around, ast.Call) and around.func is use
        if is_called or (isinstance(around, ast.Attribute) and not _is_data_attribute(around.attr)):
            raise Declined(f"a wrapped helper would need {each.shown}, and fx may not be able to store it in a graph")


def _is_data_attribute(name: str) -> bool:
    return name in TENSOR_ATTRIBUTES or name in _DATA_METHODS or name in ("size", "dim", "to")
