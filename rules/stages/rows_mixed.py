from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import pipelining
from fxlint.phrases import counted
from fxlint.queries.stages import tensors
from fxlint.queries.stages.reads import feeding_the_output
from fxlint.queries.stages.weights import treated
from fxlint.trace import flow
from fxlint.trace.record import Trace
from fxlint.trace.staging import Treatment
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
        for node in trace.all(Traced):
            if node in used and tensors.first_operand(node) in rows and _mixes_rows(trace, node):
                yield self.finding(
                    node.site,
                    f"`{flow.operation(node)}` works across the rows, and will see only those of one micro-batch",
                    "Do this after the pipeline, on the joined outputs.",
                )
        fixed = treated(trace, Treatment.IN_EVAL_MODE)
        norms = [
            n.module for n in trace.all(Traced) if n.op is Op.MODULE and "BatchNorm" in n.name and n.module not in fixed
        ]
        if norms and norms[0].site and not trace.is_for_inference:
            yield self.finding(
                norms[0].site,
                f"{counted(len(set(norms)), 'batch norm')} will take statistics from each micro-batch alone",
                "Use `GroupNorm` or `LayerNorm`, or put these layers in eval mode.",
            )


def _mixes_rows(trace: Trace, node: Traced) -> bool:
    name = flow.operation(node).replace("LogSoftmax", "softmax").replace("Softmax", "softmax")
    if node.op is Op.OPAQUE or name not in pipelining.REDUCING | pipelining.RUNNING_ALONG:
        return False
    along = tensors.dimension_of(node)
    if along is None:  # A reduction of everything may be the loss, which is added up over the micro-batches.
        rows = trace.derived(tensors.with_rows) & trace.derived(feeding_the_output)
        return name in pipelining.REDUCING and node in flow.upstream(rows)
    return along == 0 or (isinstance(along, tuple) and 0 in along)
