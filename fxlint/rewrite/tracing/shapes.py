"""Repairs for lengths and sizes, which tensors can give and take without Python looking inside a Proxy."""

import ast
import itertools

from fxlint.budget import MAX_ARITHMETIC_DEPTH, MAX_SHAPE_ALIASES
from fxlint.findings import Fix
from fxlint.index.uses import uses_of
from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.binding import bind_call
from fxlint.program.classes import decorator_names
from fxlint.program.definitions import Value
from fxlint.program.escapes.meanings import Meanings, classes_with
from fxlint.program.escapes.mentions import binder_of
from fxlint.program.escapes.questions import of_objects
from fxlint.program.escapes.touches import Act, Subject
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols
from fxlint.program.usage.compilers import Compiler
from fxlint.rewrite import proofs, torchscript
from fxlint.rewrite.changes import Code, Part, Pass, joined, tuple_of
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.trace import tree
from fxlint.trace.values import Collection, Config, Const, Module, Op, Tensor, Traced, is_none, options

_LIST_ATTRIBUTES = frozenset(dir(list)) | frozenset(dir(dict)) | frozenset(dir(str))


def length(place: Place) -> Fix | None:
    """`len(x.shape)` becomes `x.dim()`, and `len(x)` becomes `x.size(0)`."""
    call = place.nearest(ast.Call)
    if call is None or place.library_name(call.func) != "builtins.len":
        return None
    measured = call.args[0]
    tensor = shape_owner(measured)
    if tensor and place.is_always(measured, Kind.SHAPE):
        # `ndim` and `shape` also serve a NumPy array, which another caller may pass.
        measured, query = tensor, "dim()" if _is_torch_tensor(place, tensor) else "ndim"
    elif place.is_always(measured, Kind.TENSOR) and not _is_given_a_container(place, measured):
        query = "size(0)" if _is_torch_tensor(place, measured) else "shape[0]"
        if not (
            _is_used_as_array(place, measured) or _is_always_made(place, measured) or _is_always_given(place, measured)
        ):
            place.draft.risks.append(f"other callers may pass a Python container as {syntax.quoted(measured)}")
        if place.may_be_caught() or _is_handled_by_a_caller(place):
            place.draft.risks.append("a tensor without dimensions now raises IndexError, and not TypeError")
        place.draft.may_upset(Compiler.TRACE, place.function, "makes a size a tensor, where `len` gave a number")
    else:
        return None
    place.replace(call, Code(f"$0.{query}", measured))
    return place.draft.fix(f"Use `.{query}`")


def needless_int(place: Place) -> Fix | None:
    """`int(x.size(1))` is `x.size(1)`."""
    call = place.nearest(ast.Call)
    if call is None or place.library_name(call.func) != "builtins.int" or len(call.args) != 1 or call.keywords:
        return None
    size = call.args[0]
    is_size = isinstance(size, ast.Call) or (isinstance(size, ast.Subscript) and is_shape(place, size.value))
    if not is_size or not place.is_always(size, Kind.NUMBER):
        return None
    if any(torchscript.type_of(value) != "int" for value in place.values(size)):
        return None
    if isinstance(size, ast.Call) and not (isinstance(size.func, ast.Attribute) and size.func.attr in ("size", "dim")):
        return None
    place.replace(call, size)
    place.draft.risks.append("under `torch.jit.trace` a size is a tensor, which `int` turned into a constant")
    return place.draft.fix("Remove `int` from around a size")


def sizes_in_one_tuple(place: Place) -> Fix | None:
    """`torch.zeros(n, 3)` becomes `torch.zeros((n, 3))`."""
    call = place.nearest(ast.Call)
    if call is None or not _takes_sizes(place, call) or len(call.args) < 2:
        return None
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    if torchscript.may_compile(place) and not all(_is_integer(place, size, strictly=True) for size in call.args):
        torchscript.may_reject(place, "takes a tensor as a size only outside a tuple")
    place.draft.add(Pass(place.file, call, Code("_($0)", tuple_of(list(call.args))), call.args))
    return place.draft.fix("Pass the sizes as one tuple")


