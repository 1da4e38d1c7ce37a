import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.rule import Rule
from fxlint.trace import flow
from fxlint.trace.record import Mutation, Site, Trace
from fxlint.trace.values import Collection, Const, Op, Traced, guarded


class AugmentedAlias(Rule):
    """`+=` changes a tensor that is also read under another name, and the graph records a copy instead.

    ## Why

    A Proxy has no in-place operators, so `y += 1` is traced as `y = y + 1`. In the running model, every other
    name for that tensor, and the tensor that it is a view of, sees the change. In the traced model they keep the
    old values.

    ## Before

    ```python
    from torch import nn


    class Shift(nn.Module):
        def forward(self, boxes):
            moved = boxes.clone()
            corners = moved[:, :2]
            corners += 1
            return moved
    ```

    ## After

    ```python
    from torch import nn


    class Shift(nn.Module):
        def forward(self, boxes):
            moved = boxes.clone()
            corners = moved[:, :2]
            corners.add_(1)
            return moved
    ```

    ## Fix safety

    There is no fix. As often as not the sharing is an accident, and the traced model does what was meant.
    """

    code = "FX310"
    name = "augmented-alias"
    tracers = ("fx",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for event in trace.all(Mutation):
            node, old = event.site.node, event.target
            if not (isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and event.site.in_graph):
                continue
            if isinstance(old, Traced) and _is_tensor(trace, old) and _is_certain_target(event, node.target):
                stale = next((s for alias in _aliases(old) for s in _later_reads(trace, event, alias)), None)
                if stale:
                    yield self.finding(
                        event.site,
                        f"this is traced as a copy, so other names for `{node.target.id}` will keep the old values",
                        "Call the in-place method, such as `add_`, or assign a new tensor if no sharing is meant.",
                        [(stale, "the running model sees the change here")] if stale.node is not node else [],
                    )


def _is_tensor(trace: Trace, value: Traced) -> bool:
    """A model's first argument is taken for a tensor, unless its annotation says otherwise."""
    if value.kind is Kind.UNKNOWN and value.op is Op.OPERATOR:
        return any(_is_tensor(trace, operand) for operand in value.args if isinstance(operand, Traced))
    return value.kind is Kind.TENSOR or (value.op is Op.INPUT and value is trace.all(Traced)[0] and not value.hint)


def _is_certain_target(event: Mutation, name: ast.Name) -> bool:
    return any(value is event.target for _, value in event.site.frame.evaluations(name))


def _aliases(tensor: Traced) -> Iterator[Traced]:
    """The tensor, and each that it is certain to be a view of."""
    yield tensor
    base = tensor.args[0] if tensor.args else None
    is_slice = tensor.op is Op.ITEM and _is_basic_index(tensor.args[1])
    is_view = is_slice or (tensor.op is Op.METHOD and tensor.name in operations.VIEWS)
    if is_view and isinstance(base, Traced) and base.kind is Kind.TENSOR:
        yield from _aliases(base)


def _is_basic_index(index: Value) -> bool:
    if isinstance(index, Collection) and index.type == "tuple":
        return all(_is_basic_index(entry.value) for entry in index.entries)
    return isinstance(index, Const) or (isinstance(index, Collection) and index.type == "slice")


def _later_reads(trace: Trace, event: Mutation, tensor: Traced) -> Iterator[Site]:
    """Reads that are certain to be of this very tensor. A slice taken later may not overlap the changed one."""
    for reader in trace.derived(fidelity.readers).get(tensor, ()):
        is_later = trace.order(reader) > trace.order(event) and reader.site.node is not event.site.node
        overlaps = flow.reads_data(reader) and (tensor is event.target or reader.op is not Op.ITEM)
        if is_later and overlaps and _holds(trace, event, reader.inputs, tensor, reader.site.when):
            yield reader.site
    if trace.output and _holds(trace, event, [trace.output], tensor, event.site.when):
        yield event.site


def _holds(trace: Trace, event: Mutation, values: list[Value], tensor: Traced, when: int) -> bool:
    both = trace.conditions.both
    for condition, option in (pair for value in values for pair in guarded(value)):
        if path := both(both(event.site.when, when), condition):
            if option is tensor and trace.can_happen(path):
                return True
            if isinstance(option, Collection) and any(
                _holds(trace, event, [entry.value], tensor, both(path, entry.when)) for entry in option.entries
            ):
                return True
    return False
