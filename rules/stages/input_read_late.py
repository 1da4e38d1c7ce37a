from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.queries.stages.partition import Partition
from fxlint.queries.stages.reads import root_frame, within
from fxlint.rewrite.stages.copies import prepare_inputs
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
)

from .stage_rule import CutRule, is_whole


class InputReadLate(CutRule):
    """A stage after the first reads an input, which it is never sent.

    ## Why

    The schedule gives the inputs to the first stage alone, and sends on only what a stage has computed. `ones_like` and
    `type_as` count as reads. A size, a type or a device does not.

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

        def forward(self, x, mask):
            x = self.body(x)
            return self.head(x) * mask


    model, example = Net(), (torch.randn(4, 8), torch.ones(4, 2))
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

        def forward(self, x, mask):
            x = self.body(x)
            mask = mask.clone()
            return self.head(x) * mask


    model, example = Net(), (torch.randn(4, 8), torch.ones(4, 2))
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix copies the input in the first stage. It is unsafe, since the copy costs memory. It is declined if the input
    is changed in place.
    """

    code = "FX522"
    name = "input-read-late"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return is_whole(model)

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        for value, readers in (each for each in partition.crossings() if each.value.op is Op.INPUT):
            stage, (first, *_) = next(iter(readers.items()))
            yield self.finding(
                within(first.reader.site, root_frame(trace)),
                f"the input `{value.name}` is read after {partition.name_of(stage - 1)}, so stage {stage} will crash",
                "Copy it before the first cut, and read the copy.",
                [(first.reader.site, "it is read here")],
                partial(prepare_inputs, trace),
            )
