"""What TorchScript would make of a function and its values. Every fix asks here."""

import ast
from collections.abc import Sequence

from fxlint.budget import MAX_SCRIPT_TYPE_DEPTH
from fxlint.index.uses import LAMBDA, uses_of
from fxlint.knowledge import libraries, operations
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.classes import decorator_names, last_name
from fxlint.program.definitions import Function, Value
from fxlint.program.escapes.meanings import attribute_stores, value_given_to
from fxlint.program.usage.compilers import Compiler, compiled_by
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Config, Const, Instance, Module, Op, Parameter, Tensor, Traced, options

TENSOR = "torch.Tensor"
_INTEGER_OPERATORS = frozenset({"Add", "Sub", "Mult", "FloorDiv", "Mod", "USub"})
_NEVER_SCRIPTED = ("numpy.", "einops.", *libraries.DTYPE_INFO, "builtins.map")


def may_compile(place: Place) -> bool:
    """Whether the project may script the function, and TorchScript does not reject it as it stands."""
    known = place.trace.derived(_known_answers)
    if place.function not in known:
        known[place.function] = _is_scriptable(place)
    return known[place.function] and bool(compiled_by(place.symbols, Compiler.SCRIPT, place.function))


def may_reject(place: Place, how: str) -> None:
    """A risk, if TorchScript may compile the function. `how` goes on from its name."""
    if may_compile(place):
        place.draft.may_upset(Compiler.SCRIPT, place.function, how)


def type_of(value: Value, depth: int = MAX_SCRIPT_TYPE_DEPTH) -> str | None:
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


def type_of_literal(node: ast.expr | None) -> str:
    """That of a literal or a cast, and nothing for any other expression."""
    node = node.operand if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else node
    if isinstance(node, ast.Constant):
        return type(node.value).__name__
    called = last_name(node) if isinstance(node, ast.Call) else ""
    return called.replace("len", "int") if called in ("int", "float", "bool", "str", "len") else ""


def is_proven(place: Place, node: ast.expr | None, values: Sequence[Value], assumed: Sequence[str] = ()) -> bool:
    """Whether an expression has its type in every model. A setting's is that of its value, whatever the hints say."""
    if isinstance(node, ast.Constant) or (isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)):
        return True
    owners = (
        [each for each in place.values(node.value) if isinstance(each, Instance)] if type(node) is ast.Attribute else []
    )
    if isinstance(node, ast.Attribute) and owners:
        return node.attr == "training" or all(_is_held_alike(place, owner, node.attr, values) for owner in owners)
    if values and all(isinstance(v, Tensor) or (isinstance(v, Traced) and _has_fixed_type(v)) for v in values):
        return True
    if isinstance(node, ast.Name):
        if node.id in assumed:
            return True
        assumed = [*assumed, node.id]
        function = place.function_of(node)
        parts = [syntax.assigned_to(place.file, name) for name in syntax.stores_to(function, node.id)]
        if any(each.arg == node.id for each in dataflow.parameters_of(function)):
            return not parts and (declared := place.declaration(node)) is not None and not declared.optional
    elif isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.List)):
        parts = [each for each in syntax.children(node) if isinstance(each, ast.expr)]
    else:
        return False
    return bool(parts) and all(p and is_proven(place, p, place.values(p), assumed) for p in parts)


def _has_fixed_type(value: Traced) -> bool:
    return value.kind is not Kind.NUMBER or value.op is not Op.OPERATOR or value.name in operations.COMPARISONS


def _is_held_alike(place: Place, owner: Instance, name: str, values: Sequence[Value]) -> bool:
    cls = place.function.owner if owner is place.site.frame.owner else owner.cls
    if cls is None or name not in owner.attrs or cls.definer(name):
        return False  # The `weight` and `bias` of torch's own layers can be None.
    types = set(map(type_of, values))
    names = [str(each).rpartition(".")[2] for each in types]
    for member in place.draft.symbols.family(cls):
        declared = ast.unparse(member.fields[name][0].annotation) if name in member.fields else ""
        if declared and not any(declared.endswith((each, f"Final[{each}]")) for each in names):
            return False
        # A branch on a constant is not compiled, and one on a parameter is.
        if types == {"bool"} and ("__constants__" in member.bindings or "Final" in declared):
            return False
    wanted = {""} if types == {TENSOR} else types
    own = {type_of_literal(value_given_to(scope, each)) for scope, each in attribute_stores(cls, name)}
    # Its own constructor mostly settles it, without a search of the project.
    return own <= wanted and {type_of_literal(each.value) for each in place.draft.writes(cls, name)} == wanted


def _known_answers(trace: Trace) -> dict[Function, bool]:
    return {}


def _is_scriptable(place: Place) -> bool:
    function = place.function.node
    if isinstance(function, ast.Lambda) or function.args.kwarg or function.args.vararg:
        return False
    if {"ignore", "unused"} & set(decorator_names(function)):
        return False
    uses = uses_of(function)
    if uses.calls_name("is_scripting"):
        return True
    calls = (node for node in syntax.walk(function) if type(node) is ast.Call)
    return LAMBDA not in uses.defines and all(
        _may_be_skipped(place, each) for each in calls if _is_refused(place, each)
    )


def _is_refused(place: Place, call: ast.Call) -> bool:
    builds_a_module = any(isinstance(value, Module) and not value.holder for value in place.values(call))
    return builds_a_module or place.library_name(call.func).startswith(_NEVER_SCRIPTED)


def _may_be_skipped(place: Place, node: ast.expr) -> bool:
    """TorchScript does not compile a branch that it can rule out, as it may where the test is not of a tensor."""
    tests = (each.test for each in place.ancestors(node)[1:] if isinstance(each, ast.If))
    return any(not syntax.encloses(test, node) and not place.demands(test) for test in tests)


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
    if number.name in operations.COMPARISONS:
        return "bool"
    operands = {_common_type(operand, depth - 1) for operand in number.args} if depth else {None}
    if not operands <= {"int", "float"}:
        return None
    return "int" if operands == {"int"} and number.name in _INTEGER_OPERATORS else "float"


def _common_type(value: Value, depth: int) -> str | None:
    types = {type_of(option, depth) for option in options(value)}
    return types.pop() if len(types) == 1 else None
