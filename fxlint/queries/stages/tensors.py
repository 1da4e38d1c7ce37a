"""What follows from the operations about each tensor: its type, its layout in memory, and whether it has the rows."""

import ast
from typing import NamedTuple

from fxlint.knowledge import libraries, operations
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.trace import elements, flow, tree
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Const, Either, Module, Op, Parameter, Tensor, Traced, is_none, options

_OPERANDS_ONLY = (Op.INPUT, Op.PARAMETER, Op.OPAQUE)


class Layout(NamedTuple):
    """Contiguous, unless it has an `origin`."""

    origin: Traced | None = None
    reordering: object = None
    """Equal for two reorderings that undo each other. None for a tensor with gaps."""


def floats(trace: Trace) -> set[Traced]:
    """Those that are known to be of a floating type. Ask through `Trace.derived`."""
    found: set[Traced] = set()
    for node in trace.all(Traced):
        is_trained = isinstance(node.target, Parameter) or (
            node.op is Op.MODULE and libraries.has_parameters(node.module.library or "")
        )
        is_own = is_trained or _maker(node) in operations.GIVING_FLOATS
        if is_own or (node.op is not Op.OPAQUE and not found.isdisjoint(flow.gradient_sources(node))):
            found.add(node)
    return found


def with_gradient(trace: Trace) -> set[Traced]:
    """Those computed from a weight. Ask through `Trace.derived`."""
    found: set[Traced] = set()
    for node in trace.all(Traced):
        is_origin = isinstance(node.target, Parameter) or (
            isinstance(node.target, Module) and tree.has_parameters(node.target) is not False
        )
        if is_origin or not found.isdisjoint(flow.gradient_sources(node)):
            found.add(node)
    return found


def is_integer(node: Traced) -> bool:
    """Masks count."""
    if node.op is Op.INPUT and isinstance(node.target, Either):  # The example compares tensors.
        return all(isinstance(each, Const) and isinstance(each.value, bool) for each in options(node.target))
    if flow.operation(node) in ("sum", "item") and isinstance(node.args[0], Traced):
        return is_integer(node.args[0])
    return elements.is_mask(node) or _maker(node) in operations.GIVING_INTEGERS


def _maker(node: Traced) -> str:
    example = node.target.site if node.op is Op.INPUT and isinstance(node.target, Tensor) else None
    if example and isinstance(example.node, ast.Call):
        return "" if any(each.arg == "dtype" for each in example.node.keywords) else last_name(example.node)
    return "" if node.op in _OPERANDS_ONLY or "dtype" in node.kwargs else flow.operation(node)


def first_operand(node: Traced) -> Traced | None:
    return next((each for value in node.args for each in options(value)[::-1] if isinstance(each, Traced)), None)


def dimension_of(node: Traced, position: int = 1) -> object:
    """The `dim` of an operation: None if it has none, and `...` if it is not known."""
    given = node.args[position] if len(node.args) > position else node.kwargs.get("dim", node.kwargs.get("axis"))
    if node.op is Op.MODULE and node.module.arguments:
        given = node.module.arguments.get(0, "dim") or Const(...)
    if isinstance(given, Collection) and all(isinstance(entry.value, Const) for entry in given.entries):
        return tuple(getattr(entry.value, "value", None) for entry in given.entries)
    return None if given is None else given.value if isinstance(given, Const) else ...


def layouts(trace: Trace) -> dict[Traced, Layout]:
    """Those that are known. Ask through `Trace.derived`."""
    found: dict[Traced, Layout] = {}
    for node in trace.all(Traced):
        source = first_operand(node)
        if layout := _layout(node, source, found.get(source) if source else None):
            found[node] = layout
    return found


def _layout(node: Traced, source: Traced | None, given: Layout | None) -> Layout | None:
    name, is_plain = flow.operation(node), given == Layout()
    if node.op in _OPERANDS_ONLY:
        return None if node.op is Op.OPAQUE else Layout()
    if name in operations.GIVING_CONTIGUOUS or name in ("cat", "stack"):
        return Layout()
    if node.op is Op.ITEM and source:
        return _of_item(node, source, is_plain)
    if name in operations.REORDERING:
        asked = [getattr(each, "value", each) for each in node.args[1:]]
        swap = frozenset(asked) if name != "permute" and len(asked) <= 2 else node
        return Layout(node, swap) if is_plain else Layout() if given and given.reordering == swap else None
    if name == "expand" and is_plain and any(isinstance(each, Const) and each.value != -1 for each in node.args[1:]):
        return Layout(node) if source and _has_a_single_element_dimension(source) else None
    if name in operations.ELEMENTWISE and given:
        may_be_view = name in ("detach", "to", "type_as", "float", "half", "long", "dropout", "Dropout")
        return given if given.reordering else None if may_be_view and not is_plain else Layout()
    keeps = name in operations.RESHAPING | operations.REDUCING or name.startswith(operations.ON_EACH_ROW)
    return Layout() if is_plain and (keeps or node.kind is Kind.TENSORS) else None


