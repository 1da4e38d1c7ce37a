from collections.abc import Iterator
from functools import partial
from itertools import combinations, islice

from fxlint.findings import Finding
from fxlint.queries.stages import tensors
from fxlint.queries.stages.partition import Partition
from fxlint.rewrite.stages.copies import hand_on
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
)

from .stage_rule import CutRule, is_trained


class TwoLaterReaders(CutRule):
    """Two later stages read one floating tensor, so the backward pass crashes.

    ## Why

    The stage that made the tensor can take a gradient for it from one stage only. A skip connection with one reader is
    fine, and so are integers and masks.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.middle, self.up = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)

        def forward(self, x):
            skip = self.down(x)
            x = self.middle(skip)
            return self.up(x) + skip


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"middle": SplitPoint.BEGINNING, "up": SplitPoint.BEGINNING})
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.middle, self.up = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)

        def forward(self, x):
            skip = self.down(x)
            x = self.middle(skip)
            skip = skip.clone()
            return self.up(x) + skip


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"middle": SplitPoint.BEGINNING, "up": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix has each reader hand a copy on to the next. It is unsafe, since the copies cost memory.
    """

    code = "FX524"
    name = "two-later-readers"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return is_trained(model)

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        for crossing in partition.crossings():
            if crossing.value.op is Op.INPUT or crossing.value not in trace.derived(tensors.floats):
                continue
            sure = [(stage, read) for stage, found in crossing.readers.items() for read in found if read.is_sure]
            pairs = (
                (a, b) for a, b in combinations(sure, 2) if a[0] != b[0] and trace.can_happen(a[1].when, b[1].when)
            )
            for (first, early), (second, late) in islice(pairs, 1):
                shared = {each.frame for each in early.reader.site.chain()}
                site = next(each for each in late.reader.site.chain() if each.frame in shared)
                yield self.finding(
                    site,
                    f"stages {first} and {second} both read a tensor from stage {partition.stage_of(crossing.value)}, "
                    "so the backward pass will crash",
                    f"Copy it in stage {first}, and read the copy from then on.",
                    [(crossing.value.site, "it is made here"), (early.reader.site, f"stage {first} reads it here")],
                    partial(hand_on, trace, site, crossing),
                )
