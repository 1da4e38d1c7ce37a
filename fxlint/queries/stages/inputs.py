"""The inputs of a captured model, and the order in which it first uses them."""

from fxlint.queries.stages.reads import reads
from fxlint.trace import flow
from fxlint.trace.record import Trace
from fxlint.trace.values import Op, Traced


def tensor_inputs(trace: Trace) -> list[Traced]:
    """Those that are a whole argument each, in the order of the signature."""
    every = [node for node in trace.all(Traced) if node.op is Op.INPUT]
    names = [node.name for node in every]
    return [node for node in every if node.certain and names.count(node.name) == 1]


def first_uses(trace: Trace) -> list[tuple[Traced, Traced]]:
    """Each input that is used, with its first user, in the order of those uses."""

    def moment(use: tuple[Traced, Traced]) -> tuple[int, int]:
        value, user = use
        operands = flow.traced_in(user.args)
        # Nothing is claimed about the order inside a layer, or of keywords.
        is_in_order = user.op in (Op.METHOD, Op.OPERATOR, Op.FUNCTION, Op.ITEM) and not user.target
        return trace.order(user), operands.index(value) if is_in_order and value in operands else len(operands)

    used = trace.derived(reads)
    return sorted(((each, used[each][0].reader) for each in tensor_inputs(trace) if each in used), key=moment)
