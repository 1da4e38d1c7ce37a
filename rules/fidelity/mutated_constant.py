import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries import fidelity
from fxlint.queries.tensor_changes import TensorChange, frozen_reads, tensor_changes
from fxlint.rule import Rule
from fxlint.trace import flow
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.values import Tensor, leaves


class MutatedConstant(Rule):
    """A tensor that `forward` makes from concrete values is changed in place, so all calls share it.

    ## Why

    `torch.zeros(4)` has no traced argument. It runs once, and the graph keeps the result as a constant. An
    in-place operation with a traced operand is recorded, and changes that one constant on every call: sums carry
    over from batch to batch, earlier results are overwritten, and a second backward pass fails.

    ## Before

    ```python
    import torch
    from torch import nn


    class Load(nn.Module):
        def forward(self, weights):
            total = torch.zeros(4)
            total += weights.sum(0)
            return total
    ```

    ## After

    ```python
    from torch import nn


    class Load(nn.Module):
        def forward(self, weights):
            total = weights.new_zeros(4)
            total += weights.sum(0)
            return total
    ```

    ## Fix safety

    There is no fix. Both cures, `new_zeros` and an out-of-place operation, can change the type or the device of
    the result.
    """

    code = "FX304"
    name = "mutated-constant"
    tracers = ("fx",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        reported: set[Tensor] = set()
        for change in trace.derived(tensor_changes):
            made = change.tensor.site
            if not (made and made.in_graph and change.traced_operands) or change.tensor in reported:
                continue
            if _is_constant(trace, change.tensor) and _matters(trace, change):
                reported.add(change.tensor)
                yield self.finding(
                    change.event.site,
                    "this changes a tensor that tracing turns into a constant, so all calls will share it",
                    "Make the tensor from a traced one, as with `x.new_zeros(...)`, or use an out-of-place operation.",
                    [(made, "this runs once, while tracing")],
                )


def _is_constant(trace: Trace, tensor: Tensor) -> bool:
    assert tensor.site
    made = tensor.site
    calls = [call for call in trace.all(LibraryCall) if call.result is tensor]
    if any(call.arguments.open or fidelity.may_be_traced(trace, call.arguments.all, call) for call in calls):
        return False
    # Where other settings make the same expression traced, nothing says that the concrete case occurs.
    return isinstance(made.node, ast.expr) and not any(flow.traced_in(made.frame.values(made.node)))


def _matters(trace: Trace, change: TensorChange) -> bool:
    """A constant that is overwritten and then only read by the graph behaves as a fresh one would."""
    if change.accumulates or (trace.output and change.tensor in leaves(trace.output)):
        return True
    has_gradient = not trace.derived(fidelity.with_gradient).isdisjoint(change.traced_operands)
    return has_gradient or bool(frozen_reads(trace, change.tensor))
