from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.queries.stops import stops_of
from fxlint.rewrite.stages.capture import skip_check
from fxlint.source import syntax
from fxlint.trace.record import Obstacle, Trace

from .stage_rule import StageRule


class BranchOnData(StageRule):
    """Python decides something from the data in a tensor, so `pipeline` cannot capture the model.

    ## Why

    torch.export runs the model on tensors that have sizes and no data. A test of a size is fine. A test of an element,
    or of the number of rows that a mask selects, raises. `torch.fx.wrap`, `torch.compiler.disable` and a test for a
    Proxy do not help. `torch.compiler.is_exporting()` does, and a bare `assert` on `.item()` is kept as a check.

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
            x = self.body(x)
            if x.isnan().any():
                raise ValueError("diverged")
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

        def forward(self, x):
            x = self.body(x)
            if not torch.compiler.is_exporting() and x.isnan().any():
                raise ValueError("diverged")
            return self.head(x)


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix is unsafe, since the stages no longer make the check. A branch that computes something has no fix.
    """

    code = "FX501"
    name = "branch-on-data"
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for stop in trace.derived(stops_of):
            subject = syntax.quoted(stop.site.node)
            if stop.obstacle in (Obstacle.BRANCH, Obstacle.ASSERT):
                yield self.finding(
                    stop.site,
                    f"{subject} depends on data, so `pipeline` cannot capture the model",
                    "Choose with `torch.where`, or skip a check where `torch.compiler.is_exporting()` is true.",
                    fix=partial(skip_check, trace, stop.site),
                )
            elif stop.obstacle in (Obstacle.LENGTH, Obstacle.ITERATION, Obstacle.UNPACKING):
                selection = stop.value and stop.value.selection
                yield self.finding(
                    stop.site,
                    f"{subject} needs a number of rows that depends on data, so `pipeline` cannot capture the model",
                    "Keep all the rows, and multiply by the mask.",
                    [(selection.site, "the rows are selected here")] if selection else [],
                )
