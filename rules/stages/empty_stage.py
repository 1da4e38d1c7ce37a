from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.stages.partition import Partition
from fxlint.trace.record import Trace

from .stage_rule import StageRule


class EmptyStage(StageRule):
    """Nothing runs between two cuts, or before the first, so `build_stage` crashes.

    ## Why

    The empty stage is dropped, and the others keep their numbers. A cut after the last operation does no harm.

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
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"body": SplitPoint.END, "head": SplitPoint.BEGINNING})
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

    There is no fix. Removing the cut leaves a rank without a stage.
    """

    code = "FX521"
    name = "empty-stage"

    def check(self, trace: Trace) -> Iterator[Finding]:
        partition = trace.derived(Partition)
        if partition.unread:
            return
        for stage in partition.empty_stages:
            where = f"between {partition.name_of(stage - 1)} and" if stage else "ahead of"
            yield self.finding(
                partition.site_of(stage),
                f"nothing runs {where} {partition.name_of(stage)}, so building the stages will crash",
                "Remove this cut, or move it.",
            )
