from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.phrases import counted
from fxlint.queries import fidelity
from fxlint.queries.stages import tensors
from fxlint.queries.stages.reads import always_holds, feeding_the_output
from fxlint.queries.stages.weights import treated
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.capture import Treatment
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
    Traced,
)

from .stage_rule import StageRule, is_whole


class RowsMixed(StageRule):
    """The model mixes the rows of a batch, so its results depend on the size of the micro-batches.

    ## Why

    Each micro-batch runs on its own. A softmax or a mean over the rows, and a batch norm in training mode, see only a
    part of the batch, as with any gradient accumulation. A model's batch norms are reported once.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.body(x)).log_softmax(0)


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix. Move the step after the pipeline, or use a norm that works on each row.
    """

    code = "FX513"
    name = "rows-mixed"

    def applies_to(self, model: Trace) -> bool:
        return is_whole(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        rows, used = trace.derived(tensors.with_rows), trace.derived(feeding_the_output)
        mixing = (
            n for n in trace.all(Traced) if n in used and tensors.first_operand(n) in rows and _mixes_rows(trace, n)
        )
        for first, *rest in fidelity.by_function(node.site for node in mixing):
            yield self.finding(
                first,
                f"{syntax.quoted(first.node)} works across the rows, and will see only those of one micro-batch",
                "Do this after the pipeline, on the joined outputs.",
                [(site, "so does this") for site in rest],
            )
        fixed = treated(trace, Treatment.IN_EVAL_MODE)
        norms = [node.module for node in trace.all(Traced) if _is_batch_norm(trace, node) and node.module not in fixed]
        if norms and norms[0].site and not trace.is_for_inference:
            yield self.finding(
                norms[0].site,
                f"{counted(len(set(norms)), 'batch norm')} will take statistics from each micro-batch alone",
                "Use `GroupNorm` or `LayerNorm`, or put these layers in eval mode.",
            )


def _is_batch_norm(trace: Trace, node: Traced) -> bool:
    """A library picks its norms from tables by name, so there one that only may be a batch norm does not count."""
    is_one = node.op is Op.MODULE and "BatchNorm" in node.name
    return is_one and (not node.site.frame.scope.installed or always_holds(trace, node.site.when))


def _mixes_rows(trace: Trace, node: Traced) -> bool:
    name = flow.operation(node).replace("LogSoftmax", "softmax").replace("Softmax", "softmax")
    if name in ("MatMult", "matmul", "mm") and isinstance(other := node.args[-1], Traced):
        return flow.operation(other) in ("T", "t") and tensors.first_operand(other) in trace.derived(tensors.with_rows)
    if node.op is Op.OPAQUE or name not in operations.REDUCING | operations.RUNNING_ALONG:
        return False
    along = tensors.dimension_of(node)
    if along is None:  # A reduction of everything may be the loss, which is added up over the micro-batches.
        rows = trace.derived(tensors.with_rows) & trace.derived(feeding_the_output)
        return name in operations.REDUCING and node in flow.upstream(rows)
    return along == 0 or (isinstance(along, tuple) and 0 in along)
