"""Annotates a helper's parameters so that TorchScript, which takes a bare one for a tensor, still compiles it."""

import ast

from fxlint.knowledge import libraries, operations
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import Hint
from fxlint.rewrite.tracing.inputs import Input
from fxlint.rewrite.tracing.place import Place
from fxlint.source import syntax
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Config, Const, Module, Op, Parameter, Tensor, Traced, options

TENSOR = "torch.Tensor"
_INTEGER_OPERATORS = frozenset({"Add", "Sub", "Mult", "FloorDiv", "Mod", "USub"})
_COMPARISONS = frozenset({"Eq", "NotEq", "Lt", "LtE", "Gt", "GtE"})
_NEVER_SCRIPTED = ("numpy.", "einops.", *libraries.DTYPE_INFO, "builtins.map")
_MAX_DEPTH = 8


def parameter(place: Place, each: Input) -> str:
    """A parameter as written in the helper's signature. An unknown type makes the fix unsafe."""
    types = {type_of(value) for value in each.values}
    known = types.pop() if len(types) == 1 else None
    if each.uses and (declared := place.declaration(each.uses[0])) and (declared.optional or declared.name != known):
        return _as_declared(place, each, declared)
    if _is_inherited_parameter(place, each):
        known = None
    if known:
        spelled = place.draft.spelling(place.scope, known, place.node) if "." in known else known
        return f"{each.name}: {spelled or place.draft.imported(place.scope, known, place.node)}"
    hints = {value.hint for value in each.values if isinstance(value, (Traced, Config))}
    hint = hints.pop() if len(hints) == 1 and all(isinstance(v, (Traced, Config)) for v in each.values) else None
    annotation = place.draft.annotation(place.scope, hint, place.node) if hint and not hint.optional else None
    # TorchScript types a setting by its value, not by its annotation: `rate: float = 0` is an `int`.
    is_checked = annotation is not None and all(isinstance(value, Traced) for value in each.values)
    if not (is_checked or _is_bare_input(each)) and may_be_scripted(place):
        place.draft.risks.append(f"the type of `{each.argument}` is not known, so TorchScript may reject the helper")
    return f"{each.name}: {annotation}" if annotation else each.name


def _as_declared(place: Place, each: Input, declared: Hint) -> str:
    """TorchScript goes by the annotation, unless a test or an assignment has narrowed it."""
    annotation = place.draft.annotation(place.scope, declared, place.node)
    is_rebound = any(name.id == each.name for name in syntax.names_in(place.function.node, ast.Store))
    may_be_narrowed = declared.optional or declared.name == "union" or is_rebound
    if (annotation is None or may_be_narrowed) and may_be_scripted(place):
        place.draft.risks.append(f"TorchScript may give `{each.name}` another type than the helper declares")
    return f"{each.name}: {annotation}" if annotation else each.name


def _is_inherited_parameter(place: Place, each: Input) -> bool:
    """The `weight` and `bias` of torch's layers can be None."""
    use = each.uses[0] if each.uses else None
    if not isinstance(use, ast.Attribute) or not any(getattr(v, "op", None) is Op.PARAMETER for v in each.values):
        return False
    return any(isinstance(owner, Module) and use.attr not in owner.attrs for owner in place.values(use.value))


def type_of(value: Value, depth: int = _MAX_DEPTH) -> str | None:
    """The type that TorchScript gives to a value."""
    if isinstance(value, (Tensor, Parameter)):
        return TENSOR
    if isinstance(value, Const):
        return type(value.value).__name__ if isinstance(value.value, (int, float, str)) else None
    if isinstance(value, Config):
        is_scalar = value.hint and not value.nullable and value.hint.name in ("int", "bool", "str")
        return value.hint.name if value.hint and is_scalar else "bool" if value.volatile == "training" else None
    if isinstance(value, Collection):
        return _collection_type(value, depth)
    if not isinstance(value, Traced):
        return None
    if value.kind is Kind.NUMBER:
        return _number_type(value, depth)
    if value.op is Op.ATTRIBUTE and value.name in ("dtype", "device"):
        return f"torch.{value.name}"
    return {Kind.TENSOR: TENSOR, Kind.SHAPE: "list[int]"}.get(value.kind)


def may_be_scripted(place: Place) -> bool:
    """False for a function that TorchScript rejects as it stands."""
    known = place.trace.derived(_known_answers)
    if place.function not in known:
        known[place.function] = _may_be_scripted(place)
    return known[place.function]


def _known_answers(trace: Trace) -> dict[Function, bool]:
    return {}


def _may_be_scripted(place: Place) -> bool:
    function = place.function.node
    if isinstance(function, ast.Lambda) or function.args.kwarg or function.args.vararg:
        return False
    if "is_scripting" in place.source(function):
        return True
    for node in syntax.walk(function):
        if isinstance(node, ast.Lambda):
            return False
        if isinstance(node, ast.Call) and place.library_name(node.func).startswith(_NEVER_SCRIPTED):
            return False
        if isinstance(node, ast.Call) and any(isinstance(v, Module) and not v.holder for v in place.values(node)):
            return False
    return True


def _is_bare_input(each: Input) -> bool:
    """An argument of `forward` without an annotation is a tensor to TorchScript, in the helper as before."""
    return bool(each.values) and all(isinstance(v, Traced) and v.op is Op.INPUT and not v.hint for v in each.values)


def _collection_type(collection: Collection, depth: int) -> str | None:
    types = [_common_type(entry.value, depth - 1) for entry in collection.entries] if depth else [None]
    if not types or not all(each in ("int", "float") for each in types):
        return None
    if collection.type == "tuple" and not any(entry.repeated for entry in collection.entries):
        return f"tuple[{', '.join(map(str, types))}]"
    return f"list[{types[0]}]" if collection.type == "list" and len(set(types)) == 1 else None


def _number_type(number: Traced, depth: int) -> str | None:
    if number.op is not Op.OPERATOR:
        return (
            "int" if number.name in operations.INTEGER_QUERIES or number.name in ("math.floor", "math.ceil") else None
        )
    if number.name in _COMPARISONS:
        return "bool"
    operands = {_common_type(operand, depth - 1) for operand in number.args} if depth else {None}
    if not operands <= {"int", "float"}:
        return None
    return "int" if operands == {"int"} and number.name in _INTEGER_OPERATORS else "float"


def _common_type(value: Value, depth: int) -> str | None:
    types = {type_of(option, depth) for option in options(value)}
    return types.pop() if len(types) == 1 else None
