from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.queries.stages.partition import Partition
from fxlint.rewrite.stages.writes import copy_into_buffer
from fxlint.trace import flow
from fxlint.trace.capture import Rebinding
from fxlint.trace.record import Trace

from .stage_rule import CutRule


class BufferRebound(CutRule):
    """A buffer is assigned before the last stage, so the update goes to another stage's copy.

    ## Why

    torch.export turns the assignment into a copy at the end of the graph, which falls into the last stage. The stage
    that reads the buffer never sees it change, and nothing raises.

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
            self.register_buffer("total", torch.zeros(8))

        def forward(self, x):
            x = self.body(x)
            self.total = self.total + x.detach().sum(0)
            return self.head(x)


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
            self.register_buffer("total", torch.zeros(8))

        def forward(self, x):
            x = self.body(x)
            self.total.copy_(self.total + x.detach().sum(0))
            return self.head(x)


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix copies into the buffer. It is unsafe, since the buffer then keeps its size and type. It is declined if the
    old value is still needed.
    """

    code = "FX528"
    name = "buffer-rebound"
    fixable = "sometimes"

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        for each in trace.all(Rebinding):
            if (stage := partition.stage_of(each)) < partition.last and not _is_itself(each):
                yield self.finding(
                    each.site,
                    f"`{each.site.code}` is assigned in stage {stage}, and the update will go to the last stage's copy",
                    "Change it in place.",
                    fix=partial(copy_into_buffer, trace, each),
                )


def _is_itself(rebinding: Rebinding) -> bool:
    """As after `self.mean = self.mean.to(x.device)`."""
    return getattr(flow.place_of(rebinding.value)[0], "target", None) is rebinding.buffer