def concatenated_shape(place: Place) -> Fix | None:
    """`x.reshape(*x.shape[:-1], 2, 4)` becomes `x.reshape(x.shape[:-1] + (2, 4))`."""
    star = place.nearest(ast.Starred)
    holder = place.parent(star) if star else None
    if isinstance(holder, ast.Call) and _takes_sizes(place, holder):
        parts = holder.args
    elif isinstance(holder, (ast.Tuple, ast.List)) and _is_given_as_sizes(place, holder):
        parts = holder.elts
    else:
        return None
    terms: list[Part] = []
    for is_starred, group in itertools.groupby(parts, lambda part: isinstance(part, ast.Starred)):
        members = list(group)
        if not is_starred:
            terms.append(tuple_of(list(members)))
            if not all(_is_integer(place, size) for size in members):
                place.draft.may_upset(Compiler.COMPILE, place.function, "cannot add a tensor to a shape")
        for starred in (member.value for member in members if isinstance(member, ast.Starred)):
            if is_shape(place, starred) and place.is_always(starred, Kind.SHAPE):
                terms.append(starred)
            elif place.demands(place.parent(starred) or starred):
                return None
            else:
                is_tuple = isinstance(starred, (ast.Tuple, ast.BinOp)) and _is_python_tuple(place, starred)
                terms.append(starred if is_tuple else Code(f"{place.builtin('tuple')}($0)", starred))
    if isinstance(holder, ast.Call):
        place.draft.add(Pass(place.file, holder, Code("_($0)", joined(" + ", terms)), parts))
    else:
        place.replace(holder, joined(" + ", terms))
    return place.draft.fix("Concatenate the shape instead of unpacking it")