def _has_a_single_element_dimension(node: Traced) -> bool:
    return flow.operation(node) == "unsqueeze" or "keepdim" in node.kwargs


def _of_item(node: Traced, whole: Traced, is_plain: bool) -> Layout | None:
    index = node.args[1]
    if whole.op is Op.MODULE and whole.name in operations.WITH_BATCH_FIRST and whole.module.arguments:
        flag = whole.module.arguments.keywords.get("batch_first")
        is_transposed = isinstance(flag, Const) and flag.value and getattr(index, "value", None) == 0
        return Layout(node, frozenset({0, 1})) if is_transposed else None
    if not is_plain:
        return None
    if flow.operation(whole) in ("chunk", "split", "unbind"):
        along = dimension_of(whole, 1 if flow.operation(whole) == "unbind" else 2)
        return Layout() if along in (None, 0) else None if along is ... else Layout(node)
    parts = [entry.value for entry in index.entries] if isinstance(index, Collection) and index.type == "tuple" else []
    if whole.kind is not Kind.TENSOR or not parts or flow.traced_in(parts) or not takes_all(parts[0]):
        return None
    return Layout(node) if any(map(_takes_a_part, parts[1:])) else None


def takes_all(index: Value) -> bool:
    if isinstance(index, Collection):
        return index.type == "slice" and all(is_none(entry.value) for entry in index.entries)
    return isinstance(index, Const) and index.value is ...


def _takes_a_part(index: Value) -> bool:
    """A slice up to a positive bound may be the whole."""
    if isinstance(index, Collection) and index.type == "slice":
        start, stop, step = (getattr(entry.value, "value", None) or 0 for entry in index.entries)
        return all(isinstance(each, int) for each in (start, stop, step)) and (start > 0 or stop < 0 or step > 1)
    return isinstance(index, Const) and type(index.value) is int


def with_rows(trace: Trace) -> set[Traced]:
    """Those whose first dimension is known to be that of the micro-batch. Ask through `Trace.derived`."""
    found: set[Traced] = set()
    for node in trace.all(Traced):
        name, sources = flow.operation(node), [each for value in node.args for each in options(value)]
        if (
            node.op is Op.INPUT
            or (name in operations.ELEMENTWISE and not found.isdisjoint(sources))
            or (first_operand(node) in found and node.op is not Op.OPAQUE and keeps_rows(node, name))
        ):
            found.add(node)
    return found


def keeps_rows(node: Traced, name: str) -> bool:
    if (
        name in operations.ON_LAST_DIMENSIONS
        or name.startswith(operations.ON_EACH_ROW)
        or name in operations.KEEPING_ROWS
    ):
        return True
    if node.op is Op.ITEM:
        return takes_all(elements.first_index(node))
    along = dimension_of(node)
    is_along_one = name in operations.REDUCING | operations.RUNNING_ALONG or name in ("flatten", "squeeze", "unsqueeze")
    return is_along_one and along not in (None, ..., 0) and not (isinstance(along, tuple) and 0 in along)


def is_scalar(node: Traced) -> bool:
    name = flow.operation(node)
    if name in operations.ELEMENTWISE and node.op is not Op.MODULE:
        operands = [each for value in node.args for each in options(value) if not isinstance(each, Const)]
        return bool(operands) and all(isinstance(each, Traced) and is_scalar(each) for each in operands)
    if name.endswith(("_loss", "Loss", "cross_entropy", "cross_entropy_with_logits")) and node.op is not Op.OPAQUE:
        settings = node.module.arguments if node.op is Op.MODULE else None
        reduction = (settings.keywords if settings else node.kwargs).get("reduction", Const("mean"))
        return getattr(reduction, "value", None) in ("mean", "sum", "batchmean")
    return name in operations.REDUCING and node.op is not Op.OPAQUE and len(node.inputs) == 1
