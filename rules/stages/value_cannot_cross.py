from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge.operations import Kind
from fxlint.queries.stages import tensors
from fxlint.queries.stages.partition import Partition
from fxlint.rewrite.stages.copies import make_contiguous
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
)

from .stage_rule import CutRule


class ValueCannotCross(CutRule):
    """A number, a selection or a tensor that is not contiguous crosses a cut, so sending it crashes.

    ## Why

    A stage sends tensors into buffers of a fixed size. It cannot send the result of `.item()`, or rows that a mask has
    selected. Over gloo it cannot send a column, a transpose, or the output of a `batch_first` LSTM or attention layer.
    Arithmetic keeps the layout of a transpose. NCCL may accept more layouts.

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
            first = self.body(x)[:, 0]
            return self.head(first)


    model, example = Net(), (torch.randn(4, 5, 8),)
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
            first = self.body(x)[:, 0].contiguous()
            return self.head(first)


    model, example = Net(), (torch.randn(4, 5, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix adds `.contiguous()`. It is unsafe, since a view becomes a copy. A number and a selection have no fix.
    """

    code = "FX525"
    name = "value-cannot-cross"
    fixable = "sometimes"

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        for value, readers in (each for each in partition.crossings() if each.value.op is not Op.INPUT):
            cut, layout = partition.name_of(partition.stage_of(value)), trace.derived(tensors.layouts).get(value)
            notes = [(found[0].reader.site, f"stage {stage} reads it here") for stage, found in readers.items()]
            if value.kind is Kind.NUMBER:
                message = f"a number from a tensor cannot cross {cut}"
                yield self.finding(value.site, message, "Send the tensor, and take the number after the cut.", notes)
            elif value.selection:
                message = f"the size of this selection depends on data, so it cannot cross {cut}"
                yield self.finding(value.selection.site, message, "Send all the rows, and select after the cut.", notes)
            elif layout and layout.origin:
                yield self.finding(
                    layout.origin.site,
                    f"this makes a tensor that is not contiguous, which cannot cross {cut}",
                    "Call `.contiguous()` on it before the cut.",
                    notes,
                    partial(make_contiguous, trace, layout.origin),
                )