def shape_owner(node: ast.expr) -> ast.expr | None:
    """`x`, for `x.shape` and `x.size()`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not (node.args or node.keywords):
        return node.func.value if node.func.attr == "size" else None
    return node.value if isinstance(node, ast.Attribute) and node.attr == "shape" else None


def is_shape(place: Place, node: ast.expr, depth: int = MAX_SHAPE_ALIASES) -> bool:
    """Whether the source shows an expression to be a `torch.Size`, whoever calls the function."""
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Slice) and is_shape(place, node.value, depth)
    if not isinstance(node, ast.Name):
        return shape_owner(node) is not None
    function = place.function_of(node)
    if not depth or node.id in (parameter.arg for parameter in dataflow.parameters_of(function)):
        return False
    assigned = [syntax.assigned_to(place.file, name) for name in syntax.stores_to(function, node.id)]
    return bool(assigned) and all(value and is_shape(place, value, depth - 1) for value in assigned)


def _is_integer(place: Place, size: ast.expr, *, strictly: bool = False) -> bool:
    """Whether a size is no tensor. Hints are trusted, unless it must hold `strictly`."""
    values = place.values(size)
    if strictly:
        return {torchscript.type_of(value) for value in values} == {"int"} and torchscript.is_proven(
            place, size, values
        )
    return all(isinstance(v, (Const, Config)) or (isinstance(v, Traced) and v.kind is Kind.NUMBER) for v in values)


def _takes_sizes(place: Place, call: ast.Call) -> bool:
    """Whether a call takes its sizes one by one or in a tuple alike, and traces with the tuple."""
    if not isinstance(call.func, ast.Attribute) or place.library_name(call.func):
        return place.library_name(call.func) in operations.FUNCTIONS_TAKING_SIZES and _parses_proxies(place)
    receivers = place.values(call.func.value)
    is_tensor = any(isinstance(r, Tensor) or (isinstance(r, Traced) and r.kind is Kind.TENSOR) for r in receivers)
    traces = not any(isinstance(r, Tensor) for r in receivers) or _parses_proxies(place)
    return call.func.attr in operations.METHODS_TAKING_SIZES and is_tensor and traces


def _parses_proxies(place: Place) -> bool:
    return place.symbols.project.environment(place.scope).torch_version >= operations.PARSES_PROXIES_SINCE


def _is_given_as_sizes(place: Place, sizes: ast.expr) -> bool:
    call = place.parent(sizes)
    call = place.parent(call) if isinstance(call, ast.keyword) else call
    if not isinstance(call, ast.Call):
        return False
    is_function = place.library_name(call.func) in ("torch.reshape", "torch.full", "torch.broadcast_to")
    return (is_function and _parses_proxies(place)) or _takes_sizes(place, call)


def _is_python_tuple(place: Place, node: ast.expr) -> bool:
    values = [option for value in place.values(node) for option in options(value)]
    return bool(values) and all(isinstance(value, Collection) and value.type == "tuple" for value in values)


def _is_torch_tensor(place: Place, node: ast.expr) -> bool:
    """Whether a torch operation makes an expression a tensor for every caller."""
    is_parameter = any(each.arg == getattr(node, "id", None) for each in dataflow.parameters_of(place.function.node))
    return not is_parameter and _is_made_here(place, node, Op.MODULE, Op.FUNCTION, Op.PARAMETER)


def _is_given_a_container(place: Place, node: ast.expr) -> bool:
    """Whether a call writes out a Python container for a parameter that is then measured as it came."""
    function = place.function
    if not isinstance(node, ast.Name) or syntax.stores_to(function.node, node.id):
        return False
    skipped = 1 if function.owner and "staticmethod" not in decorator_names(function.node) else 0
    given = (bind_call(function.node.args, call, skipped).given.get(node.id) for _, call in place.calls())
    return any(isinstance(each, (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp)) for each in given)


def _is_handled_by_a_caller(place: Place) -> bool:
    """Whether the project calls the model, or what holds it, under a handler that tells the two errors apart."""
    cls = place.function.owner
    for call in of_objects(place.symbols, cls, Subject()).of(Act.CALL, holders=True) if cls and cls.is_module else ():
        handlers = (h for each in syntax.ancestors(call.scope.file, call.node) for h in getattr(each, "handlers", ()))
        if any({"TypeError", "IndexError", "LookupError"} & uses_of(each.type).words for each in handlers if each.type):
            return True
    return False


def _is_always_given(place: Place, node: ast.expr) -> bool:
    """Whether `forward` asks for a tensor, and each call in the project is shown to pass one."""
    declared, cls = place.declaration(node), place.function.owner
    if not (cls and declared and declared.name == torchscript.TENSOR and place.function.name == "forward"):
        return False
    for touch in place.draft.objects(cls).of(Act.CALL):
        bound = bind_call(place.function.node.args, touch.node, 1) if isinstance(touch.node, ast.Call) else None
        given = bound.given.get(getattr(node, "id", "")) if bound else None
        if given is None or not _is_a_tensor_in(place.symbols, touch.scope, given):
            return False
    return True


def _is_a_tensor_in(symbols: Symbols, scope: Scope, node: ast.expr) -> bool:
    """Whether torch makes it, or it is the input of another `forward` that asks for a tensor."""
    if isinstance(node, ast.BinOp):
        return any(_is_a_tensor_in(symbols, scope, each) for each in (node.left, node.right))
    binder = binder_of(scope, node, node.id) if isinstance(node, ast.Name) else None
    if isinstance(binder, ast.FunctionDef) and binder.name == "forward":
        own = [each for each in dataflow.parameters_of(binder) if each.arg == getattr(node, "id", "")]
        if any(
            (hint := read_hint(symbols, each.annotation, scope)) and hint.name == torchscript.TENSOR for each in own
        ):
            return True
    makers = Meanings(symbols, scope.root).of(scope, node)
    is_of_torch = (isinstance(each, str) and each.startswith("torch.") for each in makers)
    return (
        bool(makers) and all(is_of_torch) and not any(str(e).rpartition(".")[2] in operations.SPLITTING for e in makers)
    )


def _is_always_made(place: Place, node: ast.expr) -> bool:
    """Whether a child makes it, and no object of the class has another kind of child there."""
    children = [child for value in place.values(node) if isinstance(value, Traced) for child in _makers(place, value)]
    if not (children and _is_made_here(place, node, Op.MODULE, Op.FUNCTION, Op.PARAMETER, Op.METHOD)):
        return False
    for child in children:
        while child.holder and child.holder[0].cls is None:
            child = child.holder[0]
        if not (child.holder and (cls := child.holder[0].cls)):
            return False
        cls = place.function.owner if child.holder[0] is place.site.frame.owner and place.function.owner else cls
        held = proofs.settled_values(place.draft, place.trace.models, cls, child.holder[1]) or [Config()]
        kinds = {
            (e.cls, e.library) if isinstance(e, Module) and tree.is_built(e) else None for e in held if not is_none(e)
        }
        usage = place.draft.objects(cls, Subject((child.holder[1],), 1, child.cls or child.library))
        if kinds != {(child.cls, child.library)} or usage.of(Act.HOOK, depth=1):
            return False
    return True


def _makers(place: Place, value: Traced, depth: int = MAX_ARITHMETIC_DEPTH) -> list[Module]:
    """The children whose calls in this function give a value, or an operand of it."""
    call = next((each.node for each in value.site.chain() if each.frame.function is place.function), None)
    if isinstance(call, ast.Call) and value in place.values(call):
        return [each for each in place.values(call.func) if isinstance(each, Module)]
    operands = [each for each in value.args if isinstance(each, Traced)] if value.op is Op.OPERATOR and depth else []
    return [child for each in operands for child in _makers(place, each, depth - 1)]


def _is_made_here(place: Place, node: ast.expr, *ops: Op) -> bool:
    """Whether this function computes a value by one of these operations, or by arithmetic on such a result."""

    def qualifies(value: Value, depth: int = MAX_ARITHMETIC_DEPTH) -> bool:
        if not isinstance(value, Traced):
            return False
        if value.kind is Kind.TENSOR and _makers(place, value, 0):
            return Op.MODULE in ops
        if value.site.frame.function is not place.function:
            return False
        if value.op is Op.OPERATOR:
            return depth > 0 and any(qualifies(operand, depth - 1) for operand in value.args)
        return value.kind is Kind.TENSOR and (value.op in ops or (value.op is Op.ATTRIBUTE and value.hint is not None))

    return all(qualifies(value) for value in place.values(node) if isinstance(value, Traced))


def _is_only_of_arrays(place: Place, attribute: str) -> bool:
    if attribute in ("shape", "size") or attribute in _LIST_ATTRIBUTES:
        return attribute not in _LIST_ATTRIBUTES
    return all(
        cls.is_module or cls.definer("shape") for cls in classes_with(place.symbols, place.scope.root, attribute)
    )


def _is_used_as_array(place: Place, node: ast.expr) -> bool:
    """Whether the function always does something with a variable that no Python container allows."""
    function = place.function.node
    if _is_made_here(place, node, Op.FUNCTION, Op.PARAMETER, Op.METHOD):
        return True
    if not isinstance(node, ast.Name) or not isinstance(function, ast.FunctionDef):
        return False
    for statement in function.body:
        for use in (name for name in dataflow.reads(statement) if name.id == node.id):
            around = place.parent(use)
            is_attribute = isinstance(around, ast.Attribute) and _is_only_of_arrays(place, around.attr)
            is_layer_input = isinstance(around, ast.Call) and any(
                isinstance(result, Traced) and result.target and result.kind is Kind.TENSOR
                for result in place.values(around)
            )
            if (is_attribute or is_layer_input) and dataflow.is_unconditional(place.file, use, statement):
                return True
        leaves_early = any(isinstance(each, ast.Return) for each in dataflow.own_nodes(statement))
        if leaves_early or node.id in dataflow.bound_in([statement]):
            break
    return False
