"""What the operations that made a tensor say about its elements: their type, and whether data decide their number."""

from fxlint.knowledge import operations
from fxlint.program.definitions import Value
from fxlint.trace import flow
from fxlint.trace.values import Collection, Op, Traced, options


def is_mask(value: Value) -> bool:
    while isinstance(value, Traced) and value.args and flow.operation(value) in operations.KEEPING_A_MASK:
        value = value.args[0]
    return isinstance(value, Traced) and flow.operation(value) in operations.GIVING_A_MASK


def selection_behind(node: Traced) -> Traced | None:
    """The operation that makes the number of a new node's rows depend on data."""
    name = flow.operation(node)
    sources = [each for value in node.args for each in options(value) if isinstance(each, Traced)]
    if name in operations.SELECTING or (name == "where" and len(node.inputs) == 1 and node.op is Op.FUNCTION):
        return node if len(node.inputs) == 1 or name == "masked_select" else None
    if node.op is Op.ITEM:
        index = node.args[1]
        first = index.entries[0].value if isinstance(index, Collection) and index.type == "tuple" else index
        if is_mask(first):
            return node
        return first.selection if isinstance(first, Traced) else None
    keeps_rows = name in operations.ELEMENTWISE or name in operations.ON_LAST_DIMENSIONS
    return next((each.selection for each in sources if each.selection), None) if keeps_rows else None
